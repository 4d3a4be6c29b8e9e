// Refreshes of the cache: which is due next, and its request.
import { spendOf, worstPrices } from '../../claude/cost.js';
import { openServerCalls } from '../../history/server-calls.js';
import type { Params } from '../../util/api.js';
import { omit } from '../../util/json.js';
import { cutFor, isWorthASummary } from '../context/distillation.js';
import { SUMMARY_OUTPUT, type SummaryRequest, summaryRequest } from '../context/summary.js';
import { admitRefresh, type Order } from '../limits/admission.js';
import { spent } from '../limits/limits.js';
import { baseOf, forcesCall, formatted, marked, type Request, thinkingBudgetOf } from '../request/body.js';
import { type Plan, sizeOf } from '../request/plan.js';
import { lineOf, type Thread } from '../state.js';
import { type CacheEntry, type Refresh, refreshFor, SUMMARY_TOKENS } from './policy.js';
import { entriesToKeep, isAuto, marksToRead, maySummarizeEarly, settingsOf, situationOf } from './schedule.js';

export type RefreshOrder = Order & Partial<Pick<SummaryRequest, 'constrained'>>;

/** The next refresh, if nothing happens before its time. `params` are those of the next turn. */
export function nextRefresh(thread: Thread, plan: Plan, params: Params, now: number): Refresh | undefined {
  const { cached, caching, setup, task } = thread;
  const { end } = (lineOf(thread).at(-1) as Thread).task;
  if (!isAuto(thread, plan) || thread.trial || caching.refresh || caching.draft || cached?.refreshMissed)
    return undefined;
  // After a hand-off or a deployment the next turn has another prefix, and at a limit there is no next turn.
  if (setup?.model !== plan.target.model || setup.prefix !== plan.target.prefixId) return undefined;
  if (!end && (task.course.wrapUp || spent(plan.budgets))) return undefined;

  // The API runs a server call that a request leaves open, so it would run it again for each refresh.
  const entries = entriesToKeep(thread).filter(
    ({ messages }) => openServerCalls(thread.messages.slice(0, messages)).size === 0,
  );
  const earliest = Math.max(now, cached?.notBefore ?? now);
  const situation = { ...situationOf(thread, plan, params, earliest), entries };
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
  const order = refreshOrder(thread, plan, params, { type: 'summary', entry });
  return order !== undefined && admitRefresh(plan, order.quote) !== undefined;
}

/** Nothing, if the next turn's parameters are not those that the entry was written under. */
export function refreshOrder(
  thread: Thread,
  plan: Plan,
  params: Params,
  refresh: Omit<Refresh, 'at'>,
): RefreshOrder | undefined {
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
  const size = 'size' in request ? (request as SummaryRequest).size : sizeOf(thread, plan);
  const prompt = size.most;
  const output = Math.max(1, body.max_tokens);
  const least = type === 'refresh' ? output : thinkingBudgetOf(body) + SUMMARY_OUTPUT.most / 2;
  const output_tokens = type === 'refresh' ? body.max_tokens : SUMMARY_TOKENS;
  return {
    ...request,
    purpose: type === 'refresh' ? 'refresh' : 'early_summary',
    entry,
    size,
    quote: { isTurn: false, prompt, output, least, prices: worstPrices(tariff, prompt) },
    lost: spendOf({ cache_read_input_tokens: entry.tokens, output_tokens }, undefined, tariff),
  };
}

/** The request that wrote the entry, but for no output. */
function requestForNoOutput(thread: Thread, plan: Plan, params: Params, entry: CacheEntry): Request {
  const messages = thread.messages.slice(0, entry.messages);
  const body = formatted(thread, plan, baseOf(thread, plan, omit(params, 'diagnostics'), messages));
  // A system message at the end takes no marker, so the entry does not hold it, and it would be paid for in full.
  body.messages = messages.slice(0, messages.findLastIndex(({ role }) => role !== 'system') + 1);
  // The API rejects `max_tokens: 0` beside anything that calls for output. One token renews an entry as well.
  body.max_tokens = body.output_config?.format || body.output_format || forcesCall(body) ? 1 : 0;
  return marked(thread, plan, body, { marks: marksToRead(thread, entry), writes: false });
}
