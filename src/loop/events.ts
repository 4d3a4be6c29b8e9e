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
  const { task } = thread;
  const turn = task.turn.replies + 1;
  switch (entry.type) {
    case 'input': {
      const rewind: Live[] = entry.replaces === undefined ? [] : [{ type: 'rewind', inputId: entry.replaces }];
      return [...lostRefreshesOf(thread), ...rewind];
    }
    case 'open':
      return [...lostTurnsOf(thread, 'open'), ...lostRefreshesOf(thread)];
    case 'summary':
      return [{ type: 'summary', since: task.turn.request?.at ?? entry.at, ...chargeOf(entry.spend) }];
    case 'failure':
      return [failureEvent(task.turn.request, entry)];
    case 'refresh':
      return refreshEvents(thread, entry);
    case 'reject':
      return [
        { type: 'input_rejected', reason: entry.reason, ...defined({ inputId: entry.inputId, callId: entry.call }) },
      ];
    case 'remind':
      return entry.text === undefined ? [] : [{ type: 'reminder', text: entry.text }];
    case 'request': {
      const { size, window, threshold, screened } = entry;
      if (entry.summary) return [];
      const model = thread.setup?.model ?? '';
      const start: Live = { type: 'turn_start', turn, model, contextTokens: size, window, threshold };
      return [screened ? { ...start, screened } : start];
    }
    case 'reply':
      return [turnEnd(turn, entry)];
    case 'say':
      return entry.why === 'hook' || entry.why === 'output' ? [{ type: 'answer_rejected' }] : [];
    case 'approve': {
      const more = defined({ by: entry.decider, input: copy(entry.input) });
      return [{ type: 'decision', callId: entry.call, decision: 'approve', ...more }];
    }
    case 'ask': {
      const call = callOf(thread, entry.call);
      return call.wait?.told ? [] : [{ type: 'waiting', ...pendingFor(afterWaitBegins(call, entry), entry.reason) }];
    }
    case 'defer':
      return [{ type: 'deferred', ...deferredFor(afterWaitBegins(callOf(thread, entry.call), entry), entry.data) }];
    case 'result':
      return answerEvents(entry, callOf(thread, entry.call));
    case 'late':
      return answerEvents(entry, state.overdue.get(entry.call) as Call);
    case 'retry':
      return [
        { type: 'retry', attempt: Math.max(1, task.strikes.attempts), waitMs: entry.waitMs, reason: entry.reason },
      ];
    case 'distilled':
      return [{ type: 'distilled', before: entry.before, after: entry.after, summary: entry.summary, by: entry.by }];
    case 'notice':
      return [{ type: 'notice', code: entry.code, message: entry.message, ...defined({ miss: copy(entry.miss) }) }];
    case 'end': {
      const { final } = task.course;
      const events: Live[] = entry.answer === undefined ? [] : [{ type: 'answer_replaced', text: entry.answer }];
      if (final && entry.status === 'completed' && !entry.again)
        events.push({ type: 'final', callId: final.callId, name: final.name });
      return events;
    }
    default:
      return [];
  }
}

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
