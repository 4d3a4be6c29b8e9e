// The part of the fold that follows the API's cache: what it holds, how the conversation pauses, and the upkeep so far.
import { addSpend, type Spend } from '../../claude/cost.js';
import type { Entry } from '../entries.js';
import { charge, shiftReserved } from '../limits.js';
import { lineOf, type Thread } from '../state.js';
import { type CacheEntry, type Pace, RETRY_MS, refreshIntervalOf } from './policy.js';
import type { Keeping } from './state.js';

/** At this many pauses the older half of the pace is forgotten, which bounds the state of an endless chat. */
const MAX_PAUSES = 64;

export function noteRequest({ cached, keeping }: Thread, { cache, size, at }: Entry<'request'>): void {
  keeping.writing = [];
  if (!cache) return;
  const hour = cache.keepsHour ? cached?.entries.find(({ ttl }) => ttl === '1h') : undefined;
  const written: CacheEntry = { ttl: cache.ttl, tokens: size, messages: cache.messages, at, refreshes: 0 };
  keeping.writing = hour ? [{ ...hour, at, refreshes: 0 }, written] : [written];
}

export function noteReply(thread: Thread, { id, prompt, spend, at }: Entry<'reply'>): void {
  const { keeping } = thread;
  const { request } = thread.task.turn;
  const tokens = Math.min(prompt, spend.read + spend.write);
  const entries = tokens > 0 ? keeping.writing : [];
  Object.assign(entries.at(-1) ?? {}, { tokens });
  thread.cached = { tokens, entries, settings: request?.cache?.settings, replyId: id };
  keeping.writing = [];
  keeping.pace = paceUpTo(keeping, request?.at ?? at, prompt);
  keeping.lastTurn = { at: request?.at ?? at, prompt, stopped: false };
}

/** The pace, with the pause before a turn that begins `at` this time with a prompt of this size. */
export function paceUpTo({ pace, lastTurn }: Keeping, at: number, prompt: number): Pace {
  if (!lastTurn) return pace;
  const ms = at - lastTurn.at;
  const pauses = ms < refreshIntervalOf('5m') ? pace.pauses : [...pace.pauses, { ms, idle: lastTurn.stopped }];
  const [turns, growth] = [pace.turns + 1, pace.growth + Math.max(0, prompt - lastTurn.prompt)];
  if (pauses.length < MAX_PAUSES) return { turns, growth, pauses };
  return { turns: turns / 2, growth: growth / 2, pauses: pauses.slice(MAX_PAUSES / 2) };
}

export function forgetCache(thread: Thread): void {
  const { keeping } = thread;
  thread.cached = undefined;
  keeping.writing = [];
  keeping.draft = undefined;
  if (keeping.upkeep) keeping.upkeep.outdated = true;
}

export function beginUpkeep(thread: Thread, request: Entry<'upkeep'>): void {
  thread.keeping.upkeep = { request, outdated: false };
  if (request.summary && thread.cached) thread.cached.summaryTried = true;
  shiftReserved(thread, request.hold, 1);
}

export function endUpkeep(thread: Thread, { spend, summary, failure, at }: Entry<'upkeep_end'>): void {
  const { keeping, cached } = thread;
  if (!keeping.upkeep) throw new Error('no upkeep is in flight');
  const { request, outdated } = keeping.upkeep;
  settleUpkeep(thread, spend);
  if (failure?.lasting) keeping.refusedFor = thread.setup?.model;
  if (outdated) return;
  if (summary !== undefined) keeping.draft = { summary, messages: request.messages };
  if (failure || !spend) {
    if (cached) cached.notBefore = at + Math.max(RETRY_MS, failure?.waitMs ?? 0);
    return;
  }
  if (cached && spend.read < request.lost.read / 2) cached.refreshMissed = true;
  if (spend.read + spend.write === 0) return;
  for (const entry of [...(cached?.entries ?? []), ...keeping.writing]) {
    if (entry.messages > request.messages || entry.at > request.at) continue;
    entry.at = request.at;
    if (entry.messages === request.messages) entry.refreshes++;
  }
}

function settleUpkeep(thread: Thread, spend: Spend | undefined): void {
  const { request } = thread.keeping.upkeep as NonNullable<Keeping['upkeep']>;
  thread.keeping.upkeep = undefined;
  shiftReserved(thread, request.hold, -1);
  if (!spend) return;
  charge(thread, spend, false);
  const { task, keeping } = lineOf(thread).at(-1) as Thread;
  if (!task.end || !request.idle) return;
  const { since = request.at, spend: earlier } = keeping.unreported ?? {};
  keeping.unreported = { since, spend: earlier ? addSpend(earlier, spend) : spend };
}

/** The task is being taken up, or replaced, so any request that an earlier process had in flight is lost. */
export function reopenCache(thread: Thread): void {
  const { keeping } = thread;
  if (keeping.upkeep) settleUpkeep(thread, keeping.upkeep.request.lost);
  if (keeping.lastTurn) keeping.lastTurn.stopped = true;
}

/** A resumed task already counts what was spent while it waited. A new one takes that on, since it gains from it. */
export function reportIdleUpkeep(thread: Thread, isNewTask: boolean): void {
  const { unreported } = thread.keeping;
  thread.keeping.unreported = undefined;
  if (unreported && isNewTask) charge(thread, unreported.spend, false);
}
