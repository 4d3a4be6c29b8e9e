// Pays for requests from shared budgets: reserves the worst case before each, and settles its cost afterwards.
import { admitWithin, askOf, type PricedQuote } from '../loop/ledger.js';
import type { Admission, Quote } from '../loop/limits.js';
import type { Thread } from '../loop/state.js';
import type { SharedBudget } from '../options.js';
import { same } from '../util/json.js';
import type { Scope } from '../util/scope.js';
import type { Reserved } from './ledger-keeper.js';
import { reserveOf } from './shared-budget.js';

/** A budget, and the depth of the agent that was given it. */
export interface Source {
  budget: SharedBudget;
  depth: number;
}

/** A run's settlements that are still on their way to a store. No request waits for one, but the run's outcome does. */
export type Settlements = Set<Promise<void>>;

/** The funding of one request. With no budget, it changes nothing. */
export class Funding {
  readonly #sources: readonly Source[];
  readonly #settlements: Settlements;
  #answer: { quote: Quote; output: number; grants: { reserved: Reserved | undefined; depth: number }[] } | undefined;

  constructor(sources: readonly Source[], settlements: Settlements) {
    // A sub-agent is often made with its parent's budget, which must be charged once.
    const distinct = sources.filter(
      ({ budget }, i) => i === sources.findIndex((each) => each.budget.key === budget.key),
    );
    // Always in one order, so that two requests cannot each hold the budget that the other waits for.
    this.#sources = distinct.sort((a, b) => (a.budget.key < b.budget.key ? -1 : 1));
    this.#settlements = settlements;
  }

  /**
   * Whether the budgets have yet to be asked about this request. Asking takes time, in which a steer can grow the
   * prompt or a sub-agent can use up a limit, so the caller admits the request afresh afterwards.
   */
  isNeeded(quote: Quote, admission: Admission): admission is Extract<Admission, { type: 'send' }> {
    if (this.#sources.length === 0 || admission.type !== 'send') return false;
    return !this.#answer || !same(this.#answer.quote, quote) || this.#answer.output < admission.maxTokens;
  }

  /** Waits until each budget has reserved room for up to `output` tokens, or one of them has none left. */
  async reserve(quote: Quote, output: number, mayRation: boolean, scope: Scope): Promise<void> {
    this.settle(0);
    const ask = askOf(quote as PricedQuote, output, mayRation);
    this.#answer = { quote, output, grants: [] };
    for (const { budget, depth } of this.#sources) {
      const reserved = await reserveOf(budget)(ask, scope.signal);
      this.#answer.grants.push({ reserved, depth });
      scope.check();
      if (!reserved) return;
    }
  }

  /** What the run's own limits allow, lowered to what has been reserved. */
  admit(admission: Admission): Admission {
    const { quote, grants = [] } = this.#answer ?? {};
    return grants.reduce(
      (so, { reserved, depth }) => (so.type === 'send' ? admitWithin(so, quote as PricedQuote, reserved, depth) : so),
      admission,
    );
  }

  /** Sends the request, and settles what the thread's journal was charged for it. */
  async pay<T>({ task }: Thread, send: () => Promise<T>): Promise<T> {
    const { usd, unpriced } = task.meter.used;
    try {
      return await send();
    } finally {
      const { used } = task.meter;
      const isKnown = !task.turn.request && used.unpriced === unpriced;
      this.settle(isKnown ? used.usd - usd : undefined);
    }
  }

  /** Replaces what is reserved with `usd`. A cost that is unknown is taken to be all of it. Safe to repeat. */
  settle(usd: number | undefined): void {
    for (const { reserved } of this.#answer?.grants ?? []) {
      const settling = reserved?.settle(usd ?? reserved.usd);
      if (!settling) continue;
      this.#settlements.add(settling);
      void settling.then(() => this.#settlements.delete(settling));
    }
    this.#answer = undefined;
  }
}
