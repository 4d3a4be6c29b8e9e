// Limits are checked before they are spent: a request goes out only if its worst case fits all that are above it.
import { roundUsd, type Spend } from '../claude/cost.js';
import type { LimitName } from '../outcome.js';
import type { Hold, Reached, StoredLimits } from './entries.js';
import { lineOf, type Task, type Thread } from './state.js';

export type Ceilings = Record<LimitName, number> & { wrapUp: boolean };

export const DEFAULT_CEILINGS: Ceilings = {
  turns: 50,
  repeats: 5,
  timeMs: Infinity,
  tokens: Infinity,
  taskTokens: Infinity,
  usd: Infinity,
  wrapUp: false,
};

export function ceilingsOf(base: Ceilings, overrides: StoredLimits): Ceilings {
  return {
    ...base,
    ...Object.fromEntries(Object.entries(overrides).map(([name, value]) => [name, value ?? Infinity])),
  };
}

/** The limits of an agent, with what has been counted against them. */
export interface Budget {
  limits: Ceilings;
  task: Task;
  depth: number;
}

export function charge(thread: Thread, spend: Spend, isTurn: boolean): void {
  for (const { used } of lineOf(thread).map(({ task }) => task)) {
    used.input += spend.input;
    used.output += spend.output;
    used.read += spend.read;
    used.write += spend.write;
    used.usd = roundUsd((spend.usd ?? []).reduce((total, part) => total + part, used.usd));
    used.unpriced ||= !spend.usd;
    if (isTurn) {
      used.turns++;
      used.taskTokens += spend.output;
    }
  }
}

/** The growth of the prompt gives the true size of results that `taskTokens` has so far only estimated. */
export function measureResults(thread: Thread, prompt: number): void {
  const { task, measured } = thread;
  // Context editing on the server can hide growth, so a part of the estimate always stands.
  const grown = measured === undefined ? task.guessed : Math.max(prompt - measured, Math.round(task.guessed * 0.3));
  for (const { task: each } of task.guessed > 0 ? lineOf(thread) : []) each.used.taskTokens += grown - task.guessed;
  task.guessed = 0;
}

/** Takes or releases the worst case of the request in flight. */
export function reserve(thread: Thread, sign: 1 | -1): void {
  const { request } = thread.task;
  if (!request) return;
  const { turns = request.summary ? 0 : 1, tokens = 0, taskTokens = 0, usd = 0 } = request.hold ?? {};
  for (const { held } of lineOf(thread).map(({ task }) => task)) {
    held.turns += sign * turns;
    held.tokens += sign * tokens;
    held.taskTokens += sign * taskTokens;
    held.usd = roundUsd(held.usd + sign * usd);
  }
  if (sign < 0) thread.task.request = undefined;
}

function leftOf({ limits, task: { used } }: Budget): Hold {
  return {
    turns: limits.turns - used.turns,
    tokens: limits.tokens - used.input - used.output - used.read - used.write,
    taskTokens: limits.taskTokens - used.taskTokens,
    usd: limits.usd - used.usd,
  };
}

/** A limit with nothing left at all. `budgets` are an agent's own, then its ancestors'. */
export function spent(budgets: readonly Budget[]): Reached | undefined {
  for (const budget of budgets.toReversed()) {
    const left = leftOf(budget);
    // A sub-agent leaves its parent the turn in which to wrap up.
    if (budget.limits.wrapUp && budget !== budgets[0]) left.turns--;
    const limit = (['turns', 'tokens', 'taskTokens', 'usd'] as const).find((name) => left[name] <= 0);
    if (limit) return { limit, depth: budget.depth };
  }
  return undefined;
}

export interface Quote {
  isTurn: boolean;
  /** The most tokens that the prompt can be. */
  prompt: number;
  /** The output asked for, and the least that is of any use. */
  output: number;
  least: number;
  /** The most dollars a token. */
  prices: { input: number; output: number } | undefined;
}

export type Admission =
  | { type: 'send'; maxTokens: number; lowered?: Reached; hold?: Hold }
  /** Other requests in flight hold what this one needs. */
  | { type: 'wait' }
  | { type: 'limit'; reached: Reached };

export function admit(budgets: readonly Budget[], quote: Quote): Admission {
  const [free, held] = [roomIn(budgets, quote, false), roomIn(budgets, quote, true)];
  if (free.reached && free.tokens < Math.min(quote.least, quote.output))
    return { type: 'limit', reached: free.reached };
  if (held.tokens < free.tokens) return { type: 'wait' };
  const { isTurn, prompt, prices = { input: 0, output: 0 } } = quote;
  const metered = budgets.some(({ limits }) => Math.min(limits.tokens, limits.taskTokens, limits.usd) < Infinity);
  const usd = roundUsd(prompt * prices.input + free.tokens * prices.output);
  const hold = { turns: isTurn ? 1 : 0, tokens: prompt + free.tokens, taskTokens: isTurn ? free.tokens : 0, usd };
  return {
    type: 'send',
    maxTokens: free.tokens,
    ...(free.reached && { lowered: free.reached }),
    ...(metered && { hold }),
  };
}

/** The output that every budget allows, and the limit that allows least if that is less than was asked for. */
export function roomIn(
  budgets: readonly Budget[],
  quote: Quote,
  afterHolds: boolean,
): { tokens: number; reached?: Reached } {
  const { isTurn, prompt, prices } = quote;
  let room: ReturnType<typeof roomIn> = { tokens: quote.output };
  for (const budget of budgets.toReversed()) {
    const all = leftOf(budget);
    const left = (name: keyof Hold): number => all[name] - (afterHolds ? budget.task.held[name] : 0);
    const reserved = budget.limits.wrapUp && budget !== budgets[0] ? 1 : 0;
    const usd = prices ? (left('usd') - prompt * prices.input) / prices.output : 0;
    const allowed: [LimitName, number][] = [
      ['turns', isTurn && left('turns') <= reserved ? 0 : Infinity],
      ['tokens', left('tokens') - prompt],
      ['taskTokens', isTurn ? left('taskTokens') : Infinity],
      ['usd', all.usd === Infinity ? Infinity : usd],
    ];
    for (const [limit, tokens] of allowed) {
      if (tokens < room.tokens)
        room = { tokens: Math.max(0, Math.floor(tokens)), reached: { limit, depth: budget.depth } };
    }
  }
  return room;
}

/** Room for a short answer, in tokens. */
const ANSWER = 1000;

/** With `wrapUp`: the limit that would leave no turn for an answer after this one. */
export function lastTurnOf(own: Budget, quote: Quote): Reached | undefined {
  if (!own.limits.wrapUp || own.task.wrapUp) return undefined;
  if (leftOf(own).turns <= 1) return { limit: 'turns', depth: own.depth };
  const twoTurns = { ...quote, prompt: 2 * quote.prompt + ANSWER, output: 2 * Math.max(ANSWER, quote.least) };
  return own.task.turns > 0 ? roomIn([own], twoTurns, false).reached : undefined;
}
