// Pays for requests from shared budgets: reserves the worst case before each, and settles its cost afterwards.
import type { Spend } from '../claude/cost.js';
import type { Reached } from '../loop/entries.js';
import { admitWithin, askOf, outputFor, type PricedQuote } from '../loop/ledger.js';
import type { Admission, Quote } from '../loop/limits.js';
import type { SharedBudget } from '../options.js';
import { same } from '../util/json.js';
import type { Scope } from '../util/scope.js';
import { unknownPrice } from './family.js';
import type { Reserved } from './ledger-keeper.js';
import { reserveOf } from './shared-budget.js';

/** A budget, and the depth of the agent that was given it. */
export interface Source {
  budget: SharedBudget;
  depth: number;
}

/** A run's settlements that are still on their way to a store. No request waits for one, but the run's outcome does. */
export type Settlements = Set<Promise<void>>;

interface Answer {
  quote: Quote;
  output: number;
  grants: { reserved: Reserved; reached: Reached }[];
}

function inOrder(sources: readonly Source[]): Source[] {
  // A sub-agent is often made with its parent's budget, which must be charged once.
  const keys = sources.map(({ budget }) => budget.key);
  const distinct = sources.filter(({ budget }, i) => keys.indexOf(budget.key) === i);
  // Always in one order, so that two requests cannot each hold the budget that the other waits for.
  return distinct.sort((a, b) => (a.budget.key < b.budget.key ? -1 : 1));
}

/** The funding of one request. With no budget, it changes nothing. Whoever makes one must `settle` or `release` it. */
export class Funding {
  readonly #sources: readonly Source[];
  readonly #settlements: Settlements;
  #answer: Answer | undefined;

  /** `sources` come from the outermost agent inwards. */
  constructor(sources: readonly Source[], settlements: Settlements) {
    this.#sources = sources.length > 1 ? inOrder(sources) : sources;
    this.#settlements = settlements;
  }

  /**
   * Whether the budgets have yet to be asked about this request. Asking takes time, in which a steer can grow the
   * prompt or a sub-agent can use up a limit, so the caller admits the request afresh afterwards.
   */
  isNeeded(quote: Quote, output: number): boolean {
    if (this.#sources.length === 0) return false;
    return !this.#answer || !same(this.#answer.quote, quote) || this.#answer.output < output;
  }

  /** Waits until each budget has reserved room for up to `output` tokens, or one of them has none left. */
  async reserve(quote: Quote, output: number, mayRation: boolean, scope: Scope): Promise<void> {
    this.release();
    // A run checks its agents' prices before it begins, so this is a model that `beforeRequest` chose.
    if (!quote.prices) throw unknownPrice('the model of this request');
    const ask = askOf(quote as PricedQuote, output, mayRation);
    const answer: Answer = { quote, output, grants: [] };
    this.#answer = answer;
    for (const { budget, depth } of this.#sources) {
      const reserved = await reserveOf(budget)(ask, scope.signal);
      const shared = { key: budget.key, usd: budget.usd };
      if (reserved) answer.grants.push({ reserved, reached: { limit: 'usd', depth, shared } });
      scope.check();
      if (reserved?.usd === undefined) return;
    }
  }

  /** What the run's own limits allow, lowered to what has been reserved. */
  admit(admission: Admission): Admission {
    if (!this.#answer) return admission;
    const { quote, grants } = this.#answer;
    return grants.reduce(
      (so, { reserved, reached }) =>
        so.type === 'send' ? admitWithin(so, quote as PricedQuote, reserved, reached) : so,
      admission,
    );
  }

  /** The output, in tokens, that all that is left of the budgets would pay for. */
  roomFor(quote: Quote): number {
    if (!this.#answer) return Infinity;
    return Math.min(...this.#answer.grants.map(({ reserved }) => outputFor(reserved.left, quote as PricedQuote)));
  }

  /** Replaces what is reserved with what the request cost. If its price is unknown, all of it is spent. */
  settle({ usd }: Pick<Spend, 'usd'>): void {
    if (!this.#answer) return;
    const cost = usd?.reduce((sum, part) => sum + part, 0);
    for (const { reserved } of this.#answer.grants) {
      const settling = reserved.settle(cost ?? reserved.usd ?? 0);
      this.#settlements.add(settling);
      void settling.then(() => this.#settlements.delete(settling));
    }
    this.#answer = undefined;
  }

  /** Gives back what is reserved, unless it has been settled. */
  release(): void {
    this.settle({ usd: [0, 0, 0] });
  }
}
