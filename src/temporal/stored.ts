// What the client learns from the agent and the store. It neither owns nor advances a run.

import { entriesOf, look, stateAfter } from '../journal/look.js';
import { isStopped } from '../loop/standing.js';
import { newState } from '../loop/state.js';
import type { Outcome } from '../outcome.js';
import type { Config } from '../run/config.js';
import { agentAt } from '../run/family.js';
import { outcomeOf, outcomeWithoutTask } from '../run/outcome.js';
import { readRun } from '../run/read.js';
import { codeOf } from '../stores/failures.js';
import type { Store } from '../stores/store.js';

/** No command that is still queued can change these. */
const FINISHED: readonly unknown[] = ['completed', 'truncated', 'refused'];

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
  const isSuperseded = inputId !== undefined && inputId !== seen.state.inputId;
  const state = isSuperseded ? stateAfter(id, await entriesOf(store, id), inputId) : seen.state;
  if (!state) return undefined;
  const thread = state.root;
  const task = { firstAgent, agent: agentAt(firstAgent, thread.handoffs), thread, user: { runId: id }, scratch: {} };
  const status = thread.task.end?.status;
  // A task that a later input has superseded waits no longer.
  if (isSuperseded) return outcomeOf(task, status === 'waiting' ? 'aborted' : status);
  const hasEnded = status !== undefined || (!seen.owner.held && isStopped(state, seen.owner));
  return FINISHED.includes(status) || (idle && hasEnded) ? outcomeOf(task) : undefined;
}

/** The outcome of an input that `beforeInput` rejected. If it was the first, there is no run. */
export async function rejectedOutcome(store: Store, id: string, reason: string): Promise<Outcome<unknown>> {
  const { root } = (await look(store, id))?.state ?? newState();
  return outcomeWithoutTask({ thread: root, user: { runId: id } }, reason);
}

/** Why `beforeInput` rejected an input, if the journal has that. */
export async function storedRejection(store: Store, id: string, inputId: string): Promise<string | undefined> {
  const run = await readRun(store, id).catch((error) =>
    codeOf(error) === 'run_not_found' ? undefined : Promise.reject(error),
  );
  const rejections = run?.events.filter((event) => event.type === 'input_rejected');
  return rejections?.findLast((event) => event.inputId === inputId)?.reason;
}
