// What to do about a request that failed: wait, fail over, repair it, or give up. Every path is bounded.
import { renewsCredentials } from '../../claude/client.js';
import type { Spend } from '../../claude/cost.js';
import { explain, type Fault } from '../../claude/errors.js';
import type { ErrorCode } from '../../errors.js';
import { defined } from '../../util/json.js';
import { type Entry, type Fact, notice } from '../entries.js';
import { type Budget, endingAt } from '../limits/limits.js';
import { neverFits } from '../rejections/forced-cuts.js';
import { afterRejection } from '../rejections/next-guess.js';
import { type Action, type Plan, record } from '../request/plan.js';
import type { Thread } from '../state.js';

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

/** The wait after so many failed `attempts`, where the API names none. `chance` is a random number from 0 to 1. */
export const backoffOf = (firstMs: number, attempts: number, chance: number): number =>
  Math.round(firstMs * 2 ** Math.min(attempts, 4) * (1 - chance / 4));

/** For a client that fetches its own tokens, a first 401 may only mean that one has expired. */
export const mayBeStaleToken = ({ status }: Fault, { target }: Plan, attempts: number): boolean =>
  status === 401 && attempts === 0 && renewsCredentials(target.client);

/** What to record after `count_tokens` has failed, or nothing if it is to be asked once more. */
export function afterFailedCount({ noticed }: Thread, { code, message }: Fault, tries: number): Fact[] | undefined {
  const isPassing = code === 'overloaded' || code === 'rate_limited';
  if (isPassing && tries < 2) return undefined;
  const told = notice('count_failed', `Sizes are estimated, since counting failed: ${message}`);
  return [{ type: 'count', lasting: !isPassing }, ...(noticed.has('count_failed') ? [] : [told])];
}

/** What to record after a refresh has failed, or an early summary. A rejected refresh would be rejected every time. */
export function afterFailedRefresh(fault: Fault, spend: Spend | undefined, isSummary: boolean): Fact[] {
  const { message, status, cure, waitMs } = fault;
  const lasting = (!isSummary && cure !== 'wait' && status !== undefined && status !== 401) || undefined;
  const fact: Fact = { type: 'refresh', ...defined({ spend }), failure: { message, ...defined({ lasting, waitMs }) } };
  if (!lasting) return [fact];
  const told = `The API rejected a refresh of the cache, so this run sends no more, and only chooses the cache's lifetime: ${message}`;
  return [fact, notice('unsupported', told)];
}
