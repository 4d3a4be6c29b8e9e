// Limits are checked before they are spent: a request goes out only if its worst case fits all that are above it.
import { roundUsd, type Spend } from '../../claude/cost.js';
import type { LimitName } from '../../outcome.js';
import type { Fact, Reached, Reservation, StoredLimits } from '../entries.js';
import { lineOf, openCalls, type Thread } from '../state.js';
import type { Task } from '../task.js';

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

export function charge(thread: Thread | undefined, spend: Spend, isTurn: boolean): void {
  if (!thread) return;
  const { used } = thread.task.meter;
  used.input += spend.input;
  used.output += spend.output;
  used.read += spend.read;
  used.write += spend.write;
  if (spend.usd) used.usd = roundUsd(used.usd + spend.usd[0] + spend.usd[1] + spend.usd[2]);
  else used.unpriced = true;
  if (isTurn) {
    used.turns++;
    used.taskTokens += spend.output;
  }
  charge(thread.parent, spend, isTurn);
}

/** Counts tool results against `taskTokens`, here and in every thread above. */
export function chargeResults(thread: Thread | undefined, tokens: number): void {
  if (!thread) return;
  thread.task.meter.used.taskTokens += tokens;
  chargeResults(thread.parent, tokens);
}

/** The growth of the prompt gives the true size of results that `taskTokens` has so far only estimated. */
export function measureResults(thread: Thread, prompt: number): void {
  const { measured } = thread;
  const { meter } = thread.task;
  const { estimated } = meter;
  // Context editing on the server can hide growth, so a part of the estimate always stands.
  const grown = measured === undefined ? estimated : Math.max(prompt - measured, Math.round(estimated * 0.3));
  if (estimated > 0) chargeResults(thread, grown - estimated);
  meter.estimated = 0;
}

const ONE_TURN: Reservation = { turns: 1, tokens: 0, taskTokens: 0, usd: 0 };

/** Takes or releases the worst case of the request in flight. */
export function reserve(thread: Thread, sign: 1 | -1): void {
  const { request } = thread.task.turn;
  if (!request) return;
  shiftReserved(thread, request.hold ?? (request.summary ? undefined : ONE_TURN), sign);
  if (sign < 0) thread.task.turn.request = undefined;
}

export function shiftReserved(thread: Thread | undefined, hold: Reservation | undefined, sign: 1 | -1): void {
  if (!thread || !hold) return;
  const { reserved } = thread.task.meter;
  reserved.turns += sign * hold.turns;
  reserved.tokens += sign * hold.tokens;
  reserved.taskTokens += sign * hold.taskTokens;
  reserved.usd = roundUsd(reserved.usd + sign * hold.usd);
  shiftReserved(thread.parent, hold, sign);
}

export const tokensUsed = ({ meter: { used } }: Task): number => used.input + used.output + used.read + used.write;

function leftOf({ limits, task }: Budget): Reservation {
  const { used } = task.meter;
  return {
    turns: limits.turns - used.turns,
    tokens: limits.tokens - tokensUsed(task),
    taskTokens: limits.taskTokens - used.taskTokens,
    usd: limits.usd - used.usd,
  };
}

const isMetered = ({ limits }: Budget): boolean => Math.min(limits.tokens, limits.taskTokens, limits.usd) < Infinity;

/** Most runs limit only their turns, and have some to spare. No request of theirs needs pricing. */
export function isAmple(budget: Budget): boolean {
  const { turns, wrapUp } = budget.limits;
  const { used, reserved } = budget.task.meter;
  return !isMetered(budget) && turns - used.turns - reserved.turns > (wrapUp ? 1 : 0);
}

/** A limit with nothing left at all. `budgets` are an agent's own, then its ancestors'. */
export const spent = (budgets: readonly Budget[]): Reached | undefined =>
  budgets.every(isAmple) ? undefined : firstSpent(budgets);

function firstSpent(budgets: readonly Budget[]): Reached | undefined {
  for (const budget of budgets.toReversed()) {
    const left = leftOf(budget);
    // A sub-agent leaves its parent the turn in which to wrap up.
    if (budget.limits.wrapUp && budget !== budgets[0]) left.turns--;
    const limit = (['turns', 'tokens', 'taskTokens', 'usd'] as const).find((name) => left[name] <= 0);
    if (limit) return { limit, depth: budget.depth };
  }
  return undefined;
}

