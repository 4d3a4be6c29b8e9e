// A sub-agent is a thread in its parent's journal, so it is resumed, and never restarted.
import { threadOf } from '../../loop/core.js';
import type { Reached } from '../../loop/entries.js';
import type { Call, Thread } from '../../loop/state.js';
import type { Outcome } from '../../outcome.js';
import { textBlock } from '../../util/api.js';
import type { Config } from '../config.js';
import { outcomeOf } from '../outcome.js';
import { type Ran, Session } from '../session.js';
import { Trace } from '../tracing.js';
import type { Job } from './invoke.js';

export async function delegate(
  parent: Session,
  call: Call,
  { spec, input }: Job,
  span: Trace | undefined,
): Promise<Ran> {
  const { shared } = parent;
  const thread = threadOf(shared.journal.state, call.use.id);
  const session = new Session(shared, spec.agent as Config, thread, parent.scope, parent);
  if (thread.task.input.length === 0)
    session.record({ type: 'input', content: [textBlock((input as { task: string }).task)] });
  else if (!hasEndedForGood(thread)) session.record({ type: 'open' });
  if (!thread.task.end) {
    session.trace =
      span && Trace.agent(session.plan.target, session.runId, shared.secrets, { name: call.use.name, call: span });
    await shared.drive(session);
  }
  session.scope.close();
  const outcome = await outcomeOf(session);
  if (outcome.status === 'completed') return { kind: 'ok', value: outcome.output };
  const error = new Error(`The sub-agent ${endingOf(outcome)}.`);
  if (outcome.status === 'waiting' || sharedLimitOf(parent, call)) return { kind: 'shared', error };
  return { kind: 'error', error, told: `${error.message}${outcome.text && ` Its last words were:\n${outcome.text}`}` };
}

function hasEndedForGood({ task: { end }, depth }: Thread): boolean {
  return end !== undefined && end.status !== 'waiting' && (end.status !== 'limit' || end.depth === depth);
}

/** A limit of this agent's, or an ancestor's, at which the call's sub-agent has just stopped. */
export function sharedLimitOf({ thread, plan }: Session, { child, parked }: Call): Reached | undefined {
  const { limit, depth = Infinity } = child?.task.end ?? {};
  if (!limit || parked || depth > thread.depth) return undefined;
  // An agent that wraps up needs the call answered, to take its last turn.
  const wrapsUp = depth === thread.depth && plan.budgets[0].limits.wrapUp && limit !== 'timeMs';
  return wrapsUp ? undefined : { limit, depth };
}

function endingOf(outcome: Exclude<Outcome<unknown>, { status: 'completed' }>): string {
  switch (outcome.status) {
    case 'truncated':
      return 'had its answer cut short';
    case 'refused':
      return 'refused the task';
    case 'limit':
      return `stopped unfinished, at a limit (${outcome.limit})`;
    case 'aborted':
      return 'was stopped unfinished, because the user sent a new message';
    case 'waiting':
      return 'is waiting for a decision';
    case 'failed':
      return `failed (${outcome.error.message})`;
  }
}
