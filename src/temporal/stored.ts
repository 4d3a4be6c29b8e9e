// What the client has the agent do for it, always on a snapshot, so that it neither owns nor advances a run.
import type { Agent } from '../agent.js';
import { invalidOption, StopwiseError } from '../errors.js';
import type { Input, ResumeOptions, RunOptions } from '../options.js';
import type { Outcome } from '../outcome.js';
import { readRun, type StoredRun } from '../run/read.js';
import { quote } from '../stores/failures.js';
import { snapshot } from '../stores/snapshot.js';
import type { Store } from '../stores/store.js';

/** The loop checks its arguments before it opens a run, so a store that will not open makes a dry run of any call. */
export async function checkArguments(
  agent: Agent<unknown>,
  target: Input | { resume: string },
  options: RunOptions | ResumeOptions,
): Promise<void> {
  const valid = new StopwiseError('store_failed', 'The arguments are valid.');
  const store = { ...snapshot([]), open: () => Promise.reject(valid) };
  await agent
    .with({ store })
    .start(target as Input, options)
    .outcome.catch((error) => error === valid || Promise.reject(error));
}

export function checkCallIds({ events }: StoredRun, callIds: readonly string[]): void {
  const calls = new Set(events.flatMap((event) => (event.type === 'tool_call' ? event.callId : [])));
  const stranger = callIds.find((callId) => !calls.has(callId));
  if (stranger !== undefined) throw invalidOption(`The run has no call ${quote(stranger)}. Use a callId from pending.`);
}

/**
 * The outcome of the task that `inputId` began, or else of the latest. Unless the run is `idle`, only one that no
 * queued command can change.
 */
export async function storedOutcome<Output>(
  agent: Agent<Output>,
  id: string,
  stored: Awaited<ReturnType<Store['read']>>,
  inputId: string | undefined,
  idle: boolean,
): Promise<Outcome<Output> | undefined> {
  if (!stored) return undefined;
  const store = snapshot(stored.entries);
  const run = await readRun(store, id);
  if (inputId !== undefined) {
    const inputs = run.events.flatMap((event) =>
      event.type === 'input' && event.from === 'task' && !event.parentCallId ? event : [],
    );
    const input = inputs.find((each) => each.inputId === inputId);
    if (!input) return undefined;
    if (input !== inputs.at(-1)) return agent.with({ store }).run(input.content, { id, inputId });
  }
  // Only the agent can type a finished task's output, and it does so without a request.
  if (['completed', 'truncated', 'refused'].includes(run.status)) return agent.with({ store }).resume(id);
  return idle ? unfinished(run) : undefined;
}

function unfinished(run: StoredRun): Outcome<never> | undefined {
  const { id: runId, status, text, messages, stopReason, usage, pending, limit, error } = run;
  const ending = { runId, text, messages, stopReason, usage };
  if (status === 'waiting') return { ...ending, status, pending };
  if (status === 'aborted') return { ...ending, status };
  if (status === 'limit' && limit) return { ...ending, status, limit };
  if (status === 'failed' && error) return { ...ending, status, error: new StopwiseError(error.code, error.message) };
  return undefined;
}
