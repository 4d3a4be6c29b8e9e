// What users see of a state.

import { closeServerCalls } from '../history/server-calls.js';
import type { Deferred, Pending, Usage } from '../outcome.js';
import type { Message, ToolResult } from '../util/api.js';
import { copy, defined, same } from '../util/json.js';
import { type CallState, hasStarted, isInDoubt, isWriting } from './call.js';
import { resultBlock } from './fold/round.js';
import { appendUser } from './fold/transcript.js';
import { withoutGuesses } from './rejections/trial.js';
import { type Call, openCalls, resultOf, type State, type Thread, treeOf } from './state.js';
import { addUsed, type Task, type Used } from './task.js';
import { DECLINED, KEPT, NO_RESULT_YET, NOT_STARTED, READ_STOPPED, UNDECIDED, UNKNOWN } from './words.js';

export const usageOf = ({ meter }: Task): Usage => asUsage(meter.used);

/** The usage of all of a run's tasks. */
export const totalOf = ({ usedBefore, root }: State): Usage => asUsage(addUsed(usedBefore, root.task.meter.used));

function asUsage(used: Used): Usage {
  return {
    turns: used.turns,
    inputTokens: used.input,
    outputTokens: used.output,
    cacheReadTokens: used.read,
    cacheWriteTokens: used.write,
    ...(!used.unpriced && { usd: used.usd }),
  };
}

/** The task's last answer, or nothing if `beforeFinish` has not passed it. */
export function answerOf({ turn, end, course }: Task): string {
  // Before format 3 a pass was not recorded, but nothing else completed a task in words.
  const passed = end?.passed || (end?.status === 'completed' && !course.final);
  return passed || !turn.screened ? turn.text : '';
}

function waitingOf({ id, use, input, wait }: Call): Omit<Deferred, 'data'> {
  return {
    callId: id,
    name: use.name,
    input: copy(input),
    since: wait?.since ?? 0,
    ...defined({ expiresAt: wait?.expiresAt }),
  };
}

export function pendingFor(call: Call, reason: Pending['reason']): Pending {
  const { shown, input, wait } = call;
  const parsedInput = reason === 'approval' && shown && !same(shown.value, input) ? shown.value : undefined;
  return { ...waitingOf(call), reason, ...copy(defined({ parsedInput, laterMessages: wait?.laterMessages })) };
}

export const deferredFor = (call: Call, data: unknown): Deferred => ({ ...waitingOf(call), data: copy(data) });

const openCallsIn = ({ root }: Pick<State, 'root'>): Call[] => treeOf(root).flatMap(openCalls);

/** The calls that a person must decide. Those that were kept from earlier tasks come first. */
export function pendingOf(root: Thread, overdue?: State['overdue']): Pending[] {
  return [...(overdue?.values() ?? []), ...openCallsIn({ root })].flatMap((call) => {
    const { is } = call.state;
    if (is === 'awaiting_outcome') return [pendingFor(call, 'unknown_outcome')];
    const asks = is === 'kept' || (is === 'awaiting_approval' && call.superseded !== 'decline');
    return asks ? [pendingFor(call, 'approval')] : [];
  });
}

export function deferredOf(root: Thread): Deferred[] {
  return openCallsIn({ root }).flatMap((call) =>
    call.state.is === 'deferred' ? [deferredFor(call, call.state.data)] : [],
  );
}

export const overdueOf = ({ overdue }: State): Omit<Deferred, 'data'>[] =>
  [...overdue.values()].filter(({ state }) => state.is === 'overdue').map(waitingOf);

/** How many calls wait, since when and until when, and how many more may have had their effect. */
export function waitsOf(state: State): { count: number; inDoubt: number; since?: number; expiresAt?: number } {
  let [count, inDoubt, since, expiresAt] = [0, 0, Infinity, Infinity];
  for (const call of [...state.overdue.values(), ...openCallsIn(state)]) {
    // A new input has declined it, though a crash may have come before its result was recorded.
    if (call.superseded === 'decline' && !hasStarted(call.state)) continue;
    if (call.wait) count++;
    else if (isInDoubt(call.state)) inDoubt++;
    since = Math.min(since, call.wait?.since ?? Infinity);
    expiresAt = Math.min(expiresAt, call.wait?.expiresAt ?? Infinity);
  }
  return { count, inDoubt, ...(count > 0 && { since }), ...(expiresAt < Infinity && { expiresAt }) };
}

export const hasWriteInFlight = (root: Thread): boolean =>
  treeOf(root).some((thread) => openCalls(thread).some(({ state }) => isWriting(state)));

/** A call to a sub-agent that has begun does not count, since that is resumed where it stopped. Its own calls do. */
export const hasCallsUnderWay = ({ root, children }: State): boolean =>
  treeOf(root).some((thread) => openCalls(thread).some(({ id }) => !children.has(id)));

/** The history with nothing left open, so that any loop can go on from it. The state itself stays resumable. */
export function transcriptOf(
  thread: Thread,
  calls: 'stopped' | 'superseded' = 'stopped',
  keep: readonly string[] = [],
): Message[] {
  const { messages, round, inbox, serverCalls } = withoutGuesses(thread);
  const closed = [...messages];
  const answer = (call: Call): ToolResult => {
    const result = resultOf(call);
    const said = result?.content ?? (keep.includes(call.id) ? KEPT : standIn(call.state, calls === 'superseded'));
    return resultBlock(call, said, result?.kind !== 'ok');
  };
  const blocks = [...(round?.calls ?? []).filter(({ late }) => !late).map(answer), ...inbox.blocks];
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
