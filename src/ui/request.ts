// What `useChat` posts. It comes from a browser, so nothing in it is believed but the user's words and approvals.
import type { Block } from '../util/api.js';
import { isObject } from '../util/json.js';
import { clip, fingerprint, isBlank } from '../util/text.js';

export type Part = Record<string, unknown>;

export type Ask = { chatId: unknown } & (
  | { type: 'input'; input: Block[]; inputId: string }
  | { type: 'continue'; messageId: unknown; parts: Part[] }
  | { type: 'reconnect' }
);

/** Its message is fit for the browser. */
export class BadRequest extends Error {}

const IMAGE = /^image\/(jpeg|png|gif|webp)$/;

export function askOf(body: unknown): Ask {
  if (!isObject(body)) throw new BadRequest('The request must be a JSON object.');
  const chatId = body.id;
  if (body.trigger === 'resume-stream') return { chatId, type: 'reconnect' };
  const messages = [body.messages ?? body.message].flat().filter(isObject);
  // An approval can belong to an earlier message than the last, and the client then writes to that one.
  const named = messages.find(({ id, role }) => id && id === body.messageId && role === 'assistant');
  const message = named ?? messages.at(-1);
  if (!message || !Array.isArray(message.parts)) throw new BadRequest('The request has no message with parts.');
  const parts = message.parts.filter(isObject);
  if (message.role === 'assistant') return { chatId, type: 'continue', messageId: message.id, parts };
  if (message.role !== 'user') throw new BadRequest("The last message must be the user's or the assistant's.");
  if (typeof message.id !== 'string' || !message.id) throw new BadRequest('The message has no id.');
  const input = parts.flatMap(blocksOf);
  if (input.length === 0) throw new BadRequest('The message is empty.');
  // An edited message keeps its id, and is a new input all the same.
  return {
    chatId,
    type: 'input',
    input,
    inputId: `${clip(message.id, 100)}:${fingerprint(JSON.stringify([message.id, input]))}`,
  };
}

function blocksOf(part: Part): Block[] {
  if (part.type === 'file') return [fileBlock(part)];
  return part.type === 'text' && typeof part.text === 'string' && !isBlank(part.text)
    ? [{ type: 'text', text: part.text }]
    : [];
}

/** A file at a web address is fetched by the API, never by this server. */
function fileBlock({ url, mediaType, filename }: Part): Block {
  const [address, type] = [String(url), String(mediaType).replace(/;.*/s, '').toLowerCase()];
  const name = typeof filename === 'string' && !isBlank(filename) ? clip(filename, 200) : undefined;
  const refuse = (why: string): BadRequest =>
    new BadRequest(`The file${name ? ` ${JSON.stringify(name)}` : ''} ${why}`);
  const data = /^data:[^,]*;base64,/.test(address) ? address.slice(address.indexOf(',') + 1) : undefined;
  if (data === undefined && !/^https?:\/\//.test(address)) throw refuse('must be a base64 data: URL or a web address.');
  const source = data === undefined ? { type: 'url', url: address } : { type: 'base64', media_type: type, data };
  if (IMAGE.test(type)) return { type: 'image', source } as Block;
  if (type === 'application/pdf') return { type: 'document', source, title: name } as Block;
  // Text is told by its content. A browser goes by the extension, and calls `.ts` a video and `.md` nothing at all.
  const text = data === undefined ? undefined : decode(data);
  if (text === undefined || text.includes('\0'))
    throw refuse('cannot be read: it is not UTF-8 text, nor a JPEG, PNG, GIF, WebP or PDF.');
  if (isBlank(text)) throw refuse('is empty.');
  return { type: 'document', source: { type: 'text', media_type: 'text/plain', data: text }, title: name };
}

function decode(base64: string): string | undefined {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(
      Uint8Array.from(atob(base64), (char) => char.charCodeAt(0)),
    );
  } catch {
    return undefined;
  }
}
