import { runBusy } from './failures.js';
import { toLine } from './line.js';
import type { Query } from './postgres-query.js';
import { CLOSE, OPEN, RENEW } from './postgres-sql.js';

export interface Lease {
  /** The run's row. */
  readonly run: string;
  /** The fencing token. It is chosen here, so that repeating an open whose answer was lost finds its own lease. */
  readonly owner: string;
  /** How many entries the run had when the lease began. */
  readonly length: number;
  readonly ms: number;
  release(): Promise<void>;
}

/** Returns the function that takes a lease. One timer and one statement renew all that are held, however many. */
export function leases(query: Query, leaseMs: number, retryMs: number): (id: string) => Promise<Lease> {
  const runByOwner = new Map<string, string>();
  let timer: ReturnType<typeof setInterval> | undefined;

  // The next renewal is the retry, and a writer that loses its lease learns of it when it appends.
  const renew = () => query(RENEW, [[...runByOwner.values()], [...runByOwner.keys()], leaseMs], 0).catch(() => {});

  async function release(run: string, owner: string): Promise<void> {
    runByOwner.delete(owner);
    if (runByOwner.size === 0) clearInterval(timer);
    // A lease that cannot be returned ends by itself, so that is no reason to fail a finished run.
    await query(CLOSE, [run, owner], Math.min(leaseMs, retryMs)).catch(() => {});
  }

  return async (id) => {
    const owner = crypto.randomUUID();
    const [row] = await query<{ run: string; length: number }>(OPEN, [toLine(id), owner, leaseMs]);
    if (!row) throw runBusy(id);
    if (runByOwner.size === 0) timer = setInterval(renew, leaseMs / 4).unref();
    runByOwner.set(owner, row.run);
    return { ...row, owner, ms: leaseMs, release: () => release(row.run, owner) };
  };
}
