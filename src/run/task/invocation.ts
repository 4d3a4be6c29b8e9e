// What a new task and a resume have in common, once the run is owned.
import { onCommand } from '../../loop/command.js';
import type { Fact, StoredLimits } from '../../loop/entries.js';
import { unreportedEventOf } from '../../loop/events.js';
import { ceilingsOf } from '../../loop/limits/limits.js';
import type { ResumeOptions, RunOptions } from '../../options.js';
import type { Outcome } from '../../outcome.js';
import { same } from '../../util/json.js';
import { checkPrices } from '../agent/graph.js';
import { drive } from '../driver.js';
import type { Session } from '../session.js';
import { Trace, typeOf } from '../tracing.js';
import type { Dispatch } from './dispatch.js';
import { outcomeOf } from './outcome.js';
import type { Steering } from './steering.js';

/** One call of `run` or `resume`, on the run's own agent. */
export interface Invocation {
  session: Session;
  options: RunOptions & ResumeOptions;
  steering: Steering;
  dispatch: Dispatch | undefined;
  /** A task that `stopRun` stopped stays so. */
  keepsStop: boolean;
}

/** `open` records what the task begins with, or is resumed with. */
export async function driveTask({ session, steering }: Invocation, open: () => unknown): Promise<Outcome<unknown>> {
  const { state, thread, plan, log, pauseControl, shared } = session;
  const { journal } = shared;
  // If the task has just ended, the store's own record of the request is enough.
  const stop = (): void => {
    if (!thread.task.end) log.record(...(onCommand(state, { type: 'stop' }).facts ?? []));
    pauseControl.request('pause');
  };
  log.trace = Trace.agent(plan.target, shared.id, plan.secrets, { name: shared.agentGraph.identity.name });
  const begin = async (): Promise<void> => {
    const unreported = unreportedEventOf(thread);
    if (unreported) log.emit(unreported);
    await open();
    pauseControl.attach(journal);
    journal.onStop(stop);
    steering.begin(session, journal);
  };
  await drive(session, begin, steering);
  return outcomeOf(session);
}

/** A call that asks the model nothing still has a span, which shows the rejection or the late result. */
export async function withoutTurns(
  { plan, log, shared }: Session,
  work: () => Promise<Outcome<unknown>>,
): Promise<Outcome<unknown>> {
  log.trace = Trace.agent(plan.target, shared.id, plan.secrets, { name: shared.agentGraph.identity.name });
  try {
    const outcome = await work();
    log.trace?.endAgent(outcome, undefined, undefined);
    return outcome;
  } catch (error) {
    log.trace?.endAgent({}, undefined, typeOf(error));
    throw error;
  }
}

/** What a task records of the agent, if that has changed. A run that has had guards is always taken to need them. */
export function identityToStore({ state, shared }: Session): Fact<'open'>['agent'] {
  const { identity } = shared.agentGraph;
  const agent = state.agent?.guarded ? { ...identity, guarded: true as const } : identity;
  return same(agent, state.agent) ? undefined : agent;
}

/** A limit in dollars needs the price of every model that the run can reach. */
export function checkPricesFor({ firstAgent, shared }: Session, limits: StoredLimits = {}, hasBudget = false): void {
  if (hasBudget || shared.budget || firstAgent.budget || ceilingsOf(firstAgent.limits, limits).usd < Infinity)
    checkPrices(shared.agentGraph.agents);
}
