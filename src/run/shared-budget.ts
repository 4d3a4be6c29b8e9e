import { roundUsd } from '../claude/cost.js';
import { invalidOption } from '../errors.js';
import { type Ask, totalOf } from '../loop/ledger.js';
import type { SharedBudget } from '../options.js';
import type { Store } from '../stores/store.js';
import { isObject } from '../util/json.js';
import { aName, check, type Rule, required, zeroOrMore } from '../util/rules.js';
import { type BudgetStore, type Reserved, readLedger, reserveFrom } from './ledger-keeper.js';
import { checkStore } from './peek.js';

/** In the global registry, because the package's entry points each have a copy of this module. */
const RESERVE = Symbol.for('stopwise.reserve');

export type Reserve = (ask: Omit<Ask, 'ceiling'>, signal: AbortSignal) => Promise<Reserved | undefined>;

export const aBudget: Rule = ['what sharedBudget() returns', (value) => isObject(value) && RESERVE in value];

export const reserveOf = (budget: SharedBudget): Reserve => (budget as SharedBudget & { [RESERVE]: Reserve })[RESERVE];

/**
 * One ceiling, in US dollars, for all the runs that use `key`, in every process that shares the store. Pass it as
 * `budget` to `createAgent`, `run` or `resume`. The store keeps what has been spent, and not the ceiling.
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
  const { usd } = options;
  const reserve: Reserve = (ask, signal) => reserveFrom(store, key, { ...ask, ceiling: usd }, signal);
  const spent = async (): Promise<number> => roundUsd(totalOf((await readLedger(store, key)).ledger));
  return Object.freeze({ key, usd, spent, [RESERVE]: reserve });
}

function keepsBudgets(store: Store): store is Store & BudgetStore {
  return typeof store.readBudget === 'function' && typeof store.writeBudget === 'function';
}
