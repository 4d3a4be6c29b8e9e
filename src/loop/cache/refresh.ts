// Refreshes of the cache: which is due next, its request, and whether the limits have room for it.
import { type Spend, spendOf, worstPrices } from '../../claude/cost.js';
import type { Params } from '../../util/api.js';
import { omit } from '../../util/json.js';
import { baseOf, forcesCall, formatted, marked, type Request, thinkingBudgetOf } from '../body.js';
import { cutFor, isWorthASummary } from '../distillation.js';
import { type Admission, admit, type Quote, spent, tokensUsed } from '../limits.js';
import { type Plan, sizeOf } from '../plan.js';
import { lineOf, type Thread } from '../state.js';
import { SUMMARY_OUTPUT, type SummaryRequest, summaryRequest } from '../summary.js';
import { type CacheEntry, type Refresh, refreshFor, SUMMARY_TOKENS } from './policy.js';
import { entriesToKeep, isAuto, marksToRead, maySummarizeEarly, settingsOf, situationOf } from './schedule.js';

export interface RefreshRequest extends Request, Partial<Pick<SummaryRequest, 'constrained'>> {
  quote: Quote;
  /** What it costs if all goes as planned. */
  expected: Spend;
}

/** The next refresh, if nothing happens before its time. `params` are those of the next turn. */
export function nextRefresh(thread: Thread, plan: Plan, params: Params, now: number): Refresh | undefined {
  const { cached, caching, setup, task } = thread;
  const { end } = (lineOf(thread).at(-1) as Thread).task;
  if (!isAuto(thread, plan) || thread.trial || caching.refresh || caching.draft || cached?.refreshMissed)
    return undefined;
  // After a hand-off or a deployment the next turn has another prefix, and at a limit there is no next turn.
  if (setup?.model !== plan.target.model || setup.prefix !== plan.target.prefixId) return undefined;
  if (!end && (task.course.wrapUp || spent(plan.budgets))) return undefined;

  const earliest = Math.max(now, cached?.notBefore ?? now);
  const situation = { ...situationOf(thread, plan, params, earliest), entries: entriesToKeep(thread) };
  if (end && situation.keepWarmMs === 0) return undefined;
  const refresh = refreshFor(situation, {
    idle: end && { since: end.at, finished: end.status !== 'waiting' },
    canSummarize: (entry) => canSummarize(thread, plan, params, entry),
  });
  return refresh && { ...refresh, at: Math.max(refresh.at, earliest) };
}

function canSummarize(thread: Thread, plan: Plan, params: Params, entry: CacheEntry): boolean {
  const { cached, messages, task } = thread;
  if (task.turn.request || cached?.summaryTried || plan.context.summarize || !maySummarizeEarly(thread)) return false;
  // The history will be cut where the entry ends, at the latest, so a round must begin there.
  if (messages[entry.messages]?.role !== 'assistant' || messages[entry.messages - 1]?.role === 'assistant')
    return false;
  if (!isWorthASummary(thread, plan, cutFor(thread, plan, 'recent'))) return false;
  const request = refreshRequest(thread, plan, params, { type: 'summary', entry });
  return request !== undefined && admitRefresh(plan, request.quote) !== undefined;
}

/** Nothing, if the next turn's parameters are not those that the entry was written under. */
export function refreshRequest(
  thread: Thread,
  plan: Plan,
  params: Params,
  refresh: Omit<Refresh, 'at'>,
): RefreshRequest | undefined {
  const { type, entry } = refresh;
  const request =
    type === 'refresh'
      ? requestForNoOutput(thread, plan, params, entry)
      : summaryRequest(thread, plan, params, {
          from: Math.min(cutFor(thread, plan, 'recent').from, entry.messages),
          entry,
        });
  const { settings } = thread.task.turn.request?.cache ?? thread.cached ?? {};
  if (!request?.tariff.ttl || settingsOf(request.body) !== settings) return undefined;

  const { body, tariff } = request;
  const prompt = 'size' in request ? (request as SummaryRequest).size.most : sizeOf(thread, plan).most;
  const output = Math.max(1, body.max_tokens);
  const least = type === 'refresh' ? output : thinkingBudgetOf(body) + SUMMARY_OUTPUT.most / 2;
  const output_tokens = type === 'refresh' ? body.max_tokens : SUMMARY_TOKENS;
  return {
    ...request,
    quote: { isTurn: false, prompt, output, least, prices: worstPrices(tariff, prompt) },
    expected: spendOf({ cache_read_input_tokens: entry.tokens, output_tokens }, undefined, tariff),
  };
}

/** The request that wrote the entry, but for no output. */
function requestForNoOutput(thread: Thread, plan: Plan, params: Params, entry: CacheEntry): Request {
  const messages = thread.messages.slice(0, entry.messages);
  const body = formatted(thread, plan, baseOf(thread, plan, omit(params, 'diagnostics'), messages));
  // The API rejects `max_tokens: 0` beside anything that calls for output. One token renews an entry as well.
  body.max_tokens = body.output_config?.format || body.output_format || forcesCall(body) ? 1 : 0;
  return marked(thread, plan, body, { marks: marksToRead(thread, entry), writes: false });
}

/**
 * A refresh must never be what stops a task. So its worst case, a miss, has to leave room for that of the next turn. And
 * since it saves dollars by spending tokens, it stays within the first half of any limit on tokens.
 */
export function admitRefresh({ budgets }: Plan, quote: Quote): Extract<Admission, { type: 'send' }> | undefined {
  if (budgets.some(({ limits, task }) => tokensUsed(task) + quote.prompt > limits.tokens / 2)) return undefined;
  if (admit(budgets, withNextTurn(quote)).type !== 'send') return undefined;
  const admission = admit(budgets, quote);
  return admission.type === 'send' ? admission : undefined;
}

export const withNextTurn = (quote: Quote): Quote => ({ ...quote, prompt: 2 * quote.prompt });
