// The one driver. It asks the core what to do, does it, and records what happened, until the task has an ending.
import { decide } from '../loop/core.js';
import type { Action } from '../loop/plan.js';
import { usageOf } from '../loop/views.js';
import { Interrupt } from '../util/scope.js';
import { runCalls } from './actions/calls.js';
import { count } from './actions/count.js';
import { distill } from './actions/distill.js';
import { finish } from './actions/finish.js';
import { takeTurn } from './actions/turn.js';
import type { Session } from './session.js';
import { typeOf, within } from './tracing.js';

/** Rejects if a hook throws or the store breaks; a sub-agent's also rejects when its parent is stopped. */
export async function drive(session: Session): Promise<void> {
  const { scope, trace } = session;
  const { task } = session.thread;
  let errorType: string | undefined;
  try {
    session.arm();
    await within(trace, () => loop(session));
  } catch (error) {
    const own = error === scope.reason && error instanceof Interrupt && (error.scope === scope || !session.parent);
    if (!own) {
      errorType = error instanceof Interrupt ? undefined : typeOf(error);
      throw error;
    }
    const ending =
      error.kind === 'timeout' ? ({ status: 'limit', limit: 'timeMs' } as const) : ({ status: 'aborted' } as const);
    session.record({ type: 'end', ...ending, depth: session.thread.depth });
  } finally {
    // Stops any read that began early and was never needed.
    for (const eager of session.eager.values()) eager.scope.stop();
    scope.close();
    trace?.endAgent({ ...task.end, stop: task.reply?.stop }, usageOf(task), errorType ?? task.end?.error?.code);
  }
}

async function loop(session: Session): Promise<void> {
  while (!session.thread.task.end) {
    session.scope.check();
    if (session.shared.fatal) throw session.shared.fatal.error;
    const action = decide(session.thread, session.plan);
    if (action.type === 'record') session.record(...action.facts);
    else await perform(session, action);
  }
}

function perform(session: Session, action: Exclude<Action, { type: 'record' }>): Promise<void> {
  switch (action.type) {
    case 'request':
      return takeTurn(session);
    case 'calls':
      return runCalls(session);
    case 'finish':
      return finish(session);
    case 'count':
      return count(session);
    case 'distill':
      return distill(session, action);
    case 'wait':
      session.record({ type: 'retry', reason: action.reason, waitMs: action.ms });
      return session.scope.sleep(action.ms);
  }
}
