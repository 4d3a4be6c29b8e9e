import { invalidOption, StopwiseError } from '../errors.js';
import { check, oneOf, type Rule, type Rules } from '../util/rules.js';
import { checkId, quote, runBusy, runLost } from './failures.js';
import { inTurn } from './in-turn.js';
import { fromLine, toLine } from './line.js';
import { type Lease, leases } from './postgres-leases.js';
import { connect, type PostgresPool, type Query } from './postgres-query.js';
import { withSchema } from './postgres-schema.js';
import { APPEND, DELETE, LIST, READ } from './postgres-sql.js';
import type { RunWriter, Store } from './store.js';

export interface PostgresStoreOptions {
  /** How long a dead or frozen owner keeps its run, in milliseconds. A live one renews. Default 8,000. */
  leaseMs?: number;
  /** How long a statement is retried while the database is unreachable, in milliseconds. Default 30,000. */
  retryMs?: number;
  /** Whether to create the tables on first use. With `false`, run `schemaSql` yourself. Default `true`. */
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
  // Not quoted, since a string here is likely the database's URL.
  if (typeof options === 'string')
    throw invalidOption("postgresStore's options must be an object. Give a URL to the pool.");
  check(options, RULES, 'postgresStore()');
  const { leaseMs = 8_000, retryMs = 30_000, migrate = true } = options;
  const query = withSchema(connect(pool, retryMs), migrate);
  const takeLease = leases(query, leaseMs, retryMs);

  return {
    async open(id) {
      const lease = await takeLease(checkId(id));
      try {
        // A statement of its own: the one that took the lease cannot see an append that it had to wait for.
        const stored = lease.length > 0 ? await read(query, id) : undefined;
        return writer(query, id, lease, stored?.entries ?? []);
      } catch (error) {
        await lease.release();
        throw error;
      }
    },

    read: (id) => read(query, id),

    async *list() {
      for (let after: string | undefined = '0'; after !== undefined; ) {
        const page: { run: string; id: string }[] = await query(LIST, [after, PAGE]);
        for (const { id } of page) yield fromLine(id);
        after = page[PAGE - 1]?.run;
      }
    },

    async delete(id) {
      const [found] = await query<{ held: boolean }>(DELETE, [toLine(checkId(id))]);
      if (found?.held) throw runBusy(id);
    },
  };
}

async function read(query: Query, id: string): ReturnType<Store['read']> {
  const rows = await query<{ held: boolean; length: number; entry: string | null }>(READ, [toLine(checkId(id))]);
  const [run] = rows;
  if (!run?.length) return undefined;
  const entries = rows.flatMap(({ entry }) => (entry === null ? [] : fromLine(entry)));
  if (entries.length !== run.length) {
    const problem = `Run ${quote(id)} is damaged: it has ${entries.length} of its ${run.length} entries.`;
    throw new StopwiseError('journal_damaged', `${problem} Restore its rows from a backup, or delete the run.`);
  }
  return { entries, held: run.held };
}

function writer(query: Query, id: string, lease: Lease, entries: string[]): RunWriter {
  const queue = inTurn();
  let length = lease.length;
  let closed = false;
  // An append that failed may yet have landed. Another in its place would be mistaken for its repeat.
  let inDoubt: string[] | undefined;

  return {
    entries,
    append: (added) =>
      queue(async () => {
        if (closed) throw runLost(id);
        const lines = added.map(toLine);
        if (inDoubt && inDoubt.join('\n') !== lines.join('\n')) {
          const message = `An earlier append to run ${quote(id)} failed, and may have been stored. Resume the run.`;
          throw new StopwiseError('store_failed', message);
        }
        inDoubt = lines;
        const fenced = await query(APPEND, [lease.run, lease.owner, lease.ms, length, lines]);
        inDoubt = undefined;
        if (fenced.length === 0) throw runLost(id);
        length += lines.length;
      }),
    close: () =>
      queue(async () => {
        if (closed) return;
        closed = true;
        await lease.release();
      }),
  };
}

function duration(least: number): Rule {
  const holds = (ms: unknown): boolean => typeof ms === 'number' && ms >= least && ms <= LONGEST_TIMER_MS;
  return [`a number of milliseconds from ${least} to ${LONGEST_TIMER_MS}`, holds];
}
