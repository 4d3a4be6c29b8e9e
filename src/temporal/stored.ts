// What the client learns from the agent and the store. It neither owns nor advances a run.
import { Journal } from '../journal/journal.js';
import { entriesOf, look, standingOf, stateAfter } from '../journal/look.js';
import type { Outcome } from '../outcome.js';
import type { Config } from '../run/agent/config.js';
import { outcomeWithoutTask } from '../run/task/outcome.js';
import { storedOutcomeOf } from '../run/task/stored-outcome.js';
import type { Store } from '../stores/store.js';

/**
 * The outcome of the task that `inputId` began, or else of the latest. Unless the run is `idle`, it gives only an
 * outcome that no queued command can change.
 */
export async function storedOutcome(
  firstAgent: Config,
  store: Store,
  id: string,
  { inputId, idle }: { inputId: string | undefined; idle: boolean },
): Promise<Outcome<unknown> | undefined> {
  const seen = await look(store, id);
  if (!seen || (inputId !== undefined && !seen.state.inputIds.has(inputId))) return undefined;
  if (inputId !== undefined && inputId !== seen.state.inputId) {
    const state = stateAfter(id, await entriesOf(store, id), inputId);
    // A task that a later input has superseded waits no longer.
    return (
      state && storedOutcomeOf(firstAgent, id, state, state.root.task.end?.status === 'waiting' ? 'aborted' : undefined)
    );
  }
  const { ending, stopped, isOver } = standingOf(seen);
  const hasEnded = ending !== undefined || (stopped && !seen.owner.held);
  return isOver || (idle && hasEnded) ? storedOutcomeOf(firstAgent, id, seen.state) : undefined;
}

/** The outcome of an input that `beforeInput` rejected. If it was the first, there is no run. */
export async function rejectedOutcome(store: Store, id: string, reason: string): Promise<Outcome<unknown>> {
  const { root } = ((await look(store, id)) ?? new Journal(id)).state;
  return outcomeWithoutTask({ thread: root, user: { runId: id } }, reason);
}

/** Why `beforeInput` rejected an input, if the journal has that. */
export async function storedRejection(store: Store, id: string, inputId: string): Promise<string | undefined> {
  const rejections = (await entriesOf(store, id)).filter((entry) => entry.type === 'reject');
  return rejections.findLast((entry) => entry.inputId === inputId)?.reason;
}
