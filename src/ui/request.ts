// What `useChat` posts. It comes from a browser, so one message is taken from it, and the rest is never read.
import type { Block } from '../util/api.js';
import { isObject } from '../util/json.js';
import { isBlank } from '../util/text.js';
import { fileBlock } from './files.js';
import { inputIdOf } from './ids.js';

export type Part = Record<string, unknown>;

export interface InputAsk {
  type: 'input';
  input: Block[];
  inputId: string;
  /** It is `unknown` when a custom transport has left `trigger` out of the body. */
  intent: 'send' | 'edit' | 'regenerate' | 'unknown';
}

export interface ContinueAsk {
  type: 'continue';
  messageId: unknown;
  parts: Part[];
}

export type Ask = { chatId: unknown } & (InputAsk | ContinueAsk | { type: 'reconnect' });

/** Its message is fit for the browser. */
export class BadRequest extends Error {}

export function askOf(body: unknown): Ask {
  if (!isObject(body)) throw new BadRequest('The request must be a JSON object.');
  const chatId = body.id;
  if (body.trigger === 'resume-stream') return { chatId, type: 'reconnect' };
  const messages = [body.messages ?? body.message].flat().filter(isObject);
  // An answer can belong to an earlier message than the last, and the client then writes to that one.
  const named = messages.find(({ id, role }) => id && id === body.messageId && role === 'assistant');
  const message = (body.trigger !== 'regenerate-message' && named) || messages.at(-1);
  if (!message || !Array.isArray(message.parts)) throw new BadRequest('The request has no message with parts.');
  const parts = message.parts.filter(isObject);
  if (message.role === 'assistant') return { chatId, type: 'continue', messageId: message.id, parts };
  if (message.role !== 'user') throw new BadRequest("The last message must be the user's or the assistant's.");
  if (typeof message.id !== 'string' || !message.id) throw new BadRequest('The message has no id.');
  const input = parts.flatMap(blocksOf);
  if (input.length === 0) throw new BadRequest('The message is empty.');
  return { chatId, type: 'input', input, inputId: inputIdOf(message.id, input), intent: intentOf(body, message.id) };
}

function intentOf({ trigger, messageId }: Record<string, unknown>, id: string): InputAsk['intent'] {
  if (trigger === 'regenerate-message') return 'regenerate';
  if (messageId === id) return 'edit';
  return trigger === undefined ? 'unknown' : 'send';
}

function blocksOf(part: Part): Block[] {
  if (part.type === 'file') {
    const block = fileBlock(part);
    if (typeof block === 'string') throw new BadRequest(block);
    return [block];
  }
  return part.type === 'text' && typeof part.text === 'string' && !isBlank(part.text)
    ? [{ type: 'text', text: part.text }]
    : [];
}
