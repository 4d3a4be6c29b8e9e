// The life of a call. Every decision about a call is made in this file, which does no I/O.
//
// The rules:
//
// 1. A call changes state only through `advance`, and only along `CAN_BECOME`. Anything else throws.
// 2. Its start is durable before its tool runs, so a call that is not known to have started has had no effect.
// 3. A write starts at most once: one that is cut off goes to `awaiting_outcome`, which has no path to `started`. An
//    idempotent call may start again, if its tool is still idempotent.
// 4. Nothing starts unapproved, and a call that was once held for approval stays held until it is decided. What starts
//    is the tool and the value that the approver saw. Otherwise they are asked again.
// 5. A call takes its key before it is approved or started. While another call holds that key, it waits. If the holder
//    is answered and keeps the key, it gets the holder's result and never starts.
// 6. A call with effects that is interrupted is in doubt. Only a success, `recover` or a decision ends the doubt. A
//    repeat that fails does not, nor does time, and the key stays taken meanwhile.
// 7. An answered call is over, and a deferred one never starts again.
//
// Four functions apply them: `advance` folds an entry in, `nextStep` says what to do, `afterAttempt` says what a tool's
// ending means, and `whyIgnored` says whether a person's decision still applies. `run/` performs steps and decides none.
import type { Decision } from '../outcome.js';
import type { CallFact, Fact, StartedAs } from './entries.js';

export type CallState =
  | { is: 'proposed' }
  /** `behind` is the call that holds `key`. Once it lets go, this call carries on from `from`. */
  | { is: 'awaiting_key'; key: string; behind: string; from: CallState }
  /** `asked` is about this process: each one that takes the run up asks its own `approve` once. */
  | { is: 'awaiting_approval'; asked: 'not_yet' | 'now' | 'already' }
  /** It awaits approval still, but the conversation has moved on. `result` told the model so. */
  | { is: 'kept'; result: Fact<'result'> }
  /** Approved. A call that needs no approval starts straight from `proposed`. */
  | { is: 'ready' }
  | { is: 'started'; effect: StartedAs; from: CallState }
  | { is: 'interrupted'; effect: Exclude<StartedAs, 'write'>; mayRepeat: boolean }
  /** Its sub-agent has stopped at something that the parent must stop for too. */
  | { is: 'awaiting_agent'; mayResume: boolean }
  | { is: 'awaiting_outcome'; asked: 'not_yet' | 'already' }
  | { is: 'deferred'; effect: StartedAs; data?: unknown }
  /** It is deferred still, but the conversation has moved on. `result` told the model so. */
  | { is: 'overdue'; effect: StartedAs; result: Fact<'result'> }
  | { is: 'answered'; result: Fact<'result'> };

type Tag = CallState['is'];

/** The diagram in docs/architecture.md is drawn from this table. */
export const CAN_BECOME: Record<Tag, readonly Tag[]> = {
  proposed: ['awaiting_key', 'awaiting_approval', 'ready', 'started', 'answered'],
  awaiting_key: ['proposed', 'awaiting_approval', 'ready', 'interrupted', 'answered'],
  awaiting_approval: ['awaiting_key', 'kept', 'ready', 'answered'],
  kept: ['ready', 'answered'],
  ready: ['awaiting_key', 'awaiting_approval', 'started', 'answered'],
  // It goes back to `proposed` or `ready` when the run is stopped after the start is recorded, but before the tool runs.
  started: ['proposed', 'ready', 'interrupted', 'awaiting_agent', 'awaiting_outcome', 'deferred', 'answered'],
  interrupted: ['awaiting_key', 'awaiting_approval', 'started', 'awaiting_agent', 'awaiting_outcome', 'answered'],
  awaiting_agent: ['interrupted', 'started', 'answered'],
  awaiting_outcome: ['answered'],
  deferred: ['overdue', 'answered'],
  overdue: ['answered'],
  answered: [],
};

export const hasEffects = (effect: StartedAs): boolean => effect === 'write' || effect === 'idempotent';

/** Its effect may or may not have happened. That is so from the moment that it starts. */
export const isInDoubt = (state: CallState): boolean =>
  state.is === 'awaiting_outcome' ||
  ((state.is === 'started' || state.is === 'interrupted') && hasEffects(state.effect));

