// One request from `useChat`. The journal is the conversation; the browser's copy only says what it has yet to see.
import type { Agent, Run } from '../agent.js';
import { invalidOption } from '../errors.js';
import type { StoredEvent } from '../events.js';
import type { RunOptions } from '../options.js';
import type { Decision } from '../outcome.js';
import { readRun, type StoredRun } from '../run/read.js';
import { snapshot } from '../stores/snapshot.js';
import type { Store } from '../stores/store.js';
import { isObject } from '../util/json.js';
import { aFunction, aName, anArray, anObject, anything, check, type Rules, required } from '../util/rules.js';
import { fingerprint } from '../util/text.js';
import { type Claim, claim } from './claim.js';
import { type HeldCall, heldOf } from './held.js';
import { type Ask, askOf, BadRequest } from './request.js';
import { errorText, type Opening, respond, UI_OPTIONS, type UIOptions } from './response.js';
import type { Ending, Translator } from './translate.js';

export interface ChatOptions<Output = unknown, Deps = unknown>
  extends UIOptions,
    Pick<RunOptions<Output, Deps>, 'deps' | 'limits' | 'metadata' | 'history' | 'onEvent'> {
  /** Where chats are kept. It is used in place of the agent's own. */
  store: Store;
  /** The run's id. Put the user's id in it, since whoever names a run can read it. Default: the chat's id. */
  id?: string | undefined;
}

const OPTIONS: Rules<ChatOptions> = {
  store: required([
    'a store, such as memoryStore()',
    (value) => isObject(value) && typeof value.open === 'function' && typeof value.read === 'function',
  ]),
  id: aName,
  deps: anything,
  limits: anObject,
  metadata: anything,
  history: anArray,
  onEvent: aFunction,
  ...UI_OPTIONS,
};

const MAX_ID_LENGTH = 200;
const RESUMABLE: readonly unknown[] = ['aborted', 'interrupted', 'waiting'];

/** Answers a request from `useChat`, given its parsed JSON body. It rejects only for bad options. */
export async function chatResponse<Output, Deps>(
  agent: Agent<Output, Deps>,
  body: unknown,
  options: ChatOptions<Output, NoInfer<Deps>> & (undefined extends Deps ? unknown : { deps: NoInfer<Deps> }),
): Promise<Response> {
  check(options, OPTIONS, 'chatResponse()');
  if (body instanceof Request || body instanceof Promise) {
    throw invalidOption('chatResponse() takes the parsed body: pass await request.json().');
  }
  const refuse = (status: number, text: string | null): Response =>
    new Response(text, { status, headers: options.headers });
  let claimed: Claim | undefined;
  try {
    const ask = askOf(body);
    const id = options.id ?? ask.chatId;
    if (typeof id !== 'string' || !id || (!options.id && id.length > MAX_ID_LENGTH)) {
      throw new BadRequest(`The chat's id must be 1 to ${MAX_ID_LENGTH} characters.`);
    }
    const nothing = (): Response =>
      ask.type === 'reconnect' ? refuse(204, null) : refuse(404, 'This chat has nothing to continue.');
    if (ask.type !== 'input' && (await isIdle(options.store, id, ask))) return nothing();
    claimed = await claim(options.store, id);
    if (!claimed) return refuse(409, 'This chat is still being answered. Please try again shortly.');
    const run = await claimed.read();
    const stored = agent.with({ store: claimed.store }) as unknown as Agent<unknown>;
    const over = ask.type === 'reconnect' && !RESUMABLE.includes(run?.status);
    const reply = over ? undefined : answer(stored, id, run, ask, options as ChatOptions);
    // A run lets go by itself, unless it fails before it has opened the store.
    if (reply?.run) void reply.run.outcome.catch(claimed.release);
    else await claimed.release();
    return reply ? respond(reply.run, options, reply.opening) : nothing();
  } catch (error) {
    await claimed?.release();
    return error instanceof BadRequest ? refuse(400, error.message) : refuse(500, errorText(options, error));
  }
}

/** Every page load asks to reconnect, and to own a run is to write to its store. */
async function isIdle(store: Store, id: string, ask: Ask): Promise<boolean> {
  const found = await store.read(id);
  if (found?.held) return false;
  if (!found || found.entries.length === 0) return true;
  if (ask.type !== 'reconnect') return false;
  return !RESUMABLE.includes((await readRun(snapshot(found.entries), id)).status);
}

