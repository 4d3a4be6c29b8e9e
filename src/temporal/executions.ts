// What the client asks Temporal about a run's workflow. None of it needs a worker.
// Errors are told apart by name, since the user's client may come from another copy of the package.
import { setMaxListeners } from 'node:events';
import type { ApplicationFailure, Client, WorkflowContinuedAsNewError } from '@temporalio/client';
import type { ErrorCode } from '../errors.js';
import { MEMO, type Receipt, type StepResult } from './protocol.js';

const named = (error: unknown, name: string): error is Error => error instanceof Error && error.name === name;

/** `undefined` if the run never had a workflow, or the namespace's retention has removed it. */
export async function latestExecution(
  client: Client,
  workflowId: string,
): Promise<{ runId: string; open: boolean } | undefined> {
  try {
    const { runId, status } = await client.workflow.getHandle(workflowId).describe();
    return { runId, open: status.name === 'RUNNING' || status.name === 'CONTINUED_AS_NEW' };
  } catch (error) {
    if (named(error, 'WorkflowNotFoundError')) return undefined;
    throw error;
  }
}

/** What an execution that has closed left for its clients. */
export async function receiptOf(client: Client, workflowId: string, runId: string): Promise<Receipt> {
  const { memo } = await client.workflow.getHandle(workflowId, runId).describe();
  return (memo?.[MEMO] as Receipt | undefined) ?? {};
}

/** Waits for one execution to close. `next` carries on its work, and `error` is why its last command failed. */
export async function closing(
  client: Client,
  workflowId: string,
  runId: string,
): Promise<{ next?: string; error?: StepResult['error'] }> {
  try {
    await client.workflow.result(workflowId, runId, { followRuns: false });
    return {};
  } catch (error) {
    if (named(error, 'WorkflowExecutionContinuedAsNewError')) {
      return { next: (error as WorkflowContinuedAsNewError).newExecutionRunId };
    }
    if (!named(error, 'WorkflowFailedError')) throw error;
    // After a cancel or a termination, the store says what became of the run.
    if (!named(error.cause, 'ApplicationFailure')) return {};
    const { type, message } = error.cause as ApplicationFailure;
    return { error: { message, ...(type && { code: type as ErrorCode }) } };
  }
}

/** Rejects as soon as `signal` aborts, whatever `work` is waiting for, and cancels its calls to Temporal. */
export function abortable<Result>(client: Client, signal: AbortSignal, work: () => Promise<Result>): Promise<Result> {
  signal.throwIfAborted();
  // Temporal leaves a listener on its signal for every call, and the caller's may last as long as the process.
  const own = new AbortController();
  setMaxListeners(0, own.signal);
  return new Promise((resolve, reject) => {
    const abort = (): void => {
      reject(signal.reason);
      own.abort();
    };
    signal.addEventListener('abort', abort, { once: true });
    client
      .withAbortSignal(own.signal, work)
      .finally(() => signal.removeEventListener('abort', abort))
      .then(resolve, reject);
  });
}
