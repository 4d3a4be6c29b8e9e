// The calls that a task waits on, and which of them a page may decide.
import type { StoredEvent } from '../events.js';
import type { Pending } from '../outcome.js';
import type { StoredRun } from '../run/read.js';
import { omit } from '../util/json.js';
import type { CopiedCall } from './copy.js';
import { errorText, type ViewOptions, type WaitingCall } from './options.js';

export type Unanswered = WaitingCall | (Pending & { reason: 'unknown_outcome' });

/** A call that is `referred` waits for the application, because `canApprove` did not let this page decide it. */
export type Waiting = Unanswered & { referred: boolean };

interface Lists {
  pending?: readonly Pending[] | undefined;
  deferred?: readonly Omit<WaitingCall, 'reason'>[] | undefined;
}

export function unansweredOf({ pending = [], deferred = [] }: Lists): Unanswered[] {
  return [...(pending as Unanswered[]), ...deferred.map((call) => ({ ...call, reason: 'deferred' as const }))];
}

/** A late result is recorded by resuming the run. In any other status, that would also carry the latest task on. */
const AT_REST: readonly StoredRun['status'][] = ['completed', 'truncated', 'refused', 'waiting'];

/** The deferred calls of an earlier task, whose `events` these are, that can still take a result, and that the page still holds open. */
export function overdueOf(
  { status, overdue = [] }: StoredRun,
  events: readonly StoredEvent[],
  copied: readonly CopiedCall[],
): Unanswered[] {
  if (!AT_REST.includes(status)) return [];
  return events.flatMap((event) => {
    if (event.type !== 'deferred' || !overdue.some(({ callId }) => callId === event.callId)) return [];
    const isOpen = copied.some(({ callId, hasResult }) => callId === event.callId && !hasResult);
    return isOpen ? { ...event, reason: 'deferred' as const } : [];
  });
}

/** Asks `canApprove` about each call. Anything but `true`, a throw included, keeps the call from the page. */
export function refer(calls: readonly Unanswered[], options: ViewOptions): Promise<Waiting[]> {
  const { canApprove } = options;
  async function isReferred(call: Unanswered): Promise<boolean> {
    if (!canApprove || call.reason === 'unknown_outcome') return false;
    try {
      return (await canApprove(omit(call, 'type', 'runId', 'parentCallId', 'at'))) !== true;
    } catch (error) {
      errorText(options, error);
      return true;
    }
  }
  return Promise.all(calls.map(async (call) => ({ ...call, referred: await isReferred(call) })));
}
