import { createHash } from 'node:crypto';
import type { Client } from '@temporalio/client';
import { configOf } from '../agent.js';
import { invalidOption, StopwiseError } from '../errors.js';
import type { StoredEvent } from '../events.js';
import { notFound } from '../journal/codec.js';
import type { FollowOptions } from '../journal/follow.js';
import { look, standingOf } from '../journal/look.js';
import type { Input, ResumeOptions, RunOptions, SharedBudget } from '../options.js';
import type { Decision, FinalCall, Outcome } from '../outcome.js';
import type { Config } from '../run/agent/config.js';
import { aBudget } from '../run/request/shared-budget.js';
import { checkResume, newTaskOf } from '../run/task/opening.js';
import { digestOf } from '../stores/digest.js';
import { quote } from '../stores/failures.js';
import { toLine } from '../stores/line.js';
import { copy, isObject } from '../util/json.js';
import { aName, anObject, aSignal, check, oneOf } from '../util/rules.js';
import { peekRun } from '../view/read.js';
import type { StoredRun } from '../view/stored-run.js';
import { abortable, closing, latestExecution, receiptOf } from './executions.js';
import { followWork } from './follow.js';
import { checkShared, type Shared } from './options.js';
import { packBudget, packDecisions, readDecisions, unpackBudget } from './packing.js';
import { bytesOf, type Command, MAX_BYTES, type Receipt, type SentBudget, SIGNAL, WORKFLOW } from './protocol.js';
import { Screener } from './screening.js';
import { sealCommand, unsealText } from './sealing.js';
import { rejectedOutcome, storedOutcome, storedRejection } from './stored.js';

export interface TemporalClientOptions<Output = unknown, Deps = unknown, Final = FinalCall>
  extends Shared<Output, Deps, Final> {
  client: Client;
  /** Makes a run's `deps` for the guards, which run here before Temporal stores a request. Default: none. */
  deps?: ((runId: string) => NoInfer<Deps> | PromiseLike<NoInfer<Deps>>) | undefined;
}

/** A method that sends a request resolves once Temporal has it, whether or not a worker is up. */
export interface TemporalClient<Output = string, Final = FinalCall> {
  /** Starts a task, after any that the run has under way. Repeating `id` and `inputId` starts no second one. */
  start(
    input: Input,
    options?: Omit<RunOptions, 'signal' | 'deps' | 'onEvent' | 'waitMs'>,
  ): Promise<{ id: string; inputId: string }>;
  /**
   * Waits until the run has nothing left to do, and gives the outcome of its latest task, or of that of `inputId`.
   * `signal` stops the waiting, and not the run.
   */
  outcome(
    id: string,
    options?: { inputId?: string | undefined; signal?: AbortSignal | undefined },
  ): Promise<Outcome<Output, Final>>;
  /** The status is `running` for as long as Temporal has work for the run, on a worker or waiting for one. */
  status(id: string): Promise<Pick<StoredRun, 'status' | 'pending' | 'deferred' | 'stopped'>>;
  /** As `followRun`, but it also waits for a worker to take the run up, and follows it from one worker to the next. */
  follow(id: string, options?: FollowOptions): AsyncIterable<StoredEvent>;
  /** Decides calls, by call id, and carries the task on unless it was cancelled, paused or stopped. */
  decide(
    id: string,
    decisions: Readonly<Record<string, Decision>>,
    options?: Pick<ResumeOptions, 'budget'>,
  ): Promise<void>;
  /** Carries on a task that was aborted, failed or reached a limit. */
  resume(id: string, options?: Pick<ResumeOptions, 'limits' | 'budget' | 'adopt'>): Promise<void>;
  /** Sends the model a message. If the task has ended, it is the next input. A repeated `steerId` is sent once. */
  steer(id: string, text: string, steerId?: string): Promise<void>;
  /** Ends the task as `aborted`, at once, and any that are queued behind it. */
  cancel(id: string): Promise<void>;
  /** As `cancel`, but the writes in flight finish first, and a task that is waiting stays so. */
  pause(id: string): Promise<void>;
}

