// Whether a request may be sent, and with how much room for its reply. Turns, summaries and refreshes all ask here.
//
// 1. A request goes out only if its worst case fits the task's own limits, and is reserved in every shared budget.
// 2. Reserving takes time, in which a steer can grow the prompt or a sub-agent can use up a limit. So after each step
//    the request is made and judged afresh.
// 3. A refresh only saves money, so it never waits, and never takes room that the next turn needs.
import { type ApiUsage, type Spend, spendOf, worstPrices } from '../../claude/cost.js';
import { mostFromToolSearch, type Weight } from '../../context/size.js';
import { same } from '../../util/json.js';
import type { CacheEntry } from '../cache/policy.js';
import { isCountable } from '../context/fit-context.js';
import { SUMMARY_OUTPUT } from '../context/summary.js';
import type { Fact, Reached } from '../entries.js';
import { type Request, thinkingBudgetOf } from '../request/body.js';
import { type Plan, windowOf } from '../request/plan.js';
import { lineOf, type Thread } from '../state.js';
import { WRAP_UP } from '../words.js';
import { type Ask, admitWithin, askOf, type Grant, outputFor, type PricedQuote } from './ledger.js';
import { type Admission, admit, isAmple, lastTurnOf, type Quote, roomIn, sharersOf, tokensUsed } from './limits.js';

/** A request, with all that is needed to admit it and to charge it. */
export interface Order extends Request {
  /** An early summary is written from the cache, in the place of a refresh. */
  purpose: 'turn' | 'summary' | 'refresh' | 'early_summary';
  size: Weight;
  quote: Quote;
  /** What to charge if the API takes it and gives no usage. */
  lost: Spend;
  /** For a refresh or an early summary: the entry that it reads. */
  entry?: CacheEntry;
}

/** What the shared budgets that apply to a request have said of it. */
export interface Funds {
  isShared: boolean;
  /** The task's job has batches out, which will give back most of what they have reserved. */
  awaitsBatches: boolean;
  answer: { quote: PricedQuote; output: number; grants: (Grant & { reached: Reached })[] } | undefined;
}

export type Send = Extract<Admission, { type: 'send' }>;

export type Step =
  | Admission
  | { type: 'reserve'; quote: PricedQuote; output: number; ask: Omit<Ask, 'ceiling'> }
  | { type: 'record'; fact: Fact }
  /** To `skip` is to send nothing for now. An `unpriced` request cannot be held to a ceiling in dollars. */
  | { type: 'count' | 'skip' | 'unpriced' };

/** In tokens. A reply with less room than this could only be cut. */
export const LEAST_REPLY = 16;

export const isInBackground = ({ purpose }: Pick<Order, 'purpose'>): boolean =>
  purpose === 'refresh' || purpose === 'early_summary';

export function orderOf<R extends Request>(
  thread: Thread,
  plan: Plan,
  request: R,
  purpose: 'turn' | 'summary',
  size: Weight,
): R & Order {
  const { body, tariff } = request;
  const isTurn = purpose === 'turn';
  const prompt = size.most + (isTurn ? mostFromToolSearch(plan.target.tools) : 0);
  const least = thinkingBudgetOf(body) + (isTurn ? LEAST_REPLY : SUMMARY_OUTPUT.least);
  const prices = worstPrices(tariff, prompt);
  const quote: Quote = { isTurn, prompt, prices, output: body.max_tokens, least, sharers: sharersOf(thread) };
  const lost = spendOf(guessedUsage({ tariff, size }), undefined, tariff);
  return Object.assign(request, { purpose, size, quote, lost });
}

/** With no word from the API, the prompt is taken to have been written to the cache, which is the dearest case. */
export const guessedUsage = ({ tariff, size }: Pick<Order, 'tariff' | 'size'>): ApiUsage =>
  tariff.ttl ? { cache_creation_input_tokens: size.likely } : { input_tokens: size.likely };

/** The next thing to do about a request that has not been sent. */
export function nextStepFor(thread: Thread, plan: Plan, order: Order, funds: Funds): Step {
  // Most turns are far from every limit, and need no weighing.
  if (order.purpose === 'turn' && !funds.isShared && plan.budgets.every(isAmple))
    return { type: 'send', maxTokens: order.quote.output };
  return stepNearLimits(thread, plan, order, funds);
}

