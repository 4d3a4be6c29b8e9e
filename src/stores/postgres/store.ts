import { invalidOption } from '../../errors.js';
import { check, oneOf, type Rule, type Rules } from '../../util/rules.js';
import { checkId, runBusy, runLost } from '../failures.js';
import { fromLine, toLine } from '../line.js';
import { writerOf } from '../opened.js';
import type { Store } from '../store.js';
import { Leases } from './leases.js';
import { findListed } from './listings.js';
import { connect, type PostgresPool, type Query } from './query.js';
import { read, stream } from './reader.js';
import { onCurrentTables } from './schema.js';
import { DELETE, DELETE_BUDGET, LIST, READ_BUDGET, REQUEST_STOP, WRITE_BUDGET } from './sql.js';
import { writing } from './writer.js';

export interface PostgresStoreOptions {
  /** How long a dead or frozen owner keeps its run, in milliseconds. A live one renews. Default 8,000. */
  leaseMs?: number;
  /** How long a statement is retried while the database is unreachable, in milliseconds. Default 30,000. */
  retryMs?: number;
  /** Whether to create or update the tables on first use. With `false`, run `schemaSql` yourself. Default `true`. */
  migrate?: boolean;
}

const PAGE = 1000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const RULES: Rules<PostgresStoreOptions> = { leaseMs: duration(1), retryMs: duration(0), migrate: oneOf(true, false) };

/** Keeps runs in PostgreSQL. It borrows a connection for one statement at a time, and never ends the pool. */
export function postgresStore(pool: PostgresPool, options: PostgresStoreOptions = {}): Store {
  if (typeof pool?.query !== 'function') {
    throw invalidOption('postgresStore needs a pool, such as postgresStore(new pg.Pool({ connectionString })).');
  }
  // A string here is likely the database's URL, with its password, so the message does not quote it.
  if (typeof options === 'string')
    throw invalidOption("postgresStore's options must be an object. Give a URL to the pool.");
  check(options, RULES, 'postgresStore()');
  const { leaseMs = 8_000, retryMs = 30_000, migrate = true } = options;
  const query = onCurrentTables(connect(pool, retryMs), migrate);
  const leases = new Leases(query, leaseMs, retryMs);

  return {
    async open(id, options) {
      const lease = await leases.take(checkId(id));
      try {
        // Taking the lease may have waited for the last owner's append, which that statement's snapshot cannot see.
        // So the entries are read in a second statement.
        const found = lease.length > 0 ? await read(query, id, options, true) : undefined;
        return writerOf(found?.result ?? { entries: [] }, writing(query, lease, found?.lastLine), options);
      } catch (error) {
        await lease.release();
        throw error;
      }
    },

    read: async (id, options) => (await read(query, checkId(id), options))?.result,

    list: () => listIds(query),

    async delete(id, options) {
      const owner = options?.asOwner ? leases.ownerOf(id) : undefined;
      const [found] = await query<{ refused: boolean }>(DELETE, [toLine(checkId(id)), owner ?? null]);
      if (found?.refused) throw owner ? runLost(id) : runBusy(id);
    },

    stream: (id) => stream(query, checkId(id)),

    find: (filter, rebuild) => findListed(query, filter, rebuild),

    requestStop: async (id) => (await query(REQUEST_STOP, [toLine(checkId(id))])).length > 0,

    onStop: (id, listener) => leases.onStop(id, listener),

    async readBudget(key) {
      const [row] = await query<{ version: string; record: string }>(READ_BUDGET, [toLine(key)]);
      return row && { version: Number(row.version), text: fromLine(row.record) };
    },

    async writeBudget(key, { version, text }) {
      const sql = version === 1 ? WRITE_BUDGET.first : WRITE_BUDGET.next;
      return (await query(sql, [toLine(key), version, toLine(text)])).length > 0;
    },

    deleteBudget: async (key) => void (await query(DELETE_BUDGET, [toLine(key)])),

    timeoutMs: retryMs + 30_000,
  };
}

async function* listIds(query: Query): AsyncGenerator<string> {
  for (let after: string | undefined = '0'; after !== undefined; ) {
    const page: { run: string; id: string }[] = await query(LIST, [after, PAGE]);
    for (const { id } of page) yield fromLine(id);
    after = page[PAGE - 1]?.run;
  }
}

function duration(least: number): Rule {
  const isValid = (ms: unknown): boolean => typeof ms === 'number' && ms >= least && ms <= LONGEST_TIMER_MS;
  return [`a number of milliseconds from ${least} to ${LONGEST_TIMER_MS}`, isValid];
}
