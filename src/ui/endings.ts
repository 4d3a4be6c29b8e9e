// The times that a task ended and was then carried on. Some of them left a mark on its message.
import type { StoredEvent } from '../events.js';
import type { ViewOptions } from './options.js';
import type { Task } from './tasks.js';
import type { Ending } from './translate.js';
import { refer } from './waiting.js';

/** By their `end` events. `last` is the ending that the caller will show itself. */
export async function earlierEndings(
  task: Task,
  options: ViewOptions,
  last = task.end,
): Promise<Map<StoredEvent, Ending>> {
  const endings = new Map<StoredEvent, Ending>();
  for (const [event, end] of task.ends) {
    const { status, limit, unanswered } = end;
    if (end !== last && (status === 'waiting' || status === 'limit'))
      endings.set(event, { status, limit, waiting: await refer(unanswered, options) });
  }
  return endings;
}
