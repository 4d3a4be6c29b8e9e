// One attempt at one request: the only place where the loop talks to the API.
import type { Anthropic, Middleware } from '@anthropic-ai/sdk';
import { isServerTool } from '../tools/toolbox.js';
import type { Body } from '../util/api.js';
import { omit } from '../util/json.js';
import { Scope } from '../util/scope.js';
import { BrokenStream } from './broken-stream.js';
import { type Client, platformOf } from './client.js';
import { readEvents } from './event-stream.js';
import { findModel } from './models.js';
import { isSilence } from './network.js';
import type { Permit } from './rate-queue.js';
import type { Reply, StreamEvent } from './reply.js';
import { type Measured, recordMetrics } from './telemetry.js';
import { Watchdog } from './watchdog.js';

export interface Sending {
  client: Client;
  body: Body & { stream: true };
  scope: Scope;
  idleMs: number;
  headers?: Record<string, string> | undefined;
  /** The run's id, when its span is being recorded. */
  traceAs?: string | undefined;
  /** Is told when the API takes the request, and what it used. */
  permit?: Permit | undefined;
}

const COUNT_TIMEOUT_MS = 15_000;
/** At the default of five minutes, this many idle timeouts are time enough to write 128,000 tokens. */
const SLOW_INPUT_TIMEOUTS = 6;

/**
 * The most that a stream may send. A token in an event of its own takes about 130 bytes, and citations add text that
 * is not counted as output. What server tools return is bounded only by the size of the request that must echo it.
 */
const STREAM_BYTES = { base: 4e6, perToken: 2000, serverTools: 64e6 };

function maxBytesOf({ max_tokens, tools }: Body): number {
  const { base, perToken, serverTools } = STREAM_BYTES;
  return base + perToken * max_tokens + (tools?.some(isServerTool) ? serverTools : 0);
}

/** Bedrock's models before 4.7 reject the SDK's API version. Its client keeps a version that the body already has. */
function withApiVersion<B extends { model: string }>(client: Client, body: B): B {
  const needsOld = platformOf(client) === 'bedrock' && findModel(body.model)?.onBedrock.oldApiVersion;
  return needsOld ? { anthropic_version: 'bedrock-2023-05-31', ...body } : body;
}

/** The body and options of a request for a message. The loop makes its own retries. */
export function asSent<B extends Body>(client: Client, given: B): [B, { maxRetries: 0; middleware?: Middleware[] }] {
  const body = withApiVersion(client, given);
  if (!(client as Partial<Anthropic>).middleware?.length) return [body, { maxRetries: 0 }];
  // The SDK's auto-resume middleware would send further requests that no limit has admitted. This field turns it off.
  return [
    { ...body, resumption: { type: 'disabled' } },
    { maxRetries: 0, middleware: [withoutResumption] },
  ];
}

/** Runs after the client's own middleware. The API rejects the field without its beta, and on older models. */
const withoutResumption: Middleware = (request, next) => {
  if (typeof request.body !== 'string') return next(request);
  return next({ ...request, body: JSON.stringify(omit(JSON.parse(request.body), 'resumption')) });
};

/** The scopes of the runs in which a stream has fallen silent inside a call's input. */
const stalledInCall = new WeakSet<Scope>();

/** Resolves once `reply` has a stop reason. */
export async function send(given: Sending, reply: Reply): Promise<void> {
  const sending = stalledInCall.has(given.scope) ? forSlowInput(given) : given;
  const { client, body, permit } = sending;
  const since = performance.now();
  const scope = new Scope(sending.scope);
  const watchdog = new Watchdog(scope, sending.idleMs);
  reply.setRequest(body);
  let failure: Measured['failure'];
  try {
    await scope.race(stream(sending, scope, watchdog, reply));
    if (!reply.stop) failure = { error: new BrokenStream('The stream ended before the reply did.') };
  } catch (error) {
    // This frees the connection. A fault that comes after the stop reason has lost nothing, so the reply stands.
    scope.stop();
    if (!reply.stop) failure = { error };
    if (failure && reply.isInsideCall && isSilence(error)) stalledInCall.add(sending.scope);
  }
  watchdog.end();
  scope.close();
  const { usage } = reply;
  if (usage) permit?.used(usage);
  recordMetrics({ client, model: body.model, seconds: (performance.now() - since) / 1000, reply, failure });
  if (failure) throw failure.error;
}

/**
 * The API holds back each value of a call's input until it is whole, and some gateways drop the pings meanwhile. So a
 * long value looks like a stall on every try. The beta streams it, and the longer wait is for a gateway that does not.
 */
function forSlowInput(sending: Sending): Sending {
  const { body, idleMs } = sending;
  const betas = [...new Set([...(body.betas ?? []), 'fine-grained-tool-streaming-2025-05-14'])];
  return { ...sending, body: { ...body, betas }, idleMs: idleMs * SLOW_INPUT_TIMEOUTS };
}

async function stream(sending: Sending, scope: Scope, watchdog: Watchdog, reply: Reply): Promise<void> {
  const { client, body, idleMs, headers, traceAs } = sending;
  const [sent, options] = asSent(client, body);
  const request = (client as Anthropic).beta.messages.create(sent, {
    ...options,
    signal: scope.signal,
    streamIdleTimeout: idleMs === Infinity ? null : idleMs,
    headers,
    ...(traceAs && { openTelemetry: { conversationId: traceAs } }),
  });
  // The SDK's span gets its usage only from a stream that the SDK reads. So a traced response is split in two: the SDK
  // reads one copy for its span, and the reply comes from the other, exactly as it does when nothing is traced.
  const sdkStream = traceAs ? await request : undefined;
  const original = await request.asResponse();
  const response = sdkStream ? original.clone() : original;
  sending.permit?.accepted(original.headers);
  watchdog.sawChunk(false);
  const reading = readEvents(
    response,
    { maxBytes: maxBytesOf(body), scope },
    {
      event(event, json) {
        watchdog.sawEvent();
        reply.take(event as unknown as StreamEvent, json);
      },
      chunk: () => watchdog.sawChunk(reply.stop !== undefined),
    },
  );
  await (sdkStream ? Promise.all([reading, drain(sdkStream)]) : reading);
  await connectionFreed(original);
}

/** Taken now, so that a test which fakes its timers later does not stall every turn. Browsers have none. */
const { setImmediate } = globalThis as Partial<typeof globalThis>;

/**
 * Node's `fetch` reuses a connection only once the event loop has gone round. A quick tool would send the next request
 * before that, and so each run would open and keep a second connection.
 */
function connectionFreed({ type }: Response): Promise<void> | undefined {
  // A response that was made in this process, as by a mock, has no connection.
  if (type === 'default' || !setImmediate) return undefined;
  return new Promise((resolve) => setImmediate(resolve));
}

async function drain(events: AsyncIterable<unknown>): Promise<void> {
  try {
    for await (const _ of events);
  } catch {
    // The other copy meets the same fault, and reports it.
  }
}

export async function countTokens(client: Client, body: object, parent: Scope, idleMs: number): Promise<number> {
  const scope = new Scope(parent).expireIn(Math.min(idleMs, COUNT_TIMEOUT_MS));
  try {
    // The SDK's beta method adds a beta of its own, which a cloud platform may not know.
    const { betas, ...rest } = withApiVersion(client, body as Body);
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
