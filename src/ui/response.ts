// An assistant message as an HTTP response, in the AI SDK's UI message stream protocol.
import type { Run } from '../agent.js';
import { invalidOption } from '../errors.js';
import { stringify } from '../util/json.js';
import { check } from '../util/rules.js';
import { errorText, UI_OPTIONS, type UIOptions } from './options.js';
import { type Page, relay } from './relay.js';
import { Translator, type TranslatorOptions } from './translate.js';
import type { Chunk } from './writer.js';

const HEADERS = {
  'content-type': 'text/event-stream',
  'cache-control': 'no-cache, no-transform',
  'x-vercel-ai-ui-message-stream': 'v1',
  'x-accel-buffering': 'no',
};

/** Proxies commonly drop a response that is silent for 30 or 60 seconds, as one is during a slow tool. */
const KEEP_ALIVE_MS = 15_000;

/** Streams a run that you started yourself. Call it in the same tick as `agent.start`, so that it misses nothing. */
export function uiResponse(run: Run<unknown>, options: UIOptions = {}): Response {
  if (typeof run?.abort !== 'function') throw invalidOption('uiResponse() must be given what agent.start() returns.');
  check(options, UI_OPTIONS, 'uiResponse()');
  return respond(options, {}, (page) => relay(run, page, options));
}

/** What a response starts from. Without a `messageId`, it adds to the page's last message. */
export type Opening = Pick<TranslatorOptions, 'copy' | 'endings' | 'denied' | 'ignored'> & {
  messageId?: string | undefined;
};

/** `fill` writes the message. It is called at once, and an error that it throws ends the response as a failure. */
export function respond(options: UIOptions, opening: Opening, fill: (page: Page) => Promise<unknown>): Response {
  const { buffer = false, signal } = options;
  const encoder = new TextEncoder();
  const leaving = new AbortController();
  let controller: ReadableStreamDefaultController<Uint8Array> | undefined;
  const write = (text: string): void => controller?.enqueue(encoder.encode(`${text}\n\n`));
  const send = (chunk: Chunk): void => write(`data: ${stringify(chunk)}`);
  const toolErrorText: TranslatorOptions['toolErrorText'] = (error, call) => errorText(options, error, call);
  const translator = new Translator(send, { ...opening, buffer, toolErrorText });

  function leave(): void {
    controller = undefined;
    leaving.abort();
  }

  function hangUp(): void {
    controller?.close();
    leave();
  }

  async function pump(): Promise<void> {
    const keepAlive = setInterval(() => write(': keep-alive'), KEEP_ALIVE_MS);
    signal?.addEventListener('abort', hangUp);
    try {
      if (signal?.aborted) hangUp();
      send({ type: 'start', messageId: opening.messageId });
      await fill({ translator, gone: leaving.signal });
    } catch (error) {
      translator.error(errorText(options, error));
    } finally {
      clearInterval(keepAlive);
      signal?.removeEventListener('abort', hangUp);
      write('data: [DONE]');
      controller?.close();
    }
  }

  const headers = new Headers(options.headers);
  for (const [name, value] of Object.entries(HEADERS)) if (!headers.has(name)) headers.set(name, value);
  const start = (given: ReadableStreamDefaultController<Uint8Array>): void => {
    controller = given;
    void pump();
  };
  return new Response(new ReadableStream({ start, cancel: leave }), { headers });
}
