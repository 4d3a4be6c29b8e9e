// The one driver. It asks the core what to do, does it, and records what happened, until the task has an ending.

import { isClockRunning } from '../loop/clock.js';
import { decide } from '../loop/decide.js';
import { endingAt } from '../loop/limits.js';
import { usageOf } from '../loop/views.js';
import { Interrupt } from '../util/scope.js';
import { count } from './actions/count.js';
import { distill } from './actions/distill.js';
import { EarlyReads } from './actions/early-reads.js';
import { finish } from './actions/finish.js';
import { prepare, remind } from './actions/prepare.js';
import { backOff, inQueue } from './actions/queue.js';
import { refreshWhileRunning } from './actions/refresh.js';
import { runRound } from './actions/round.js';
import { takeTurn } from './actions/turn.js';
import type { Session } from './session.js';
import type { Steering } from './steering.js';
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
      throw error;
    }
    const { depth } = thread;
    if (error.kind === 'timeout') log.record(endingAt(session.plan.budgets, { limit: 'timeMs', depth }));
    else log.record({ type: 'end', status: 'aborted', depth });
  } finally {
    unwatch?.();
    earlyReads.keepOnly();
    await stopRefreshing?.();
    scope.close();
    const { task } = thread;
    trace?.endAgent({ ...task.end, stop: task.turn.reply?.stop }, usageOf(task), errorType ?? task.end?.error?.code);
  }
}

async function loop(session: Session, earlyReads: EarlyReads, steers: Steers | undefined): Promise<void> {
  const { state, thread, scope, brake, log } = session;
  let stuck: unknown;
  while (!thread.task.end) {
    // A steer that was sent in time must not miss its turn because its guard is slow.
    while (steers?.screening) await scope.race(steers.screening);
    if (brake.applied) await brake.hold(scope);
    scope.check();
    if (brake.failure) throw brake.failure.error;
    const action = decide(state, thread, session.plan, stuck !== undefined && stuck === thread.round);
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
        await inQueue(session, (permit) => takeTurn(session, earlyReads, permit));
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
