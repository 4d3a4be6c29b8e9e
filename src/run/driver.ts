// The one driver. It asks the core what to do, does it, and records what happened, until the task has an ending.

import { StopwiseError } from '../errors.js';
import { decide } from '../loop/decide/decide.js';
import type { Fact } from '../loop/entries.js';
import { isClockRunning } from '../loop/fold/clock.js';
import { endingAt } from '../loop/limits/limits.js';
import { usageOf } from '../loop/views.js';
import { Interrupt } from '../util/scope.js';
import { agentsAlong } from './agent/graph.js';
import { EarlyReads } from './call/early-reads.js';
import { runRound } from './call/round.js';
import { collect } from './request/collect.js';
import { count } from './request/exchange.js';
import { prepare, remind } from './request/prepare.js';
import { backOff } from './request/queue.js';
import { refreshWhileRunning } from './request/refresh.js';
import { distill } from './request/summary.js';
import { takeTurn } from './request/turn.js';
import type { Session } from './session.js';
import { finish, judge } from './task/finish.js';
import type { Steering } from './task/steering.js';
import { typeOf, within } from './tracing.js';

type Steers = Pick<Steering, 'screening'>;

/**
 * `open` records what the task begins with. This rejects if a hook throws or the store breaks, and a sub-agent's also
 * rejects when its parent is stopped.
 */
export async function drive(session: Session, open?: () => Promise<void>, steers?: Steers): Promise<void> {
  const { scope, trace, thread, log } = session;
  const earlyReads = new EarlyReads(session);
  let unwatch: (() => void) | undefined;
  let stopRefreshing: ReturnType<typeof refreshWhileRunning> | undefined;
  let errorType: string | undefined;
  try {
    await within(trace, async () => {
      await open?.();
      unwatch = keepDeadline(session);
      stopRefreshing = refreshWhileRunning(session);
      await loop(session, earlyReads, steers);
    });
  } catch (error) {
    const own = error === scope.reason && error instanceof Interrupt && (error.scope === scope || !session.parent);
    if (!own) {
      errorType = error instanceof Interrupt ? undefined : typeOf(error);
      const failure = session.parent || thread.task.end ? undefined : failureOf(session, error);
      if (failure) log.record({ type: 'end', status: 'failed', error: failure });
      throw error;
    }
    const { depth } = thread;
    if (error.kind === 'timeout') log.record(endingAt(session.plan.budgets, { limit: 'timeMs', depth }));
    else log.record({ type: 'end', status: 'aborted', depth, why: session.pauseControl.cause ?? 'abort' });
  } finally {
    unwatch?.();
    earlyReads.keepOnly();
    await stopRefreshing?.();
    scope.close();
    const { task } = thread;
    trace?.endAgent({ ...task.end, stop: task.turn.reply?.stop }, usageOf(task), errorType ?? task.end?.error?.code);
  }
}

/** What is stored of an error in the application's code, so that the run does not look as if its process had died. */
export function failureOf({ user }: Pick<Session, 'user'>, error: unknown): Fact<'end'>['error'] {
  const hook = user.thrown.get(error);
  // Its message may quote what a guard was there to remove.
  if (hook)
    return { code: 'hook_failed', message: `${hook} threw ${typeOf(error)}. Mend the cause, and resume the run.` };
  const isMisuse =
    error instanceof StopwiseError && (error.code === 'invalid_option' || error.code === 'unknown_price');
  return isMisuse ? { code: error.code, message: error.message.split('\n')[0] as string } : undefined;
}

async function loop(session: Session, earlyReads: EarlyReads, steers: Steers | undefined): Promise<void> {
  const { state, thread, scope, pauseControl, log } = session;
  let stuck: unknown;
  while (!thread.task.end) {
    // A steer that was sent in time must not miss its turn because its guard is slow.
    while (steers?.screening) await scope.race(steers.screening);
    if (pauseControl.isPausing) await pauseControl.hold(scope);
    scope.check();
    if (pauseControl.failure) throw pauseControl.failure.error;
    const action = decide(state, thread, session.plan, {
      callsAreStuck: stuck !== undefined && stuck === thread.round,
      handoffs: thread.handoffs.length && agentsAlong(session.firstAgent, thread.handoffs).length - 1,
      judges: session.judges.length > 0,
    });
    switch (action.type) {
      case 'record':
        log.record(...action.facts);
        break;
      case 'prepare':
        await prepare(session);
        break;
      case 'remind':
        await remind(session);
        break;
      case 'count':
        await count(session);
        break;
      case 'distill':
        await distill(session, action);
        break;
      case 'request':
        await takeTurn(session, earlyReads);
        break;
      case 'collect':
        await collect(session);
        break;
      case 'wait':
        log.record({ type: 'retry', reason: action.reason, waitMs: action.ms });
        await backOff(session, action.ms);
        break;
      case 'calls':
        await runRound(session, drive, earlyReads);
        earlyReads.keepOnly();
        stuck = thread.round;
        break;
      case 'judge':
        await judge(session, action.ending);
        break;
      case 'finish':
        await finish(session);
    }
  }
}

/** Keeps the scope's deadline at the running time that is left, as the clock stops and starts. */
function keepDeadline({ thread, plan, scope, changes }: Session): (() => void) | undefined {
  const { timeMs } = plan.budgets[0].limits;
  if (timeMs === Infinity) return undefined;
  let running: boolean | undefined;
  const follow = (): void => {
    if (running === isClockRunning(thread)) return;
    running = isClockRunning(thread);
    scope.expireIn(running ? timeMs - thread.task.meter.used.ms : Infinity);
  };
  follow();
  return changes.watch(follow);
}
