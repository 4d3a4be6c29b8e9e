// Records what people have decided about calls, and reports each decision that changes nothing.
import { invalidOption } from '../../errors.js';
import { hasStarted } from '../../loop/call.js';
import { type Command, onCommand } from '../../loop/command.js';
import { decidedAnswer, lateFacts, passed, resultFacts } from '../../loop/decide/results.js';
import type { Fact } from '../../loop/entries.js';
import { holderOf } from '../../loop/keys.js';
import { type Call, findOpen } from '../../loop/state.js';
import { UNREAD } from '../../loop/words.js';
import type { Decision, Ignored } from '../../outcome.js';
import { needsReading, readResult } from '../../tools/read-result.js';
import { isObject } from '../../util/json.js';
import { gateFor, screenDecision } from '../guards.js';
import type { Session } from '../session.js';
import { inspect } from './inspect.js';

export type Decisions = Readonly<Record<string, Decision>>;

export function checkDecision(decision: unknown, owner: string): asserts decision is Decision {
  if (!isObject(decision) || !['approve', 'deny', 'result', 'not_run'].includes(decision.type as string))
    throw invalidOption(`${owner} must be { type: 'approve' | 'deny' | 'result' | 'not_run' }.`);
  if (decision.by !== undefined && typeof decision.by !== 'string')
    throw invalidOption(`${owner} must give by as text, such as a user's id.`);
}

/** A decision that the guards have seen, with their notices. It is `blocked` if they did not pass it. */
export type Screened = Extract<Command, { type: 'decide' }> & { blocked: boolean; notices: Fact[] };

/** It records nothing, so a caller that has made a mistake can try again. `wasScreened` is for a Temporal worker. */
export async function screen(
  session: Session,
  callId: string,
  given: Decision,
  wasScreened = false,
): Promise<Screened> {
  const { state } = session;
  const command = { type: 'decide', callId, decision: given, at: Date.now() } as const;
  if (onCommand(state, command).done || wasScreened) return { ...command, blocked: false, notices: [] };
  const left = state.overdue.get(callId);
  const { call, thread } = findOpen(state, callId) ?? { call: left as Call, thread: session.thread };
  const gate = gateFor(session.below(thread), call);
  const [decision, notices] = await screenDecision(
    gate,
    call,
    await withValueRead(session, given),
    left ? 'late_result' : 'decision',
  );
  return { ...command, decision: decision ?? given, blocked: !decision, notices };
}

async function withValueRead({ scope }: Session, decision: Decision): Promise<Decision> {
  if (decision.type !== 'result' || !needsReading(decision.value)) return decision;
  const value = await readResult(decision.value, scope).catch(() => UNREAD);
  scope.check();
  return { ...decision, value };
}

/** Resolves to why the decision changed nothing, if it did not. `above` is at or above the call's thread. */
export async function recordDecision(above: Session, screened: Screened): Promise<Ignored | undefined> {
  const { callId, decision, blocked, notices } = screened;
  const { state } = above;
  const { done, facts } = onCommand(state, screened);
  if (!facts || blocked) return report(above, { callId, reason: (done as Ignored['reason']) ?? 'blocked' });
  const open = findOpen(state, callId);
  const session = open ? above.below(open.thread) : above;
  const { thread, plan, log } = session;
  if (decision.type === 'approve') return void log.record(...facts);

  const call = open?.call ?? (state.overdue.get(callId) as Call);
  const answer = passed(decidedAnswer(decision));
  const spec = session.specOf(call);
  if (!open) return void (await log.commit(...lateFacts(thread, plan, call, answer, spec), ...notices));
  log.announce(call.use, call.input);
  const claim = decision.type === 'result' && spec?.key ? await claimFor(session, call) : [];
  return void (await log.commit(...claim, ...notices, ...resultFacts(thread, session.plan, call, answer, spec)));
}

/** A call that happened elsewhere takes its key, though its turn had not come. */
async function claimFor(session: Session, call: Call): Promise<Fact[]> {
  const { key } = call.key || hasStarted(call.state) ? { key: undefined } : await inspect(session, call, 'key');
  const free = key && !holderOf(session.state, key.value, (holder) => session.isRival(holder, call));
  return free ? [{ type: 'claim', call: call.id, key: key.value, tool: key.tool }] : [];
}

const WHY: Record<Ignored['reason'], string> = {
  too_late: 'it has already been decided or answered, or it has expired',
  not_waiting: 'it is not waiting for such a decision',
  changed: 'it no longer waits with the value that was seen',
  blocked: 'hooks.afterTool did not pass the edited input',
};

function report({ log }: Session, ignored: Ignored): Ignored {
  const message = `The decision on ${ignored.callId} changes nothing: ${WHY[ignored.reason]}.`;
  log.emit({ type: 'notice', code: 'decision_ignored', message });
  return ignored;
}