function answer(
  agent: Agent<unknown>,
  id: string,
  run: StoredRun | undefined,
  ask: Ask,
  options: ChatOptions,
): { run: Run<unknown> | undefined; opening: Opening } | undefined {
  const { deps, limits, onEvent, metadata, history } = options;
  const tasks = tasksOf(run?.events ?? []);
  const task = taskFor(ask, tasks, id);
  if (!run || !task) {
    if (ask.type !== 'input') return undefined;
    const { input, inputId } = ask;
    const started = agent.start(input, { id, inputId, deps, limits, onEvent, metadata, ...(!run && { history }) });
    return { run: started, opening: { messageId: replyId(id, inputId) } };
  }

  const held = ask.type === 'continue' ? heldOf(ask.parts, task.events) : undefined;
  const later = tasks.slice(tasks.indexOf(task) + 1).flatMap(({ events }) => events);
  const decisions = decisionsOf(held?.calls ?? [], run);
  // A task that a later one has replaced is only told again. Its open calls were answered as that one began.
  const resumed: Run<unknown> | undefined =
    later.length > 0 ? undefined : agent.start({ resume: id }, { decisions, deps, limits, onEvent });
  const begin = (translator: Translator): void => {
    translator.catchUp([...task.events, ...later.filter(({ type }) => type === 'tool_result')]);
    if (!resumed) translator.end(endingOf(task));
  };
  const messageId = held ? undefined : replyId(id, task.inputId);
  return { run: resumed, opening: { held, denied: deniedOf(run, decisions), messageId, begin } };
}

interface Task {
  inputId: string | undefined;
  events: StoredEvent[];
}

function tasksOf(events: readonly StoredEvent[]): Task[] {
  const tasks: Task[] = [];
  for (const event of events) {
    if (event.type === 'input' && event.from === 'task' && !event.parentCallId)
      tasks.push({ inputId: event.inputId, events: [] });
    tasks.at(-1)?.events.push(event);
  }
  return tasks;
}

/** How a task that a later one has replaced is told. It waits for nothing any more, and cannot be tried again. */
function endingOf({ events }: Task): Ending {
  const last = events.findLast(({ type, parentCallId }) => !parentCallId && (type === 'end' || type === 'resume'));
  if (last?.type !== 'end' || last.status === 'waiting' || last.status === 'failed') return { status: 'aborted' };
  return { status: last.status, limit: last.limit };
}

/** `undefined` for an input that is new. */
function taskFor(ask: Ask, tasks: readonly Task[], id: string): Task | undefined {
  if (ask.type === 'input') return tasks.find(({ inputId }) => inputId === ask.inputId);
  const messageId = ask.type === 'continue' ? ask.messageId : undefined;
  return tasks.find(({ inputId }) => replyId(id, inputId) === messageId) ?? tasks.at(-1);
}

/** The same on every delivery, so that a reply told again replaces the browser's copy of it. */
const replyId = (id: string, inputId = ''): string => `reply-${fingerprint(JSON.stringify([id, inputId]))}`;

/** Yes or no to a call that waits for one, and nothing else: a browser cannot edit an input, or supply a result. */
function decisionsOf(calls: readonly HeldCall[], { pending }: StoredRun): Record<string, Decision> {
  const asked = new Set(pending.filter(({ reason }) => reason === 'approval').map(({ callId }) => callId));
  const decisions = calls.flatMap(({ callId, state, answer }): [string, Decision][] => {
    if (!answer || state !== 'approval-responded' || !asked.has(callId)) return [];
    return [[callId, answer.approved ? { type: 'approve' } : { type: 'deny', reason: answer.reason }]];
  });
  return Object.fromEntries(decisions);
}

function deniedOf({ events }: StoredRun, decisions: Record<string, Decision>): Set<string> {
  const before = events.flatMap((event) =>
    event.type === 'decision' && event.decision === 'deny' ? event.callId : [],
  );
  return new Set([...before, ...Object.keys(decisions).filter((callId) => decisions[callId]?.type === 'deny')]);
}
