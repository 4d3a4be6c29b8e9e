// One request from `useChat`. The journal is the conversation; the browser's copy only says what it has yet to see.
import type { Agent, Run } from '../agent.js';
import { invalidOption } from '../errors.js';
import { check } from '../util/rules.js';
import { type Chat, type Claim, claim } from './claim.js';
import { callsIn, copyOf } from './copy.js';
import { isOutdated, rule } from './decisions.js';
import { replyIdOf } from './ids.js';
import { place } from './inputs.js';
import { CHAT_OPTIONS, type ChatOptions, errorText } from './options.js';
import { reconnect } from './reconnect.js';
import { askOf, BadRequest, type ContinueAsk, type InputAsk } from './request.js';
import { type Opening, relay, respond } from './response.js';
import { supersededStop, type Task, tasksOf } from './tasks.js';
import { refer, unansweredOf } from './waiting.js';

const MAX_ID_LENGTH = 200;

/** Answers a request from `useChat`, given its parsed JSON body. It rejects only for bad options. */
export async function chatResponse<Output, Deps>(
  agent: Agent<Output, Deps>,
  body: unknown,
  options: ChatOptions<Output, NoInfer<Deps>> & (undefined extends Deps ? unknown : { deps: NoInfer<Deps> }),
): Promise<Response> {
  check(options, CHAT_OPTIONS, 'chatResponse()');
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
    const response = await (ask.type === 'input' ? takeInput(chat, claimed, ask) : takeAnswers(chat, claimed, ask));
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
  const run = await claimed.read();
  const events = run?.events ?? [];
  const tasks = tasksOf(id, events);
  const placed = place(ask, tasks, events, options.rewind ?? false);
  if ('repeats' in placed) {
    const task = placed.repeats;
    return retell(chat, task, task === tasks.at(-1) ? claimed.resume() : undefined, { messageId: task.replyId });
  }
  const { metadata, history } = options;
  const started = claimed.start(ask.input, { ...placed, metadata, ...(tasks.length === 0 && { history }) });
  return respond(options, { messageId: replyIdOf(id, placed.inputId) }, (page) => relay(started, page, options));
}

/** An assistant's message carries the user's answers to its calls, and asks for the task to go on. */
async function takeAnswers(chat: Chat, claimed: Claim, ask: ContinueAsk): Promise<Response | undefined> {
  const { id, options } = chat;
  const run = await claimed.read();
  const tasks = tasksOf(id, run?.events ?? []);
  const task = tasks.find(({ replyId }) => replyId === ask.messageId) ?? tasks.at(-1);
  if (!run || !task) return undefined;
  const isLatest = task === tasks.at(-1);
  const waiting = await refer(isLatest ? unansweredOf(run) : [], options);
  const { decisions, ignored, denied } = rule(callsIn(ask.parts), waiting, task.events, options.by ?? 'browser');
  const copy = copyOf(ask.parts, task.events, (call) => isOutdated(call, waiting, denied));
  return retell(chat, task, isLatest ? claimed.resume(decisions) : undefined, { copy, denied, ignored });
}

/** Sends what the journal has of a task, then what `resumed` adds. A task that a later one followed is not resumed. */
function retell({ options }: Chat, task: Task, resumed: Run<unknown> | undefined, opening: Opening): Response {
  return respond(options, opening, async (page) => {
    page.translator.catchUp(task.events);
    if (resumed) await relay(resumed, page, options);
    else page.translator.end({ ...supersededStop(task), waiting: [] });
  });
}
