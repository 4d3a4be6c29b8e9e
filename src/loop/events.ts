// Events are a view of entries, so that a run read back tells the story that it told live.
import { roundUsd, type Spend } from '../claude/cost.js';
import type { RunEvent, StoredEvent } from '../events.js';
import { isCall, textBlock } from '../util/api.js';
import { copy, defined } from '../util/json.js';
import type { Entry } from './entries.js';
import { callOf } from './round.js';
import { lineOf, type Thread } from './state.js';
import { KEPT } from './stops.js';

type Without<T, K extends string> = T extends unknown ? Omit<T, K> : never;
export type Bare<Event> = Without<Event, 'runId' | 'parentCallId' | 'at'>;
export type Source = Pick<RunEvent, 'runId' | 'parentCallId'>;
type Told = Bare<StoredEvent>;

export function sourceOf(thread: Thread, runId: string): Source {
  if (thread.callId === undefined) return { runId };
  const path = lineOf(thread).flatMap(({ callId }) => callId ?? []);
  return { runId: [runId, ...path.toReversed()].join('/'), parentCallId: thread.callId };
}

/** What an entry emits as it is made, sharing nothing with the state. `thread` is as it stood just before. */
export function liveEventOf(entry: Entry, thread: Thread): (Bare<RunEvent> & Told) | undefined {
  const { task } = thread;
  const turn = task.turns + 1;
  switch (entry.type) {
    case 'request': {
      const { size, window, threshold } = entry;
      const model = thread.setup?.model ?? '';
      return entry.summary ? undefined : { type: 'turn_start', turn, model, contextTokens: size, window, threshold };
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
      return Object.assign(ending, chargeOf(spend), cutCallId === undefined ? {} : { cutCallId });
    }
    case 'result': {
      const { name } = callOf(thread, entry.call).use;
      return {
        type: 'tool_result',
        callId: entry.call,
        name,
        content: copy(entry.content),
        isError: entry.kind !== 'ok',
      };
    }
    case 'retry':
      return { type: 'retry', attempt: Math.max(1, task.strikes.attempts), waitMs: entry.waitMs, reason: entry.reason };
    case 'distilled':
      return { type: 'distilled', before: entry.before, after: entry.after, summary: entry.summary, by: entry.by };
    case 'notice':
      return { type: 'notice', code: entry.code, message: entry.message };
    default:
      return undefined;
  }
}

/** All that `readRun` tells of an entry. */
export function eventsOf(entry: Entry, thread: Thread, runId: string): StoredEvent[] {
  const at = (entry.type === 'start' ? entry.since : entry.type === 'result' ? entry.until : undefined) ?? entry.at;
  const live = liveEventOf(entry, thread);
  const events = [...copy(recordsOf(entry, thread)), ...(live ? [live] : [])];
  return events.map((event) => Object.assign(event, sourceOf(thread, runId), { at }));
}

function recordsOf(entry: Entry, thread: Thread): Told[] {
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
    case 'reply': {
      const calls = KEPT[entry.verdict] ? entry.content.filter(isCall) : [];
      return calls.map(({ id, name, input }) => ({ type: 'tool_call', callId: id, name, input }));
    }
    case 'summary':
    case 'failure': {
      const { request } = thread.task;
      const charge = chargeOf(entry.spend ?? { input: 0, output: 0, read: 0, write: 0, usd: [0, 0, 0] });
      if (entry.type === 'summary' || request?.summary)
        return [{ type: 'summary', since: request?.at ?? entry.at, ...charge }];
      const { code, message, status } = entry;
      return [{ type: 'failure', code, message, ...defined({ status }), ...charge }];
    }
    case 'start':
      return [{ type: 'tool_start', callId: entry.call, name: callOf(thread, entry.call).use.name }];
    case 'ask': {
      const { use, input } = callOf(thread, entry.call);
      const { reason } = entry;
      return reason === 'other' ? [] : [{ type: 'waiting', callId: use.id, name: use.name, input, reason }];
    }
    case 'approve':
      return [{ type: 'decision', callId: entry.call, decision: 'approve' }];
    case 'result':
      return entry.by ? [{ type: 'decision', callId: entry.call, decision: entry.by }] : [];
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
