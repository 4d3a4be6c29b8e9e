export type { PostgresPool } from './stores/postgres/query.js';
export { schemaSql } from './stores/postgres/sql.js';
export { type PostgresStoreOptions, postgresStore } from './stores/postgres/store.js';
