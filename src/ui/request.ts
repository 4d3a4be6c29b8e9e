// What `useChat` posts. It comes from a browser, so one message is taken from it, and of the others only their ids.
import type { Block } from '../util/api.js';
import { isObject, type Json } from '../util/json.js';
import { blockOf } from './content.js';
import type { Part } from './parts.js';

const MAX_ID_LENGTH = 200;

export interface InputAsk {
  type: 'input';
  messageId: string;
  input: Block[];
  metadata: Json | undefined;
  /** It is `unknown` when a custom transport has left `trigger` out of the body. */
  intent: 'send' | 'edit' | 'regenerate' | 'unknown';
  /** The message that `regenerate` was given, if any. */
  regenerates: string | undefined;
  /** What the page shows above this message. It is `undefined` if the transport sends the message alone. */
  earlier: { id: string; isUsers: boolean }[] | undefined;
  /** The ids of what the page showed before it cut its list for this edit, if it says. */
  seen: unknown[] | undefined;
}

export type Ask =
  | InputAsk
  | { type: 'decisions'; messageId: string; parts: Part[] }
  | { type: 'withdraw'; callId: string }
  | { type: 'join' };

/** Its message is fit for the browser. */
export class Refusal extends Error {
  readonly status: number;

  constructor(message: string, status = 400) {
    super(message);
    this.status = status;
  }
}

export function askOf(body: unknown): Ask {
  if (!isObject(body)) throw new Refusal('The request must be a JSON object.');
  if (body.trigger === 'resume-stream') return { type: 'join' };
  if (body.trigger === 'withdraw') {
    if (typeof body.callId !== 'string') throw new Refusal('A withdrawal needs a callId.');
    return { type: 'withdraw', callId: body.callId };
  }
  const messages = [body.messages ?? body.message].flat().filter(isObject);
  // An answer can belong to an earlier message than the last, and the client then writes to that one.
  const named = messages.find(({ id, role }) => id && id === body.messageId && role === 'assistant');
  const message = (body.trigger !== 'regenerate-message' && named) || messages.at(-1);
  if (!message || !Array.isArray(message.parts)) throw new Refusal('The request has no message with parts.');
  const { id, role } = message;
  const parts = message.parts.filter(isObject);
  if (role === 'assistant') return { type: 'decisions', messageId: String(id), parts };
  if (role !== 'user') throw new Refusal("The last message must be the user's or the assistant's.");
  if (typeof id !== 'string' || !id || id.length > MAX_ID_LENGTH)
    throw new Refusal(`The message needs an id of 1 to ${MAX_ID_LENGTH} characters.`);
  const earlier = messages.slice(0, -1).map(({ id, role }) => ({ id: String(id), isUsers: role === 'user' }));
  return {
    type: 'input',
    messageId: id,
    input: inputOf(parts),
    metadata: (message.metadata ?? undefined) as Json | undefined,
    intent: intentOf(body, id),
    regenerates: typeof body.messageId === 'string' ? body.messageId : undefined,
    earlier: body.messages ? earlier : undefined,
    seen: Array.isArray(body.seen) ? body.seen : undefined,
  };
}

function inputOf(parts: readonly Part[]): Block[] {
  const blocks = parts.flatMap((part) => blockOf(part) ?? []);
  const refused = blocks.find((block) => typeof block === 'string');
  if (blocks.length === 0) throw new Refusal('The message is empty.');
  if (refused) throw new Refusal(refused);
  return blocks as Block[];
}

function intentOf({ trigger, messageId }: Record<string, unknown>, id: string): InputAsk['intent'] {
  if (trigger === 'regenerate-message') return 'regenerate';
  if (messageId === id) return 'edit';
  return trigger === undefined ? 'unknown' : 'send';
}
