// How a stored run stands. That follows from its journal, and from what its store knows of its owner.
import type { Status } from '../outcome.js';
import type { Listing, ReadResult } from '../stores/store.js';
import { defined } from '../util/json.js';
import type { State } from './state.js';
import { usageOf } from './views.js';

export type RunStatus = Status | 'running' | 'interrupted';
export type Owner = Pick<ReadResult, 'held' | 'stopRequested'>;

export function listingOf({ header, updatedAt, root: { task } }: State): Listing {
  const status = task.end?.status ?? (task.course.stopped ? 'stopping' : 'unfinished');
  return { status, updatedAt, ...defined({ metadata: header?.metadata }), usage: usageOf(task), total: usageOf(task) };
}

/** A task that was asked to stop, and then lost its owner, has stopped. */
export function statusOf(listed: Listing['status'], { held, stopRequested }: Owner): RunStatus {
  if (listed !== 'unfinished' && listed !== 'stopping') return listed;
  if (held) return 'running';
  return listed === 'stopping' || stopRequested ? 'aborted' : 'interrupted';
}

/** The statuses in a listing from which `statusOf` can give this one. */
export function listedAs(status: RunStatus): Listing['status'][] {
  if (status === 'interrupted') return ['unfinished'];
  if (status === 'running') return ['unfinished', 'stopping'];
  return status === 'aborted' ? ['aborted', 'unfinished', 'stopping'] : [status];
}

/** Whether the task would go on if it were resumed with no decision. */
export function canBeStopped({ root: { task } }: State): boolean {
  const status = task.end?.status;
  // A task that waits with a request in flight is waiting for a batch, and not for a person.
  if (status === 'waiting') return task.turn.request !== undefined;
  return status === undefined || status === 'aborted' || status === 'failed' || status === 'limit';
}

export const isStopped = (state: State, { stopRequested = false }: Owner): boolean =>
  canBeStopped(state) && (state.root.task.course.stopped || stopRequested);
