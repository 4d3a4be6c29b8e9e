import { StopwiseError } from '../errors.js';
import { type Query, sqlStateOf } from './postgres-query.js';
import { MIGRATE, REVISION, SCHEMA_VERSION, VERSION } from './postgres-sql.js';

const UNDEFINED_TABLE = '42P01';
const RUN_THE_MIGRATION = 'Run schemaSql from stopwise/postgres in a migration';
/** How long a store that found the tables without the latest revision waits before it looks again. */
const RECHECK_MS = 60_000;

export interface Database {
  /** Sends a statement, once the tables have been checked, and created if that is allowed. */
  query: Query;
  /** Whether the tables have the latest revision. Without it, runs are stored and read all the same. */
  isRevised(): Promise<boolean>;
  /** Rejects, naming the feature and the remedy, unless the tables have the latest revision. */
  requireRevision(feature: string): Promise<void>;
}

export function database(send: Query, migrate: boolean): Database {
  let ready: Promise<boolean> | undefined;
  let recheckAt = Infinity;

  function isRevised(): Promise<boolean> {
    if (ready && performance.now() < recheckAt) return ready;
    recheckAt = Infinity;
    ready = prepare(send, migrate).then(
      (revised) => {
        if (!revised) recheckAt = performance.now() + RECHECK_MS;
        return revised;
      },
      (error) => {
        // The database may be back, or migrated, by the next call.
        ready = undefined;
        throw error;
      },
    );
    return ready;
  }

  return {
    isRevised,
    async query(text, values, retryMs) {
      await (ready ?? isRevised());
      return send(text, values, retryMs);
    },
    async requireRevision(feature) {
      if (recheckAt < Infinity) recheckAt = 0;
      if (await isRevised()) return;
      const problem = `${feature} needs revision ${REVISION} of stopwise's tables, which this database lacks.`;
      throw new StopwiseError('store_failed', `${problem} ${RUN_THE_MIGRATION}.`);
    },
  };
}

// Looks before it creates, so that a role with no right to create tables can use ones that exist.
async function prepare(query: Query, migrate: boolean): Promise<boolean> {
  const { version, revision } = await readVersion(query);
  if (version > SCHEMA_VERSION) {
    const message = `The database has stopwise schema ${version}, and this version reads ${SCHEMA_VERSION}.`;
    throw new StopwiseError('journal_too_new', `${message} Upgrade stopwise.`);
  }
  if (revision >= REVISION) return true;
  const usable = version === SCHEMA_VERSION;
  if (!migrate && !usable) {
    const remedy = `${RUN_THE_MIGRATION}, or leave out \`migrate: false\`.`;
    throw new StopwiseError('store_failed', `The database lacks stopwise schema ${SCHEMA_VERSION}. ${remedy}`);
  }
  if (!migrate) return false;
  try {
    // A replica refuses this for ever. If the tables are usable as they are, it is not worth retrying.
    await query(MIGRATE, undefined, usable ? 0 : undefined);
    return true;
  } catch (error) {
    // This role may not alter the tables, or a long transaction is using them. They still serve for runs.
    if (usable) return (await readVersion(query)).revision >= REVISION;
    throw error;
  }
}

async function readVersion(query: Query): Promise<{ version: number; revision: number }> {
  const none = { version: 0, revision: 0 };
  try {
    const [row] = await query<typeof none>(VERSION);
    return row ?? none;
  } catch (error) {
    if (sqlStateOf(error) === UNDEFINED_TABLE) return none;
    throw error;
  }
}