/** The end of a task that has reached a limit. */
export function endingAt(budgets: readonly Budget[], { limit, depth, shared }: Reached): Fact<'end'> {
  if (shared) return { type: 'end', status: 'limit', limit, depth, shared };
  const ceiling = budgets.find((budget) => budget.depth === depth)?.limits[limit] ?? Infinity;
  return { type: 'end', status: 'limit', limit, depth, ...(ceiling < Infinity && { ceiling }) };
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
  /** How many sub-agents share the ancestors' budgets with this one, itself included. Default: 1. */
  sharers?: number;
}

export type Admission =
  | { type: 'send'; maxTokens: number; lowered?: Reached; rationed?: true; hold?: Reservation }
  /** Other requests in flight have reserved what this one needs. */
  | { type: 'wait' }
  | { type: 'limit'; reached: Reached };

/** Room for a short answer, in tokens. */
const ANSWER = 1000;

export function admit(budgets: readonly Budget[], quote: Quote): Admission {
  const all = roomIn(budgets, quote);
  const unreserved = roomIn(budgets, quote, 'unreserved');
  if (all.reached && all.tokens < Math.min(quote.least, quote.output)) return { type: 'limit', reached: all.reached };
  // If each sub-agent reserved all that it could use, they would run one at a time. A share that is too small for a
  // short answer is no use, though, and then they do.
  const share = Math.min(roomIn(budgets, quote, 'share').tokens, unreserved.tokens);
  const rationed = (quote.sharers ?? 1) > 1 && share < all.tokens && share >= quote.least + ANSWER;
  if (!rationed && unreserved.tokens < all.tokens) return { type: 'wait' };

  const maxTokens = rationed ? share : all.tokens;
  const { isTurn, prompt, prices = { input: 0, output: 0 } } = quote;
  const usd = roundUsd(prompt * prices.input + maxTokens * prices.output);
  const hold = { turns: isTurn ? 1 : 0, tokens: prompt + maxTokens, taskTokens: isTurn ? maxTokens : 0, usd };
  return {
    type: 'send',
    maxTokens,
    ...(rationed ? { rationed } : all.reached && { lowered: all.reached }),
    ...(budgets.some(isMetered) && { hold }),
  };
}

/** How many sub-agents may be asking the model at once, this one included. */
export function sharersOf(thread: Thread): number {
  if (!thread.parent || thread.task.meter.outgrewShare) return 1;
  const running = (parent: Thread): number =>
    openCalls(parent).filter(({ state }) => state.is === 'started' && state.effect === 'agent').length;
  return lineOf(thread.parent).reduce((count, parent) => count * Math.max(1, running(parent)), 1);
}

/**
 * The output that every budget allows, and the limit that allows least if that is less than was asked for. It looks at
 * all that is left, at the part that no request in flight has reserved, or at this sub-agent's share.
 */
export function roomIn(
  budgets: readonly Budget[],
  quote: Quote,
  part: 'all' | 'unreserved' | 'share' = 'all',
): { tokens: number; reached?: Reached } {
  const { isTurn, prompt, prices, sharers = 1 } = quote;
  let room: ReturnType<typeof roomIn> = { tokens: quote.output };
  for (const budget of budgets.toReversed()) {
    const all = leftOf(budget);
    const left = (name: keyof Reservation): number => {
      if (part === 'unreserved') return all[name] - budget.task.meter.reserved[name];
      return part === 'share' && budget !== budgets[0] && name !== 'turns' ? all[name] / sharers : all[name];
    };
    const forWrapUp = budget.limits.wrapUp && budget !== budgets[0] ? 1 : 0;
    const usd = prices ? (left('usd') - prompt * prices.input) / prices.output : 0;
    const allowed: [LimitName, number][] = [
      ['turns', isTurn && left('turns') <= forWrapUp ? 0 : Infinity],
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

/** With `wrapUp`: the limit that would leave no turn for an answer after this one. */
export function lastTurnOf(own: Budget, quote: Quote, likelyPrompt: number): Reached | undefined {
  if (!own.limits.wrapUp || own.task.course.wrapUp) return undefined;
  if (leftOf(own).turns <= 1) return { limit: 'turns', depth: own.depth };
  const twoTurns = { ...quote, prompt: 2 * likelyPrompt + ANSWER, output: 2 * Math.max(ANSWER, quote.least) };
  return own.task.turn.replies > 0 ? roomIn([own], twoTurns).reached : undefined;
}
