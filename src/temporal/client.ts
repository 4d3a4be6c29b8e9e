import { createHash } from 'node:crypto';
import type { Client } from '@temporalio/client';
import { invalidOption, StopwiseError } from '../errors.js';
import type { Input, Limits, RunOptions } from '../options.js';
import type { Decision, Outcome } from '../outcome.js';
import { readRun, type StoredRun } from '../run/read.js';
import { quote } from '../stores/failures.js';
import { toLine } from '../stores/line.js';
import { copy, isObject } from '../util/json.js';
import { aName, anObject, aSignal, check } from '../util/rules.js';
import { pack } from './decisions.js';
import { abortable, closing, latestExecution } from './executions.js';
import { checkShared, type Shared } from './options.js';
import { bytesOf, type Command, MAX_BYTES, SIGNAL, WORKFLOW } from './protocol.js';
import { checkArguments, checkCallIds, storedOutcome } from './stored.js';

export interface TemporalClientOptions<Output = unknown, Deps = unknown> extends Shared<Output, Deps> {
  client: Client;
}

/** Every method but `outcome` and `status` resolves once Temporal has the request, whether or not a worker is up. */
export interface TemporalClient<Output = string> {
  /** Starts a task, after any that the run has under way. Repeating `id` and `inputId` starts no second one. */
  start(
    input: Input,
    options?: Pick<RunOptions, 'id' | 'inputId' | 'metadata' | 'history' | 'limits'>,
  ): Promise<{ id: string; inputId: string }>;
  /**
   * Waits until the run has nothing left to do, and gives the outcome of its latest task, or of that of `inputId`.
   * `signal` stops the waiting, and not the run.
   */
  outcome(
    id: string,
    options?: { inputId?: string | undefined; signal?: AbortSignal | undefined },
  ): Promise<Outcome<Output>>;
  /** The status is `running` for as long as Temporal has work for the run, on a worker or waiting for one. */
  status(id: string): Promise<Pick<StoredRun, 'status' | 'pending'>>;
  /** Decides calls, by call id, and carries the task on unless it was cancelled. */
  decide(id: string, decisions: Readonly<Record<string, Decision>>): Promise<void>;
  /** Carries on a task that was cancelled, failed or reached a limit. */
  resume(id: string, options?: { limits?: Limits | undefined }): Promise<void>;
  /** Sends the model a message. If the task has ended, it is the next input. A repeated `steerId` is sent once. */
  steer(id: string, text: string, steerId?: string): Promise<void>;
  /** Ends the task as `aborted`, and any that are queued behind it. */
  cancel(id: string): Promise<void>;
}

