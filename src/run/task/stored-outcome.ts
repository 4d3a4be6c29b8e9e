import type { State } from '../../loop/state.js';
import type { Outcome, Status } from '../../outcome.js';
import type { Config } from '../agent/config.js';
import { agentAt } from '../agent/graph.js';
import { outcomeOf } from './outcome.js';

/** The outcome of a run's task, for a caller that has not run it. */
export function storedOutcomeOf(
  firstAgent: Config,
  id: string,
  state: State,
  status?: Status,
): Promise<Outcome<unknown>> {
  const thread = state.root;
  const agent = agentAt(firstAgent, thread.handoffs);
  return outcomeOf({ firstAgent, agent, state, thread, user: { runId: id }, scratch: {} }, status);
}
