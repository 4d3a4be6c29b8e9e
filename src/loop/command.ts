// What it means to tell a run something. Every way in asks here: the library, a chat, Temporal and the command line.
// A command may arrive twice, so each answer is safe to repeat.
import { invalidOption } from '../errors.js';
import type { Decision, Ignored } from '../outcome.js';
import { copy, defined, same } from '../util/json.js';
import { canLapse, hasStarted, whyIgnored } from './call.js';
import { beforeNewInput } from './decide/replies.js';
import { lateFact, ownAnswer } from './decide/results.js';
import { hasExpired } from './decide/schedule.js';
import { type Fact, FORMAT } from './entries.js';
import { canBeStopped } from './standing.js';
import { type Call, findOpen, openCalls, type State, treeOf } from './state.js';
import { isFinished } from './task.js';

/** Which of the calls that await approval go on waiting: none, all, or those with these ids. */
export type Waiting = 'decline' | 'keep' | readonly string[];

/** `at` is the time, in milliseconds since 1970. All text in a command has been through the guards. */
export type Command =
  | { type: 'input'; input: Fact<'input'>; waiting?: Waiting | undefined; at: number }
  /** With `keepsStop`, a task that `stopRun` stopped stays so. */
  | { type: 'resume'; open?: Omit<Fact<'open'>, 'type'>; keepsStop?: boolean | undefined }
  | { type: 'decide'; callId: string; decision: Decision; at: number }
  | { type: 'steer'; text: string; id?: string | undefined }
  | { type: 'stop' }
  /** Ends the expired waits that no round holds. A resume ends the others, and so does `inRounds`, with no resume. */
  | { type: 'expire'; at: number; inRounds?: boolean };

/** Why a command has nothing to record. */
export type Done =
  /** It has come before. An input's task is still the `current` one, or has been `overtaken` by a later input. */
  | 'current'
  | 'overtaken'
  | 'repeated'
  /** The task has ended in a way that the command does not change. */
  | 'ended'
  | 'stopped'
  | Ignored['reason'];

export type Verdict = { facts: Fact[]; done?: undefined } | { done: Done; facts?: undefined };

/** It throws for a command that can never apply. A decision that answers its call is followed by that result. */
export function onCommand(state: State, command: Command): Verdict {
  const { task } = state.root;
  switch (command.type) {
    case 'input':
      return onInput(state, command);
    case 'resume':
      if (isFinished(task)) return { done: 'ended' };
      if (!(command.keepsStop && task.course.stopped)) return { facts: [{ type: 'open', ...command.open }] };
      // A process may have died between a stop and the ending that it calls for.
      return task.end ? { done: 'stopped' } : { facts: [{ type: 'open' }, { type: 'stop' }] };
    case 'decide':
      return onDecision(state, command);
    case 'steer':
      if (command.id !== undefined && state.steerIds.has(command.id)) return { done: 'repeated' };
      if (task.end || task.course.finished) return { done: 'ended' };
      return { facts: [{ type: 'steer', text: command.text.toWellFormed(), ...defined({ id: command.id }) }] };
    case 'stop':
      if (!canBeStopped(state)) return { done: 'ended' };
      return task.course.stopped ? { done: 'repeated' } : { facts: [{ type: 'stop' }] };
    case 'expire': {
      const left = endWaits(state, (call) => (hasExpired(call, command.at) ? 'lapsed' : undefined));
      return { facts: [...left, ...(command.inRounds ? expiredInRounds(state, command.at) : [])] };
    }
  }
}

/** What `onCommand` will say of an input that has come before. It throws for one that can never be added. */
export function checkInput(
  state: State,
  { inputId, history, replaces }: Fact<'input'>,
): 'current' | 'overtaken' | undefined {
  if (inputId !== undefined && state.inputIds.has(inputId)) return inputId === state.inputId ? 'current' : 'overtaken';
  if (history && state.tasks > 0)
    throw invalidOption('history opens a new conversation, and this id has one. Leave one of them out.');
  if (replaces !== undefined && !state.inputIds.has(replaces))
    throw invalidOption(
      `The run has no input ${JSON.stringify(replaces)} to replace. Give the inputId that it was run with, under the same id.`,
    );
  return undefined;
}

