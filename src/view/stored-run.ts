// How a stored run stands, as its state tells it.
import type { ErrorCode } from '../errors.js';
import type { StoredEvent } from '../events.js';
import { openBatchOf } from '../loop/batch/ticket.js';
import { isInDoubt } from '../loop/call.js';
import type { Entry } from '../loop/entries.js';
import { sourceOf } from '../loop/events.js';
import { withoutTools } from '../loop/fold/setup.js';
import { isStopped, listingOf, type Owner, statusOf } from '../loop/standing.js';
import { type Call, openCalls, type State, type Thread, treeOf } from '../loop/state.js';
import { answerOf, deferredOf, overdueOf, pendingFor, pendingOf, transcriptOf } from '../loop/views.js';
import type { Deferred, FinalCall, LimitName, Pending, Status, Usage } from '../outcome.js';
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
  /** The `name` of the agent that it belongs to. */
  agent?: string;
  /** That of all its tasks, merged. */
  metadata?: Json;
  /** In milliseconds since 1970. */
  createdAt: number;
  updatedAt: number;
  /** The text of the input. */
  task: string;
  /** The last answer. With `hooks.beforeFinish`, it is empty unless that hook passed it. */
  text: string;
  stopReason: StopReason | null;
  limit?: LimitName;
  /** The API's reason, where the status is `refused` and it gave one. */
  stopDetails?: StopDetails;
  error?: { code: ErrorCode; message: string };
  /** The call that completed the task, with its input as the model wrote it. */
  final?: FinalCall;
  /** The calls that need a decision. A write that a crash or a stop cut off is here at once, as `unknown_outcome`. */
  pending: Pending[];
  /** The calls whose results the task waits for. */
  deferred: Deferred[];
  /** Deferred calls that the conversation has moved on from. Each still takes a result. */
  overdue: Omit<Deferred, 'data'>[];
  /** The Message Batch that holds the task's turn. */
  batch?: { id: string };
  setups: StoredSetup[];
  /** The names of the hand-offs that lead from the first agent to the one in charge. Absent while that is the first. */
  handoffs?: string[];
  /** What the model would see next, so older rounds may be a summary. `events` has them all. */
  messages: Message[];
  usage: Usage;
  events: StoredEvent[];
}

/** All that a run's present state tells, without its past. */
export type RunState = Omit<StoredRun, 'events' | 'setups'>;

/** The part of that which needs only the run's latest tasks. */
export type Standing = Omit<RunState, 'agent' | 'metadata' | 'createdAt' | 'handoffs' | 'messages'>;

export function runStateOf(id: string, state: State, owner: Owner): RunState {
  const { root, header } = state;
  const { end, turn, brief, course } = root.task;
  const { status: listed, updatedAt, metadata, usage } = listingOf(state);
  const status = statusOf(listed, owner);
  const stopDetails = end?.status === 'refused' ? turn.reply?.stopDetails : undefined;
  const batch = openBatchOf(root.task);
  const final = end?.status === 'completed' ? course.final : undefined;
  return {
    id,
    status,
    ...(isStopped(state, owner) && { stopped: true }),
    ...defined({ agent: state.agent?.name, batch, metadata, limit: end?.limit, error: end?.error, stopDetails, final }),
    ...(root.handoffs.length > 0 && { handoffs: root.handoffs }),
    createdAt: header?.createdAt ?? updatedAt,
    updatedAt,
    task: textOf(brief.input, '\n'),
    text: answerOf(root.task),
    stopReason: turn.reply?.stop ?? null,
    pending: status === 'running' ? pendingOf(root, state.overdue) : pendingOnceStopped(state),
    deferred: deferredOf(root),
    overdue: overdueOf(state),
    messages: transcriptOf(root),
    usage,
  };
}

/** The calls that may or may not have had their effect, given that no process is working on them. */
export const callsInDoubt = (root: Thread): Call[] =>
  treeOf(root)
    .flatMap(openCalls)
    .filter(({ state }) => isInDoubt(state));

/** The loop asks about a write that was cut off only once it is resumed. It repeats an idempotent call unasked. */
function pendingOnceStopped({ root, overdue, updatedAt }: State): Pending[] {
  const asked = pendingOf(root, overdue);
  const ids = new Set(asked.map(({ callId }) => callId));
  const unasked = callsInDoubt(root).filter(
    ({ id, state }) => !ids.has(id) && !('effect' in state && state.effect === 'idempotent'),
  );
  return [
    ...unasked.map((call) => ({ ...pendingFor(call, 'unknown_outcome'), since: call.wait?.since ?? updatedAt })),
    ...asked,
  ];
}

export function setupOf(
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
