// Events are a view of entries, so that a run read back tells the story that it told live.
import { roundUsd, type Spend } from '../claude/cost.js';
import type { StoredEvent } from '../events.js';
import { isCall, textBlock } from '../util/api.js';
import { copy, defined } from '../util/json.js';
import type { Entry } from './entries.js';
import { callOf } from './round.js';
import { lineOf, type Thread } from './state.js';
import { KEPT } from './stops.js';

type Without<T, K extends string> = T extends unknown ? Omit<T, K> : never;
export type Bare<Event> = Without<Event, 'runId' | 'parentCallId' | 'at'>;
type Told = Bare<StoredEvent> & { at?: number };

export function sourceOf(thread: Thread, runId: string): { runId: string; parentCallId?: string } {
  if (thread.callId === undefined) return { runId };
  const path = lineOf(thread).flatMap(({ callId }) => callId ?? []);
  return { runId: [runId, ...path.toReversed()].join('/'), parentCallId: thread.callId };
}

/** `thread` is as it stood just before the entry. The events share nothing with it. */
export function eventsOf(entry: Entry, thread: Thread, runId: string): StoredEvent[] {
  return tell(entry, thread).map(
    (event) => ({ ...sourceOf(thread, runId), at: entry.at, ...copy(event) }) as StoredEvent,
  );
}

function tell(entry: Entry, thread: Thread): Told[] {
  const { task } = thread;
  const turn = task.turns + 1;
  switch (entry.type) {
    case 'input':
      return [
        {
          type: 'input',
          from: 'task',
          content: entry.content,
          ...defined({ inputId: entry.inputId, metadata: entry.metadata }),
        },
      ];
    case 'steer':
      return [{ type: 'input', from: 'steer', content: [textBlock(entry.text)], ...defined({ inputId: entry.id }) }];
    case 'say':
      return [{ type: 'input', from: 'loop', content: [textBlock(entry.text)] }];
    case 'open':
      return [{ type: 'resume' }];
    case 'request': {
      const { size, window, threshold } = entry;
      const model = thread.setup?.model ?? '';
      return entry.summary ? [] : [{ type: 'turn_start', turn, model, contextTokens: size, window, threshold }];
    }
    case 'reply': {
      const { content, stop, size, verdict, flaws = {} } = entry;
      const calls = KEPT[verdict] ? content.filter(isCall) : [];
      const cut = defined({ cutCallId: Object.keys(flaws).find((id) => flaws[id] === 'cut') });
      const ending = { turn, content, stopReason: stop, contextTokens: size, kept: KEPT[verdict], ...cut };
      return [
        ...calls.map(({ id, name, input }): Told => ({ type: 'tool_call', callId: id, name, input })),
        { type: 'turn_end', ...ending, ...chargeOf(entry.spend) },
      ];
    }
    case 'summary':
    case 'failure': {
      const charge = chargeOf(entry.spend ?? { input: 0, output: 0, read: 0, write: 0, usd: [0, 0, 0] });
      if (entry.type === 'summary' || task.request?.summary)
        return [{ type: 'summary', since: task.request?.at ?? entry.at, ...charge }];
      return [
        { type: 'failure', code: entry.code, message: entry.message, ...defined({ status: entry.status }), ...charge },
      ];
    }
    case 'retry':
      return [
        { type: 'retry', attempt: Math.max(1, task.strikes.attempts), waitMs: entry.waitMs, reason: entry.reason },
      ];
    case 'distilled':
      return [{ type: 'distilled', before: entry.before, after: entry.after, summary: entry.summary, by: entry.by }];
    case 'notice':
      return [{ type: 'notice', code: entry.code, message: entry.message }];
    case 'end':
      return [{ type: 'end', status: entry.status, ...defined({ limit: entry.limit, error: entry.error }) }];
    case 'start':
    case 'ask':
    case 'approve':
    case 'result':
      return tellOfCall(entry, thread);
    default:
      return [];
  }
}

function tellOfCall(entry: Entry<'start' | 'ask' | 'approve' | 'result'>, thread: Thread): Told[] {
  const { use, input } = callOf(thread, entry.call);
  const call = { callId: use.id, name: use.name };
  if (entry.type === 'start') return [{ type: 'tool_start', ...call, at: entry.since ?? entry.at }];
  if (entry.type === 'ask')
    return entry.reason === 'other' ? [] : [{ type: 'waiting', ...call, input, reason: entry.reason }];
  if (entry.type === 'approve') return [{ type: 'decision', callId: use.id, decision: 'approve' }];
  const result: Told = {
    type: 'tool_result',
    ...call,
    content: entry.content,
    isError: entry.kind !== 'ok',
    at: entry.until ?? entry.at,
  };
  return entry.by ? [{ type: 'decision', callId: use.id, decision: entry.by }, result] : [result];
}

function chargeOf({
  input,
  output,
  read,
  write,
  usd,
}: Spend): Pick<Extract<StoredEvent, { type: 'summary' }>, 'usage' | 'cost'> {
  const usage = { inputTokens: input, outputTokens: output, cacheReadTokens: read, cacheWriteTokens: write };
  if (!usd) return { usage };
  return {
    usage: { ...usage, usd: roundUsd(usd[0] + usd[1] + usd[2]) },
    cost: { input: usd[0], cached: usd[1], output: usd[2] },
  };
}
