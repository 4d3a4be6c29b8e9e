import type { ErrorCode } from '../errors.js';
import type { StoredEvent } from '../events.js';
import { eventsOf } from '../loop/events.js';
import { pendingOf, transcriptOf, usageOf } from '../loop/views.js';
import type { LimitName, Pending, Status, Usage } from '../outcome.js';
import type { Store } from '../stores/store.js';
import { type Message, type StopDetails, type StopReason, textOf } from '../util/api.js';
import { defined, type Json } from '../util/json.js';
import { decode, notFound, replay } from './codec.js';

/** A stored run as it stands. All but `metadata`, `createdAt`, `messages` and `events` is of its latest task. */
export interface StoredRun {
  id: string;
  /** An unfinished task is `running` while a live process owns it, and else `interrupted`. */
  status: Status | 'running' | 'interrupted';
  /** As given with the first task. */
  metadata?: Json;
  /** In milliseconds since 1970. */
  createdAt: number;
  updatedAt: number;
  /** The text of the input. */
  task: string;
  text: string;
  stopReason: StopReason | null;
  limit?: LimitName;
  /** The API's reason, where the status is `refused` and it gave one. */
  stopDetails?: StopDetails;
  error?: { code: ErrorCode; message: string };
  pending: Pending[];
  /** What the model would see next, so older rounds may be a summary. `events` has them all. */
  messages: Message[];
  usage: Usage;
  events: StoredEvent[];
}

/** Reads a run without owning or advancing it. Rejects with `run_not_found` if the store has none of that id. */
export async function readRun(store: Store, id: string): Promise<StoredRun> {
  const stored = await store.read(id);
  const entries = decode(id, stored?.entries ?? []);
  const [first, last] = [entries[0], entries.at(-1)];
  if (!stored || first?.type !== 'run' || !last) throw notFound(id);
  const events: StoredEvent[] = [];
  const { root } = replay(id, entries, (entry, thread) => events.push(...eventsOf(entry, thread, id)));
  const { task } = root;
  const stopDetails = task.end?.status === 'refused' ? task.reply?.stopDetails : undefined;
  return {
    id,
    status: task.end?.status ?? (stored.held ? 'running' : 'interrupted'),
    ...defined({ metadata: first.metadata, limit: task.end?.limit, error: task.end?.error, stopDetails }),
    createdAt: first.at,
    updatedAt: last.at,
    task: textOf(task.input, '\n'),
    text: task.text,
    stopReason: task.reply?.stop ?? null,
    pending: pendingOf(root),
    messages: transcriptOf(root),
    usage: usageOf(task),
    events,
  };
}
