// Turns a command into the arguments of a launch. The launch asks `onCommand` what they mean for the run, so they are
// safe to give again on a later attempt.
import type { Journal } from '../journal/journal.js';
import { standingOf } from '../journal/look.js';
import { choreAfterExpiry } from '../operations/chores.js';
import type { ResumeOptions, RunOptions } from '../options.js';
import type { Target } from '../run/launch.js';
import { unpackDecisions, unpackLimits } from './packing.js';
import type { Queued } from './protocol.js';

export interface Request {
  target: Target;
  options: RunOptions & ResumeOptions;
  /** A task that `stopRun` stopped stays so. */
  keepsStop: boolean;
  /** The task must not go on. It is aborted `at_once`, or `after_recording` the command's decisions. */
  abort?: 'at_once' | 'after_recording' | undefined;
}

/** `undefined` if there is nothing to launch. `isRetry` says that an earlier attempt may have done some of the command. */
export async function requestFor(command: Queued, journal: Journal, isRetry: boolean): Promise<Request | undefined> {
  const { id, state } = journal;
  const { ending, stopped } = standingOf(journal);
  const resume: Request = { target: { resume: id }, options: {}, keepsStop: true };
  // If a worker died between a stop and the ending that it calls for, this records that ending.
  const abort: Request = { ...resume, abort: 'at_once' };

  switch (command.type) {
    case 'input': {
      const { input, inputId, replaces, waiting, metadata, data, history, adopt, limits } = command;
      const options = { id, inputId, replaces, waiting, metadata, data, history, adopt, limits: unpackLimits(limits) };
      return { target: { input }, options, keepsStop: true };
    }
    case 'resume': {
      // A resume lifts the stop that its sender saw, and no later one.
      const { stoppedAt, limits, adopt } = command;
      const keepsStop = stoppedAt === undefined || (isRetry && stoppedAt !== state.updatedAt);
      return { ...resume, options: { limits: unpackLimits(limits), adopt }, keepsStop };
    }
    case 'decide': {
      // An approval that crosses a cancel must not undo it.
      const abort = ending === 'aborted' && !stopped ? 'after_recording' : undefined;
      return { ...resume, options: { decisions: unpackDecisions(command.decisions) }, abort };
    }
    case 'cancel':
      return state.header && (!ending || (ending === 'waiting' && !command.gently)) ? abort : undefined;
    case 'steer':
      // The steer is sent to the resumed task. As a new input, it would decline the calls that wait.
      if (state.header && !stopped && (!ending || ending === 'waiting')) return resume;
      if (hasInput(state, command.inputId)) return ending ? undefined : abort;
      return { ...resume, target: { input: command.text }, options: { id, inputId: command.inputId, waiting: 'keep' } };
    case 'expire': {
      const chore = choreAfterExpiry(state, journal.owner, Date.now());
      if (chore?.do === 'record') await journal.record(...chore.facts);
      return chore?.do === 'resume' ? resume : undefined;
    }
  }
}

/** It looks among tasks and steers alike, since a steer that came after its task had ended is stored as a task. */
export const hasInput = ({ inputIds, steerIds }: Journal['state'], id: string): boolean =>
  inputIds.has(id) || steerIds.has(id);
