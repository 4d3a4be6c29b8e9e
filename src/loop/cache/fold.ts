// The part of the fold that follows the API's cache: what it holds, how the conversation pauses, and its refreshes.
import { addSpend, type Spend } from '../../claude/cost.js';
import type { Entry } from '../entries.js';
import { charge, shiftReserved } from '../limits/limits.js';
import { lineOf, type Thread } from '../state.js';
import { billRefresh, billTurn, type CacheEntry, type Pace, RETRY_MS, refreshIntervalOf } from './policy.js';
import type { Caching } from './state.js';

/** At this many pauses the older half of the pace is forgotten, which bounds the state of an endless chat. */
const MAX_PAUSES = 64;

export function noteRequest({ cached, caching }: Thread, { cache, size, at }: Entry<'request'>): void {
  caching.writing = [];
  if (!cache) return;
  const hour = cache.keepsHour ? cached?.entries.find(({ ttl }) => ttl === '1h') : undefined;
  const written: CacheEntry = { ttl: cache.ttl, tokens: size, messages: cache.messages, at, refreshes: 0 };
  caching.writing = hour ? [{ ...hour, at, refreshes: 0 }, written] : [written];
}

export function noteReply(thread: Thread, { id, prompt, spend, at }: Entry<'reply'>): void {
  const { caching } = thread;
  const { request } = thread.task.turn;
  if (request?.cache && !request.batch)
    caching.bills = billTurn(caching.bills, spend, request.at, request.cache.ttl, thread.cached?.entries ?? []);
  const tokens = Math.min(prompt, spend.read + spend.write);
  const entries = tokens > 0 ? caching.writing : [];
  const written = entries.at(-1);
  if (written) written.tokens = tokens;
  const wasLastTurn = thread.task.course.wrapUp !== undefined;
  thread.cached = { tokens, entries, settings: request?.cache?.settings, replyId: id, wasLastTurn };
  caching.writing = [];
  caching.pace = paceUpTo(caching, request?.at ?? at, prompt);
  // The time that a turn spends in a batch says nothing of how the conversation pauses.
  caching.lastTurn = { at: request && !request.batch ? request.at : at, prompt, stopped: false };
}

/** The pace, with the pause before a turn that begins `at` this time with a prompt of this size. */
export function paceUpTo({ pace, lastTurn }: Caching, at: number, prompt: number): Pace {
  if (!lastTurn) return pace;
  const ms = at - lastTurn.at;
  const pauses = ms < refreshIntervalOf('5m') ? pace.pauses : [...pace.pauses, { ms, idle: lastTurn.stopped }];
  const turns = pace.turns + 1;
  const growth = pace.growth + Math.max(0, prompt - lastTurn.prompt);
  if (pauses.length < MAX_PAUSES) return { turns, growth, pauses };
  return { turns: turns / 2, growth: growth / 2, pauses: pauses.slice(MAX_PAUSES / 2) };
}

export function forgetCache(thread: Thread): void {
  const { caching } = thread;
  thread.cached = undefined;
  caching.writing = [];
  caching.draft = undefined;
  if (caching.refresh) caching.refresh.outdated = true;
}

export function beginRefresh(thread: Thread, request: Entry<'refresh_request'>): void {
  thread.caching.refresh = { request, outdated: false };
  if (request.summary && thread.cached) thread.cached.summaryTried = true;
  shiftReserved(thread, request.hold, 1);
}

export function endRefresh(thread: Thread, { spend, summary, failure, at }: Entry<'refresh'>): void {
  const { caching, cached } = thread;
  if (!caching.refresh) throw new Error('no refresh is in flight');
  const { request, outdated } = caching.refresh;
  settleRefresh(thread, spend);
  if (failure?.lasting) caching.refusedFor = thread.setup?.model;
  if (outdated) return;
  if (summary !== undefined) caching.draft = { summary, messages: request.messages };
  if (failure || !spend) {
    if (cached) cached.notBefore = at + Math.max(RETRY_MS, failure?.waitMs ?? 0);
    return;
  }
  if (cached && spend.read < request.lost.read / 2) cached.refreshMissed = true;
  if (spend.read + spend.write === 0) return;
  // Whatever follows the last marker is billed as plain input, so one refresh can cost as much as many.
  const [uncached = 0, read = 0] = spend.usd ?? [];
  const reads = read > 0 && spend.write === 0 ? Math.round(1 + uncached / read) : 1;
  for (const entry of [...(cached?.entries ?? []), ...caching.writing]) {
    if (entry.messages > request.messages || entry.at > request.at) continue;
    entry.at = request.at;
    if (entry.messages === request.messages) entry.refreshes += reads;
  }
}

function settleRefresh(thread: Thread, spend: Spend | undefined): void {
  const { request } = thread.caching.refresh as NonNullable<Caching['refresh']>;
  thread.caching.refresh = undefined;
  shiftReserved(thread, request.hold, -1);
  if (!spend) return;
  charge(thread, spend, false);
  if (!request.idle) thread.caching.bills = billRefresh(thread.caching.bills, spend);
  const { task, caching } = lineOf(thread).at(-1) as Thread;
  if (!task.end || !request.idle) return;
  const { since = request.at, spend: earlier } = caching.unreported ?? {};
  caching.unreported = { since, spend: earlier ? addSpend(earlier, spend) : spend };
}

/** The task is being taken up, or replaced, so any request that an earlier process had in flight is lost. */
export function reopenCache(thread: Thread): void {
  const { caching } = thread;
  if (caching.refresh) settleRefresh(thread, caching.refresh.request.lost);
  if (caching.lastTurn) caching.lastTurn.stopped = true;
}

/** A resumed task already counts what was spent while it waited. A new one takes that on, since it gains from it. */
export function reportIdleSpend(thread: Thread, isNewTask: boolean): void {
  const { unreported } = thread.caching;
  thread.caching.unreported = undefined;
  if (unreported && isNewTask) charge(thread, unreported.spend, false);
}
