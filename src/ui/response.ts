// An assistant message as an HTTP response, in the AI SDK's UI message stream protocol.
import type { Run } from '../agent.js';
import { invalidOption } from '../errors.js';
import type { Outcome } from '../outcome.js';
import type { Handle } from '../run/launch.js';
import { stringify } from '../util/json.js';
import { check } from '../util/rules.js';
import { errorText, UI_OPTIONS, type UIOptions } from './options.js';
import { type Opening, Translator } from './translate.js';
import { referOwn, unansweredOf, type Waiting } from './waiting.js';
import type { CallRef, Chunk } from './writer.js';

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
  return respond(options, async (page) => {
    const translator = page.begin(undefined, {});
    await relay(run, translator, page, options);
    await end(await run.outcome, translator, options);
  });
}

/** The other end of a response. */
export interface Page {
  /** Begins the message. Without an id, it adds to the page's last one. */
  begin(messageId: string | undefined, opening: Opening): Translator;
  /** Whether the client has gone away. */
  readonly isGone: boolean;
  onGone(listener: () => void): void;
}

/** Writes a message. It is called at once, and an error that it throws ends the response as a failure. */
export type Answer = (page: Page) => Promise<unknown>;

export async function relay(run: Run<unknown>, translator: Translator, page: Page, options: UIOptions): Promise<void> {
  const { onDisconnect = 'pause' } = options;
  // Someone who closes a tab has not asked to stop, so the calls of a round that has begun all finish.
  if (onDisconnect === 'pause') page.onGone(() => ((run as Partial<Handle>).disconnect ?? run.abort).call(run));
  if (onDisconnect === 'abort') page.onGone(() => run.abort());
  for await (const event of run) translator.pushLive(event);
}

/** Resolves to the calls that the task waits on. It rejects if the task failed. */
export async function end(outcome: Outcome<unknown>, translator: Translator, options: UIOptions): Promise<Waiting[]> {
  const waiting = outcome.status === 'waiting' ? await referOwn(unansweredOf(outcome), options) : [];
  translator.end({ ...outcome, waiting });
  if (outcome.status === 'failed') throw outcome.error;
  return waiting;
}

export function respond(options: UIOptions, answer: Answer): Response {
  const { buffer, signal } = options;
  const encoder = new TextEncoder();
  const listeners: (() => void)[] = [];
  let controller: ReadableStreamDefaultController<Uint8Array> | undefined;
  let translator: Translator | undefined;
  const write = (text: string): void => controller?.enqueue(encoder.encode(`${text}\n\n`));
  const send = (chunk: Chunk): void => write(`data: ${stringify(chunk)}`);
  const page: Page = {
    begin(messageId, opening) {
      send({ type: 'start', messageId });
      const toolErrorText = (error: Error, call: CallRef): string => errorText(options, error, call);
      translator = new Translator(send, { ...opening, buffer, toolErrorText });
      return translator;
    },
    get isGone() {
      return !controller;
    },
    onGone: (listener) => (controller ? listeners.push(listener) : listener()),
  };

  function leave(): void {
    controller = undefined;
    for (const listener of listeners.splice(0)) listener();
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
      await answer(page);
    } catch (error) {
      // Calls are left as they are, so that a page which sends the message again also sends its decisions again.
      translator?.endStep();
      send({ type: 'error', errorText: errorText(options, error) });
      send({ type: 'finish', finishReason: 'error' });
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
