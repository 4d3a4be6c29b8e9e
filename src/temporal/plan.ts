// What a command means for a run as it stands. It is asked again on every attempt, so each answer is safe to repeat.
import { isStopped, type Owner } from '../loop/standing.js';
import type { State } from '../loop/state.js';
import type { Input, ResumeOptions, RunOptions } from '../options.js';
import type { Status } from '../outcome.js';
import { unpackDecisions, unpackLimits } from './packing.js';
import type { Queued } from './protocol.js';

/** Arguments for `agent.start`. */
export interface Start {
  target: Input | { resume: string };
  options: RunOptions | ResumeOptions;
  /** The task must not go on. It is aborted `at_once`, or `after_recording` the command's decisions. */
  halt?: 'at_once' | 'after_recording' | undefined;
  staysStopped?: boolean;
}

/** With `ended` there is nothing to do, and that is how the task ended. */
export type Plan = Start | { ended: Status };

/** `isRetry` says that an earlier attempt may have done some or all of the command. */
export function planFor(
  id: string,
  command: Queued,
  run: { state: State; owner: Owner } | undefined,
  isRetry: boolean,
): Plan {
  const resume = { target: { resume: id }, options: {} };
  const end = run?.state.root.task.end?.status;
  const stopped = run !== undefined && isStopped(run.state, run.owner);
  // A worker may have died or left between a stop and the ending that it calls for, and then this one records it.
  const leaveEnded: Plan = end ? { ended: end } : { ...resume, halt: 'at_once', staysStopped: true };

  switch (command.type) {
    case 'input': {
      const { input, inputId, replaces, metadata, history, limits } = command;
      if (stopped && inputId === run.state.inputId) return leaveEnded;
      return { target: input, options: { id, inputId, replaces, metadata, history, limits: unpackLimits(limits) } };
    }
    case 'resume': {
      // A resume lifts the stop that its sender saw, and no later one.
      const { stoppedAt, limits } = command;
      if (stopped && (stoppedAt === undefined || (isRetry && stoppedAt !== run.state.updatedAt))) return leaveEnded;
      return { ...resume, options: { limits: unpackLimits(limits) } };
    }
    case 'decide': {
      // An approval that crosses a cancel or a stop must not undo it.
      const halt = stopped || end === 'aborted' ? 'after_recording' : undefined;
      return { ...resume, options: { decisions: unpackDecisions(command.decisions) }, halt, staysStopped: stopped };
    }
    case 'cancel':
      if (!run) return { ended: 'aborted' };
      if (end && (end !== 'waiting' || command.gently)) return { ended: end };
      return { ...resume, halt: 'at_once', staysStopped: stopped };
    case 'steer':
      // The steer is sent to the resumed task. As a new input, it would decline the calls that wait.
      if (run && !stopped && (!end || end === 'waiting')) return resume;
      if (run && hasInput(run.state, command.inputId)) return leaveEnded;
      return { target: command.text, options: { id, inputId: command.inputId } };
  }
}

/** It looks among tasks and steers alike, since a steer that came after its task had ended is stored as a task. */
export const hasInput = ({ inputIds, steerIds }: State, id: string): boolean => inputIds.has(id) || steerIds.has(id);
