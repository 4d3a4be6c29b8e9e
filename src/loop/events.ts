// Events are a view of entries, so that a run read back tells the story that it told live.

import { roundUsd, type Spend } from '../claude/cost.js';
import type { RunEvent, StoredEvent } from '../events.js';
import { isCall, textBlock } from '../util/api.js';
import { copy, defined } from '../util/json.js';
import { KEPT } from './decide/stops.js';
import type { Entry, Fact } from './entries.js';
import { afterWaitBegins } from './fold/round.js';
import { takingEffect } from './rejections/trial.js';
import { type Call, callOf, lineOf, type State, type Thread, treeOf } from './state.js';
import { lostRequestOf } from './task.js';
import { deferredFor, pendingFor } from './views.js';

type Without<T, K extends string> = T extends unknown ? Omit<T, K> : never;
export type Bare<Event> = Without<Event, 'runId' | 'parentCallId' | 'at'>;
export type EventOrigin = Pick<RunEvent, 'runId' | 'parentCallId'>;
type Stored = Bare<StoredEvent>;

export function sourceOf(thread: Thread, runId: string): EventOrigin {
  if (thread.callId === undefined) return { runId };
  const path = lineOf(thread).flatMap(({ callId }) => callId ?? []);
  return { runId: [runId, ...path.toReversed()].join('/'), parentCallId: thread.callId };
}

type Live = Bare<RunEvent> & Stored;

const NO_SPEND: Spend = { input: 0, output: 0, read: 0, write: 0, usd: [0, 0, 0] };
const LOST = 'No answer to this request was recorded, so its cost is an estimate.';

/** What an entry emits as it is made, sharing nothing with the state. `thread` is as it stood just before. */
export function liveEventsOf(entry: Entry, thread: Thread, state: State): Live[] {
  if (!thread.trial) return ownLiveEventsOf(entry, thread, state);
  return takingEffect(entry, thread).flatMap((each) => ownLiveEventsOf(each, thread, state));
}

function ownLiveEventsOf(entry: Entry, thread: Thread, state: State): Live[] {
  if (!Object.hasOwn(LIVE_EVENTS, entry.type)) return [];
  return (LIVE_EVENTS[entry.type] as EventsFor<Entry['type']>)(entry, thread, state);
}

type EventsFor<Type extends Entry['type']> = (entry: Entry<Type>, thread: Thread, state: State) => Live[];

const LIVE_EVENTS: { [Type in Entry['type']]?: EventsFor<Type> } = {
  input({ replaces }, thread) {
    const lost = lostRefreshesOf(thread);
    return replaces === undefined ? lost : [...lost, { type: 'rewind', inputId: replaces }];
  },
  open: (_, thread) => [...lostTurnsOf(thread, 'open'), ...lostRefreshesOf(thread)],
  summary: ({ at, spend }, { task }) => [{ type: 'summary', since: task.turn.request?.at ?? at, ...chargeOf(spend) }],
  failure: (entry, { task }) => [failureEvent(task.turn.request, entry)],
  refresh: (entry, thread) => refreshEvents(thread, entry),
  reject: ({ reason, inputId, call }) => [{ type: 'input_rejected', reason, ...defined({ inputId, callId: call }) }],
  remind: ({ text }) => (text === undefined ? [] : [{ type: 'reminder', text }]),
  request({ size, window, threshold, screened, summary }, { task, setup }) {
    if (summary) return [];
    const turn = task.turn.replies + 1;
    const start: Live = { type: 'turn_start', turn, model: setup?.model ?? '', contextTokens: size, window, threshold };
    return [screened ? { ...start, screened } : start];
  },
  reply: (entry, { task }) => [turnEnd(task.turn.replies + 1, entry)],
  say: ({ why }) => (why === 'hook' || why === 'output' ? [{ type: 'answer_rejected' }] : []),
  approve: ({ call, decider, input }) => [
    { type: 'decision', callId: call, decision: 'approve', ...defined({ by: decider, input: copy(input) }) },
  ],
  ask(entry, thread) {
    const call = callOf(thread, entry.call);
    return call.wait?.told ? [] : [{ type: 'waiting', ...pendingFor(afterWaitBegins(call, entry), entry.reason) }];
  },
  defer: (entry, thread) => [
    { type: 'deferred', ...deferredFor(afterWaitBegins(callOf(thread, entry.call), entry), entry.data) },
  ],
  result: (entry, thread) => answerEvents(entry, callOf(thread, entry.call)),
  late: (entry, _, state) => answerEvents(entry, state.overdue.get(entry.call) as Call),
  retry: ({ waitMs, reason }, { task }) => [
    { type: 'retry', attempt: Math.max(1, task.strikes.attempts), waitMs, reason },
  ],
  distilled: ({ before, after, summary, by }) => [{ type: 'distilled', before, after, summary, by }],
  notice: ({ code, message, miss }) => [{ type: 'notice', code, message, ...defined({ miss: copy(miss) }) }],
  end({ answer, status, again }, { task }) {
    const { final } = task.course;
    const events: Live[] = answer === undefined ? [] : [{ type: 'answer_replaced', text: answer }];
    if (final && status === 'completed' && !again)
      events.push({ type: 'final', callId: final.callId, name: final.name });
    return events;
  },
};

function turnEnd(turn: number, { content, stop, size, verdict, flaws, spend }: Entry<'reply'>): Live {
  const cutCallId = flaws && Object.keys(flaws).find((id) => flaws[id] === 'cut');
  const kept = KEPT[verdict];
  const end = { type: 'turn_end' as const, turn, content: copy(content), stopReason: stop, contextTokens: size, kept };
  return Object.assign(end, chargeOf(spend), cutCallId === undefined ? undefined : { cutCallId });
}

