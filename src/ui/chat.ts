// One request from `useChat`. The journal is the conversation; the browser's copy only says what it has yet to see.
import type { Agent, Run } from '../agent.js';
import { invalidOption } from '../errors.js';
import { check } from '../util/rules.js';
import { type Chat, type Claim, claim } from './claim.js';
import { callsIn, copyOf } from './copy.js';
import { isOutdated, vetDecisions } from './decisions.js';
import { earlierEndings } from './endings.js';
import { replyIdOf } from './ids.js';
import { isPlainlyNew, place } from './inputs.js';
import { CHAT_OPTIONS, type ChatOptions, errorText } from './options.js';
import { reconnect } from './reconnect.js';
import { relayChat } from './relay.js';
import { checkRemoteOptions, isRemote, type RemoteAgent, type RemoteTask } from './remote.js';
import { askOf, BadRequest, type ContinueAsk, type InputAsk } from './request.js';
import { type Opening, respond } from './response.js';
import { readChat, supersededEnd, type Task, tasksOf } from './tasks.js';
import { overdueOf, refer, unansweredOf } from './waiting.js';

const MAX_ID_LENGTH = 200;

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
  if (isRemote(agent)) checkRemoteOptions(options);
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
    const chat = { agent, id, options } as unknown as Chat;
    if (ask.type === 'reconnect') return (await reconnect(chat)) ?? refuse(204, null);
    claimed = await claim(chat);
    if (!claimed) return refuse(409, 'This chat is still being answered. Please try again shortly.');
    const response = await (ask.type === 'input' ? takeInput(chat, claimed, ask) : takeDecisions(chat, claimed, ask));
    return response ?? refuse(404, 'This chat has nothing to continue.');
  } catch (error) {
    return error instanceof BadRequest ? refuse(400, error.message) : refuse(500, errorText(options, error));
  } finally {
    await claimed?.release();
  }
}

/** A user's message starts a task, unless it has been delivered before. */
async function takeInput(chat: Chat, claimed: Claim, ask: InputAsk): Promise<Response> {
  const { id, options } = chat;
  const { metadata, history, rewind = false } = options;
  const inputIds = await claimed.inputIds();
  // Most messages are new, and then the cost of a request does not grow with the chat.
  const run = isPlainlyNew(ask, inputIds ?? []) ? undefined : await claimed.read();
  const tasks = tasksOf(id, run?.events ?? []);
  const placed = place(ask, tasks, run?.events ?? [], rewind);
  if ('repeats' in placed) {
    const task = placed.repeats;
    // A request that is delivered twice must not undo a Stop that came between the two.
    const carriesOn = task === tasks.at(-1) && (!run?.stopped || ask.intent === 'regenerate' || ask.intent === 'edit');
    const opening = { messageId: task.replyId, endings: await earlierEndings(task, options) };
    return carriesOn ? resume(chat, task, claimed.resume(), opening) : resend(chat, task, opening);
  }
  const started = claimed.start(ask.input, { ...placed, metadata, ...(!inputIds && { history }) });
  return respond(options, { messageId: replyIdOf(id, placed.inputId) }, (page) => relayChat(chat, started, page));
}

/** An assistant's message carries the user's decisions on its calls, and asks for the task to go on. */
async function takeDecisions(chat: Chat, claimed: Claim, ask: ContinueAsk): Promise<Response | undefined> {
  const { id, options } = chat;
  const run = await claimed.read();
  const tasks = tasksOf(id, run?.events ?? []);
  let task = tasks.find(({ replyId }) => replyId === ask.messageId) ?? tasks.at(-1);
  if (!run || !task) return undefined;
  const isLatest = task === tasks.at(-1);
  const calls = callsIn(ask.parts);
  const waiting = await refer(isLatest ? unansweredOf(run) : overdueOf(run, task.events, calls), options);
  const { decisions, ignored, denied } = vetDecisions(calls, waiting, task.events, options.by ?? 'browser');
  const copy = copyOf(ask.parts, task.events, (call) => isOutdated(call, waiting, denied));
  const opening = { copy, denied, ignored };
  if (isLatest) return resume(chat, task, claimed.resume(decisions), opening);

  if (Object.keys(decisions).length > 0) {
    await claimed.resume(decisions).outcome;
    task = tasksOf(id, (await readChat(options.store, id))?.events ?? [])[tasks.indexOf(task)] ?? task;
  }
  return resend(chat, task, opening);
}

/** Sends what the journal has of the latest task, then what `resumed` adds to it. */
function resume(chat: Chat, task: Task, resumed: Run<unknown> | RemoteTask, opening: Opening): Response {
  return respond(chat.options, opening, (page) => {
    page.translator.catchUp(task.events);
    return relayChat(chat, resumed, page, task.events);
  });
}

/** Sends what the journal has of a task that does not go on, because it was stopped or a later one has begun. */
function resend({ options }: Chat, task: Task, opening: Opening): Response {
  return respond(options, opening, async ({ translator }) => {
    translator.catchUp(task.events);
    translator.end({ ...supersededEnd(task), waiting: [] });
  });
}