/** To stop now would leave its outcome unknown. */
export const isWriting = (state: CallState): boolean => state.is === 'started' && hasEffects(state.effect);

export function hasStarted(state: CallState): boolean {
  if (state.is === 'awaiting_key') return hasStarted(state.from);
  return state.is !== 'proposed' && state.is !== 'awaiting_approval' && state.is !== 'kept' && state.is !== 'ready';
}

export function advance(state: CallState, fact: CallFact): CallState {
  const next = stateAfter(state, fact);
  const stays = next.is === state.is && fact.type !== 'start' && !('result' in state);
  if (!stays && !CAN_BECOME[state.is].includes(next.is))
    throw new Error(`the call ${fact.call} is ${state.is}, so it can have no ${fact.type}`);
  return next;
}

function stateAfter(state: CallState, fact: CallFact): CallState {
  const own = state.is === 'awaiting_key' ? state.from : state;
  switch (fact.type) {
    case 'claim':
      return own;
    case 'queue':
      return { is: 'awaiting_key', key: fact.key, behind: fact.behind, from: own };
    case 'consult':
      return { is: 'awaiting_approval', asked: 'now' };
    case 'ask':
      if (fact.reason === 'unknown_outcome') return { is: 'awaiting_outcome', asked: 'already' };
      return { is: 'awaiting_approval', asked: 'already' };
    case 'approve':
      return { is: 'ready' };
    case 'start':
      return { is: 'started', effect: fact.effect, from: state };
    case 'unstart':
      return state.is === 'started' ? state.from : state;
    case 'interrupt':
      // A first try may be repeated. A repeat may not, nor may a call whose repeat a hook would not let run.
      if (state.is === 'started') return cutOff(state.effect, !isInDoubt(state.from));
      return state.is === 'interrupted' ? { ...state, mayRepeat: false } : state;
    case 'suspend':
      // A call that is being refused waits only for what its sub-agent left in doubt.
      return { is: 'awaiting_agent', mayResume: state.is === 'started' };
    case 'defer':
      return { is: 'deferred', effect: state.is === 'started' ? state.effect : 'read', data: fact.data };
    case 'result':
      if (fact.kind !== 'later') return { is: 'answered', result: fact };
      return state.is === 'deferred'
        ? { is: 'overdue', effect: state.effect, result: fact }
        : { is: 'kept', result: fact };
  }
}

const cutOff = (effect: StartedAs, mayRepeat: boolean): CallState =>
  effect === 'write' ? { is: 'awaiting_outcome', asked: 'not_yet' } : { is: 'interrupted', effect, mayRepeat };

/** The task has stopped, by an ending or a crash, so nothing that was running or being asked still is. */
export function afterStop(state: CallState): CallState {
  if (state.is === 'started') return cutOff(state.effect, true);
  return state.is === 'awaiting_approval' && state.asked === 'now' ? { ...state, asked: 'not_yet' } : state;
}

/** A process has taken the task up, and tries once more whatever the last one was waiting for. */
export function afterReopen(state: CallState): CallState {
  switch (state.is) {
    case 'awaiting_key':
      return afterReopen(state.from);
    case 'awaiting_approval':
    case 'awaiting_outcome':
      return { ...state, asked: 'not_yet' };
    case 'started':
    case 'interrupted':
      return cutOff(state.effect, true);
    case 'awaiting_agent':
      return { is: 'interrupted', effect: 'agent', mayRepeat: true };
    default:
      return state;
  }
}

/** An answer that the loop gives for a call, without running it. `text` is what the model reads. */
export interface Refusal {
  text: string;
  /** An `invalid` call was the model's mistake. A `skipped` one was sound, but was not to run. */
  as: 'invalid' | 'error' | 'skipped';
  /** It quotes the application's code, so the guards must see it. */
  quotes?: true;
}

/** What the tool's own code says of a call's input. It is asked again in each process, so it is never stored. */
export interface Inspection {
  refusal?: Refusal | undefined;
  key?: { value: string; tool: string } | undefined;
  needsApproval?: boolean | undefined;
  /** What to put to an approver. */
  question?: Question | undefined;
  /** The tool or the value is no longer what the approver saw. */
  differs?: boolean | undefined;
}

