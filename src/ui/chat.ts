// One request from `useChat`. The journal is the conversation; the browser's copy only says what it has yet to see.
import type { Agent } from '../agent.js';
import { invalidOption } from '../errors.js';
import type { Decision } from '../outcome.js';
import { check } from '../util/rules.js';
import type { TaskName } from '../view/excerpt.js';
import { type RunView, readView } from '../view/read.js';
import type { Task } from '../view/tasks.js';
import { unreadIn } from './content.js';
import { callsIn, copyOf } from './copy.js';
import { isOutdated, vetDecisions, vetWithdrawal } from './decisions.js';
import { join, Reply } from './follow.js';
import { isReplyId, replyIdOf } from './ids.js';
import { CHAT_OPTIONS, type ChatOptions, errorText } from './options.js';
import { place } from './placement.js';
import { type Ask, askOf, type InputAsk, Refusal } from './request.js';
import { type Answer, respond } from './response.js';
import { type Chat, type RemoteAgent, runnerFor, type Started, type Turn } from './runner.js';
import { earlierWrites, openingOf } from './stored.js';
import type { Opening } from './translate.js';
import { isKept, refer, stillWaiting, unansweredOf } from './waiting.js';

/** A request that has waited this long for its turn begins its response, which shows whether its page is still there. */
const BEGIN_AFTER_MS = 1000;

/**
 * Answers a request from `useChat`, given its parsed JSON body. It rejects only for bad options. With a `temporalClient`
 * in the place of an agent, the chat's tasks run on Temporal's workers.
 */
export async function chatResponse<Output, Deps>(
  agent: Agent<Output, Deps> | RemoteAgent,
  body: unknown,
  options: ChatOptions<Output, NoInfer<Deps>> & (undefined extends Deps ? unknown : { deps: NoInfer<Deps> }),
): Promise<Response> {
  check(options, CHAT_OPTIONS, 'chatResponse()');
  if (body instanceof Request || body instanceof Promise)
    throw invalidOption('chatResponse() takes the parsed body: pass await request.json().');
  const given = options as ChatOptions;
  const runner = runnerFor(agent, given);
  const buffer = given.buffer ?? (runner.judgesAnswers || undefined);
  const chat = { id: given.id, runner, options: { ...given, buffer } };
  const headers = new Headers(options.headers);
  try {
    const ask = askOf(body);
    const answer = await (ask.type === 'join' ? join(chat) : inTurn(chat, ask));
    return answer ? respond(chat.options, answer) : new Response(null, { status: 204, headers });
  } catch (error) {
    return new Response(errorText(options, error), { status: error instanceof Refusal ? error.status : 500, headers });
  }
}

type Command = Exclude<Ask, { type: 'join' }>;

/** Waits for as long as the request lives, behind those that came before it. */
async function inTurn(chat: Chat, ask: Command): Promise<Answer> {
  const leaving = new AbortController();
  const preparing = chat.runner.takeTurn(leaving.signal).then(async (turn): Promise<Answer> => {
    if (!turn) return async () => {};
    const answer = await prepare(chat, turn, ask).catch((error) => turn.release().then(() => Promise.reject(error)));
    return (page) => answer(page).finally(turn.release);
  });
  const whenReady: Answer = async (page) => {
    page.onGone(() => leaving.abort());
    await (await preparing)(page);
  };
  let timer: ReturnType<typeof setTimeout> | undefined;
  const late = new Promise<Answer>((begin) => {
    timer = setTimeout(begin, BEGIN_AFTER_MS, whenReady);
  });
  return Promise.race([preparing, late]).finally(() => clearTimeout(timer));
}

function prepare(chat: Chat, turn: Turn, ask: Command): Promise<Answer> {
  if (ask.type === 'input') return takeInput(chat, turn, ask);
  return ask.type === 'withdraw' ? takeWithdrawal(chat, turn, ask.callId) : takeDecisions(chat, turn, ask);
}

