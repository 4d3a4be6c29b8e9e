// One request from end to end: route it, check it, take a step from the script, and send the answer.

import { Batches, type BatchOptions, type Item, isBatchRoute, type Result } from './batches.js';
import { emptyBill, Meter } from './bill.js';
import { type Arrival, PromptCache } from './cache.js';
import { compose } from './compose.js';
import { abortable, streamBody, wholeBody } from './deliver.js';
import { Diagnostics } from './diagnostics.js';
import { errorResponse, statusOf } from './errors.js';
import { toEvents, toJson, toMessage } from './events.js';
import { eventStream, sse } from './framing.js';
import { recordedEvents } from './recording.js';
import { answeringId, type Call, type Incoming, route } from './routes.js';
import { type Accepted, check } from './rules/check.js';
import { httpError, type MockRequest, type Recorded, type Reply, reply, resolve, type Step } from './script.js';
import { Served } from './served.js';
import { asNumber, asObject, asString, type Body, type Json, newId, type Platform, Rejection } from './wire.js';

export type Script = readonly Step[] | ((request: MockRequest) => Step | Promise<Step>);

export interface MockOptions {
  /** Whose paths, errors and limits to follow. Default: Bedrock's or Vertex's on their paths, else `anthropic`. */
  platform?: Platform;
  /** The context window, in tokens. Default: the model's. */
  window?: number;
  /** The answer to every summary request; these never use up the script. Default: a short summary. */
  summary?: Step;
  /** `false`, or an `httpError`, makes `count_tokens` fail. Default: it answers. */
  count?: boolean | Step;
  /** An `httpError` makes every refresh of the cache fail. Refreshes never use up the script. Default: they succeed. */
  refresh?: Step;
  /** How long a message batch takes, and how often its items hit the cache. Default: no time, and always. */
  batch?: BatchOptions;
  /** Characters of text in a token. Default: 4. */
  charsPerToken?: number;
  /** Characters in a streamed delta. Default: 20. */
  deltaChars?: number;
  /**
   * `true` makes thinking empty when the request has no `thinking.display`, as the API does from Opus 4.7 on.
   * Default: false, so that a test sees the thinking that it scripted.
   */
  omitThinking?: boolean;
  /** `false` keeps only `model` and `max_tokens` of each request's body, to save memory. Default: true. */
  record?: boolean;
}

/** A 400 with this code is neither retried nor repaired, so a mistake in the script shows at once. */
const SCRIPT_ERROR = 'mock_script_error';
const SUMMARY = 'Summary of the earlier work: the tools were called as the task asked, and the task is not finished.';

const SERVES_BATCHES: Platform[] = ['anthropic', 'aws'];
/** The status that stands for an item of a batch which got no answer. It never leaves this file. */
const EXPIRED = 204;

/** `usage.speed`, which is there only if the request chose one, by a parameter or by a model id such as `…-fast`. */
const speedOf = ({ speed, model }: Body): Json =>
  model.endsWith('-fast') ? { speed: 'fast' } : speed ? { speed } : {};

export class Api {
  readonly requests: MockRequest[] = [];
  readonly counts: MockRequest[] = [];
  readonly refreshes: MockRequest[] = [];
  readonly rejected: MockRequest[] = [];
  readonly bill = emptyBill();
  readonly #batches: Batches;
  readonly #cache = new PromptCache();
  readonly #diagnostics = new Diagnostics();
  readonly #served = new Served();
  readonly #charsPerToken: number;
  readonly #deltaChars: number;
  #played = 0;

  constructor(
    private readonly script: Script,
    private readonly options: MockOptions,
  ) {
    if (typeof script !== 'function' && !Array.isArray(script)) {
      throw new TypeError('mockClaude takes an array of steps, or a function of the request.');
    }
    for (const name of ['window', 'charsPerToken', 'deltaChars'] as const) {
      if (!((options[name] ?? 1) > 0))
        throw new TypeError(`mockClaude's ${name} must be above 0, not ${options[name]}.`);
    }
    this.#batches = new Batches(options.batch ?? {}, (item) => this.#answerItem(item));
    this.#charsPerToken = options.charsPerToken ?? 4;
    this.#deltaChars = Math.ceil(options.deltaChars ?? 20);
    if (typeof script !== 'function') for (const step of script) this.#served.addStep(step);
  }

  get batches(): Batches['accepted'] {
    return this.#batches.accepted;
  }

  async answer(call: Call, signal: AbortSignal | undefined): Promise<Response> {
    const { platform = 'anthropic' } = this.options;
    this.#batches.catchUp();
    if (isBatchRoute(call) && SERVES_BATCHES.includes(platform)) return abortable(this.#batches.answer(call), signal);
    const incoming = !isBatchRoute(call) && route(call, this.options.platform);
    if (incoming) return this.#serve(incoming, this.#cache.arrive(), signal);
    return errorResponse(platform, 404, { message: `mockClaude: ${platform} does not serve ${call.url.pathname}.` });
  }

  async #answerItem({ batch, call, at, readsCache }: Item): Promise<Result> {
    const incoming = route(call, this.options.platform) as Incoming;
    Object.assign(incoming.request, { batch, kind: incoming.request.kind === 'summary' ? 'summary' : 'turn' });
    // An item that hits can read what the items before it wrote.
    const response = await this.#serve(incoming, { now: at, begun: readsCache ? Infinity : 0 }, undefined);
    if (response.status === EXPIRED) return { type: 'expired' };
    return { type: response.ok ? 'succeeded' : 'errored', json: await response.text() };
  }

