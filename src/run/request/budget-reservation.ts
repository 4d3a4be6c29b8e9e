// Pays for a request from shared budgets: reserves its worst case beforehand, and settles its cost afterwards.
import type { Spend } from '../../claude/cost.js';
import type { Funds, Step } from '../../loop/limits/admission.js';
import type { SharedBudget } from '../../options.js';
import type { Scope } from '../../util/scope.js';
import type { Session, Shared } from '../session.js';
import { type BudgetSource, budgetsOf } from './budgets.js';
import { keeperOf } from './ledger-keeper.js';
import { storeOf } from './shared-budget.js';

export const FREE: Pick<Spend, 'usd'> = { usd: [0, 0, 0] };

/** What one request holds of the shared budgets. With no budget, it changes nothing. Whoever makes one must `release` it. */
export class BudgetReservation implements Funds {
  answer: Funds['answer'];
  readonly #sources: readonly BudgetSource[];
  readonly #shared: Shared;
  /** The budgets that hold a reservation, and its id. */
  #holders: SharedBudget[] = [];
  #id: string | undefined;

  constructor(session: Session) {
    this.#sources = budgetsOf(session);
    this.#shared = session.shared;
  }

  get isShared(): boolean {
    return this.#sources.length > 0;
  }

  get awaitsBatches(): boolean {
    return this.#shared.seat?.awaitsBatches === true;
  }

  /** Waits until each budget has reserved room for the request, or one of them has none left. */
  async reserve({ quote, output, ask }: Extract<Step, { type: 'reserve' }>, scope: Scope): Promise<void> {
    this.release();
    // Two store objects can lead to one ledger. With the same id in each, the request is still charged once.
    const id = crypto.randomUUID();
    const answer: Funds['answer'] = { quote, output, grants: [] };
    this.#id = id;
    this.answer = answer;
    for (const { budget, depth } of this.#sources) {
      const { key, usd } = budget;
      const grant = await keeperOf(storeOf(budget), key).reserve(id, { ...ask, ceiling: usd }, scope.signal);
      if (grant) answer.grants.push({ ...grant, reached: { limit: 'usd', depth, shared: { key, usd } } });
      if (grant?.usd !== undefined) this.#holders.push(budget);
      scope.check();
      if (grant?.usd === undefined) return;
    }
  }

  /** The id of what is reserved. A request in a batch goes by it too. */
  get id(): string {
    this.#id ??= crypto.randomUUID();
    return this.#id;
  }

  /** Replaces what is reserved with what the request cost. If its price is unknown, all of it is spent. */
  settle(spend: Pick<Spend, 'usd'>): void {
    const { settlements } = this.#shared;
    for (const budget of this.#holders) {
      const settling = settleIn(budget, this.id, spend);
      settlements.add(settling);
      void settling.then(() => settlements.delete(settling));
    }
    this.leave();
  }

  /** Leaves what is reserved in the ledgers, for whoever collects the request's batch. */
  leave(): void {
    this.#holders = [];
    this.answer = undefined;
  }

  /** Gives back what is reserved, unless it has been settled or left. */
  release(): void {
    if (this.answer) this.settle(FREE);
  }
}

/** Settles the reservation that was left under `id`, perhaps by another process. */
export const settleLeft = (session: Session, id: string, spend: Pick<Spend, 'usd'>): Promise<unknown> =>
  Promise.all(budgetsOf(session).map(({ budget }) => settleIn(budget, id, spend)));

const settleIn = (budget: SharedBudget, id: string, { usd }: Pick<Spend, 'usd'>): Promise<void> =>
  keeperOf(storeOf(budget), budget.key).settle(id, usd && usd[0] + usd[1] + usd[2]);