export type Question = Omit<Fact<'consult'>, 'type' | 'call'>;

/** All that bears on a call, besides its own state. */
export interface Policy {
  /** The tool as this process has it, which may differ from the one that the call started with. */
  effect: StartedAs | undefined;
  canRecover: boolean;
  inspection: Inspection | undefined;
  /** Why the call cannot run, whatever its input. */
  refusal: Refusal | undefined;
  /** No earlier call of its round has to finish first. */
  inTurn: boolean;
  /** The call that holds the inspection's key, which may be this one. */
  holder: { id: string; is: 'open' | 'kept' | 'answered' } | undefined;
  /** It has waited for as long as its tool allows. */
  expired: boolean;
  /** A new input has come since the model made the call. It may let one that awaits approval go on waiting. */
  superseded: 'decline' | 'keep' | undefined;
  /** Its own agent has ended for good, so all that is left is to settle what may have happened. */
  closing: boolean;
  /** For a call whose sub-agent has begun: whether that could now get any further. */
  agent: 'can_move' | 'stuck' | undefined;
  hasApprover: boolean;
  hasStore: boolean;
}

export type Step =
  | { do: 'wait' }
  /** Validate the input, and ask the tool for its key and whether it needs approval. */
  | { do: 'inspect' }
  | { do: 'record'; fact: CallFact }
  | { do: 'refuse'; refusal: Refusal }
  | { do: 'answer'; with: 'declined' | 'denied' | 'lapsed' | 'kept' | 'still_waits' | 'no_result_yet' | 'unknown' }
  /** The call `holder` has kept this key. */
  | { do: 'share'; holder: string }
  /** Put the call to `approve`. With no answer, `otherwise` follows. */
  | { do: 'consult'; fact: Fact<'consult'>; otherwise: Step }
  | { do: 'start'; effect: StartedAs }
  /** Ask the tool's `recover` what happened. With no answer, `otherwise` follows. */
  | { do: 'recover'; otherwise: Step };

const WAIT: Step = { do: 'wait' };
const record = (fact: CallFact): Step => ({ do: 'record', fact });

export function nextStep({ id, state }: { id: string; state: CallState }, policy: Policy): Step {
  if ('result' in state || state.is === 'started') return WAIT;
  if (isInDoubt(state)) return resolveDoubt(id, state, policy);
  if (policy.expired && canLapse(state)) return { do: 'answer', with: 'lapsed' };
  if (state.is === 'deferred')
    return policy.superseded || policy.closing || policy.expired ? { do: 'answer', with: 'no_result_yet' } : WAIT;
  if (policy.closing) return WAIT;
  if (policy.superseded === 'keep' && state.is === 'awaiting_approval') return { do: 'answer', with: 'kept' };
  if (policy.superseded && !policy.agent) return { do: 'answer', with: 'declined' };
  if (state.is === 'awaiting_agent' && !(state.mayResume && policy.agent === 'can_move')) return WAIT;
  return policy.inTurn ? towardsStart(id, state, policy) : askAhead(id, state, policy);
}

/** A deferred call with effects has already run, so time only makes it overdue. */
export const canLapse = (state: CallState): boolean =>
  state.is === 'deferred' ? !hasEffects(state.effect) : state.is !== 'answered' && state.is !== 'awaiting_outcome';

function resolveDoubt(id: string, state: CallState, policy: Policy): Step {
  if (state.is === 'awaiting_outcome' && state.asked === 'already') return WAIT;
  const idempotent = state.is === 'interrupted' && state.effect === 'idempotent' && policy.effect === 'idempotent';
  if (idempotent && state.mayRepeat && !policy.closing && !policy.refusal) {
    if (!policy.inspection) return { do: 'inspect' };
    if (!policy.inspection.refusal && !policy.inspection.differs) return { do: 'start', effect: 'idempotent' };
  }
  // A model that is told of the doubt may pay again, so it is told only when there is no store to wait in.
  const otherwise: Step = policy.hasStore
    ? record({ type: 'ask', call: id, reason: 'unknown_outcome' })
    : { do: 'answer', with: 'unknown' };
  return policy.canRecover ? { do: 'recover', otherwise } : otherwise;
}

