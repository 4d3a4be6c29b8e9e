// What the client learns from the agent and the store. It neither owns nor advances a run.
import type { Agent } from '../agent.js';
import { StopwiseError } from '../errors.js';
import { isStopped } from '../loop/standing.js';
import { newState } from '../loop/state.js';
import type { Input, ResumeOptions, RunOptions } from '../options.js';
import type { Outcome } from '../outcome.js';
import type { Config } from '../run/config.js';
import { agentAt } from '../run/family.js';
import { load } from '../run/load.js';
import { outcomeOf, outcomeWithoutTask } from '../run/outcome.js';
import { peek } from '../run/peek.js';
import { readRun } from '../run/read.js';
import { codeOf } from '../stores/failures.js';
import type { Store } from '../stores/store.js';

/** The loop checks its arguments before it opens a run, so a store that will not open makes a dry run of any call. */
export async function checkArguments(
  agent: Agent<unknown>,
  target: Input | { resume: string },
  options: RunOptions | ResumeOptions,
): Promise<void> {
  const valid = new StopwiseError('store_failed', 'The arguments are valid.');
  const refuse = (): Promise<never> => Promise.reject(valid);
  await agent
    .with({ store: { open: refuse, read: refuse, delete: refuse, async *list() {} } })
    .start(target as Input, options)
    .outcome.catch((error) => error === valid || Promise.reject(error));
}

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
  const stored = await store.read(id, { fromCheckpoint: true });
  if (!stored) return undefined;
  const { state, redelivered } = await load(store, id, stored, inputId === undefined ? {} : { inputId });
  if (inputId !== undefined && !redelivered) return undefined;
  const thread = state.root;
  const task = { firstAgent, agent: agentAt(firstAgent, thread.handoffs), thread, user: { runId: id }, scratch: {} };
  const status = thread.task.end?.status;
  // A task that a later input has superseded waits no longer.
  if (redelivered === 'superseded') return outcomeOf(task, status === 'waiting' ? 'aborted' : status);
  const hasEnded = status !== undefined || (!stored.held && isStopped(state, stored));
  return FINISHED.includes(status) || (idle && hasEnded) ? outcomeOf(task) : undefined;
}

/** The outcome of an input that `beforeInput` rejected. If it was the first, there is no run. */
export async function rejectedOutcome(store: Store, id: string, reason: string): Promise<Outcome<unknown>> {
  const { root } = (await peek(store, id))?.state ?? newState();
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
