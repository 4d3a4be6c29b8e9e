// What a command means for a run as it stands. It is asked again on every attempt, so each answer is safe to repeat.
import type { Input, Limits, ResumeOptions, RunOptions } from '../options.js';
import type { Status } from '../outcome.js';
import type { StoredRun } from '../run/read.js';
import { unpack } from './decisions.js';
import type { Queued, SentLimits } from './protocol.js';

export type Plan =
  /** There is nothing to do, and this is how the task ended. */
  | { ended: Status }
  /** Arguments for `agent.start`. With `abort`, they are recorded and nothing runs. */
  | { target: Input | { resume: string }; options: RunOptions | ResumeOptions; abort?: boolean };

export function plan(id: string, command: Queued, run: StoredRun | undefined): Plan {
  const resume = { target: { resume: id }, options: {} };
  const status = run?.status;
  const ended = status === 'waiting' || status === 'running' || status === 'interrupted' ? undefined : status;
  switch (command.type) {
    case 'input': {
      const { input, inputId, metadata, history, limits } = command;
      return { target: input, options: { id, inputId, metadata, history, limits: lifted(limits) } };
    }
    case 'resume':
      return { ...resume, options: { limits: lifted(command.limits) } };
    case 'decide':
      // An approval that crosses a cancel must not undo it.
      return { ...resume, options: { decisions: unpack(command.decisions) }, abort: status === 'aborted' };
    case 'cancel':
      return ended ? { ended } : { ...resume, abort: true };
    case 'steer':
      // As a new input it would decline the calls that wait.
      if (run && !ended) return resume;
      if (ended && inputIdsOf(run).has(command.inputId)) return { ended };
      return { target: command.text, options: { id, inputId: command.inputId } };
  }
}

/** Of tasks and steering alike, since a steer that came late is stored as a task. */
export function inputIdsOf(run: StoredRun | undefined): Set<string> {
  return new Set(run?.events.flatMap((event) => (event.type === 'input' && event.inputId) || []));
}

function lifted(limits: SentLimits | undefined): Limits | undefined {
  return limits && Object.fromEntries(Object.entries(limits).map(([name, value]) => [name, value ?? Infinity]));
}
