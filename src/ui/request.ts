// What `useChat` posts. It comes from a browser, so nothing in it is believed but the user's words and approvals.
import type { Block } from '../util/api.js';
import { isObject } from '../util/json.js';
import { clip, fingerprint, isBlank } from '../util/text.js';

type Part = Record<string, unknown>;

export interface HeldCall {
  callId: string;
  name: string;
  /** As the client names it, such as `approval-responded`. */
  state: string;
  errorText: unknown;
  answer: { approved: boolean; reason: string | undefined } | undefined;
}

/** What the browser has of the assistant message that a response continues. */
export interface Held {
  calls: HeldCall[];
  /** The text of each step that arrived whole. */
  texts: string[];
  /** Present if the last step was cut off in the middle of a reply: the ids of its calls. */
  torn: string[] | undefined;
  /** Whether it has a `data-outcome` part, which is now out of date. */
  hasOutcome: boolean;
}

export type Ask = { chatId: unknown } & (
  | { type: 'input'; input: Block[]; inputId: string }
  | { type: 'continue'; messageId: unknown; held: Held }
  | { type: 'reconnect' }
);

/** Its message is fit for the browser. */
export class BadRequest extends Error {}

const IMAGE = /^image\/(jpeg|png|gif|webp)$/;
const TEXT = /^text\/|^application\/json$/;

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
  if (message.role === 'assistant') return { chatId, type: 'continue', messageId: message.id, held: heldOf(parts) };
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
  if (!TEXT.test(type) || data === undefined)
    throw refuse('cannot be read. Send a JPEG, PNG, GIF, WebP, PDF or text file.');
  const text = decode(data);
  if (text === undefined || isBlank(text)) throw refuse('is empty, or is not UTF-8 text.');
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

function heldOf(parts: readonly Part[]): Held {
  const steps: Part[][] = [[]];
  for (const part of parts) {
    if (part.type === 'step-start') steps.push([]);
    else steps.at(-1)?.push(part);
  }
  const standing = steps.filter((step) => !step.some(({ type }) => type === 'data-retry'));
  const isTorn = (step: Part[]): boolean =>
    step.some(({ state }) => state === 'streaming' || state === 'input-streaming');
  const whole = standing.filter((step) => !isTorn(step));
  const last = standing.find((step) => step === steps.at(-1));
  return {
    hasOutcome: parts.some(({ type }) => type === 'data-outcome'),
    calls: whole.flat().flatMap(callOf),
    texts: whole.map((step) =>
      step.map((part) => (part.type === 'text' && typeof part.text === 'string' ? part.text : '')).join(''),
    ),
    torn: last && isTorn(last) ? last.flatMap(callOf).map(({ callId }) => callId) : undefined,
  };
}

function callOf({ type, toolCallId: callId, state, errorText, approval }: Part): HeldCall[] {
  if (typeof type !== 'string' || typeof callId !== 'string' || typeof state !== 'string') return [];
  const { approved, reason } = isObject(approval) ? approval : ({} as Part);
  const answer =
    typeof approved === 'boolean' ? { approved, reason: typeof reason === 'string' ? reason : undefined } : undefined;
  return [{ callId, name: type.replace(/^tool-/, ''), state, errorText, answer }];
}
