// The calls that a task waits on, and which of them a page may decide.
import type { StoredEvent } from '../events.js';
import { ownBriefly } from '../journal/own.js';
import type { Pending } from '../outcome.js';
import { omit } from '../util/json.js';
import { fingerprint } from '../util/text.js';
import type { RunView } from '../view/read.js';
import type { Task, TaskEnd } from '../view/tasks.js';
import { errorText, type ViewOptions, type WaitingCall } from './options.js';
import { type Chat, unless } from './runner.js';

export type Unanswered = TaskEnd['unanswered'][number];

/** A call that is `referred` waits for the application, because `canApprove` did not let this page decide it. */
export type Waiting = Unanswered & { referred: boolean };

export function unansweredOf(lists: { pending?: Pending[]; deferred?: Omit<WaitingCall, 'reason'>[] }): Unanswered[] {
  const { pending = [], deferred = [] } = lists;
  return [...pending, ...deferred.map((call) => ({ ...call, reason: 'deferred' as const }))];
}

/** Whether the call is from an earlier task than the one whose ending lists it, and so belongs to another message. */
export const isKept = (call: Unanswered): boolean => 'laterMessages' in call;
export const isOwn = (call: Unanswered): boolean => !isKept(call);

/** The calls of an earlier task that still wait: an approval that was kept, or a deferred call that is overdue. */
export function stillWaiting({ run }: RunView, { events }: Task): Unanswered[] {
  return events.flatMap((event): Unanswered | [] => {
    const isIt = ({ callId }: { callId: string }): boolean => 'callId' in event && callId === event.callId;
    if (event.type === 'tool_call') return run.pending.find((call) => isIt(call) && call.reason === 'approval') ?? [];
    if (event.type !== 'deferred' || !run.overdue.some(isIt)) return [];
    return { ...omit(event, 'type', 'runId', 'parentCallId', 'at'), reason: 'deferred' };
  });
}

/** The calls that an earlier task waited on, and that have been approved since but have no result yet. */
export function approvedAndUnanswered({ end, events }: Task): Unanswered[] {
  const ids = new Set<string>();
  for (const event of events) {
    if (event.type === 'end' && !event.parentCallId) ids.clear();
    else if (event.type === 'decision' && event.decision === 'approve') ids.add(event.callId);
    else if (event.type === 'late_result' && !('later' in event)) ids.delete(event.callId);
  }
  return end?.unanswered.filter((call) => ids.has(call.callId) && isOwn(call)) ?? [];
}

/** Asks `canApprove` about each call. Anything but `true`, a throw included, keeps the call from the page. */
export function refer(calls: readonly Unanswered[], options: ViewOptions): Promise<Waiting[]> {
  async function isReferred(call: Unanswered): Promise<boolean> {
    if (call.reason === 'unknown_outcome') return false;
    try {
      return (await options.canApprove?.({ ...call } as WaitingCall)) !== true;
    } catch (error) {
      errorText(options, error);
      return true;
    }
  }
  return Promise.all(calls.map(async (call) => ({ ...call, referred: await isReferred(call) })));
}

export const referOwn = (calls: readonly Unanswered[], options: ViewOptions): Promise<Waiting[]> =>
  refer(calls.filter(isOwn), options);

/** A call is put to its approver again when the value that would run has changed, and an earlier yes must not count. */
export function approvalIdOf(call: Unanswered): string {
  return 'parsedInput' in call ? `${call.callId}:${fingerprint(JSON.stringify(call.parsedInput))}` : call.callId;
}

/** Whether a page was asked to decide a call, or told that it waits for someone else. */
export function wasPut(as: 'offered' | 'referred', events: readonly StoredEvent[], call: Unanswered): boolean {
  return events.some((event) => event.type === as && event.callId === call.callId && event.reason === call.reason);
}

/** Records how each call was put to the page, so that `uiMessages` can show it in the same way. */
export async function recordWaiting(
  chat: Chat,
  waiting: readonly Waiting[],
  known: readonly StoredEvent[],
): Promise<void> {
  const facts = waiting.flatMap((call) => {
    if (call.reason === 'unknown_outcome' || wasPut(call.referred ? 'referred' : 'offered', known, call)) return [];
    return { type: call.referred ? ('refer' as const) : ('offer' as const), call: call.callId, reason: call.reason };
  });
  if (facts.length === 0) return;
  // The chat may have been deleted meanwhile. Whoever has it already is deciding these calls, or moving on from them.
  await ownBriefly(chat.options.store, chat.id, (journal) => journal.state.header && journal.record(...facts))
    .catch(unless('run_busy'))
    // The page has its whole answer, so only the application is told.
    .catch((error) => errorText(chat.options, error));
}
