// One attempt at one request: the only place where the loop talks to the API.
import type { Anthropic } from '@anthropic-ai/sdk';
import { createParser } from 'eventsource-parser';
import type { Body } from '../util/api.js';
import { parse } from '../util/json.js';
import { Scope } from '../util/scope.js';
import type { Client } from './client.js';
import { fetchOptionsFor, wasRedirected } from './redirects.js';
import type { Reply } from './reply.js';
import { serialise } from './serialise.js';

export interface Sending {
  client: Client;
  body: Body & { stream: true };
  scope: Scope;
  idleMs: number;
  headers?: Record<string, string> | undefined;
  /** The run's id, when its span is being recorded. */
  traceAs?: string | undefined;
  /** Called when the API has accepted the request, and so begun to charge for it. */
  onAccepted(): void;
}

/** Pings show that a connection lives, so a model may think in silence for this many idle timeouts. */
const PATIENCE = 12;
const LINGER_MS = 1000;
const COUNT_TIMEOUT_MS = 15_000;

/** Resolves once `reply` has a stop reason. */
export async function send(sending: Sending, reply: Reply): Promise<void> {
  const scope = new Scope(sending.scope);
  const watchdog = new Watchdog(scope, sending.idleMs);
  const direct = fetchOptionsFor(sending.client) !== undefined;
  try {
    await scope.race(stream(sending, scope, watchdog, reply));
  } catch (error) {
    // Frees the connection. A fault after the stop reason has cost nothing, and some gateways never send more.
    scope.stop();
    if (direct && !reply.usage && wasRedirected(sending.client, error)) return send(sending, reply);
    if (!reply.stop) throw error;
  } finally {
    watchdog.end();
    scope.close();
  }
  if (!reply.stop) throw new Error('The stream ended before the reply did.');
}

async function stream(sending: Sending, scope: Scope, watchdog: Watchdog, reply: Reply): Promise<void> {
  const { client, body, idleMs, headers, traceAs } = sending;
  const options: Anthropic.RequestOptions = {
    maxRetries: 0,
    signal: scope.signal,
    streamIdleTimeout: idleMs === Infinity ? null : idleMs,
    headers,
  };
  const fetchOptions = fetchOptionsFor(client);
  if (fetchOptions) options.fetchOptions = fetchOptions;
  const json = traceAs ? undefined : serialise(client, body);
  if (json) Object.assign(options, { body: json, headers: { ...headers, 'content-type': 'application/json' } });
  if (traceAs) options.openTelemetry = { conversationId: traceAs };
  const request = (client as Anthropic).beta.messages.create(body, options);
  if (!traceAs) {
    const response = await request.asResponse();
    sending.onAccepted();
    return readBytes(response, scope, watchdog, reply);
  }
  // The SDK's span follows only a stream that the SDK reads, and then the SDK watches the bytes too.
  const events = await request;
  sending.onAccepted();
  watchdog.heardAt = Infinity;
  for await (const event of events) {
    if (scope.reason) return;
    watchdog.movedAt = Date.now();
    reply.take(event);
    if (reply.stop) watchdog.linger();
  }
}

/** Several times cheaper than the SDK's iterator, which awaits every line. */
async function readBytes(response: Response, scope: Scope, watchdog: Watchdog, reply: Reply): Promise<void> {
  const reader = response.body?.getReader();
  const decoder = new TextDecoder();
  const parser = createParser({
    onEvent({ event, data }) {
      if (event === 'error') throw Object.assign(new Error(data), { type: undefined, error: parse(data) });
      if (event === 'ping' || scope.reason || data[0] !== '{') return;
      watchdog.movedAt = watchdog.heardAt;
      reply.take(JSON.parse(data));
    },
  });
  watchdog.heardAt = Date.now();
  for (let chunk = await reader?.read(); chunk && !chunk.done && !scope.reason; chunk = await reader?.read()) {
    watchdog.heardAt = Date.now();
    parser.feed(decoder.decode(chunk.value, { stream: true }));
    if (reply.stop) watchdog.linger();
  }
}

/** One timer for the attempt, so that a chunk costs no more than a look at the clock. */
class Watchdog {
  heardAt = Date.now();
  movedAt = this.heardAt;
  #timer: ReturnType<typeof setTimeout> | undefined;
  readonly #scope: Scope;
  #lingering = false;

  constructor(scope: Scope, idleMs: number) {
    this.#scope = scope;
    const look = (): void => {
      const [silent, stuck] = [this.heardAt + idleMs - Date.now(), this.movedAt + idleMs * PATIENCE - Date.now()];
      if (silent <= 0) scope.stop(new Error(`The stream was silent for ${idleMs} ms.`));
      else if (stuck <= 0) scope.stop(new Error(`The stream sent nothing but pings for ${idleMs * PATIENCE} ms.`));
      else this.#timer = setTimeout(look, Math.min(silent, stuck, 2 ** 30));
    };
    look();
  }

  /** The reply is whole. Reading on to the end keeps the connection for reuse, but is not worth a long wait. */
  linger(): void {
    if (this.#lingering) return;
    this.#lingering = true;
    this.end();
    this.#timer = setTimeout(() => this.#scope.stop(), LINGER_MS);
  }

  end(): void {
    clearTimeout(this.#timer);
  }
}

export async function countTokens(client: Client, body: object, parent: Scope, idleMs: number): Promise<number> {
  const scope = new Scope(parent).expireIn(Math.min(idleMs, COUNT_TIMEOUT_MS));
  try {
    // The SDK's beta method adds a beta of its own, which a cloud platform may not know.
    const { betas, ...rest } = body as Body;
    const headers = betas?.length ? { 'anthropic-beta': betas.join(',') } : {};
    const request = (client as Anthropic).messages.countTokens(rest as never, {
      maxRetries: 0,
      signal: scope.signal,
      headers,
    });
    const { input_tokens } = await scope.race(request);
    if (!(input_tokens > 0)) throw new Error('The answer holds no count.');
    return input_tokens;
  } finally {
    scope.close();
  }
}
