// What users see of a state.

import { closeServerCalls } from '../history/server-calls.js';
import type { Deferred, Pending, Usage } from '../outcome.js';
import type { Message, ToolResult } from '../util/api.js';
import { copy, defined } from '../util/json.js';
import { type CallState, isWriting } from './call.js';
import { withoutGuesses } from './rejections/trial.js';
import { resultBlock } from './round.js';
import { type Call, openCalls, resultOf, type State, type Thread, treeOf } from './state.js';
import type { Task } from './task.js';
import { appendUser } from './transcript.js';
import { DECLINED, NO_RESULT_YET, NOT_STARTED, READ_STOPPED, UNDECIDED, UNKNOWN } from './words.js';

export function usageOf({ meter: { used } }: Task): Usage {
  return {
    turns: used.turns,
    inputTokens: used.input,
    outputTokens: used.output,
    cacheReadTokens: used.read,
    cacheWriteTokens: used.write,
    ...(!used.unpriced && { usd: used.usd }),
  };
}

export function pendingFor({ id, use, input }: Call, reason: Pending['reason'], parsedInput?: unknown): Pending {
  return { callId: id, name: use.name, input: copy(input), reason, ...defined({ parsedInput: copy(parsedInput) }) };
}

export function pendingOf(root: Thread): Pending[] {
  return treeOf(root).flatMap((thread) =>
    openCalls(thread).flatMap((call) => {
      const { state } = call;
      if (state.is === 'awaiting_outcome') return [pendingFor(call, 'unknown_outcome')];
      const asks = state.is === 'awaiting_approval' && !thread.round?.superseded;
      return asks ? [pendingFor(call, 'approval', state.parsedInput)] : [];
    }),
  );
}

export function deferredOf(root: Thread): Deferred[] {
  return treeOf(root)
    .flatMap(openCalls)
    .flatMap(({ id, use, input, state }) =>
      state.is === 'deferred' ? [{ callId: id, name: use.name, input: copy(input), data: copy(state.data) }] : [],
    );
}

export const overdueOf = ({ overdue }: State): Omit<Deferred, 'data'>[] =>
  [...overdue.values()].map(({ call }) => ({ callId: call.id, name: call.use.name, input: copy(call.input) }));

export const hasWriteInFlight = (root: Thread): boolean =>
  treeOf(root).some((thread) => openCalls(thread).some(({ state }) => isWriting(state)));

/** A call to a sub-agent that has begun does not count, since that is resumed where it stopped. Its own calls do. */
export const hasCallsUnderWay = ({ root, children }: State): boolean =>
  treeOf(root).some((thread) => openCalls(thread).some(({ id }) => !children.has(id)));

/** The history with nothing left open, so that any loop can go on from it. The state itself stays resumable. */
export function transcriptOf(thread: Thread, calls: 'stopped' | 'superseded' = 'stopped'): Message[] {
  const { messages, round, inbox, serverCalls } = withoutGuesses(thread);
  const closed = [...messages];
  const answer = (call: Call): ToolResult => {
    const result = resultOf(call);
    return resultBlock(call, result?.content ?? standIn(call.state, calls === 'superseded'), result?.kind !== 'ok');
  };
  const blocks = [...(round?.calls ?? []).map(answer), ...inbox.blocks];
  if (blocks.length > 0) appendUser(closed, blocks);
  return serverCalls.size > 0 ? closeServerCalls(closed) : closed;
}

function standIn(state: CallState, superseded: boolean): string {
  switch (state.is) {
    case 'awaiting_key':
      return standIn(state.from, superseded);
    case 'proposed':
    case 'ready':
      return superseded ? DECLINED : NOT_STARTED;
    case 'awaiting_approval':
      return superseded ? DECLINED : UNDECIDED;
    case 'deferred':
      return NO_RESULT_YET;
    default:
      return 'effect' in state && state.effect === 'read' ? READ_STOPPED : UNKNOWN;
  }
}
