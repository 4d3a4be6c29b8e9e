// Events are a view of entries, so that a run read back tells the story that it told live.

import { roundUsd, type Spend } from '../claude/cost.js';
import type { RunEvent, StoredEvent } from '../events.js';
import { isCall, textBlock } from '../util/api.js';
import { copy, defined } from '../util/json.js';
import type { Entry } from './entries.js';
import { takingEffect } from './rejections/trial.js';
import { callOf, lineOf, type State, type Thread } from './state.js';
import { KEPT } from './stops.js';
import { pendingFor } from './views.js';

type Without<T, K extends string> = T extends unknown ? Omit<T, K> : never;
export type Bare<Event> = Without<Event, 'runId' | 'parentCallId' | 'at'>;
export type Source = Pick<RunEvent, 'runId' | 'parentCallId'>;
type Stored = Bare<StoredEvent>;

export function sourceOf(thread: Thread, runId: string): Source {
  if (thread.callId === undefined) return { runId };
  const path = lineOf(thread).flatMap(({ callId }) => callId ?? []);
  return { runId: [runId, ...path.toReversed()].join('/'), parentCallId: thread.callId };
}

type Live = Bare<RunEvent> & Stored;

/** What an entry emits as it is made, sharing nothing with the state. `thread` is as it stood just before. */
export function liveEventsOf(entry: Entry, thread: Thread, state: State): Live[] {
  return takingEffect(entry, thread).flatMap((each) => ownLiveEventsOf(each, thread, state));
}

function ownLiveEventsOf(entry: Entry, thread: Thread, state: State): Live[] {
  const { task } = thread;
  const turn = task.turn.replies + 1;
  switch (entry.type) {
    case 'input':
      return entry.replaces === undefined ? [] : [{ type: 'rewind', inputId: entry.replaces }];
    case 'reject':
      return [
        { type: 'input_rejected', reason: entry.reason, ...defined({ inputId: entry.inputId, callId: entry.call }) },
      ];
    case 'remind':
      return entry.text === undefined ? [] : [{ type: 'reminder', text: entry.text }];
    case 'request': {
      const { size, window, threshold, screened } = entry;
      const model = thread.setup?.model ?? '';
      if (entry.summary) return [];
      return [{ type: 'turn_start', turn, model, contextTokens: size, window, threshold, ...defined({ screened }) }];
    }
    case 'reply': {
      const { content, stop, size, verdict, flaws, spend } = entry;
      const cutCallId = flaws && Object.keys(flaws).find((id) => flaws[id] === 'cut');
      const ending = {
        type: 'turn_end' as const,
        turn,
        content: copy(content),
        stopReason: stop,
        contextTokens: size,
        kept: KEPT[verdict],
      };
      return [Object.assign(ending, chargeOf(spend), cutCallId === undefined ? {} : { cutCallId })];
    }
    case 'say':
      return entry.why === 'hook' || entry.why === 'output' ? [{ type: 'answer_rejected' }] : [];
    case 'approve': {
      const more = defined({ by: entry.decider, input: copy(entry.input) });
      return [{ type: 'decision', callId: entry.call, decision: 'approve', ...more }];
    }
    case 'defer': {
      const { id, use, input } = callOf(thread, entry.call);
      return [{ type: 'deferred', callId: id, name: use.name, input: copy(input), data: copy(entry.data) }];
    }
    case 'result':
      return answerEvents(entry, callOf(thread, entry.call).use.name);
    case 'late':
      return answerEvents(entry, state.overdue.get(entry.call)?.call.use.name ?? '');
    case 'retry':
      return [
        { type: 'retry', attempt: Math.max(1, task.strikes.attempts), waitMs: entry.waitMs, reason: entry.reason },
      ];
    case 'distilled':
      return [{ type: 'distilled', before: entry.before, after: entry.after, summary: entry.summary, by: entry.by }];
    case 'notice':
      return [{ type: 'notice', code: entry.code, message: entry.message }];
    case 'end': {
      const { final } = task.course;
      if (entry.answer !== undefined) return [{ type: 'answer_replaced', text: entry.answer }];
      return final && entry.status === 'completed' ? [{ type: 'final', callId: final.callId, name: final.name }] : [];
    }
    default:
      return [];
  }
}

function answerEvents(entry: Entry<'result' | 'late'>, name: string): Live[] {
  const { call: callId, by: decision } = entry;
  const type = entry.type === 'late' ? 'late_result' : 'tool_result';
  const result = { callId, name, content: copy(entry.content), isError: entry.kind !== 'ok' };
  const events: Live[] = [{ type, ...result, ...defined({ data: copy(entry.data) }) }];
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
      const { content, inputId, metadata } = entry;
      return [{ type: 'input', from: 'task', content, ...defined({ inputId, metadata }) }];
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
    case 'reply': {
      const calls = KEPT[entry.verdict] ? entry.content.filter(isCall) : [];
      return calls.map(({ id, name, input }) => ({ type: 'tool_call', callId: id, name, input }));
    }
    case 'summary':
    case 'failure': {
      const { request } = thread.task.turn;
      const charge = chargeOf(entry.spend ?? { input: 0, output: 0, read: 0, write: 0, usd: [0, 0, 0] });
      if (entry.type === 'summary' || request?.summary)
        return [{ type: 'summary', since: request?.at ?? entry.at, ...charge }];
      const { code, message, status, partial } = entry;
      return [{ type: 'failure', code, message, ...defined({ status, partial }), ...charge }];
    }
    case 'start':
      return [{ type: 'tool_start', callId: entry.call, name: callOf(thread, entry.call).use.name }];
    case 'ask':
      return [{ type: 'waiting', ...pendingFor(callOf(thread, entry.call), entry.reason, entry.parsedInput) }];
    case 'end':
      return [{ type: 'end', status: entry.status, ...defined({ limit: entry.limit, error: entry.error }) }];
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
