// How a stored run stands. That follows from its journal, and from what its store knows of its owner.
import type { Status } from '../outcome.js';
import type { Listing, ReadResult } from '../stores/store.js';
import { defined } from '../util/json.js';
import { openCalls, type State, type Thread, treeOf } from './state.js';
import { totalOf, usageOf, waitsOf } from './views.js';

export type RunStatus = Status | 'running' | 'interrupted';
export type Owner = Pick<ReadResult, 'held' | 'stopRequested'>;

export function listingOf(state: State): Listing {
  const { header, agent, updatedAt, root } = state;
  const { end, course, turn } = root.task;
  const { count, inDoubt, since, expiresAt } = waitsOf(state);
  const status = end?.status ?? (course.stopped ? 'stopping' : 'unfinished');
  const details: Partial<Listing> = {
    metadata: header?.metadata,
    agent: agent?.name,
    error: end?.error,
    why: end?.status === 'aborted' && course.stopped ? 'stop' : end?.why,
    waiting: count || undefined,
    waitingSince: since,
    expiresAt,
    inDoubt: inDoubt || undefined,
    repeatable: (inDoubt && countRepeatable(root)) || undefined,
    batch: turn.request?.batch && true,
    unattended: isUnattended(state) || undefined,
  };
  return Object.assign(
    { status, updatedAt, usage: usageOf(root.task), total: totalOf(state) },
    defined(details),
  ) as Listing;
}

/** A listing looks at every call that is under way. Past this many, one for each append would make a turn quadratic. */
const MOST_CALLS_LISTED = 64;

/** Where this is false the listing is left behind, and a search rebuilds it. Each ending makes it current again. */
export function isWorthListing({ root, children, overdue }: State): boolean {
  if (root.task.end) return true;
  let calls = overdue.size + (root.round?.calls.length ?? 0);
  for (const { round } of children.values()) {
    if (calls > MOST_CALLS_LISTED) break;
    calls += round?.calls.length ?? 0;
  }
  return calls <= MOST_CALLS_LISTED;
}

const countRepeatable = (root: Thread): number =>
  treeOf(root)
    .flatMap(openCalls)
    .filter(({ wait, state }) => !wait && 'effect' in state && state.effect === 'idempotent').length;

/** The task is meant to go on, and no job or person will see to that if it has no process. */
export function isUnattended({ root: { task }, isRehearsal }: State): boolean {
  const { end, course, brief } = task;
  // A crash can leave a run with its header and no task.
  if (course.stopped || brief.item || isRehearsal || brief.input.length === 0) return false;
  return !end || (end.status === 'aborted' && end.why === 'pause');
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
