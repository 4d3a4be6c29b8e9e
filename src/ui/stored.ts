// What a stored task's reply shows beside its events: how it ended, and the writes of the messages that it replaced.
import type { StoredEvent } from '../events.js';
import { defined } from '../util/json.js';
import type { RunView } from '../view/read.js';
import type { EventOf, Task } from '../view/tasks.js';
import { outputOf } from './calls.js';
import { unreadIn } from './content.js';
import type { ViewOptions } from './options.js';
import type { Opening, StreamEnd } from './translate.js';
import { approvedAndUnanswered, refer, referOwn, stillWaiting } from './waiting.js';
import type { Chunk } from './writer.js';

/** What a reply starts from when it is sent whole. */
export async function openingOf(view: RunView, task: Task, options: ViewOptions): Promise<Opening> {
  const endings = new Map<StoredEvent, StreamEnd>();
  for (const [event, end] of task.ends) {
    if (end !== task.end && end.status !== 'aborted' && end.status !== 'failed')
      endings.set(event, { ...end, waiting: await referOwn(end.unanswered, options) });
  }
  return { endings, parts: [...unreadIn(task.content), ...earlierWrites(view, task.previous, task)] };
}

/** How a task stands at its end, or `undefined` if it is the latest and has not ended. */
export async function endingOf(view: RunView, task: Task, options: ViewOptions): Promise<StreamEnd | undefined> {
  const { end } = task;
  const isLatest = task === view.tasks.at(-1);
  // A task that was asked to stop, and then lost its process, has no ending of its own.
  if (!end) return isLatest && view.run.status !== 'aborted' ? undefined : { status: 'aborted', waiting: [] };
  if (isLatest || (end.status !== 'waiting' && end.status !== 'failed'))
    return { ...end, waiting: await referOwn(end.unanswered, options) };
  // A deferred call is not put to a page again once the chat has moved on, since that would run `onToolCall`.
  const asked = (await refer(stillWaiting(view, task), options)).filter(
    (call) => call.referred || call.reason === 'approval',
  );
  // A page loads the chat for as long as a call is referred, so one that is approved stays so until it has its result.
  const ids = new Set(asked.map(({ callId }) => callId));
  const approved = approvedAndUnanswered(task).filter(({ callId }) => !ids.has(callId));
  const waiting = [...asked, ...approved.map((call) => ({ ...call, referred: true }))];
  return { status: waiting.length > 0 ? 'waiting' : 'aborted', waiting, movedOn: true };
}

/** An edit takes the messages after `kept` out of the chat, but what their calls did still stands, so it is shown. */
export function earlierWrites({ tasks }: RunView, kept: Task | undefined, edit?: Task): Chunk[] {
  const replaced = tasks.slice(kept ? tasks.indexOf(kept) + 1 : 0, edit && tasks.indexOf(edit));
  const writes = new Map<string, Record<string, unknown>>();
  const calls = new Map<string, EventOf<'tool_call'>>();
  for (const event of replaced.flatMap(({ events }) => events)) {
    if (event.type === 'tool_call') calls.set(event.callId, event);
    if (
      event.type === 'tool_start' &&
      calls.has(event.callId) &&
      (event.effect === 'write' || event.effect === 'idempotent')
    ) {
      const { callId, name, parentCallId } = event;
      writes.set(callId, defined({ callId, name, input: parentCallId ? undefined : calls.get(callId)?.input }));
    }
    if (event.type !== 'tool_result' && event.type !== 'late_result') continue;
    const write = writes.get(event.callId);
    if (event.isError && !('later' in event)) writes.delete(event.callId);
    else if (write && !event.isError && !event.parentCallId) write.output = outputOf(event.content);
  }
  return [...writes].map(([id, data]) => ({ type: 'data-earlier-write', id, data }));
}