function stepNearLimits(thread: Thread, plan: Plan, order: Order, funds: Funds): Step {
  const { purpose, quote } = order;
  if (!quote.prices && (funds.isShared || plan.budgets.some(({ limits }) => limits.usd < Infinity)))
    return { type: 'unpriced' };
  const own = isInBackground(order) ? admitRefresh(plan, quote) : admit(plan.budgets, quote);
  if (!own) return { type: 'skip' };
  if (own.type === 'send' && mustReserve(funds, quote, own.maxTokens)) {
    // A summary that is cut is of no use, so only a turn is cut short for the sake of other runs.
    const mayRation = purpose === 'turn' && !thread.task.meter.outgrewShare;
    const ask = askOf(quote as PricedQuote, own.maxTokens, { mayRation, batch: order.tariff.batch === true });
    return { type: 'reserve', quote: quote as PricedQuote, output: own.maxTokens, ask };
  }
  const admission = withinGrants(own, funds);
  if (isInBackground(order))
    return admission.type === 'send' && roomFor(funds, withNextTurn(quote)) >= quote.least
      ? admission
      : { type: 'skip' };
  if (purpose === 'summary' || admission.type === 'wait') return admission;

  if (isHeldByBatches(admission, funds)) return { type: 'skip' };
  if (worthCounting(thread, plan, funds, quote, own.type === 'send' ? own.maxTokens : 0)) return { type: 'count' };
  const limit = admission.type === 'send' && lastTurnOf(plan.budgets[0], quote, order.size.likely);
  return limit ? { type: 'record', fact: { type: 'say', why: 'wrap_up', text: WRAP_UP, limit } } : admission;
}

const mustReserve = ({ isShared, answer }: Funds, quote: Quote, output: number): boolean =>
  isShared && (!answer || !same(answer.quote, quote) || answer.output < output);

/** What the task's own limits allow, lowered to what has been reserved. */
function withinGrants(own: Admission, { answer }: Funds): Admission {
  if (!answer) return own;
  return answer.grants.reduce(
    (so, grant) => (so.type === 'send' ? admitWithin(so, answer.quote, grant, grant.reached) : so),
    own,
  );
}

/** The output, in tokens, that all that is left of the shared budgets would pay for. */
const roomFor = ({ answer }: Funds, quote: Quote): number =>
  answer ? Math.min(...answer.grants.map(({ left }) => outputFor(left, quote as PricedQuote))) : Infinity;

function isHeldByBatches(admission: Exclude<Admission, { type: 'wait' }>, { awaitsBatches, answer }: Funds): boolean {
  const reached = admission.type === 'limit' ? admission.reached : admission.lowered;
  return awaitsBatches && answer?.grants.some((grant) => grant.reached === reached && grant.batched > 0) === true;
}

/** A budget is held to a bound on the prompt, which is several times its likely size. A count may give much of that back. */
function worthCounting(thread: Thread, plan: Plan, funds: Funds, quote: Quote, ownRoom: number): boolean {
  const room = Math.min(ownRoom, roomFor(funds, quote));
  if (room >= quote.output || thread.counted || plan.context.count === 'never' || thread.task.route.cannotCount)
    return false;
  if (!isCountable(thread)) return false;
  const hoped = { ...quote, prompt: (thread.measured ?? plan.prefix.likely / 2) + thread.fresh.likely / 2 };
  return Math.min(roomIn(plan.budgets, hoped).tokens, roomFor(funds, hoped)) >= Math.max(quote.least, 2 * room);
}

/**
 * A refresh must never be what stops a task. So its worst case, a miss, has to leave room for that of the next turn. And
 * since it saves dollars by spending tokens, it stays within the first half of any limit on tokens.
 */
export function admitRefresh({ budgets }: Plan, quote: Quote): Send | undefined {
  if (budgets.some(({ limits, task }) => tokensUsed(task) + quote.prompt > limits.tokens / 2)) return undefined;
  if (admit(budgets, withNextTurn(quote)).type !== 'send') return undefined;
  const admission = admit(budgets, quote);
  return admission.type === 'send' ? admission : undefined;
}

const withNextTurn = (quote: Quote): Quote => ({ ...quote, prompt: 2 * quote.prompt });

/** The entry that must be durable before an admitted request is sent. */
export function requestFact(thread: Thread, plan: Plan, order: Order, send: Send): Fact<'request' | 'refresh_request'> {
  const { purpose, size, lost, cache, entry } = order;
  const { hold, lowered, rationed } = send;
  if (entry) {
    const refresh: Fact<'refresh_request'> = { type: 'refresh_request', messages: entry.messages, lost };
    if (hold) refresh.hold = hold;
    if (purpose === 'early_summary') refresh.summary = true;
    if (lineOf(thread).at(-1)?.task.end) refresh.idle = true;
    return refresh;
  }
  const { window, threshold } = windowOf(thread, plan);
  const fact: Fact<'request'> = { type: 'request', size: size.likely, window, threshold, lost };
  if (lowered) fact.lowered = lowered;
  if (rationed) fact.rationed = true;
  if (hold) fact.hold = hold;
  if (cache) fact.cache = cache;
  if (purpose === 'summary') fact.summary = true;
  return fact;
}
