// Keeps a shared budget's ledger in a store. A process has one keeper for each budget in use. It serves requests in the
// order that they came, and puts all the changes that are due into one write, so its runs never race each other.
import { type Ask, type Grant, grant, LEASE_MS, type Ledger, settle, settleAbandoned } from '../loop/ledger.js';
import type { Store } from '../stores/store.js';
import { storeFailure } from './journal.js';

export type BudgetStore = Required<Pick<Store, 'readBudget' | 'writeBudget'>>;

export interface Reserved extends Grant {
  /** Replaces the reservation with the request's cost. If the store fails, the whole reservation stays spent. */
  settle(usd: number): Promise<void>;
}

interface Waiter {
  ask: Ask;
  resolve(reserved: Reserved | undefined): void;
  reject(error: unknown): void;
}

/** How often a request that waits for other processes looks again. */
const POLL_MS = 50;

const keepers = new WeakMap<BudgetStore, Map<string, LedgerKeeper>>();

/** Waits until the budget has room, or it is clear that it never will. Resolves to nothing once `signal` aborts. */
export function reserveFrom(store: BudgetStore, key: string, ask: Ask, signal: AbortSignal) {
  const byKey = keepers.get(store) ?? new Map<string, LedgerKeeper>();
  const keeper = byKey.get(key) ?? new LedgerKeeper(store, key, () => byKey.delete(key));
  keepers.set(store, byKey.set(key, keeper));
  return keeper.reserve(ask, signal);
}

export async function readLedger(store: BudgetStore, key: string): Promise<{ version: number; ledger: Ledger }> {
  const record = await store.readBudget(key);
  return { version: record?.version ?? 0, ledger: record ? JSON.parse(record.text) : { spent: 0, reserved: {} } };
}

class LedgerKeeper {
  readonly #store: BudgetStore;
  readonly #key: string;
  readonly #onIdle: () => void;
  // A request moves through these three, under the id of its reservation.
  readonly #waiting = new Map<string, Waiter>();
  readonly #inFlight = new Map<string, number>();
  readonly #settling = new Map<string, { usd: number; done?: () => void }>();
  #timer: ReturnType<typeof setTimeout> | undefined;
  #working = false;
  #due = false;

  constructor(store: BudgetStore, key: string, onIdle: () => void) {
    this.#store = store;
    this.#key = key;
    this.#onIdle = onIdle;
  }

  reserve(ask: Ask, signal: AbortSignal): Promise<Reserved | undefined> {
    const id = crypto.randomUUID();
    const withdraw = (): void => {
      const waiter = this.#waiting.get(id);
      if (!waiter) return;
      this.#waiting.delete(id);
      // A write that is under way may be storing its reservation.
      this.#settling.set(id, { usd: 0 });
      waiter.resolve(undefined);
      this.#work();
    };
    signal.addEventListener('abort', withdraw);
    return new Promise<Reserved | undefined>((resolve, reject) => {
      this.#waiting.set(id, { ask, resolve, reject });
      if (signal.aborted) withdraw();
      else this.#work();
    }).finally(() => signal.removeEventListener('abort', withdraw));
  }

  #settle(id: string, usd: number): Promise<void> {
    if (!this.#inFlight.delete(id)) return Promise.resolve();
    return new Promise((done) => {
      this.#settling.set(id, { usd, done });
      this.#work();
    });
  }

  async #work(): Promise<void> {
    this.#due = true;
    if (this.#working) return;
    this.#working = true;
    clearTimeout(this.#timer);
    while (this.#due) {
      this.#due = false;
      await this.#update().catch((error) => this.#fail(error));
    }
    this.#working = false;
    if (this.#waiting.size > 0) this.#timer = setTimeout(() => this.#work(), POLL_MS);
    else if (this.#inFlight.size > 0) this.#timer = setTimeout(() => this.#work(), LEASE_MS / 4);
    else this.#onIdle();
  }

  /** A write that is refused may yet have been stored, so each change here is safe to make twice. */
  async #update(): Promise<void> {
    const { version, ledger } = await readLedger(this.#store, this.#key);
    const before = JSON.stringify(ledger);
    const now = Date.now();
    const settled = [...this.#settling];
    for (const [id, { usd }] of settled) settle(ledger, id, usd);
    this.#renew(ledger, now);
    settleAbandoned(ledger, now);
    const answers = this.#admit(ledger, now);

    const text = JSON.stringify(ledger);
    if (text !== before && !(await this.#store.writeBudget(this.#key, { version: version + 1, text }))) {
      this.#due = true;
      // Two processes that lost to a third would otherwise meet again.
      await new Promise((wake) => setTimeout(wake, Math.random() * 10));
      return;
    }
    for (const [id, { done }] of settled) {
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
    // An earlier write may have stored these, but no request was sent on the strength of it.
    for (const id of this.#waiting.keys()) settle(ledger, id, 0);
    const reserved = [...this.#inFlight.values()].reduce((sum, usd) => sum + usd, 0);
    const demand = { reserved, requests: this.#inFlight.size + this.#waiting.size };
    const answers = new Map<string, Grant>();
    for (const [id, { ask }] of this.#waiting) {
      const answer = grant(ledger, ask, demand, now);
      if (answer === 'wait') break;
      answers.set(id, answer);
      if (answer.usd === undefined) continue;
      ledger.reserved[id] = { usd: answer.usd, until: now + LEASE_MS };
      demand.reserved += answer.usd;
    }
    return answers;
  }

  #answer(id: string, granted: Grant): void {
    const waiter = this.#waiting.get(id);
    if (!waiter) return;
    this.#waiting.delete(id);
    if (granted.usd !== undefined) this.#inFlight.set(id, granted.usd);
    waiter.resolve({ ...granted, settle: (usd) => this.#settle(id, usd) });
  }

  #fail(error: unknown): void {
    for (const { reject } of this.#waiting.values()) reject(storeFailure(error));
    for (const { done } of this.#settling.values()) done?.();
    this.#waiting.clear();
    this.#settling.clear();
  }
}