/** A user's message starts a task, unless it has been delivered before. */
async function takeInput(chat: Chat, turn: Turn, ask: InputAsk): Promise<Answer> {
  const { options } = chat;
  const placed = await place(chat, turn, ask);
  if ('repeats' in placed) {
    const { view, repeats: task } = placed;
    const keepsStop = ask.intent === 'send' || ask.intent === 'unknown';
    return carryOn(chat, turn, view, task, await openingOf(view, task, options), { keepsStop });
  }
  const { view, inputId, replaces, unsent, mayLackMessages } = placed;
  // A call that was about to wait when its task was stopped has never been shown as waiting, so it is declined.
  const waits = view?.tasks.at(-1)?.end?.status === 'waiting';
  const approvals = turn.pending.filter((call) => call.reason === 'approval' && (waits || isKept(call)));
  const kept = (await refer(approvals, options)).flatMap(({ callId, referred }) => (referred ? callId : []));
  const parts = [...unreadIn(ask.input), ...(view && replaces ? earlierWrites(view, replaces.previous) : [])];
  if (unsent.length > 0) parts.push({ type: 'data-unsent', id: 'unsent', data: { messageIds: unsent } });
  if (mayLackMessages) parts.push({ type: 'data-unseen', data: {}, transient: true });
  const run = {
    inputId,
    replaces: replaces?.inputId,
    data: ask.metadata,
    metadata: options.metadata,
    history: view ? undefined : options.history,
    waiting: kept.length > 0 ? kept : undefined,
  };
  if (replaces && run.replaces === undefined)
    throw new Refusal('That message was not sent from a chat, so it cannot be edited or answered again.');
  return async (page) => new Reply(chat, page, view, inputId, { parts }).relay(turn.start(ask.input, run));
}

/** An assistant's message carries the user's decisions on its calls, and asks for the task to go on. */
async function takeDecisions(chat: Chat, turn: Turn, ask: Command & { type: 'decisions' }): Promise<Answer> {
  const { id, options } = chat;
  const isAnswered = (task: TaskName): boolean => replyIdOf(id, task) === ask.messageId;
  const view = await readView(options.store, id, {
    last: 1,
    before: isReplyId(ask.messageId) ? isAnswered : undefined,
  });
  const task = view?.tasks.findLast(isAnswered) ?? view?.tasks.at(-1);
  if (!view || !task) throw new Refusal('This chat has nothing to continue.', 404);
  const calls = callsIn(ask.parts);
  const open = task === view.tasks.at(-1) ? unansweredOf(view.run) : stillWaiting(view, task);
  const waiting = await refer(open, options);
  const { decisions, ignored, denied } = vetDecisions(calls, waiting, task.events, options.by ?? 'browser');
  const copy = copyOf(ask.parts, task.events, (call) => isOutdated(call, waiting, denied));
  return carryOn(chat, turn, view, task, { copy, denied, ignored }, { decisions, keepsStop: ignored.length > 0 });
}

/** The user takes back a call that waits for approval. The response has that call's reply from its start. */
async function takeWithdrawal(chat: Chat, turn: Turn, callId: string): Promise<Answer> {
  const { id, options } = chat;
  const callerIn = (view: RunView | undefined): Task | undefined =>
    view?.tasks.find(({ events }) => events.some((event) => event.type === 'tool_call' && event.callId === callId));
  let view = await readView(options.store, id, { last: 1 });
  if (!callerIn(view)) view = await readView(options.store, id);
  const task = callerIn(view);
  if (!view || !task) throw new Refusal('This chat has no such call.', 404);
  const { decisions, ...vetted } = vetWithdrawal(callId, view.run.pending, task.events, options.by ?? 'browser');
  const opening = { ...(await openingOf(view, task, options)), ...vetted };
  return carryOn(chat, turn, view, task, opening, { decisions, onlyDecides: true });
}

interface How {
  decisions?: Record<string, Decision>;
  keepsStop?: boolean;
  /** With no decision that counts, the task is left as it is. */
  onlyDecides?: boolean;
}

/** Sends what the journal has of a task, and then what resuming the run adds to it. */
function carryOn(chat: Chat, turn: Turn, view: RunView, task: Task, opening: Opening, how: How): Answer {
  const latest = view.tasks.at(-1);
  const decides = Object.keys(how.decisions ?? {}).length > 0;
  // A decision is about its call, and is no request to go on with an answer that was stopped.
  const resume = (): Started => turn.resume({ ...how, keepsStop: decides || how.keepsStop, inputId: latest?.inputId });
  return async (page) => {
    const reply = new Reply(chat, page, view, task, opening);
    if (task === latest && (decides || !how.onlyDecides)) return reply.relay(resume());
    if (decides) await resume().outcome.then(() => reply.update());
    await reply.end();
  };
}
