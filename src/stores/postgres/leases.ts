import { runBusy } from '../failures.js';
import { toLine } from '../line.js';
import { STOP_POLL_MS, StopSignal } from '../stop-signal.js';
import type { Query } from './query.js';
import { CLOSE, OPEN, RENEW, STOPS } from './sql.js';

export interface Lease {
  readonly id: string;
  /** The run's row. */
  readonly run: string;
  /** The fencing token. It is chosen here, so that repeating an open whose answer was lost finds its own lease. */
  readonly owner: string;
  /** How many entries the run had when the lease began. */
  readonly length: number;
  readonly ms: number;
  readonly stop: StopSignal;
  release(): Promise<void>;
}

/** The leases that one store holds. One statement renews them all and one looks for stops, however many there are. */
export class Leases {
  readonly #query: Query;
  readonly #leaseMs: number;
  readonly #retryMs: number;
  readonly #byOwner = new Map<string, Lease>();
  readonly #byId = new Map<string, Lease>();
  #timers: ReturnType<typeof setInterval>[] = [];
  #looking = false;

  constructor(query: Query, leaseMs: number, retryMs: number) {
    this.#query = query;
    this.#leaseMs = leaseMs;
    this.#retryMs = retryMs;
  }

  async take(id: string): Promise<Lease> {
    const owner = crypto.randomUUID();
    const ms = this.#leaseMs;
    const [row] = await this.#query<{ run: string; length: number }>(OPEN, [toLine(id), owner, ms]);
    if (!row) throw runBusy(id);
    if (this.#byOwner.size === 0) {
      const renewing = setInterval(() => this.#renew(), ms / 4);
      this.#timers = [renewing.unref(), setInterval(() => this.#lookForStops(), STOP_POLL_MS).unref()];
    }
    const lease: Lease = {
      ...row,
      id,
      owner,
      ms,
      stop: new StopSignal(),
      release: () => this.#release(lease),
    };
    this.#byOwner.set(owner, lease);
    this.#byId.set(id, lease);
    return lease;
  }

  ownerOf(id: string): string | undefined {
    return this.#byId.get(id)?.owner;
  }

  onStop(id: string, listener: () => void): void {
    this.#byId.get(id)?.stop.listen(listener);
  }

  async #release(lease: Lease): Promise<void> {
    this.#byOwner.delete(lease.owner);
    if (this.#byId.get(lease.id) === lease) this.#byId.delete(lease.id);
    if (this.#byOwner.size === 0) this.#timers.forEach(clearInterval);
    // A lease that cannot be returned ends by itself, so that is no reason to fail a finished run.
    await this.#query(CLOSE, [lease.run, lease.owner], Math.min(this.#leaseMs, this.#retryMs)).catch(() => {});
  }

  // A failed renewal is not retried, since the next is due soon. A writer that loses its lease learns so when it appends.
  async #renew(): Promise<void> {
    const runs = [...this.#byOwner.values()].map(({ run }) => run);
    await this.#query(RENEW, [runs, [...this.#byOwner.keys()], this.#leaseMs], 0).catch(() => {});
  }

  async #lookForStops(): Promise<void> {
    const runs = [...this.#byOwner.values()].flatMap(({ run, stop }) => (stop.awaited ? run : []));
    // One at a time, or these statements would pile up in the pool's queue while the database is slow.
    if (runs.length === 0 || this.#looking) return;
    this.#looking = true;
    const asked = await this.#query<{ owner: string }>(STOPS, [runs], 0).catch(() => []);
    this.#looking = false;
    for (const { owner } of asked) this.#byOwner.get(owner)?.stop.raise();
  }
}
