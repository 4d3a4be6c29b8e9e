// Which of a page's answers count. This is the only place where anything a browser says about a call is believed.
import type { Decision } from '../outcome.js';
import type { Answer, CopiedCall } from './copy.js';
import type { Stored as StoredEvent } from './next.js';
import type { Waiting } from './waiting.js';

/** An answer that changed nothing. The page gets it as a `data-ignored` part. */
export interface Ignored {
  callId: string;
  reason: 'too_late' | 'not_waiting' | 'not_allowed';
}

export interface Rulings {
  decisions: Record<string, Decision>;
  ignored: Ignored[];
  /** Every call that has been denied, by these decisions or before. */
  denied: Set<string>;
}

/**
 * A page may say yes or no to a call that waits for approval, and give a result to one that is deferred, if
 * `canApprove` lets it. It cannot edit an input, and it cannot give a result to any other call.
 */
export function rule(
  calls: readonly CopiedCall[],
  waiting: readonly Waiting[],
  events: readonly StoredEvent[],
  by: string | undefined,
): Rulings {
  const open = new Map(waiting.map((call) => [call.callId, call]));
  const decided = new Map(
    events.flatMap((event) => (event.type === 'decision' ? [[event.callId, event.decision]] : [])),
  );
  const ended = new Set(events.flatMap((event) => (event.type === 'tool_result' ? event.callId : [])));
  const accepted = new Map<string, Decision>();
  const ignored: Ignored[] = [];

  for (const { callId, answer, hasResult } of calls) {
    if (!answer) continue;
    const call = open.get(callId);
    if (call?.reason === reasonFor(answer)) {
      if (call.referred) ignored.push({ callId, reason: 'not_allowed' });
      else accepted.set(callId, { ...answer, ...(by !== undefined && { by }) });
      continue;
    }
    // Each request carries the whole message, with the results that the server sent and the answers that it took.
    const isEcho = answer.type === 'result' ? hasResult && !call : decided.get(callId) === answer.type;
    if (!isEcho)
      ignored.push({ callId, reason: ended.has(callId) || decided.has(callId) ? 'too_late' : 'not_waiting' });
  }

  for (const [callId, { type }] of accepted) decided.set(callId, type);
  const denied = new Set([...decided].flatMap(([callId, type]) => (type === 'deny' ? callId : [])));
  return { decisions: Object.fromEntries(accepted), ignored, denied };
}

const reasonFor = ({ type }: Answer): Waiting['reason'] => (type === 'result' ? 'deferred' : 'approval');

/**
 * The client's schema lets a part that asks for approval, or that has been told no, show no result and no error.
 * So when such a call was decided elsewhere, as in another tab, the page needs a new part for it.
 */
export function isOutdated(
  { callId, approval }: CopiedCall,
  waiting: readonly Waiting[],
  denied: Set<string>,
): boolean {
  if (approval === undefined || approval === 'yes') return false;
  if (approval === 'no') return !denied.has(callId);
  return !waiting.some((call) => call.callId === callId && call.reason === 'approval' && !call.referred);
}
