// A run's events as a chat: each task is a user's message and the assistant's reply.
import type { LimitName, Status } from '../outcome.js';
import { readRun, type StoredRun } from '../run/read.js';
import { codeOf } from '../stores/failures.js';
import type { Store } from '../stores/store.js';
import type { Block } from '../util/api.js';
import { messageIdOf, replyIdOf } from './ids.js';
import type { Stored as StoredEvent } from './next.js';
import type { Unanswered } from './waiting.js';

/** A point at which a task stopped. It may have been carried on afterwards. */
export interface Stop {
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
  /** Its own, then the results that its calls were given during later tasks. */
  events: StoredEvent[];
  /** By their `end` events. */
  stops: Map<StoredEvent, Stop>;
  /** Absent while it runs, and if its process died. */
  stop: Stop | undefined;
  /** Whether an edit has taken it out of the chat. */
  rewound: boolean;
}

/** `undefined` for a chat that has had no message yet. */
export function readChat(store: Store, id: string): Promise<StoredRun | undefined> {
  return readRun(store, id).catch((error) => (codeOf(error) === 'run_not_found' ? undefined : Promise.reject(error)));
}

export function tasksOf(runId: string, events: readonly StoredEvent[]): Task[] {
  const tasks: Task[] = [];
  const chat = new Standing();
  const owners = new Map<string, Task>();
  const unanswered = new Map<string, Unanswered>();
  for (const event of events) {
    const own = !event.parentCallId;
    if (own && event.type === 'rewind') chat.rewindTo(messageIdOf(event.inputId));
    if (own && event.type === 'input' && event.from === 'task') {
      tasks.push(newTask(runId, event, tasks.length));
      chat.add(tasks.at(-1) as Task);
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
        if (own) task.stop = undefined;
        break;
      case 'end':
        if (!own) break;
        task.stop = {
          status: event.status,
          limit: event.limit,
          unanswered: event.status === 'waiting' ? [...unanswered.values()] : [],
        };
        task.stops.set(event, task.stop);
    }
  }
  return tasks;
}

function newTask(runId: string, { inputId, content }: { inputId?: string; content: Block[] }, index: number): Task {
  const name = inputId ?? `input-${index + 1}`;
  const ids = { inputId, messageId: messageIdOf(name), replyId: replyIdOf(runId, name) };
  return { ...ids, content, events: [], stops: new Map(), stop: undefined, rewound: false };
}

/** How a task is shown once a later one has begun. It waits for nothing any more, and cannot be tried again. */
export function supersededStop({ stop }: Task): Stop {
  return !stop || stop.status === 'waiting' || stop.status === 'failed' ? { status: 'aborted', unanswered: [] } : stop;
}

/** The tasks that the page has. It drops a message that is edited, and all after it, even if the model keeps them. */
class Standing {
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
