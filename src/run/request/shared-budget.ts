import { invalidOption } from '../../errors.js';
import { checkStore, deleteBudget } from '../../journal/store-calls.js';
import { totalOf } from '../../loop/limits/ledger.js';
import type { SharedBudget } from '../../options.js';
import type { Store } from '../../stores/store.js';
import { isObject } from '../../util/json.js';
import { aName, check, type Rule, required, zeroOrMore } from '../../util/rules.js';
import { type BudgetStore, readLedger } from './ledger-keeper.js';

/** Registered, so that it holds across two copies of this package. */
const STORE = Symbol.for('stopwise.budgetStore');

export const aBudget: Rule = ['what sharedBudget() returns', (value) => isObject(value) && STORE in value];

/** The store that keeps a budget's ledger. */
export const storeOf = (budget: SharedBudget): BudgetStore =>
  (budget as SharedBudget & { [STORE](): BudgetStore })[STORE]();

/**
 * One ceiling, in US dollars, for all the runs that use `key`, in every process that shares the store. Pass it as
 * `budget` to `createAgent`, `run` or `resume`. The store keeps what has been spent, and each task keeps its ceiling.
 */
export function sharedBudget(store: Store, key: string, options: { usd: number }): SharedBudget {
  checkStore(store, 'sharedBudget');
  if (!aName[1](key)) throw invalidOption("sharedBudget() needs a key that is a string, such as 'customer-42'.");
  check(options, { usd: required(zeroOrMore) }, 'sharedBudget()');
  if (!keepsBudgets(store)) {
    throw invalidOption(
      'This store does not support shared budgets: it has no readBudget() and writeBudget(). Add them, or keep the budget in a built-in store.',
    );
  }
  return Object.freeze({
    key,
    usd: options.usd,
    spent: async () => totalOf(JSON.parse((await readLedger(store, key)).text)),
    delete: () => deleteBudget(store, key),
    // A function, so that logging a budget does not show its store's connection.
    [STORE]: () => store,
  });
}

export function keepsBudgets(store: Store | undefined): store is BudgetStore {
  return typeof store?.readBudget === 'function' && typeof store.writeBudget === 'function';
}
