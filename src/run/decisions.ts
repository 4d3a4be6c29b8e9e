// Records what people have decided about calls, and reports each decision that changes nothing.
import { invalidOption } from '../errors.js';
import { hasStarted, whyIgnored } from '../loop/call.js';
import type { Fact } from '../loop/entries.js';
import { holderOf } from '../loop/keys.js';
import { answerOf, approvalOf, lateFacts, resultFacts } from '../loop/results.js';
import { type Call, openCalls, type State, treeOf } from '../loop/state.js';
import type { Decision, Ignored } from '../outcome.js';
import { isObject } from '../util/json.js';
import { inspect } from './actions/inspect.js';
import { screenResult } from './guards.js';
import type { Session } from './session.js';

export type Decisions = Readonly<Record<string, Decision>>;

export function checkDecision(decision: unknown, owner: string): asserts decision is Decision {
  if (!isObject(decision) || !['approve', 'deny', 'result', 'not_run'].includes(decision.type as string))
    throw invalidOption(`${owner} must be { type: 'approve' | 'deny' | 'result' | 'not_run' }.`);
  if (decision.by !== undefined && typeof decision.by !== 'string')
    throw invalidOption(`${owner} must give by as text, such as a user's id.`);
}

export function checkCallIds({ callIds }: State, decisions: Decisions = {}): void {
  const stranger = Object.keys(decisions).find((id) => !callIds.has(id));
  if (stranger !== undefined)
    throw invalidOption(`The run has no call ${JSON.stringify(stranger)}. Use a callId from pending or deferred.`);
}

type Deciding = Pick<Session, 'state' | 'thread' | 'plan' | 'agent' | 'agents' | 'user' | 'scope' | 'log'>;

/** For a decision that applies to an open call. */
export async function recordDecision(session: Deciding, call: Call, decision: Decision): Promise<void> {
  const { thread, log } = session;
  if (decision.type === 'approve') return log.record(approvalOf(call, decision));
  const given = answerOf(decision);
  const [answer, notices] = decision.type === 'result' ? await screenResult(session, call, given) : [given, []];
  const claim = decision.type === 'result' ? await claimFor(session, call) : [];
  return log.commit(...claim, ...notices, ...resultFacts(thread, session.plan, call, answer));
}

/** A call that happened elsewhere takes its key, though its turn had not come. */
async function claimFor(session: Deciding, call: Call): Promise<Fact[]> {
  const { key } = call.key || hasStarted(call.state) ? { key: undefined } : await inspect(session, call, 'key');
  const free = key && !holderOf(session.state, key.value, session.plan.namesakesOf(key.tool));
  return free ? [{ type: 'claim', call: call.id, key: key.value, tool: key.tool }] : [];
}

/** Applies the decisions given to `resume`. Returns those that changed nothing. */
export async function applyDecisions(root: Session, decisions: Decisions = {}): Promise<Ignored[]> {
  const ignored: Ignored[] = [];
  for (const [callId, decision] of Object.entries(decisions)) {
    const reason = await applyDecision(root, callId, decision);
    if (reason) ignored.push(report(root, { callId, reason }));
  }
  return ignored;
}

export function report({ log }: Pick<Session, 'log'>, { callId, reason }: Ignored): Ignored {
  const why =
    reason === 'too_late' ? 'it has already been decided or answered' : 'it is not waiting for such a decision';
  log.emit({ type: 'notice', code: 'decision_ignored', message: `The decision on ${callId} changes nothing: ${why}.` });
  return { callId, reason };
}

async function applyDecision(
  root: Session,
  callId: string,
  decision: Decision,
): Promise<Ignored['reason'] | undefined> {
  const overdue = root.state.overdue.get(callId);
  if (overdue) {
    if (decision.type !== 'result' && decision.type !== 'not_run') return 'not_waiting';
    const [answer, notices] = await screenResult(root.below(overdue.thread), overdue.call, answerOf(decision));
    await root.log.commit(...lateFacts(root.thread, root.plan, overdue.call, answer), ...notices);
    return undefined;
  }
  for (const thread of treeOf(root.thread)) {
    const call = openCalls(thread).find(({ id }) => id === callId);
    if (!call) continue;
    // A new input has already declined whatever had not started.
    const reason =
      thread.round?.superseded && !hasStarted(call.state) ? 'too_late' : whyIgnored(call.state, decision.type);
    if (reason) return reason;
    const session = root.below(thread);
    if (decision.type !== 'approve') session.log.announce(call.use, call.input);
    await recordDecision(session, call, decision);
    return undefined;
  }
  return 'too_late';
}