/** The gates before a start, in order: the input, the key, then the approval. */
function towardsStart(id: string, state: CallState, policy: Policy): Step {
  const { inspection, holder, effect } = policy;
  const refusal = policy.refusal ?? inspection?.refusal;
  if (refusal) return { do: 'refuse', refusal };
  if (!inspection || !effect) return { do: 'inspect' };

  const { key, question } = inspection;
  if (key && !holder) return record({ type: 'claim', call: id, key: key.value, tool: key.tool });
  if (key && holder && holder.id !== id) {
    if (holder.is === 'answered') return { do: 'share', holder: holder.id };
    if (holder.is === 'kept') return { do: 'answer', with: 'still_waits' };
    if (state.is === 'awaiting_key' && state.behind === holder.id) return WAIT;
    return record({ type: 'queue', call: id, key: key.value, behind: holder.id });
  }

  if (!needsDecision(state, policy)) return { do: 'start', effect };
  if (state.is === 'awaiting_approval' && state.asked !== 'not_yet') return WAIT;
  const otherwise: Step = policy.hasStore
    ? record({ type: 'ask', call: id, reason: 'approval', ...question })
    : { do: 'answer', with: 'denied' };
  return policy.hasApprover
    ? { do: 'consult', fact: { type: 'consult', call: id, ...question }, otherwise }
    : otherwise;
}

/** Nothing runs behind a call that waits, but a person can be asked about all of them at once. */
function askAhead(id: string, state: CallState, policy: Policy): Step {
  const unasked = state.is === 'proposed' || (state.is === 'awaiting_approval' && state.asked === 'not_yet');
  if (!unasked || policy.refusal) return WAIT;
  const { inspection } = policy;
  if (!inspection) return { do: 'inspect' };
  if (inspection.refusal || !needsDecision(state, policy)) return WAIT;
  return record({ type: 'ask', call: id, reason: 'approval', ...inspection.question });
}

function needsDecision(state: CallState, { inspection, effect }: Policy): boolean {
  if (state.is === 'awaiting_approval' || inspection?.differs) return true;
  return isUndecided(state, effect) && Boolean(inspection?.needsApproval);
}

/** Whether the tool's `approval` still has a say. A read whose tool now has effects was never cleared for them. */
export function isUndecided(state: CallState, effect: StartedAs | undefined): boolean {
  if (state.is === 'awaiting_key') return isUndecided(state.from, effect);
  return state.is === 'proposed' || (state.is === 'interrupted' && !isInDoubt(state) && state.effect !== effect);
}

/** How a try at a call ended. It is `vetoed` when `aroundTool` did not let the tool run. */
export type TryEnding = 'succeeded' | 'failed' | 'unknown' | 'deferred' | 'suspended' | 'vetoed';

/** What to record for a try that has ended. */
export function afterAttempt(state: CallState, ending: TryEnding): 'result' | 'interrupt' | 'defer' | 'suspend' {
  if (ending === 'deferred') return 'defer';
  if (ending === 'suspended') return 'suspend';
  if (ending === 'succeeded') return 'result';
  if (ending === 'unknown') return isInDoubt(state) ? 'interrupt' : 'result';
  // A repeat that fails, or is not run, says nothing about the first try.
  return isInDoubt(state.is === 'started' ? state.from : state) ? 'interrupt' : 'result';
}

/** Why a decision changes nothing, or `undefined` if it applies. */
export function whyIgnored(state: CallState, decision: Decision['type']): 'too_late' | 'not_waiting' | undefined {
  const own = state.is === 'awaiting_key' ? state.from : state;
  if (own.is === 'answered') return 'too_late';
  // What a sub-agent did is decided call by call, inside it.
  if (own.is === 'awaiting_agent' || ('effect' in own && own.effect === 'agent')) return 'not_waiting';
  if (decision === 'result' || decision === 'not_run') return undefined;
  if (hasStarted(own)) return 'not_waiting';
  return own.is === 'ready' && decision === 'approve' ? 'too_late' : undefined;
}

/** Whether a call that gets this result keeps its key, so that no later call with that key runs. */
export function keepsKey(state: CallState, { kind, by }: Fact<'result'>): boolean {
  const mayHaveHappened = kind === 'ok' || kind === 'unknown' || kind === 'later';
  return mayHaveHappened && (hasStarted(state) || by === 'result' || kind === 'later');
}
