// The one reader of the API's event stream: from a response's bytes to the JSON of each event.
// The SDK's own reader hides pings, has no limit on size, and reads a body that holds no events as an empty stream.
import { createParser } from 'eventsource-parser';
import { isObject, parse } from '../util/json.js';
import type { Scope } from '../util/scope.js';
import { clip, describe, figure, isBlank } from '../util/text.js';
import { BrokenStream } from './broken-stream.js';

export interface Listener {
  /** An event other than a ping or an error, parsed and as it was written. */
  event(event: Record<string, unknown>, json: string): void;
  /** Bytes arrived, if only those of a ping, and their events have been given. */
  chunk(): void;
}

/** In characters. No error needs more of a body than this to explain itself. */
const LONGEST_ERROR = 100_000;

/** Resolves when the body ends or `scope` stops. Rejects if the body reports an error, or passes `maxBytes`. */
export async function readEvents(
  response: Response,
  { maxBytes, scope }: { maxBytes: number; scope: Scope },
  listener: Listener,
): Promise<void> {
  // A gateway that has already promised a 200 may send JSON or a page of HTML, under any content type.
  let strayText = '';
  const parser = createParser({
    onEvent({ event: name, data }) {
      if (name === 'error') throw reportedError(response, data);
      // Some gateways add markers of their own, such as `[DONE]`.
      if (name === 'ping' || scope.reason || !data.trimStart().startsWith('{')) return;
      const event = eventOf(data);
      if (event.type === 'error' || (event.error && !event.type)) throw reportedError(response, data);
      if (event.type !== 'ping') listener.event(event, data);
    },
    onError({ line }) {
      strayText += `${line}\n`;
      if (strayText.length > LONGEST_ERROR) throw notAStream(response, strayText);
    },
  });

  const decoder = new TextDecoder();
  const reader = response.body?.getReader();
  const cancel = (): void => void reader?.cancel().catch(() => undefined);
  // A custom `fetch` may give a body that knows nothing of the request's signal.
  scope.onStop(cancel);
  let bytes = 0;
  while (reader && !scope.reason) {
    const { done, value } = await reader.read().catch(dropped);
    if (done) break;
    bytes += value.length;
    if (bytes > maxBytes) {
      throw new BrokenStream(`The stream passed ${figure(maxBytes)} bytes, far more than max_tokens can produce.`);
    }
    parser.feed(decoder.decode(value, { stream: true }));
    listener.chunk();
  }
  if (scope.reason) return cancel();
  // The last line may have no line ending.
  parser.feed('\n\n');
  if (!isBlank(strayText)) throw notAStream(response, strayText);
}

function eventOf(json: string): Record<string, unknown> {
  try {
    return JSON.parse(json);
  } catch {
    // The parser's own message quotes the reply, which may be private.
    throw new BrokenStream('The stream held an event that is not whole JSON.');
  }
}

function dropped(cause: unknown): never {
  // An SDK middleware that reads the stream itself passes the API's errors on this way.
  if (isObject(cause) && (cause.error || cause.status)) throw cause;
  throw new BrokenStream(`The connection dropped during the reply: ${describe(cause)}`, { cause });
}

/** With the fields of the SDK's `APIError`, so that it is classified as one is. */
function reportedError({ headers }: Response, body: string, message = body): Error {
  return Object.assign(new Error(message), { error: parse(body), headers });
}

function notAStream(response: Response, text: string): Error {
  const type = /^\s*<(!doctype html|html)/i.test(text) ? 'text/html' : response.headers.get('content-type');
  const body = clip(text.trim(), LONGEST_ERROR);
  const quoted = clip(body.replace(/\s+/g, ' '), 500);
  const message = `The server answered ${response.status}, but with ${type ?? 'text'} in place of events: ${quoted}`;
  return reportedError(response, body, message);
}
