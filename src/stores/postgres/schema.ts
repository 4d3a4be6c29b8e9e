import { StopwiseError } from '../../errors.js';
import { messageOf } from '../failures.js';
import { type Query, sqlStateOf } from './query.js';
import { MIGRATE, REVISION, SCHEMA_VERSION, VERSION } from './sql.js';

const UNDEFINED_TABLE = '42P01';
const LOCK_NOT_AVAILABLE = '55P03';
const RUN_THE_MIGRATION = 'Run schemaSql from stopwise/postgres in a migration';

/** Sends statements once the tables are up to date, and creates or updates them first if `migrate` allows it. */
export function onCurrentTables(send: Query, migrate: boolean): Query {
  let ready: Promise<void> | undefined;
  return async (text, values, retryMs) => {
    ready ??= prepare(send, migrate).catch((error) => {
      // The database may be back, or migrated, by the next call.
      ready = undefined;
      throw error;
    });
    await ready;
    return send(text, values, retryMs);
  };
}

// Looks before it creates, so that a role with no right to create tables can use ones that exist.
async function prepare(query: Query, migrate: boolean): Promise<void> {
  if (await isCurrent(query)) return;
  const problem = `The database lacks stopwise schema ${SCHEMA_VERSION}, revision ${REVISION}`;
  if (!migrate) {
    throw new StopwiseError('store_failed', `${problem}. ${RUN_THE_MIGRATION}, or leave out \`migrate: false\`.`);
  }
  try {
    await query(MIGRATE);
  } catch (error) {
    const { cause } = error as StopwiseError;
    const remedy =
      sqlStateOf(error) === LOCK_NOT_AVAILABLE
        ? 'A long transaction, such as a backup, is using the tables. Try again once it has ended'
        : `${RUN_THE_MIGRATION}, as a role that may create and alter tables`;
    throw new StopwiseError('store_failed', `${problem}, and adding it failed: ${messageOf(cause)}. ${remedy}.`, {
      cause,
    });
  }
}

async function isCurrent(query: Query): Promise<boolean> {
  const [row] = await query<{ version: number; revision: number }>(VERSION).catch((error) => {
    if (sqlStateOf(error) === UNDEFINED_TABLE) return [];
    throw error;
  });
  if (row && row.version > SCHEMA_VERSION) {
    const message = `The database has stopwise schema ${row.version}, and this version reads ${SCHEMA_VERSION}.`;
    throw new StopwiseError('journal_too_new', `${message} Upgrade stopwise.`);
  }
  return row !== undefined && row.revision >= REVISION;
}
