// What is due for a run that has no owner. A listing says which runs to look at, and the state decides.
import { onCommand } from '../loop/command.js';
import type { Fact } from '../loop/entries.js';
import { isStopped, isUnattended, type Owner } from '../loop/standing.js';
import type { State } from '../loop/state.js';
import { waitsOf } from '../loop/views.js';
import type { FoundRun } from '../stores/store.js';

export type Chore = { do: 'resume' } | { do: 'record' | 'give_up'; facts: Fact[] };

/** How many times a task may lose its process with no progress in between. */
const MOST_DEATHS = 3;

const KEEPS_CRASHING = {
  code: 'keeps_crashing',
  message: `The task lost its process ${MOST_DEATHS} times with no progress. Find what ends the process, such as a tool that runs out of memory, and then resume the run.`,
} as const;

/** `at` is the time, in milliseconds since 1970. */
export function choreFor(state: State, owner: Owner, at: number): Chore | undefined {
  if (!isUnattended(state) || owner.stopRequested) return choreAfterExpiry(state, owner, at);
  const { end, course } = state.root.task;
  // The latest death is not counted until the task is opened again.
  if (end || course.deaths + 1 < MOST_DEATHS) return { do: 'resume' };
  return { do: 'give_up', facts: [{ type: 'open' }, { type: 'end', status: 'failed', error: KEEPS_CRASHING }] };
}

/** Only a task that was waiting goes on. Any other stays as it ended, and the model hears when it is next asked. */
export function choreAfterExpiry(state: State, owner: Owner, at: number): Chore | undefined {
  if ((waitsOf(state).expiresAt ?? Infinity) > at) return undefined;
  const { end, brief, turn } = state.root.task;
  const stopped = isStopped(state, owner);
  if (end?.status === 'waiting' && !brief.item && !turn.request && !stopped) return { do: 'resume' };
  if (!end && !stopped) return undefined;
  // Its process died between a stop and the ending that it calls for.
  const ending: Fact[] = end
    ? []
    : [{ type: 'open' }, { type: 'stop' }, { type: 'end', status: 'aborted', why: 'stop' }];
  const { facts = [] } = onCommand(state, { type: 'expire', at, inRounds: true });
  return { do: 'record', facts: [...ending, ...facts] };
}

const willBeResumed = ({ unattended, stopRequested }: FoundRun): boolean => unattended === true && !stopRequested;

export const mayHaveChore = (run: FoundRun, at: number): boolean =>
  willBeResumed(run) || (run.expiresAt ?? Infinity) <= at;

/** Nothing is still to come for the run: no decision, result, batch or resume. */
export const isSettled = (run: FoundRun): boolean => !run.waiting && !run.inDoubt && !run.batch && !willBeResumed(run);
