// Takes a stored task up again, with the decisions that people have made.
import { notFound } from '../../journal/codec.js';
import { onCommand } from '../../loop/command.js';
import type { Ignored, Outcome } from '../../outcome.js';
import { defined } from '../../util/json.js';
import { storedLimits } from '../agent/config.js';
import { type Decisions, recordDecision, type Screened, screen } from '../call/decisions.js';
import { budgetToStore } from '../request/budgets.js';
import { checkPricesFor, driveTask, type Invocation, identityToStore, withoutTurns } from './invocation.js';
import { outcomeOf } from './outcome.js';

export async function resumeTask(invocation: Invocation, decisions: Decisions = {}): Promise<Outcome<unknown>> {
  const { session, dispatch, keepsStop } = invocation;
  const { state, thread, scope, log, shared } = session;
  // A crash can leave a run with its header and no task.
  if (state.tasks === 0) throw notFound(shared.id);
  const unlessStopped = (error: unknown): undefined => {
    if (!scope.reason) throw error;
  };
  const screened: Screened[] = [];
  for (const [callId, decision] of Object.entries(decisions)) {
    const command = await screen(session, callId, decision, dispatch?.screenedDecisions?.has(callId)).catch(
      unlessStopped,
    );
    if (command) screened.push(command);
  }
  const ignored: Ignored[] = [];
  const decide = async (): Promise<void> => {
    for (const command of screened) {
      const unheeded = await recordDecision(session, command).catch(unlessStopped);
      if (unheeded) ignored.push(unheeded);
    }
    log.record(...(onCommand(state, { type: 'expire', at: Date.now() }).facts ?? []));
  };

  if (keepsStop && shared.journal.owner.stopRequested && !thread.task.course.stopped) log.record({ type: 'stop' });
  const outcome = await (onCommand(state, { type: 'resume', keepsStop }).done
    ? leaveEnded(invocation, screened, decide)
    : reopen(invocation, decide));
  return ignored.length > 0 ? { ...outcome, ignored } : outcome;
}

function leaveEnded(
  invocation: Invocation,
  screened: readonly Screened[],
  decide: () => Promise<void>,
): Promise<Outcome<unknown>> {
  const { session, steering } = invocation;
  steering.begin(session, session.shared.journal);
  // A kept call that is approved must run, though its task is over.
  const reopens = (command: Screened): boolean =>
    !command.blocked && onCommand(session.state, command).facts?.[0]?.type === 'open';
  if (screened.some(reopens)) return driveTask(invocation, decide);
  return withoutTurns(session, () => decide().then(() => outcomeOf(session)));
}

function reopen(invocation: Invocation, decide: () => Promise<void>): Promise<Outcome<unknown>> {
  const { session, options, keepsStop } = invocation;
  const { state, thread, firstAgent, log, pauseControl, shared } = session;
  const { brief, course } = thread.task;
  const limits = storedLimits(options.limits);
  const budget = budgetToStore(firstAgent, options.budget, brief.budget);
  checkPricesFor(session, { ...brief.limits, ...limits }, brief.budget !== undefined);
  const open = defined({ limits, budget, agent: identityToStore(session) });
  return driveTask(invocation, () => {
    log.record(...(onCommand(state, { type: 'resume', open, keepsStop }).facts ?? []));
    if (course.stopped) pauseControl.request('pause');
    shared.seat?.opened();
    return decide();
  });
}
