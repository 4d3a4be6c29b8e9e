// A run that waits has no open workflow. So a wait that can expire gets an alarm: a workflow of its own, whose start
// Temporal delays. When it starts it tells the run's workflow, unless the wait has ended meanwhile.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Context } from '@temporalio/activity';
import { look, standingOf } from '../journal/look.js';
import type { Store } from '../stores/store.js';
import { type Alarm, type Command, SIGNAL, type Step, WORKFLOW } from './protocol.js';

/** It is safe to repeat, since a wait's alarm always has the same id. */
export async function setAlarm({ client, info }: Context, { id, command }: Step, at: number): Promise<void> {
  const alarm: Alarm = { type: 'alarm', at, workflowId: info.workflowExecution?.workflowId as string };
  // If this worker's clock is behind, the alarm that has just rung is set again while it may still be open.
  const name = command.type === 'expire' ? `${at}+${crypto.randomUUID()}` : at;
  try {
    await client.workflow.start(WORKFLOW, {
      workflowId: `expiry:${name}:${alarm.workflowId}`,
      taskQueue: info.taskQueue,
      args: [id, [alarm]],
      startDelay: Math.max(1, Math.ceil(at - Date.now())),
    });
  } catch (error) {
    if ((error as Error).name !== 'WorkflowExecutionAlreadyStartedError') throw error;
  }
}

export async function ring(context: Context, store: Store, id: string, { at, workflowId }: Alarm): Promise<void> {
  const run = await look(store, id);
  const expiresAt = run && standingOf(run).expiresAt;
  // A later wait has an alarm of its own.
  if (expiresAt === undefined || expiresAt > at) return;
  await sleep(Math.max(0, expiresAt - Date.now()), undefined, { signal: context.cancellationSignal });
  const signalArgs: [Command] = [{ type: 'expire' }];
  const { taskQueue } = context.info;
  await context.client.workflow.signalWithStart(WORKFLOW, {
    workflowId,
    taskQueue,
    args: [id],
    signal: SIGNAL,
    signalArgs,
  });
}
