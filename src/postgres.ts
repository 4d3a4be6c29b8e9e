import { loadPeer } from './util/peer.js';

export { type PostgresStoreOptions, postgresStore } from './stores/postgres.js';
export type { PostgresPool } from './stores/postgres-query.js';
export { schemaSql } from './stores/postgres-sql.js';

// The caller makes the pool, so pg is loaded only to say early and plainly that it is missing.
await loadPeer(() => import('pg'), 'pg', 'stopwise/postgres');