function failureEvent(request: Entry<'request'> | undefined, failure: Omit<Fact<'failure'>, 'type'>): Live {
  const { code, message, status, partial, spend = NO_SPEND } = failure;
  if (request?.summary) return { type: 'summary', since: request.at, ...chargeOf(spend) };
  return { type: 'failure', code, message, ...defined({ status, partial: copy(partial) }), ...chargeOf(spend) };
}

function refreshEvents({ caching }: Thread, { spend = NO_SPEND, failure }: Omit<Fact<'refresh'>, 'type'>): Live[] {
  if (!caching.refresh) return [];
  const { summary, at: since } = caching.refresh.request;
  if (summary) return [{ type: 'summary', since, ...chargeOf(spend) }];
  return [{ type: 'refresh', since, ...chargeOf(spend), ...defined({ error: failure?.message }) }];
}

/** The requests that were in flight when the run was left, each charged as it is taken up again. */
function lostTurnsOf(root: Thread, by: 'input' | 'open'): Live[] {
  return treeOf(root).flatMap(({ task }) => {
    const request = lostRequestOf(task, by);
    return request ? failureEvent(request, { code: 'abandoned', message: LOST, spend: request.lost }) : [];
  });
}

function lostRefreshesOf(root: Thread): Live[] {
  return treeOf(root).flatMap((thread) => {
    const { refresh } = thread.caching;
    return refresh ? refreshEvents(thread, { spend: refresh.request.lost, failure: { message: LOST } }) : [];
  });
}

/** What was spent on refreshes since the last outcome. Each part is stored, but no listener was there to hear of it. */
export function unreportedEventOf({ caching: { unreported } }: Thread): Live | undefined {
  return unreported && { type: 'refresh', since: unreported.since, ...chargeOf(unreported.spend) };
}

function answerEvents(entry: Entry<'result' | 'late'>, { use: { name }, late }: Call): Live[] {
  const { call: callId, by: decision } = entry;
  const type = entry.type === 'late' || late ? 'late_result' : 'tool_result';
  const result = { type, callId, name, content: copy(entry.content), isError: entry.kind !== 'ok' } as const;
  const events: Live[] = [
    Object.assign(result, defined({ data: copy(entry.data), later: entry.kind === 'later' || undefined })),
  ];
  if (decision)
    events.unshift({ type: 'decision', callId, decision, ...defined({ by: entry.decider, reason: entry.reason }) });
  if (entry.type === 'result' && entry.handoff)
    events.push({ type: 'handoff', callId, name, model: entry.handoff.model });
  return events;
}

/** All that `readRun` tells of an entry. */
export function eventsOf(entry: Entry, thread: Thread, state: State, runId: string): StoredEvent[] {
  const at = (entry.type === 'start' ? entry.since : entry.type === 'result' ? entry.until : undefined) ?? entry.at;
  const live = liveEventsOf(entry, thread, state);
  const stored = copy(takingEffect(entry, thread).flatMap((each) => storedEventsOf(each, thread)));
  // A reply's calls were announced before it ended.
  const events = entry.type === 'reply' ? [...stored, ...live] : [...live, ...stored];
  return events.map((event) => Object.assign(event, sourceOf(thread, runId), { at }));
}

function storedEventsOf(entry: Entry, thread: Thread): Stored[] {
  switch (entry.type) {
    case 'input': {
      const { content, inputId, metadata, data, screened } = entry;
      // A lost turn is charged to the task that this input ends, so the new task's listener does not hear of it.
      return [
        ...lostTurnsOf(thread, 'input'),
        { type: 'input', from: 'task', content, ...defined({ inputId, metadata, data, screened }) },
      ];
    }
    case 'steer':
      return [{ type: 'input', from: 'steer', content: [textBlock(entry.text)], ...defined({ inputId: entry.id }) }];
    case 'say':
      return [{ type: 'input', from: 'loop', content: [textBlock(entry.text)] }];
    case 'open':
      return [{ type: 'resume' }];
    case 'stop':
      return [{ type: 'stop' }];
    case 'refer':
      return [{ type: 'referred', callId: entry.call, reason: entry.reason }];
    case 'offer':
      return [{ type: 'offered', callId: entry.call, reason: entry.reason }];
    case 'reply': {
      const calls = KEPT[entry.verdict] ? entry.content.filter(isCall) : [];
      return calls.map(({ id, name, input }) => ({ type: 'tool_call', callId: id, name, input }));
    }
    case 'start':
      return [
        { type: 'tool_start', callId: entry.call, name: callOf(thread, entry.call).use.name, effect: entry.effect },
      ];
    case 'end': {
      const { status, limit, error, passed } = (entry.again && thread.task.course.finished) || entry;
      return [{ type: 'end', status, ...defined({ limit, error, passed }) }];
    }
    default:
      return [];
  }
}

type Charge = Pick<Extract<StoredEvent, { type: 'summary' }>, 'usage' | 'cost'>;

function chargeOf({ input, output, read, write, usd }: Spend): Charge {
  const usage: Charge['usage'] = {
    inputTokens: input,
    outputTokens: output,
    cacheReadTokens: read,
    cacheWriteTokens: write,
  };
  if (!usd) return { usage };
  usage.usd = roundUsd(usd[0] + usd[1] + usd[2]);
  return { usage, cost: { input: usd[0], cached: usd[1], output: usd[2] } };
}
