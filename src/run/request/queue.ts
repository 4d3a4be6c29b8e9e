// A run's use of the queue that it shares with others on the same client and model.
import { type Permit, queueFor, type RateQueue } from '../../claude/rate-queue.js';
import { liveEntriesOf } from '../../loop/cache/schedule.js';
import { patienceOf } from '../../loop/decide/failures.js';
import { sizeOf } from '../../loop/request/plan.js';
import type { Session } from '../session.js';
import { paramsOf } from './prepare.js';

export function queueOf(session: Session): RateQueue {
  const { client, model } = session.plan.target;
  return queueFor(client, model, paramsOf(session));
}

/** Waits until it is this run's turn to send. */
export function enterQueue(session: Session): Permit | Promise<Permit> {
  const { thread, plan, scope, log } = session;
  const message = `The request waits its turn, because ${plan.target.model} is at its rate limit.`;
  return queueOf(session).enter(thread.task, scope, patienceOf(plan), {
    tokens: () => uncachedTokensOf(session),
    onWait: () => log.emit({ type: 'notice', code: 'rate_limited', message }),
  });
}

/** Cache reads do not count against a rate limit. Some run of a crowd will have cached the system prompt and tools. */
function uncachedTokensOf({ thread, plan }: Session): number {
  const cached = liveEntriesOf(thread, thread.now).at(-1)?.tokens ?? (plan.cache ? plan.prefix.likely : 0);
  return Math.max(0, sizeOf(thread, plan).likely - cached);
}

/** Sleeps before a retry. The part of the wait that the queue shares is spent in it, so that the run keeps its place. */
export async function backOff(session: Session, ms: number): Promise<void> {
  const { pausedMs } = queueOf(session);
  if (pausedMs === 0 || ms > pausedMs) await session.scope.sleep(ms - pausedMs);
}
