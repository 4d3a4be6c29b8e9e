// What to do about a request that failed: wait, fail over, repair it, or give up. Every path is bounded.
import { explain, type Fault } from '../claude/errors.js';
import type { ErrorCode } from '../errors.js';
import { type Entry, notice } from './entries.js';
import { type Budget, endingAt } from './limits.js';
import { type Action, type Plan, record } from './plan.js';
import { neverFits } from './rejections/forced-cuts.js';
import { afterRejection } from './rejections/next-guess.js';
import type { Thread } from './state.js';

/** A failover is better than a longer wait. */
const LONG_WAIT_MS = 60_000;

export const fail = (code: ErrorCode, message: string): Action =>
  record({ type: 'end', status: 'failed', error: { code, message } });

const failWith = (fault: Fault): Action => fail(fault.code, explain(fault));

export function failOver({ task }: Thread, { target }: Plan, reason: string): Action {
  const told = notice('failover', `Leaving ${target.model} on ${target.platform} for the next failover: ${reason}`);
  return record({ type: 'failover', to: task.route.target + 1 }, told, { type: 'retry', reason, waitMs: 0 });
}

/** The API turned the request away for what it holds, and not for when it came or who sent it. */
export const isRejection = ({ code, cure }: Fault): boolean =>
  cure ? cure !== 'wait' && cure !== 'failover' : code === 'invalid_request';

export function afterFailure(thread: Thread, plan: Plan, failure: Entry<'failure'>): Action {
  const { trial, task } = thread;
  const fault = failure as Fault;
  const { message, cure, waitMs = 0 } = fault;
  if (isRejection(fault)) return afterRejection(thread, plan, fault) ?? failWith(trial?.first ?? fault);
  if (!cure) return failWith(fault);

  const smaller = cure === 'wait' && neverFits(thread, plan, message) && afterRejection(thread, plan, fault);
  if (smaller) return smaller;
  // With no guess left for it, the trial has nothing more to send.
  const isStuck = trial !== undefined && !trial.guess;
  if (cure === 'failover' || isStuck || task.strikes.attempts >= plan.attempts)
    return plan.hasFailover ? failOver(thread, plan, message) : failWith(fault);

  const ms = Math.max(0, failure.at + waitMs - thread.now);
  if (ms > patienceOf(plan)) return failOver(thread, plan, message);
  const late = plan.budgets.findLast((budget) => ms >= timeLeft(budget));
  if (late) return record(endingAt(plan.budgets, { limit: 'timeMs', depth: late.depth }));
  return { type: 'wait', ms, reason: message };
}

const timeLeft = ({ limits, task }: Budget): number => limits.timeMs - task.meter.used.ms;

/** The longest wait that is better than a failover. */
export const patienceOf = ({ hasFailover, budgets }: Plan): number =>
  hasFailover ? Math.min(LONG_WAIT_MS, ...budgets.map(timeLeft)) : Infinity;

/** How long to wait before a summary is asked for again. `undefined` means that a list of the steps stands in for it. */
export function waitForSummary({ task }: Thread, plan: Plan, { cure, waitMs = 0 }: Fault): number | undefined {
  const hasTime = waitMs < Math.min(patienceOf(plan), ...plan.budgets.map(timeLeft));
  return cure === 'wait' && task.strikes.summary < plan.attempts && hasTime ? waitMs : undefined;
}