function onInput(state: State, { input, waiting = 'decline', at }: Extract<Command, { type: 'input' }>): Verdict {
  const done = checkInput(state, input);
  if (done) return { done };
  const { header, tasks } = state;
  const fact: Fact<'input'> = Object.assign({}, input, { task: tasks + 1 });
  if (!header) return { facts: [{ type: 'run', format: FORMAT, ...defined({ metadata: input.metadata }) }, fact] };
  return { facts: followOn(state, fact, waiting, at) };
}

/** An input to a run that has a past, with the facts that end what it overtakes. */
function followOn(state: State, fact: Fact<'input'>, waiting: Waiting, at: number): Fact[] {
  const { root, bookmarks } = state;
  const edited = fact.replaces === undefined ? undefined : bookmarks.get(fact.replaces);
  const isEditedAway = ({ id }: Call): boolean => edited !== undefined && !edited.unanswered.includes(id);
  const listed = new Set(typeof waiting === 'string' ? [] : waiting);
  const keeps = (call: Call): boolean => (waiting === 'keep' || listed.has(call.id)) && !isEditedAway(call);
  const keep = treeOf(root)
    .flatMap(openCalls)
    .filter((call) => call.state.is === 'awaiting_approval' && call.superseded !== 'decline' && keeps(call));
  if (keep.length > 0) fact.keep = keep.map(({ id }) => id);
  const ended = endWaits(state, (call) => {
    if (hasExpired(call, at)) return 'lapsed';
    return call.state.is === 'kept' && !keeps(call) ? 'declined' : undefined;
  });
  // The model is about to forget a call that was edited away, so it is told nothing of it.
  for (const late of ended) if (isEditedAway(state.overdue.get(late.call) as Call)) late.message = [];
  const before = beforeNewInput(root);
  // The user's words come last, but an edit takes away whatever is added before it.
  return edited ? [...before, fact, ...ended] : [...before, ...ended, fact];
}

function endWaits({ overdue }: State, why: (call: Call) => 'lapsed' | 'declined' | undefined): Fact<'late'>[] {
  return [...overdue.values()].flatMap((call) => {
    const ending = why(call);
    return ending ? [lateFact(call, ownAnswer(call, ending))] : [];
  });
}

/** A sub-agent's facts name its thread. */
function expiredInRounds({ root }: State, at: number): (Fact<'result'> & { in?: string })[] {
  return treeOf(root).flatMap((thread) =>
    openCalls(thread)
      .filter((call) => hasExpired(call, at))
      .map((call) => {
        const answer = ownAnswer(call, canLapse(call.state) ? 'lapsed' : 'no_result_yet');
        const { message, ...result } = lateFact(call, answer);
        return {
          ...result,
          type: 'result' as const,
          ...defined({ unrun: answer.unrun, message: call.late ? message : undefined, in: thread.callId }),
        };
      }),
  );
}

function onDecision(state: State, { callId, decision, at }: Extract<Command, { type: 'decide' }>): Verdict {
  checkCallId(state, callId);
  const call = state.overdue.get(callId) ?? findOpen(state, callId)?.call;
  if (!call || (hasExpired(call, at) && canLapse(call.state))) return { done: 'too_late' };
  // A new input has already declined whatever had not started.
  if (call.superseded === 'decline' && !hasStarted(call.state)) return { done: 'too_late' };
  const done = whyIgnored(call.state, decision.type);
  if (done) return { done };
  const onShow = hasStarted(call.state) ? call.input : (call.shown?.value ?? call.input);
  if (decision.seen !== undefined && !same(decision.seen, onShow)) return { done: 'changed' };
  if (decision.type !== 'approve') return { facts: [] };
  const edit = decision.input === undefined || same(decision.input, call.input) ? {} : { input: decision.input };
  const approval: Fact = { type: 'approve', call: callId, ...edit, ...defined({ decider: copy(decision.by) }) };
  return { facts: isFinished(state.root.task) ? [{ type: 'open', forKept: true }, approval] : [approval] };
}

export function checkCallId({ callIds }: State, id: string): void {
  if (!callIds.has(id))
    throw invalidOption(`The run has no call ${JSON.stringify(id)}. Use a callId from pending or deferred.`);
}
