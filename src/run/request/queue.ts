// A run's use of the queue that it shares with others on the same client and model.
import { type Permit, queueFor } from '../../claude/rate-queue.js';
import { patienceOf } from '../../loop/failures.js';
import type { Session } from '../session.js';

type Needs = Pick<Session, 'thread' | 'plan' | 'scope'>;

/** Waits until it is this run's turn to send. */
export const enterQueue = ({ thread, plan, scope }: Needs): Permit | Promise<Permit> =>
  queueFor(plan.target.client, plan.target.model).enter(thread.task, scope, patienceOf(plan));

/** Sleeps before a retry. The part of the wait that the queue shares is spent in it, so that the run keeps its place. */
export async function backOff({ plan, scope }: Needs, ms: number): Promise<void> {
  const { pausedMs } = queueFor(plan.target.client, plan.target.model);
  if (pausedMs === 0 || ms > pausedMs) await scope.sleep(ms - pausedMs);
}
