// Which of a page's decisions count. This is the only place where anything a browser says about a call is believed.
import type { StoredEvent } from '../events.js';
import type { Decision, Pending } from '../outcome.js';
import { parse, same } from '../util/json.js';
import type { Ignored } from './calls.js';
import type { CopiedCall, PageDecision } from './copy.js';
import { approvalIdOf, type Waiting } from './waiting.js';

export interface Vetted {
  /** Those that count. */
  decisions: Record<string, Decision>;
  ignored: Ignored[];
  /** Every call that has been denied, by these decisions or before. */
  denied: Set<string>;
}

/**
 * A page may say yes or no to a call that waits for approval, and give a result to one that is deferred, if
 * `canApprove` lets it. It cannot edit an input, and it cannot give a result to any other call.
 */
export function vetDecisions(
  calls: readonly CopiedCall[],
  waiting: readonly Waiting[],
  events: readonly StoredEvent[],
  by: string,
): Vetted {
  const open = new Map(waiting.map((call) => [call.callId, call]));
  const decided = new Map<string, Set<Decision['type']>>();
  const results = new Map<string, unknown>();
  for (const event of events) {
    if (event.type === 'decision') decided.set(event.callId, new Set(decided.get(event.callId)).add(event.decision));
    if ((event.type === 'tool_result' && !event.later) || event.type === 'late_result')
      results.set(event.callId, event.content);
  }

  /** Each request carries the whole message, with the results that the server sent and the decisions that it took. */
  function isKnown({ callId, hasResult }: CopiedCall, decision: PageDecision): boolean {
    const wasTaken = decided.get(callId)?.has(decision.type) ?? false;
    if (decision.type !== 'result') return wasTaken;
    return !open.has(callId) && (hasResult || (wasTaken && isResultOf(results.get(callId), decision.value)));
  }

  const accepted = new Map<string, Decision>();
  const ignored: Ignored[] = [];
  for (const copied of calls) {
    const { callId, decision } = copied;
    if (!decision) continue;
    const call = open.get(callId);
    if (call?.reason === (decision.type === 'result' ? 'deferred' : 'approval')) {
      if (call.referred) ignored.push({ callId, reason: 'not_allowed' });
      else if (decision.type !== 'approve') accepted.set(callId, { ...decision, by });
      else if (decision.approvalId === approvalIdOf(call)) accepted.set(callId, { type: 'approve', by });
      else ignored.push({ callId, reason: 'changed' });
    } else if (!isKnown(copied, decision)) {
      ignored.push({ callId, reason: results.has(callId) || decided.has(callId) ? 'too_late' : 'not_waiting' });
    }
  }

  const denied = new Set([
    ...[...decided].flatMap(([callId, types]) => (types.has('deny') ? callId : [])),
    ...[...accepted].flatMap(([callId, { type }]) => (type === 'deny' ? callId : [])),
  ]);
  return { decisions: Object.fromEntries(accepted), ignored, denied };
}

const WITHDRAWN = 'The user withdrew this request.';

/** Any page may decline a call that waits for approval. The calls that were to follow it may rest on it, so they go too. */
export function vetWithdrawal(
  callId: string,
  pending: readonly Pending[],
  events: readonly StoredEvent[],
  by: string,
): Omit<Vetted, 'denied'> {
  const calls = events.filter((event) => event.type === 'tool_call');
  const idsOf = (...types: StoredEvent['type'][]): Set<string | undefined> =>
    new Set(events.map((event) => (types.includes(event.type) && 'callId' in event ? event.callId : undefined)));
  if (!pending.some((call) => call.callId === callId && call.reason === 'approval')) {
    const isPast = idsOf('decision', 'tool_result').has(callId) && !idsOf('deferred').has(callId);
    return { decisions: {}, ignored: [{ callId, reason: isPast ? 'too_late' : 'not_waiting' }] };
  }
  const passed = idsOf('tool_result', 'deferred');
  /** Those of its own agent, and then of each agent above. The loop ignores the denial of one that has started. */
  function behind(id: string | undefined): string[] {
    const place = calls.findIndex((call) => call.callId === id);
    if (place < 0) return [];
    const parent = calls[place]?.parentCallId;
    const later = calls.slice(place + 1).filter((call) => call.parentCallId === parent && !passed.has(call.callId));
    return [...later.map((call) => call.callId), ...behind(parent)];
  }
  const denial = { type: 'deny', reason: WITHDRAWN, by } as const;
  return { decisions: Object.fromEntries([callId, ...behind(callId)].map((id) => [id, denial])), ignored: [] };
}

/** A result is stored as text: a string as it is, and any other value as JSON. */
const isResultOf = (content: unknown, value: unknown): boolean =>
  content === value || (typeof content === 'string' && same(parse(content), value));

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
