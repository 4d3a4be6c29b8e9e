// A run as an HTTP response in the AI SDK's UI message stream protocol.
import type { Run } from '../agent.js';
import { invalidOption } from '../errors.js';
import { stringify } from '../util/json.js';
import { aFunction, anObject, check, oneOf, type Rules } from '../util/rules.js';
import { Activity } from './leaving.js';
import type { CallRef, Chunk } from './message.js';
import { type Setup, Translator } from './translate.js';

export interface UIOptions {
  /** Sends each turn once it is finished, so that nothing is ever retracted. Default: false. */
  buffer?: boolean | undefined;
  /**
   * Gets the run's error, or a tool's with its `call`. Text that it returns goes to the browser in place of a general
   * message. Default: the run's error goes to `console.error`.
   */
  onError?: ((error: unknown, call?: { callId: string; name: string }) => unknown) | undefined;
  /**
   * When the client goes away, `'pause'` lets the calls of the current turn finish and then aborts the run, `'abort'`
   * does so at once, and `'continue'` lets it run to its end. Default: `'pause'`.
   */
  onDisconnect?: 'pause' | 'abort' | 'continue' | undefined;
  /** The request's signal, for a server that does not cancel the response when the client goes away. Default: none. */
  signal?: AbortSignal | undefined;
  /** Added to the protocol's own. Default: none. */
  headers?: Headers | Record<string, string> | undefined;
}

export const UI_OPTIONS: Rules<UIOptions> = {
  buffer: oneOf(true, false),
  onError: aFunction,
  onDisconnect: oneOf('pause', 'abort', 'continue'),
  signal: anObject,
  headers: anObject,
};

const HEADERS = {
  'content-type': 'text/event-stream',
  'cache-control': 'no-cache, no-transform',
  'x-vercel-ai-ui-message-stream': 'v1',
  'x-accel-buffering': 'no',
};

/** Proxies commonly drop a response that is silent for 30 or 60 seconds, as one is during a slow tool. */
const KEEP_ALIVE_MS = 15_000;

const RUN_FAILED = 'Something went wrong. Please try again.';
const TOOL_FAILED = 'The call did not succeed.';

/** Streams a run that you started yourself. Call it in the same tick as `agent.start`, so that it misses nothing. */
export function uiResponse(run: Run<unknown>, options: UIOptions = {}): Response {
  if (typeof run?.abort !== 'function') throw invalidOption('uiResponse() must be given what agent.start() returns.');
  check(options, UI_OPTIONS, 'uiResponse()');
  return respond(run, options, {});
}

export interface Opening extends Pick<Setup, 'held' | 'denied'> {
  messageId?: string | undefined;
  /** Sends what happened before this response. */
  begin?(translator: Translator): void;
}

export function respond(run: Run<unknown> | undefined, options: UIOptions, opening: Opening): Response {
  const { buffer = false, onDisconnect = 'pause', signal } = options;
  const activity = new Activity();
  const encoder = new TextEncoder();
  let controller: ReadableStreamDefaultController<Uint8Array> | undefined;
  const write = (text: string): void => controller?.enqueue(encoder.encode(`${text}\n\n`));
  const send = (chunk: Chunk): void => write(`data: ${stringify(chunk)}`);
  const toolErrorText = (error: Error, call: CallRef): string => errorText(options, error, call);
  const translator = new Translator(send, { ...opening, buffer, toolErrorText });

  function leave(): void {
    controller = undefined;
    if (onDisconnect === 'abort' || (onDisconnect === 'pause' && !activity.callsUnderWay)) run?.abort();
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
      opening.begin?.(translator);
      for await (const event of run ?? []) {
        activity.note(event);
        translator.push(event);
        // Not at the last result: the next call may already be starting.
        if (!controller && event.type === 'turn_start') leave();
        if (event.type !== 'end') continue;
        translator.end(event.outcome);
        if (event.outcome.status === 'failed') throw event.outcome.error;
      }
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

/** Errors name hosts, paths, queries and accounts, so the browser gets only what `onError` chooses to say. */
export function errorText({ onError }: UIOptions, error: unknown, call?: CallRef): string {
  const general = call ? TOOL_FAILED : RUN_FAILED;
  try {
    if (!onError && !call) console.error(error);
    const text = onError?.(error, call);
    if (text instanceof Promise) text.catch(console.error);
    return typeof text === 'string' && text !== '' ? text : general;
  } catch (thrown) {
    console.error(thrown);
    return general;
  }
}
