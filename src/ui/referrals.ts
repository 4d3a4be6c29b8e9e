// Records the calls that `canApprove` kept from a page, so that `uiMessages` can show them as that page did.
import type { StoredEvent } from '../events.js';
import { ownBriefly } from '../journal/own.js';
import { codeOf } from '../stores/failures.js';
import type { Store } from '../stores/store.js';
import type { WaitingCall } from './options.js';
import type { Waiting } from './waiting.js';

type Referral = Pick<WaitingCall, 'callId' | 'reason'>;

export const wasReferred = (events: readonly StoredEvent[], { callId, reason }: Referral): boolean =>
  events.some((event) => event.type === 'referred' && event.callId === callId && event.reason === reason);

/** `events` are what the journal had of the task before, so that no call is recorded twice. */
export async function recordReferrals(
  store: Store,
  id: string,
  waiting: readonly Waiting[],
  events: readonly StoredEvent[],
): Promise<void> {
  const calls = waiting.flatMap((call) =>
    call.referred && call.reason !== 'unknown_outcome' && !wasReferred(events, call) ? call : [],
  );
  if (calls.length === 0) return;
  const facts = calls.map(({ callId, reason }) => ({ type: 'refer' as const, call: callId, reason }));
  // The chat may have been deleted meanwhile.
  await ownBriefly(store, id, (journal) => journal.state.header && journal.record(...facts)).catch((error) => {
    // Whoever has the run already is deciding these calls, or declining them with a new message.
    if (codeOf(error) !== 'run_busy') throw error;
  });
}
