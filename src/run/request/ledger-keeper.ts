// Keeps a shared budget's ledger in a store. A process has one keeper for each budget in use. It serves requests in the
// order that they came, and puts all the changes that are due into one write, so its runs never race each other.
import { readBudget, storeFailure, warn, writeBudget } from '../../journal/store-calls.js';
import {
  type Ask,
  addReservation,
  balanceOf,
  type Grant,
  grant,
  LEASE_MS,
  type Ledger,
  settle,
  settleAbandoned,
} from '../../loop/limits/ledger.js';
import type { Store } from '../../stores/store.js';
import { inBackground } from '../../util/scope.js';

export type BudgetStore = Store & Required<Pick<Store, 'readBudget' | 'writeBudget'>>;

interface Waiter {
  ask: Ask;
  resolve(granted: Grant | undefined): void;
  reject(error: unknown): void;
}

/** How often a request that waits for other processes looks again. */
const POLL_MS = 50;
/** A store that refuses this many writes in a row is broken, and not merely busy. */
const MAX_CONFLICTS = 500;
/** How often a settlement is tried while the store fails. After that its whole reservation stays spent. */
const MAX_FAILURES = 30;
/**
 * A write costs as much as the ledger is long, so a long one is written less often, with more changes each time. The
 * keeper rests a millisecond for this many requests in flight, and for this many characters, which batches add to.
 */
const PER_MS_OF_REST = { requests: 100, chars: 100_000 };

const keepers = new WeakMap<BudgetStore, Map<string, LedgerKeeper>>();

export function keeperOf(store: BudgetStore, key: string): LedgerKeeper {
  const byKey = keepers.get(store) ?? new Map<string, LedgerKeeper>();
  const forget = (): unknown => byKey.get(key) === keeper && byKey.delete(key);
  const keeper: LedgerKeeper = byKey.get(key) ?? new LedgerKeeper(store, key, forget);
  keepers.set(store, byKey.set(key, keeper));
  return keeper;
}

export async function readLedger(store: BudgetStore, key: string): Promise<{ version: number; text: string }> {
  return (await readBudget(store, key)) ?? { version: 0, text: '{"spent":0,"reserved":{}}' };
}

const sleep = (ms: number): Promise<void> => new Promise((wake) => setTimeout(wake, ms));

class LedgerKeeper {
  readonly #store: BudgetStore;
  readonly #key: string;
  readonly #onIdle: () => void;
  // A request moves through these three, under the id of its reservation. One in a batch is not in flight here.
  readonly #waiting = new Map<string, Waiter>();
  readonly #inFlight = new Map<string, number>();
  readonly #settling = new Map<string, { usd: number | undefined; done?: () => void }>();
  /** The ledger as it was last written, which saves parsing it again. */
  #last: { text: string; ledger: Ledger } | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #working = false;
  #due = false;
  #conflicts = 0;
  #failures = 0;

  constructor(store: BudgetStore, key: string, onIdle: () => void) {
    this.#store = store;
    this.#key = key;
    this.#onIdle = onIdle;
  }

  /** Waits until the budget has room, or it is clear that it never will. Resolves to nothing once `signal` aborts. */
  reserve(id: string, ask: Ask, signal: AbortSignal): Promise<Grant | undefined> {
    const withdraw = (): void => {
      this.#dismiss(id)?.resolve(undefined);
      this.#work();
    };
    signal.addEventListener('abort', withdraw);
    return new Promise<Grant | undefined>((resolve, reject) => {
      this.#waiting.set(id, { ask, resolve, reject });
      if (signal.aborted) withdraw();
      else this.#work();
    }).finally(() => signal.removeEventListener('abort', withdraw));
  }

  /** Replaces a reservation with its request's cost. If the store fails this resolves, and tries again later. */
  settle(id: string, usd: number | undefined): Promise<void> {
    this.#inFlight.delete(id);
    return new Promise((done) => {
      this.#settling.get(id)?.done?.();
      this.#settling.set(id, { usd, done });
      this.#work();
    });
  }

  #dismiss(id: string): Waiter | undefined {
    const waiter = this.#waiting.get(id);
    // A write that is under way, or that failed, may have stored its reservation.
    if (this.#waiting.delete(id)) this.#settling.set(id, { usd: 0 });
    return waiter;
  }