  async #serve(incoming: Incoming, arrival: Arrival, signal: AbortSignal | undefined): Promise<Response> {
    const { window } = this.options;
    const kept = this.#keep(incoming.request);
    try {
      const accepted = check(incoming, { window, charsPerToken: this.#charsPerToken, served: this.#served });
      return await this.#play(incoming, accepted, arrival, signal);
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
      kept.rejection = error.message;
      this.rejected.push(kept);
      return errorResponse(incoming.platform, error.status, { message: error.message, details: error.details });
    }
  }

  #keep(request: MockRequest): MockRequest {
    const { model, max_tokens } = request.body;
    const kept = this.options.record === false ? { ...request, body: { model, max_tokens, messages: [] } } : request;
    const lists = { turn: this.requests, summary: this.requests, refresh: this.refreshes, count: this.counts };
    lists[request.kind].push(kept);
    return kept;
  }

  #nextStep({ kind, body }: MockRequest): Step {
    const { summary = SUMMARY, count = true } = this.options;
    if (kind === 'summary') return summary;
    if (kind === 'refresh') {
      // `max_tokens` cuts this reply, as it would any other.
      const uncharged = body.max_tokens === 0 ? { usage: { output_tokens: 0 } } : {};
      return this.options.refresh ?? reply('The cache is warm.', uncharged);
    }
    if (kind === 'count') {
      if (count === false) return httpError(404, { message: 'Token counting is not supported here.' });
      return count === true ? [] : count;
    }
    if (typeof this.script === 'function') return this.script;
    if (this.#played < this.script.length) return this.script[this.#played++] as Step;
    const message = `mockClaude: the script has run out after ${this.#played} step${this.#played === 1 ? '' : 's'}.`;
    return httpError(400, { message, code: SCRIPT_ERROR });
  }

  async #play(
    incoming: Incoming,
    accepted: Accepted,
    arrival: Arrival,
    signal: AbortSignal | undefined,
  ): Promise<Response> {
    const { request, platform } = incoming;
    const { body, prompt } = accepted;
    const failed = (error: unknown): Response => {
      signal?.throwIfAborted();
      const reason = error instanceof Error ? error.message : String(error);
      return errorResponse(platform, 400, { message: `mockClaude: the script failed: ${reason}`, code: SCRIPT_ERROR });
    };
    const resolved = await abortable(resolve(this.#nextStep(request), request), signal).catch(failed);
    if (resolved instanceof Response) return resolved;

    const { answer, fault } = resolved;
    if (answer.step === 'error') return errorResponse(platform, answer.status, answer);
    if (answer.step === 'recorded' && answer.status !== 200)
      return Response.json(answer.json, { status: answer.status });
    if (request.kind === 'count') {
      return Response.json({ [platform === 'bedrock' ? 'inputTokens' : 'input_tokens']: prompt.tokens });
    }

    if (request.batch && fault) {
      if (fault.how === 'stall' || fault.how === 'pings') return new Response(null, { status: EXPIRED });
      return errorResponse(platform, statusOf(fault.type ?? 'overloaded_error'), fault);
    }

    let events: Json[];
    try {
      events = this.#eventsOf(answer, accepted, incoming, arrival);
    } catch (error) {
      return failed(error);
    }
    const premium = incoming.regional || body.inference_geo === 'us';
    const meter = new Meter(this.bill, { model: body.model, premium, charsPerToken: this.#charsPerToken });
    const { delayMs, pingMs } = answer.step === 'reply' && !request.batch ? answer : {};
    const delivery = { events, fault, delayMs, pingMs, meter, signal };
    const headers = (type: string): HeadersInit => ({ 'content-type': type, 'request-id': newId('req') });
    if (body.stream) {
      const framing = platform === 'bedrock' ? eventStream : sse;
      return new Response(streamBody(delivery, framing), { headers: headers(framing.contentType) });
    }

    // Without a stream to carry it, an error event is an HTTP error.
    const error = fault?.how === 'error' ? fault : events.find(({ type }) => type === 'error')?.error;
    const type = asString(asObject(error).type) || 'overloaded_error';
    if (error) return errorResponse(platform, statusOf(type), { type });
    const json = answer.step === 'recorded' && answer.json ? JSON.stringify(answer.json) : toJson(events);
    return new Response(await wholeBody(delivery, json), { headers: headers('application/json') });
  }

  #eventsOf(
    answer: Reply | Recorded,
    { body, model, window, prompt, thinking }: Accepted,
    { platform, request }: Incoming,
    arrival: Arrival,
  ): Json[] {
    this.#served.addStep(answer);
    if (answer.step === 'recorded') {
      const events = recordedEvents(answer, this.#deltaChars);
      const { content, stop_reason } = toMessage(events);
      this.#served.add(content, stop_reason);
      return events;
    }
    const maxTokens = asNumber(body.max_tokens);
    const left = window - prompt.tokens;
    const input = this.#cache.use(prompt, model.cacheMinimum, platform === 'anthropic', arrival);
    const message = compose(answer, {
      model: answeringId(body.model),
      usage: {
        ...input,
        service_tier: request.batch ? 'batch' : 'standard',
        inference_geo: body.inference_geo ?? 'global',
        ...speedOf(body),
      },
      room: {
        tokens: Math.min(left, maxTokens),
        stop: left < maxTokens ? 'model_context_window_exceeded' : 'max_tokens',
      },
      seal: thinking.seal,
      display: asObject(body.thinking).display ?? (this.options.omitThinking && model.omitsThinking && 'omitted'),
      charsPerToken: this.#charsPerToken,
    });
    if (body.diagnostics)
      message.diagnostics = this.#diagnostics.of(message.id, body, prompt, asNumber(input.cache_read_input_tokens));
    if (thinking.dropped.length) message.input_transformations = thinking.dropped;
    this.#served.add(message.content, message.stop_reason);
    return toEvents(message, this.#deltaChars);
  }
}
