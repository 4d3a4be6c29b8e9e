// A run's events as a chat: each task is a user's message and the assistant's reply.

import type { StoredEvent } from '../events.js';
import type { LimitName, Status } from '../outcome.js';
import { readRun, type StoredRun } from '../run/read.js';
import { codeOf } from '../stores/failures.js';
import type { Store } from '../stores/store.js';
import type { Block } from '../util/api.js';
import { messageIdOf, replyIdOf } from './ids.js';
import type { Unanswered } from './waiting.js';

/** A point at which a task ended. It may have been carried on afterwards. */
export interface TaskEnd {
  status: Status;
  limit?: LimitName | undefined;
  unanswered: Unanswered[];
}

export interface Task {
  inputId: string | undefined;
  /** The ids of its two messages in the page. */
  messageId: string;
  replyId: string;
  content: Block[];
  /** Its own events, then the results that its calls were given during later tasks. */
  events: StoredEvent[];
  /** Each time that it ended, by its `end` event. */
  ends: Map<StoredEvent, TaskEnd>;
  /** The latest of those. It is absent while the task runs, and if its process died. */
  end: TaskEnd | undefined;
  /** Whether an edit has taken it out of the chat. */
  rewound: boolean;
}

/** `undefined` for a chat that has had no message yet. */
export function readChat(store: Store, id: string): Promise<StoredRun | undefined> {
  return readRun(store, id).catch((error) => (codeOf(error) === 'run_not_found' ? undefined : Promise.reject(error)));
}

export const startsTask = (event: StoredEvent): event is Extract<StoredEvent, { type: 'input' }> & { from: 'task' } =>
  event.type === 'input' && event.from === 'task' && !event.parentCallId;

export function tasksOf(runId: string, events: readonly StoredEvent[]): Task[] {
  const tasks: Task[] = [];
  const shown = new ShownTasks();
  const owners = new Map<string, Task>();
  const unanswered = new Map<string, Unanswered>();
  for (const event of events) {
    const own = !event.parentCallId;
    if (own && event.type === 'rewind') shown.rewindTo(messageIdOf(event.inputId));
    if (startsTask(event)) {
      tasks.push(newTask(runId, event, tasks.length));
      shown.add(tasks.at(-1) as Task);
    }
    const task = tasks.at(-1);
    if (!task) continue;
    task.events.push(event);
    switch (event.type) {
      case 'tool_call':
        owners.set(event.callId, task);
        break;
      case 'waiting':
        unanswered.set(event.callId, event as Unanswered);
        break;
      case 'deferred':
        unanswered.set(event.callId, { ...event, reason: 'deferred' });
        break;
      case 'decision':
      case 'tool_start':
      case 'tool_result':
      case 'late_result':
        unanswered.delete(event.callId);
        if (owners.get(event.callId) !== task) owners.get(event.callId)?.events.push(event);
        break;
      case 'resume':
        if (own) task.end = undefined;
        break;
      case 'end':
        if (!own) break;
        task.end = {
          status: event.status,
          limit: event.limit,
          unanswered: event.status === 'waiting' ? [...unanswered.values()] : [],
        };
        task.ends.set(event, task.end);
    }
  }
  return tasks;
}

function newTask(runId: string, { inputId, content }: { inputId?: string; content: Block[] }, index: number): Task {
  const name = inputId ?? `input-${index + 1}`;
  const ids = { inputId, messageId: messageIdOf(name), replyId: replyIdOf(runId, name) };
  return { ...ids, content, events: [], ends: new Map(), end: undefined, rewound: false };
}

/** How a task is shown once a later one has begun. It waits for nothing any more, and cannot be tried again. */
export function supersededEnd({ end }: Task): TaskEnd {
  return !end || end.status === 'waiting' || end.status === 'failed' ? { status: 'aborted', unanswered: [] } : end;
}

/** The tasks that a page shows. A page drops an edited message and all after it, even if the model keeps them. */
class ShownTasks {
  readonly #tasks: Task[] = [];
  readonly #positions = new Map<string, number>();

  add(task: Task): void {
    this.rewindTo(task.messageId);
    this.#positions.set(task.messageId, this.#tasks.push(task) - 1);
  }

  rewindTo(messageId: string): void {
    for (const task of this.#tasks.splice(this.#positions.get(messageId) ?? Infinity)) {
      task.rewound = true;
      this.#positions.delete(task.messageId);
    }
  }
}
