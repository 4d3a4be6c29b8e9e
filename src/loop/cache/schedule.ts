// Puts a thread's state to the policy, to learn which markers a turn gets and whether to distil early.
import type { Marks } from '../../claude/cache.js';
import { usualPrices } from '../../claude/cost.js';
import type { Params } from '../../util/api.js';
import { fingerprint } from '../../util/text.js';
import { keptTokensOf } from '../context/distillation.js';
import { lacks, type Plan, sizeOf, windowOf } from '../request/plan.js';
import type { Thread } from '../state.js';
import { paceUpTo } from './fold.js';
import { type CacheEntry, distilsAfterExpiry, hasExpired, lifetimeFor, livesAt, type Situation } from './policy.js';

/** No model needs more tokens than this to cache a prompt. An estimate can be double the true size. */
const SURELY_CACHED = 2 * 4096;

/** A change to any of these parameters loses the cache of the messages. */
export function settingsOf({ tool_choice, thinking, output_config, speed }: Params): string | undefined {
  if (!tool_choice && !thinking && !output_config?.effort && !output_config?.format && !speed) return undefined;
  return fingerprint(JSON.stringify([tool_choice, thinking, output_config?.effort, output_config?.format, speed]));
}

/** The entries that a request with the last turn's parameters could read, expired or not. */
const entriesOf = ({ cached }: Thread): CacheEntry[] => (cached && !cached.lostTo ? cached.entries : []);

export const liveEntriesOf = (thread: Thread, now: number): CacheEntry[] =>
  entriesOf(thread).filter((entry) => livesAt(entry, now));

/** The markers with which a request reads `entry` and writes nothing. */
export function marksToRead(thread: Thread, entry: CacheEntry): Marks {
  const hour = entriesOf(thread).find(({ ttl }) => ttl === '1h');
  return { ttl: entry.ttl, messages: entry.messages, hourMessages: hour?.messages ?? 0 };
}

/** Manual thinking needs room for its budget, and the server could answer a refresh by compacting the history. */
const allowsRefresh = ({ thinking, context_management }: Params): boolean =>
  thinking?.type !== 'enabled' && !context_management?.edits?.some(({ type }) => type.startsWith('compact'));

export function situationOf(thread: Thread, plan: Plan, params: Params, now: number): Situation {
  const { caching } = thread;
  const size = sizeOf(thread, plan).likely;
  return {
    now,
    prices: plan.target.prices ?? usualPrices,
    size,
    prefix: Math.min(plan.prefix.likely, size / 2),
    threshold: windowOf(thread, plan).threshold,
    kept: keptTokensOf(thread, plan),
    entries: entriesOf(thread),
    pace: paceUpTo(caching, now, size),
    bills: caching.bills,
    canRefresh: allowsRefresh(params) && caching.refusedFor !== plan.target.model,
    keepWarmMs: plan.cache && typeof plan.cache === 'object' ? plan.cache.keepWarmMs : 0,
  };
}

export const isAuto = (thread: Thread, plan: Plan): boolean =>
  typeof plan.cache === 'object' && !lacks(thread, plan, 'cache');

export function marksForTurn(thread: Thread, plan: Plan, params: Params): Marks | undefined {
  if (typeof plan.cache !== 'object') return plan.cache ? { ttl: plan.cache } : undefined;
  const { cached, caching, now } = thread;
  const entries = cached?.settings === settingsOf(params) ? entriesOf(thread) : [];
  // With no pause to go by, the policy has nothing to weigh.
  const hasPaused = paceUpTo(caching, now, 0).pauses.length > 0;
  const ttl = hasPaused ? lifetimeFor({ ...situationOf(thread, plan, params, now), entries }) : '5m';
  const hour = entries.find((entry) => entry.ttl === '1h' && livesAt(entry, now));
  return { ttl, hourMessages: ttl === '5m' && hour ? hour.messages : 0 };
}

/** One failed summary is enough to wait for the threshold, where a list of the steps can stand in. */
export const maySummarizeEarly = ({ noticed, caching, serverCalls, paused }: Thread): boolean =>
  !noticed.has('summary_failed') && !caching.refresh && serverCalls.size === 0 && !paused;

export const distilsEarly = (thread: Thread, plan: Plan): boolean =>
  hasExpired(entriesOf(thread), thread.now) &&
  isAuto(thread, plan) &&
  maySummarizeEarly(thread) &&
  !thread.task.course.wrapUp &&
  distilsAfterExpiry(situationOf(thread, plan, plan.target.params, thread.now));

/** The entries to refresh. A reply can take longer to write than its prompt's entry lives. */
export function entriesToKeep(thread: Thread): CacheEntry[] {
  const { cached, caching, task } = thread;
  const { request } = task.turn;
  if (!request) return entriesOf(thread);
  if (request.batch) return [];
  return cached?.tokens || request.size >= SURELY_CACHED ? caching.writing : [];
}