/** Drives an agent's runs on the workers of `taskQueue`. It calls no model and no tool itself. */
export function temporalClient<Output, Deps, Final = FinalCall>(
  options: TemporalClientOptions<Output, Deps, Final>,
): TemporalClient<Output, Final> {
  checkShared('temporalClient', options);
  const { client, store, taskQueue } = options;
  if (typeof client?.workflow?.signalWithStart !== 'function') {
    throw invalidOption('temporalClient needs a client, such as new Client({ connection }) from @temporalio/client.');
  }
  const config = configOf(options.agent) as Config;
  const screener = new Screener(config, store, options.deps);

  function workflowOf(id: string): string {
    if (typeof id !== 'string' || id === '') throw invalidOption("A run's id must be a string that is not empty.");
    // A run's id may be longer than a workflow's, or have characters that Temporal's database cannot store.
    const name = /^[ -~]{1,200}$/.test(id) ? `/${id}` : `#${createHash('sha256').update(toLine(id)).digest('hex')}`;
    return encodeURIComponent(taskQueue) + name;
  }

  async function send(id: string, command: Command): Promise<void> {
    const sent = copy(await sealCommand(store, id, copy(command)));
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

  /** The worker will look the budget up in the store, so a store that cannot keep one is refused here. */
  function named(budget: SharedBudget | undefined): SentBudget | undefined {
    return packBudget(unpackBudget(store, packBudget(budget)));
  }

  const isOpen = async (id: string): Promise<boolean> => (await latestExecution(client, workflowOf(id)))?.open ?? false;

  async function status(id: string): ReturnType<TemporalClient['status']> {
    if (await isOpen(id)) return { status: 'running', pending: [], deferred: [] };
    const run = await peekRun(store, id);
    if (!run) throw notFound(id);
    const { status, pending, deferred, stopped } = run;
    return { status, pending, deferred, ...(stopped && { stopped }) };
  }

  async function outcome(id: string, inputId: string | undefined, signal?: AbortSignal): Promise<Outcome<unknown>> {
    const workflowId = workflowOf(id);
    let runId = (await latestExecution(client, workflowId))?.runId;
    for (;;) {
      const final =
        inputId === undefined ? undefined : await storedOutcome(config, store, id, { inputId, idle: false });
      if (final) return final;
      // Temporal cancels only the calls that are under way, so no long poll may begin after an abort.
      signal?.throwIfAborted();
      const closed = runId === undefined ? {} : await closing(client, workflowId, runId);
      if (closed.error) {
        const message = await unsealText(store, id, closed.error.message);
        throw closed.error.code ? new StopwiseError(closed.error.code, message) : new Error(message);
      }
      if (closed.next === undefined) {
        const found = await idleOutcome(
          id,
          inputId,
          runId === undefined ? {} : await receiptOf(client, workflowId, runId),
        );
        if (found) return found;
      }
      // A new command may have opened another workflow since this one closed.
      const next = closed.next ?? (await latestExecution(client, workflowId))?.runId;
      if (next === runId) throw await unattended(id, inputId);
      runId = next;
    }
  }

  async function idleOutcome(
    id: string,
    inputId: string | undefined,
    { ignored = [], rejected }: Receipt,
  ): Promise<Outcome<unknown> | undefined> {
    if (rejected && (inputId ?? rejected.inputId) === rejected.inputId)
      return rejectedOutcome(store, id, await unsealText(store, id, rejected.reason));
    const found = await storedOutcome(config, store, id, { inputId, idle: true });
    if (found) return ignored.length > 0 ? { ...found, ignored } : found;
    const reason = inputId === undefined ? undefined : await storedRejection(store, id, inputId);
    return reason === undefined ? undefined : rejectedOutcome(store, id, reason);
  }

  async function unattended(id: string, inputId: string | undefined): Promise<StopwiseError> {
    const { status } = (await peekRun(store, id)) ?? {};
    if (!status) return notFound(id);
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
      const task = newTaskOf(config, input, options);
      const local = ['signal', 'deps', 'onEvent', 'waitMs'].find((name) => name in options);
      if (local)
        throw invalidOption(`${local} cannot travel to a worker. Use cancel(), or temporalWorker's deps and onEvent.`);
      const { id = crypto.randomUUID(), inputId = crypto.randomUUID(), replaces, waiting, adopt, limits } = options;
      const budget = named(options.budget);
      const screened = await screener.input(id, task, options.history);
      const content = JSON.stringify(screened.input);
      const digest = (await store.keyring?.hash(`input ${content}`)) ?? digestOf(content);
      const rest = { inputId, digest, replaces, waiting, adopt, metadata: task.fact.metadata, limits, budget };
      await send(id, { type: 'input', ...screened, ...rest });
      return { id, inputId };
    },
    async outcome(id, options = {}) {
      check(options, { inputId: aName, signal: aSignal }, 'outcome()');
      const { inputId, signal } = options;
      const found = signal ? abortable(client, signal, () => outcome(id, inputId, signal)) : outcome(id, inputId);
      return found as Promise<Outcome<Output, Final>>;
    },
    status,
    follow(id, options = {}) {
      check(options, { signal: aSignal }, 'follow()');
      return followWork(store, id, () => isOpen(id), options.signal);
    },
    async decide(id, decisions, options = {}) {
      check(options, { budget: aBudget }, 'decide()');
      const budget = named(options.budget);
      const screened = await screener.decisions(
        id,
        await readDecisions(checkResume(id, { decisions: decisions ?? null })),
      );
      await send(id, { type: 'decide', ...screened, decisions: packDecisions(screened.decisions), budget });
    },
    async resume(id, options = {}) {
      // `agent.resume` takes decisions, so people will pass them here, and deserve to be told where they go.
      if (isObject(options) && 'decisions' in options)
        throw invalidOption('resume() takes no decisions over Temporal. Use decide(id, decisions).');
      check(options, { limits: anObject, budget: aBudget, adopt: oneOf(true, false) }, 'resume()');
      const { limits, adopt } = options;
      checkResume(id, { limits });
      await status(id);
      const run = await look(store, id);
      const stoppedAt = run && standingOf(run).stopped ? run.state.updatedAt : undefined;
      await send(id, { type: 'resume', limits, adopt, budget: named(options.budget), stoppedAt });
    },
    async steer(id, text, steerId = crypto.randomUUID()) {
      if (typeof text !== 'string' || text.trim() === '')
        throw invalidOption('Steering must be text that is not blank.');
      // Any two objects, or two nulls, would make the same id, and the second message would be dropped as a repeat.
      check({ steerId }, { steerId: aName }, 'steer()');
      await status(id);
      await send(id, { type: 'steer', ...(await screener.steer(id, text)), inputId: `steer:${steerId}` });
    },
    async cancel(id) {
      await status(id);
      await send(id, { type: 'cancel' });
    },
    async pause(id) {
      await status(id);
      await send(id, { type: 'cancel', gently: true });
    },
  };
}
