import { StopwiseError } from '../errors.js';
import { codeOf } from './failures.js';
import type { Query } from './postgres-query.js';
import { MIGRATE, SCHEMA_VERSION, VERSION } from './postgres-sql.js';

const UNDEFINED_TABLE = '42P01';

/** Wraps `query` so that the tables are checked, and created if allowed, before its first statement. */
export function withSchema(query: Query, migrate: boolean): Query {
  let ready: Promise<void> | undefined;
  return async (text, values, retryMs) => {
    ready ??= prepare(query, migrate).catch((error) => {
      // The database may be back, or migrated, by the next call.
      ready = undefined;
      throw error;
    });
    await ready;
    return query(text, values, retryMs);
  };
}

// Looks before it creates, so that a role with no right to create tables can use ones that exist.
async function prepare(query: Query, migrate: boolean): Promise<void> {
  const version = await readVersion(query);
  if (version === SCHEMA_VERSION) return;
  if (version > SCHEMA_VERSION) {
    const message = `The database has stopwise schema ${version}, and this version reads ${SCHEMA_VERSION}.`;
    throw new StopwiseError('journal_too_new', `${message} Upgrade stopwise.`);
  }
  if (!migrate) {
    const remedy = 'Run schemaSql from stopwise/postgres in a migration, or leave out `migrate: false`.';
    throw new StopwiseError('store_failed', `The database lacks stopwise schema ${SCHEMA_VERSION}. ${remedy}`);
  }
  await query(MIGRATE);
}

async function readVersion(query: Query): Promise<number> {
  try {
    const [row] = await query<{ version: number | null }>(VERSION);
    return row?.version ?? 0;
  } catch (error) {
    if (error instanceof Error && codeOf(error.cause) === UNDEFINED_TABLE) return 0;
    throw error;
  }
}
