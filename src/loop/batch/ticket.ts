// A turn in a Message Batch. Creating a batch is not idempotent, so the journal gets three entries:
//
// 1. The `request`, with a ticket, before the batch is created. The task then ends, and its run is let go.
// 2. The `batch`, with the id, once it has been. A ticket that a crash left without one is looked for in recent batches.
// 3. The `reply` or the `failure`, when the task is next resumed after the batch has ended.
import { isServerCall, type Params } from '../../util/api.js';
import type { Entry, Fact } from '../entries.js';
import type { Plan } from '../request/plan.js';
import type { Task } from '../task.js';

/** The batch that a task waits for, once its id is known. */
export const openBatchOf = ({ turn }: Task): { id: string } | undefined =>
  turn.request?.batch && turn.batchId !== undefined ? { id: turn.batchId } : undefined;

/** A task is `waiting` only when it can say for which batch. Until then it has paused. */
export const endingForBatch = (task: Task): Fact<'end'> =>
  openBatchOf(task) && !task.course.stopped
    ? { type: 'end', status: 'waiting' }
    : { type: 'end', status: 'aborted', why: task.course.stopped ? 'stop' : 'pause' };

/** Why the turns of this agent cannot go in a batch, if they cannot. */
export function whyNoBatch({ target }: Plan, { speed, fallbacks }: Params): string | undefined {
  if (!target.batches) return `${target.platform} has no Message Batches`;
  if (speed || fallbacks) return `a batch does not take params.${speed ? 'speed' : 'fallbacks'}`;
  const isCalledByCode = target.tools.some(
    (tool) => 'input_schema' in tool && tool.allowed_callers?.some((caller) => caller !== 'direct'),
  );
  return isCalledByCode ? "a call from the model's code would expire in a batch" : undefined;
}

/** The server's tools that only look things up. */
const SERVER_READS = /^(web_search|web_fetch|tool_search|advisor)/;

/** Whether a job may run an item again from its start: it began nothing that has effects, and nobody stopped it. */
export const mayStartOver = (entries: readonly Entry[]): boolean =>
  !entries.some((entry) => {
    if (entry.type === 'start') return entry.effect !== 'read' && entry.effect !== 'agent';
    if (entry.type !== 'reply') return entry.type === 'stop';
    return entry.content.some(
      (block) => isServerCall(block) && !(block.type === 'server_tool_use' && SERVER_READS.test(block.name)),
    );
  });
