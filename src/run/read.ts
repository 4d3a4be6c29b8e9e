import type { ErrorCode } from '../errors.js';
import type { StoredEvent } from '../events.js';
import { decode, notFound, replay } from '../journal/codec.js';
import { look } from '../journal/look.js';
import type { Entry } from '../loop/entries.js';
import { eventsOf, sourceOf } from '../loop/events.js';
import { takingEffect } from '../loop/rejections/trial.js';
import { withoutTools } from '../loop/setup-fold.js';
import { isStopped, listingOf, type Owner, statusOf } from '../loop/standing.js';
import { newState, type State, type Thread } from '../loop/state.js';
import { deferredOf, overdueOf, pendingOf, transcriptOf } from '../loop/views.js';
import type { Deferred, FinalCall, LimitName, Pending, Status, Usage } from '../outcome.js';
import type { Store } from '../stores/store.js';
import {
  type Message,
  type StopDetails,
  type StopReason,
  type TextBlock,
  type ToolDefinition,
  textOf,
} from '../util/api.js';
import { defined, type Json } from '../util/json.js';

/** What the model was given, from `at` until the next setup of the same agent. */
export interface StoredSetup {
  runId: string;
  parentCallId?: string;
  at: number;
  model: string;
  /** Both are absent for turns that the first release ran, since it did not store them. */
  system?: string | TextBlock[];
  tools?: ToolDefinition[];
  /** The model heard of the change in a system message, which kept the cache and its thinking. */
  appended: boolean;
}

/** A stored run as it stands. `metadata`, `createdAt`, `messages`, `events` and `setups` cover all its tasks. */
export interface StoredRun {
  id: string;
  /** An unfinished task is `running` while a live process owns it, and else `interrupted`. */
  status: Status | 'running' | 'interrupted';
  /** `stopRun` stopped the task, and nothing has resumed it since. Once no process holds it, it is not `interrupted`. */
  stopped?: true;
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
  /** The call that completed the task, with its input as the model wrote it. */
  final?: FinalCall;
  pending: Pending[];
  /** The calls that the task waits for. `readRun` always gives this, and the next two. */
  deferred?: Deferred[];
  /** Deferred calls that the conversation has moved on from. Each still takes a result. */
  overdue?: Omit<Deferred, 'data'>[];
  setups?: StoredSetup[];
  /** The names of the hand-offs that lead from the first agent to the one in charge. Absent while that is the first. */
  handoffs?: string[];
  /** What the model would see next, so older rounds may be a summary. `events` has them all. */
  messages: Message[];
  usage: Usage;
  events: StoredEvent[];
}

/** All that a run's present state tells, without its past. */
export type RunState = Omit<StoredRun, 'events' | 'setups'> & Required<Pick<StoredRun, 'deferred' | 'overdue'>>;

/** Reads a run without owning or advancing it. Rejects with `run_not_found` if the store has none of that id. */
export async function readRun(
  store: Store,
  id: string,
): Promise<StoredRun & Required<Pick<StoredRun, 'deferred' | 'overdue' | 'setups'>>> {
  const stored = await store.read(id);
  const state = newState();
  const events: StoredEvent[] = [];
  const setups: StoredSetup[] = [];
  replay(id, state, decode(id, stored?.entries ?? []), {
    before(entry, thread) {
      events.push(...eventsOf(entry, thread, state, id));
      for (const each of takingEffect(entry, thread))
        if (each.type === 'setup') setups.push(setupOf(each, thread, state, id));
    },
  });
  if (!stored || !state.header) throw notFound(id);
  return { ...viewOf(id, state, stored), events, setups };
}

/** As `readRun`, but from the run's checkpoint, and so as quick for an old chat as for a new one. */
export async function peekRun(store: Store, id: string): Promise<RunState | undefined> {
  const run = await look(store, id);
  return run && viewOf(id, run.state, run.owner);
}

function viewOf(id: string, state: State, owner: Owner): RunState {
  const { root, header } = state;
  const { end, turn, brief, course } = root.task;
  const { status, updatedAt, metadata, usage } = listingOf(state);
  const stopDetails = end?.status === 'refused' ? turn.reply?.stopDetails : undefined;
  const final = end?.status === 'completed' ? course.final : undefined;
  return {
    id,
    status: statusOf(status, owner),
    ...(isStopped(state, owner) && { stopped: true }),
    ...defined({ metadata, limit: end?.limit, error: end?.error, stopDetails, final }),
    ...(root.handoffs.length > 0 && { handoffs: root.handoffs }),
    createdAt: header?.createdAt ?? updatedAt,
    updatedAt,
    task: textOf(brief.input, '\n'),
    text: turn.text,
    stopReason: turn.reply?.stop ?? null,
    pending: pendingOf(root),
    deferred: deferredOf(root),
    overdue: overdueOf(state),
    messages: transcriptOf(root),
    usage,
  };
}

function setupOf(
  { at, model, prefix, prompt, off = [], change }: Entry<'setup'>,
  thread: Thread,
  state: State,
  id: string,
): StoredSetup {
  const whole = prompt ?? state.prompts.get(prefix);
  return {
    ...sourceOf(thread, id),
    at,
    model,
    ...defined(whole && withoutTools(whole, off)),
    appended: change !== undefined,
  };
}