/** Drives an agent's runs on the workers of `taskQueue`. It calls no model and no tool itself. */
export function temporalClient<Output, Deps>(options: TemporalClientOptions<Output, Deps>): TemporalClient<Output> {
  checkShared('temporalClient', options);
  const { client, store, taskQueue } = options;
  if (typeof client?.workflow?.signalWithStart !== 'function') {
    throw invalidOption('temporalClient needs a client, such as new Client({ connection }) from @temporalio/client.');
  }
  const agent = options.agent as Shared<Output, unknown>['agent'];

  function workflowOf(id: string): string {
    if (typeof id !== 'string' || id === '') throw invalidOption("A run's id must be a string that is not empty.");
    // A run's id may be longer than a workflow's, or hold what Temporal's database cannot.
    const name = /^[ -~]{1,200}$/.test(id) ? `/${id}` : `#${createHash('sha256').update(toLine(id)).digest('hex')}`;
    return encodeURIComponent(taskQueue) + name;
  }

  async function send(id: string, command: Command): Promise<void> {
    const sent = copy(command);
    const bytes = bytesOf([id, sent]);
    if (bytes > MAX_BYTES) {
      const remedy =
        'Keep large content elsewhere, and send a URL or a file id, or give the agent a tool that reads it.';
      throw invalidOption(
        `This request is ${bytes} bytes of JSON, and Temporal is sent ${MAX_BYTES} at most. ${remedy}`,
      );
    }
    const workflowId = workflowOf(id);
    await client.workflow.signalWithStart(WORKFLOW, {
      workflowId,
      taskQueue,
      args: [id],
      signal: SIGNAL,
      signalArgs: [sent],
    });
  }

  async function status(id: string): ReturnType<TemporalClient['status']> {
    if ((await latestExecution(client, workflowOf(id)))?.open) return { status: 'running', pending: [] };
    const { status, pending } = await readRun(store, id);
    return { status, pending };
  }

  async function outcome(id: string, inputId: string | undefined, signal?: AbortSignal): Promise<Outcome<Output>> {
    const workflowId = workflowOf(id);
    const read = async (idle: boolean) => storedOutcome(agent, id, await store.read(id), inputId, idle);
    let runId = (await latestExecution(client, workflowId))?.runId;
    for (;;) {
      const final = inputId === undefined ? undefined : await read(false);
      if (final) return final;
      // Temporal cancels only the calls that are under way, so no long poll may begin after an abort.
      signal?.throwIfAborted();
      const closed = runId === undefined ? {} : await closing(client, workflowId, runId);
      if (closed.error) throw closed.error;
      const found = closed.next === undefined ? await read(true) : undefined;
      if (found) return found;
      // A new command may have opened another workflow since this one closed.
      const next = closed.next ?? (await latestExecution(client, workflowId))?.runId;
      if (next === runId) throw await unattended(id, inputId);
      runId = next;
    }
  }

  async function unattended(id: string, inputId: string | undefined): Promise<StopwiseError> {
    const { status } = await readRun(store, id);
    const run = `Run ${quote(id)}`;
    if (status === 'running')
      return new StopwiseError('run_busy', `${run} has an owner outside Temporal. Wait for it to stop.`);
    if (status === 'interrupted')
      return new StopwiseError('run_lost', `${run} was interrupted, and no workflow has it. Resume it.`);
    return new StopwiseError(
      'run_not_found',
      `${run} has no input ${quote(inputId ?? '')}. Check the id, or start it again.`,
    );
  }

  return {
    async start(input, options = {}) {
      if (isObject(input) && 'resume' in input)
        throw invalidOption('The input must be text, or content blocks. To carry a task on, use resume(id).');
      await checkArguments(agent, input, options);
      const local = ['signal', 'deps', 'onEvent'].find((name) => name in options);
      if (local)
        throw invalidOption(`${local} cannot travel to a worker. Use cancel(), or temporalWorker's deps and onEvent.`);
      const { id = crypto.randomUUID(), inputId = crypto.randomUUID(), metadata, history, limits } = options;
      await send(id, { type: 'input', input, inputId, metadata, history, limits });
      return { id, inputId };
    },
    async outcome(id, options = {}) {
      check(options, { inputId: aName, signal: aSignal }, 'outcome()');
      const { inputId, signal } = options;
      return signal ? abortable(client, signal, () => outcome(id, inputId, signal)) : outcome(id, inputId);
    },
    status,
    async decide(id, decisions) {
      await checkArguments(agent, { resume: id }, { decisions: decisions ?? null });
      checkCallIds(await readRun(store, id), Object.keys(decisions));
      await send(id, { type: 'decide', decisions: pack(decisions) });
    },
    async resume(id, options = {}) {
      // In process they go here, and dropping them would leave the run waiting with no word of why.
      if (isObject(options) && 'decisions' in options)
        throw invalidOption('resume() takes no decisions over Temporal. Use decide(id, decisions).');
      check(options, { limits: anObject }, 'resume()');
      const { limits } = options;
      await checkArguments(agent, { resume: id }, { limits });
      await status(id);
      await send(id, { type: 'resume', limits });
    },
    async steer(id, text, steerId = crypto.randomUUID()) {
      if (typeof text !== 'string' || text.trim() === '')
        throw invalidOption('Steering must be text that is not blank.');
      // Any two objects, or two nulls, would make the same id, and the second message would be dropped as a repeat.
      check({ steerId }, { steerId: aName }, 'steer()');
      await status(id);
      await send(id, { type: 'steer', text, inputId: `steer:${steerId}` });
    },
    async cancel(id) {
      await status(id);
      await send(id, { type: 'cancel' });
    },
  };
}