  async #work(): Promise<void> {
    this.#due = true;
    if (this.#working) return;
    this.#working = true;
    clearTimeout(this.#timer);
    while (this.#due) {
      this.#due = false;
      await this.#update().catch((error) => this.#fail(error));
      const { requests, chars } = PER_MS_OF_REST;
      const restMs = this.#inFlight.size / requests + (this.#last?.text.length ?? 0) / chars;
      if (restMs > 1) await sleep(restMs);
    }
    this.#working = false;
    if (this.#waiting.size > 0) this.#timer = setTimeout(() => this.#work(), POLL_MS);
    else if (this.#inFlight.size + this.#settling.size > 0)
      this.#timer = inBackground(() => this.#work(), LEASE_MS / 4);
    else this.#onIdle();
  }

  /** A write that is refused may yet have been stored, so each change here is safe to make twice. */
  async #update(): Promise<void> {
    const { version, text: before } = await readLedger(this.#store, this.#key);
    const ledger: Ledger = this.#last?.text === before ? this.#last.ledger : JSON.parse(before);
    this.#last = undefined;
    const now = Date.now();
    const settled = [...this.#settling];
    for (const [id, { usd }] of settled) settle(ledger, id, usd);
    this.#renew(ledger, now);
    settleAbandoned(ledger, now);
    const answers = this.#admit(ledger, now);

    const text = JSON.stringify(ledger);
    const record = { version: version + 1, text };
    if (text !== before && !(await writeBudget(this.#store, this.#key, record))) {
      if (++this.#conflicts >= MAX_CONFLICTS) throw `it refused ${MAX_CONFLICTS} writes of a budget in a row`;
      this.#due = true;
      // Two processes that lost to a third would otherwise meet again.
      return sleep(Math.random() * 10);
    }
    this.#last = { text, ledger };
    this.#conflicts = this.#failures = 0;
    for (const [id, { done }] of settled) {
      this.#settling.get(id)?.done?.();
      this.#settling.delete(id);
      done?.();
    }
    for (const [id, answer] of answers) this.#answer(id, answer);
  }

  #renew({ reserved }: Ledger, now: number): void {
    for (const id of this.#inFlight.keys()) {
      const reservation = reserved[id];
      if (reservation && reservation.until - now < LEASE_MS * 0.8) reservation.until = now + LEASE_MS;
    }
  }

  /** Makes the reservations that fit. Once one request must wait, those behind it do too. */
  #admit(ledger: Ledger, now: number): Map<string, Grant> {
    const answers = new Map<string, Grant>();
    if (this.#waiting.size === 0) return answers;
    // An earlier write may have stored these, but no request was sent on the strength of it.
    for (const id of Object.keys(ledger.reserved)) if (this.#waiting.has(id)) settle(ledger, id, 0);
    const balance = balanceOf(ledger, now);
    const reserved = [...this.#inFlight.values()].reduce((sum, usd) => sum + usd, 0);
    const demand = { reserved, requests: this.#inFlight.size + this.#waiting.size };
    for (const [id, { ask }] of this.#waiting) {
      const answer = grant(balance, ask, demand);
      if (answer === 'wait') break;
      answers.set(id, answer);
      if (answer.usd === undefined) continue;
      addReservation(ledger, id, answer.usd, ask, now);
      balance[ask.batch ? 'batched' : 'inFlight'] += answer.usd;
      if (!ask.batch) demand.reserved += answer.usd;
    }
    return answers;
  }

  #answer(id: string, granted: Grant): void {
    const waiter = this.#waiting.get(id);
    if (!waiter) return;
    this.#waiting.delete(id);
    if (granted.usd !== undefined && !waiter.ask.batch) this.#inFlight.set(id, granted.usd);
    waiter.resolve(granted);
  }

  #fail(error: unknown): void {
    this.#conflicts = 0;
    for (const id of [...this.#waiting.keys()]) this.#dismiss(id)?.reject(storeFailure(error));
    for (const { done } of this.#settling.values()) done?.();
    if (++this.#failures < MAX_FAILURES || this.#settling.size === 0) return;
    warn(`Reservations in a shared budget stay spent in full. ${storeFailure(error).message}`);
    this.#settling.clear();
  }
}
