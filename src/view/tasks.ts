// A run's events, task by task.
import type { StoredEvent } from '../events.js';
import type { Deferred, LimitName, Pending, Status } from '../outcome.js';
import type { Block } from '../util/api.js';
import type { Json } from '../util/json.js';
import type { TaskName } from './excerpt.js';

export type EventOf<Type extends StoredEvent['type']> = Extract<StoredEvent, { type: Type }>;

export interface Task extends TaskName {
  content: Block[];
  metadata: Json | undefined;
  /** Its own events, then the decisions and results that its calls were given during later tasks. */
  events: StoredEvent[];
  /** Each time that it ended, by its `end` event. */
  ends: Map<StoredEvent, TaskEnd>;
  /** The latest of those. It is absent while the task runs, and if its process died. */
  end: TaskEnd | undefined;
  /** The task before it in the model's history. After an edit, that is not the one that came before it. */
  previous: Task | undefined;
  /** An edit has taken it out of the model's history. */
  undone: boolean;
}

/** A point at which a task ended. It may have been carried on afterwards. */
export interface TaskEnd {
  status: Status;
  limit?: LimitName | undefined;
  /** The calls that it waited for. */
  unanswered: (Pending | (Deferred & { reason: 'deferred' }))[];
}

export const startsTask = (event: StoredEvent): event is EventOf<'input'> & { from: 'task' } =>
  event.type === 'input' && event.from === 'task' && !event.parentCallId;

export class TaskList {
  readonly tasks: Task[] = [];
  readonly #byInputId = new Map<string, Task>();
  readonly #byCallId = new Map<string, Task>();
  readonly #firstNumber: number;
  /** The input that the next task replaces. */
  #replaced: string | undefined;

  constructor(firstNumber: number) {
    this.#firstNumber = firstNumber;
  }

  /** `waiting` gives the calls that the fold has left waiting. */
  add(event: StoredEvent, waiting: () => TaskEnd['unanswered']): void {
    const isOwn = !event.parentCallId;
    if (startsTask(event)) this.#begin(event);
    const task = this.tasks.at(-1);
    if (event.type === 'rewind') this.#replaced = event.inputId;
    if (!task) return;
    task.events.push(event);
    switch (event.type) {
      case 'tool_call':
        this.#byCallId.set(event.callId, task);
        break;
      case 'decision':
      case 'tool_start':
      case 'tool_result':
      case 'late_result': {
        const caller = this.#byCallId.get(event.callId);
        if (caller !== task) caller?.events.push(event);
        break;
      }
      case 'resume':
        if (isOwn) task.end = undefined;
        break;
      case 'end':
        if (!isOwn) break;
        task.end = {
          status: event.status,
          limit: event.limit,
          unanswered: event.status === 'waiting' ? waiting() : [],
        };
        task.ends.set(event, task.end);
    }
  }

  #begin({ inputId, content, metadata }: EventOf<'input'>): void {
    const { tasks } = this;
    const latest = tasks.at(-1);
    const previous = this.#replaced === undefined ? latest : this.#byInputId.get(this.#replaced)?.previous;
    this.#replaced = undefined;
    followEdit(latest, previous);
    const name = { number: this.#firstNumber + tasks.length, inputId };
    const task = { ...name, content, metadata, events: [], ends: new Map(), end: undefined, previous, undone: false };
    tasks.push(task);
    if (inputId !== undefined) this.#byInputId.set(inputId, task);
  }
}

interface Link {
  previous: Link | undefined;
  undone: boolean;
}

/** The history that ended in `from` now ends in `to`. If an earlier edit had undone `to`, that brings it back. */
export function followEdit(from: Link | undefined, to: Link | undefined): void {
  let shared = to;
  for (; shared?.undone; shared = shared.previous) shared.undone = false;
  for (let task = from; task && task !== shared; task = task.previous) task.undone = true;
}
