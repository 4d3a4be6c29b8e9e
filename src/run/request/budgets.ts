// Which shared budgets a request must fit: the task's, and that of each agent at work on it.
import { invalidOption } from '../../errors.js';
import type { StoredBudget } from '../../loop/entries.js';
import type { SharedBudget } from '../../options.js';
import type { Config } from '../agent/config.js';
import type { Session } from '../session.js';
import { keepsBudgets, sharedBudget, storeOf } from './shared-budget.js';

/** A budget, and the depth of the agent that was given it. */
export interface BudgetSource {
  budget: SharedBudget;
  depth: number;
}

type Owner = Pick<Config, 'store' | 'budget'>;

/**
 * What a task records of its budget as it begins or is resumed, or nothing if the `stored` one stands. It throws if that
 * one cannot be reached.
 */
export function budgetToStore(
  agent: Owner,
  given: SharedBudget | undefined,
  stored?: StoredBudget,
): StoredBudget | undefined {
  // A new deployment may raise or lower the ceiling of the agent's own budget.
  const followsAgent = !stored || (stored.own && stored.key === agent.budget?.key);
  const budget = given ?? (followsAgent ? agent.budget : undefined);
  if (!budget) {
    if (stored) restore(stored, agent);
    return undefined;
  }
  const usd = budget.usd === Infinity ? null : budget.usd;
  const isElsewhere = storeOf(budget) !== agent.store;
  return { key: budget.key, usd, ...(!given && { own: true }), ...(isElsewhere && { elsewhere: true }) };
}

function restore({ key, usd, elsewhere }: StoredBudget, { store, budget }: Owner): SharedBudget {
  const home = elsewhere ? budget?.key === key && storeOf(budget) : store;
  if (home && keepsBudgets(home)) return sharedBudget(home, key, { usd: usd ?? Infinity });
  throw invalidOption(
    `This task is held to the shared budget ${JSON.stringify(key)}, which is kept in another store. Pass it as budget again.`,
  );
}

type Spender = Pick<Session, 'agent' | 'firstAgent' | 'thread' | 'shared'> & { parent: Spender | undefined };

/** One for each ledger, always in the same order, so that two requests cannot each hold what the other waits for. */
export function budgetsOf(session: Spender): BudgetSource[] {
  const all = everyBudgetOf(session);
  if (all.length < 2) return all;
  // A sub-agent is often made with its parent's budget, which must be charged once. The lowest ceiling holds.
  return all
    .toSorted((a, b) => compare(a.budget.usd, b.budget.usd))
    .filter(({ budget }, i, sorted) => sorted.findIndex((other) => isSameLedger(other.budget, budget)) === i)
    .sort(({ budget: a }, { budget: b }) => compare(a.key, b.key) || compare(rankOf(a), rankOf(b)));
}

/** From the outermost agent inwards. */
function everyBudgetOf(session: Spender): BudgetSource[] {
  const { parent, agent, firstAgent, thread, shared } = session;
  const stored = thread.task.brief.budget;
  const root = rootOf(session);
  const given = root.shared.budget ?? givenIn(root.thread.task.brief.budget);
  const usual = root.firstAgent.budget;
  const budgets = parent ? [] : [shared.budget ?? (stored && restore(stored, firstAgent))];
  for (const each of agent === firstAgent ? [agent] : [firstAgent, agent]) {
    // A budget that is given to a call takes the place of the first agent's. If it has the same key it is a new
    // ceiling, which also holds for the other agents that were made with that budget.
    const isRaised = given?.key === usual?.key && each.budget === usual;
    if (!given || !(isRaised || (!parent && each === firstAgent))) budgets.push(each.budget);
  }
  const own = budgets.flatMap((budget) => (budget ? { budget, depth: thread.depth } : []));
  return parent ? [...everyBudgetOf(parent), ...own] : own;
}

const rootOf = (session: Spender): Spender => (session.parent ? rootOf(session.parent) : session);
const givenIn = (stored: StoredBudget | undefined): StoredBudget | undefined => (stored?.own ? undefined : stored);
const isSameLedger = (a: SharedBudget, b: SharedBudget): boolean => a.key === b.key && storeOf(a) === storeOf(b);
const compare = <T extends string | number>(a: T, b: T): number => (a < b ? -1 : a > b ? 1 : 0);

const ranks = new WeakMap<object, number>();
let ranked = 0;

/** Orders the stores of ledgers that have the same key. */
function rankOf(budget: SharedBudget): number {
  const store = storeOf(budget);
  if (!ranks.has(store)) ranks.set(store, ranked++);
  return ranks.get(store) as number;
}
