// What to do about an attempt that gave nothing to go on with. Every remedy is bounded, and every one changes something.
import { explain, type Fault } from '../claude/errors.js';
import type { ErrorCode } from '../errors.js';
import { cutFor } from './distillation.js';
import { type Entry, type Fact, notice } from './entries.js';
import { type Action, type Plan, record, sizeOf, windowOf } from './plan.js';
import { figureIn, MAX_REPAIRS, repair } from './repairs.js';
import type { Thread } from './state.js';

/** A failover is better than a longer wait. */
const LONG_WAIT_MS = 60_000;

export const fail = (code: ErrorCode, message: string): Action =>
  record({ type: 'end', status: 'failed', error: { code, message } });

export function failOver({ task }: Thread, { target }: Plan, reason: string): Action {
  const told = notice('failover', `Leaving ${target.model} on ${target.platform} for the next failover: ${reason}`);
  return record({ type: 'failover', to: task.route.target + 1 }, told, { type: 'retry', reason, waitMs: 0 });
}

export function afterFailure(thread: Thread, plan: Plan, failure: Entry<'failure'>): Action {
  const { strikes } = thread.task;
  const fault = failure as Fault;
  const { message, cure, waitMs = 0 } = fault;
  const again: Fact = { type: 'retry', reason: message, waitMs: 0, counts: 'repair' };
  const smaller = neverFits(thread, plan, message) && shrink(thread, plan, message, strikes.repair, again);
  if (smaller) return smaller;
  if (cure === 'wait' && strikes.attempts < plan.attempts) {
    const ms = Math.max(0, failure.at + waitMs - thread.now);
    const late = plan.budgets.findLast(({ limits, task }) => task.meter.used.ms + ms >= limits.timeMs);
    if (plan.hasFailover && (late || ms > LONG_WAIT_MS)) return failOver(thread, plan, message);
    if (late) return record({ type: 'end', status: 'limit', limit: 'timeMs', depth: late.depth });
    return { type: 'wait', ms, reason: message };
  }
  if (cure === 'wait' || cure === 'failover') {
    return plan.hasFailover ? failOver(thread, plan, message) : fail(fault.code, explain(fault));
  }
  if (strikes.repair >= MAX_REPAIRS) return fail(fault.code, explain(fault));
  const facts = repair(thread, plan, fault);
  if (facts.length > 0) return record(again, ...facts);
  const tooLarge = cure === 'distill' || cure === 'bytes';
  return (tooLarge && shrink(thread, plan, message, strikes.repair, again)) || fail(fault.code, explain(fault));
}

const PER_MINUTE = /([\d,]+) input tokens per minute/;

/** A 429 that one wait has not cured, for a prompt whose uncached part is more than a whole minute's allowance. */
function neverFits(thread: Thread, plan: Plan, message: string): boolean {
  const { attempts, repair } = thread.task.strikes;
  const uncached = Math.max(thread.measured ?? 0, sizeOf(thread, plan).likely / 2) - (thread.cached?.tokens ?? 0);
  return attempts >= Math.min(2, plan.attempts) && repair < MAX_REPAIRS && uncached > figureIn(message, PER_MINUTE);
}

/** Distils though the estimate saw no need: keeping recent rounds, then the latest alone, then none. */
export function shrink(thread: Thread, plan: Plan, message: string, tries: number, again: Fact): Action | undefined {
  const size = figureIn(message, /([\d,]+) tokens >/) || undefined;
  const keeps = (['recent', 'latest', 'none'] as const).slice(Math.min(tries, 2));
  const cut = keeps.map((keep) => cutFor(thread, plan, keep, size)).find(({ frees }) => frees > 0);
  if (!cut) return undefined;
  // The cut depends on the window, so it is decided again once that is known.
  const most = figureIn(message, /> ([\d,]+)( maximum|\W*$|, decrease)/) || figureIn(message, PER_MINUTE);
  if (most < windowOf(thread, plan).window && !/bytes/.test(message)) return record({ type: 'adjust', window: most });
  const told = notice('history_repaired', `The context did not fit, so it is distilled: ${message}`);
  return { type: 'distill', cut, next: [told, again] };
}
