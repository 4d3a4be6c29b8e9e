import type { MessageCreateParams } from '@anthropic-ai/sdk/resources/beta/messages/messages';

/** A request as the mock received it. */
export interface MockRequest {
  /**
   * `summary` or `refresh` when the header `x-stopwise-request` says so, and `count` for `count_tokens`. A request with
   * `max_tokens: 0` is a refresh too.
   */
  kind: 'turn' | 'summary' | 'refresh' | 'count';
  path: string;
  /** Names are in lower case. Credentials are left out. */
  headers: Record<string, string>;
  /** From the `anthropic-beta` header, or from the body on Bedrock. */
  betas: string[];
  /** In the first-party shape, with `model` and `stream`, on every platform. */
  body: MessageCreateParams;
  /** Set on an item of a message batch. */
  batch?: { id: string; customId: string };
  /** The error message, if the request broke one of the API's rules. */
  rejection?: string;
}

/** Any content block. The first member admits the SDK's interfaces; the second, literals with any fields. */
export type ScriptBlock = { type: string } | { type: string; [field: string]: unknown };

export type Content = string | ScriptBlock | readonly (string | ScriptBlock)[];

/** The answer to one request. */
export type Step = Content | Reply | HttpError | Broken | Recorded | ((request: MockRequest) => Step | Promise<Step>);

export interface ReplyOptions {
  /**
   * The stop reason: any string, or null. Default: `max_tokens` after a cut call, `tool_use` with client calls,
   * `stop_sequence` with a `stopSequence`, else `end_turn`.
   */
  stop?: string | null;
  /** Sent as `stop_sequence`. Default: null. */
  stopSequence?: string;
  /** Sent as `stop_details`. Default: null. */
  stopDetails?: object | null;
  /** A container, or its id. Default: none. */
  container?: string | object;
  /** Fields of the API's `usage` to report, and bill, in place of the measured ones. */
  usage?: object;
  /** The model that answers. Default: the one requested. */
  model?: string;
  /** A pause before each block, in milliseconds. Default: 0. */
  delayMs?: number;
  /** The time between pings during a pause, in milliseconds. Default: no pings. */
  pingMs?: number;
}

export interface Reply extends ReplyOptions {
  step: 'reply';
  content: Content;
}

export interface HttpErrorOptions {
  /** The error's `type`. Default: the one that the API pairs with the status. */
  type?: string;
  /** Default: the type, in words. */
  message?: string;
  /** Sent as `error.details.error_code`. Default: none. */
  code?: string;
  /** More fields of `error.details`, such as the `paths` of the blocks at fault. Default: none. */
  details?: object;
  /** Response headers, such as `retry-after`. Default: none. */
  headers?: Record<string, string>;
}

export interface HttpError extends HttpErrorOptions {
  step: 'error';
  status: number;
}

export interface BreakOptions {
  /**
   * The number of events delivered first. A negative number counts from the end, so -1 withholds only
   * `message_stop`. Default: half way through the content.
   */
  after?: number;
  /** The type of the error event. Default: `overloaded_error`. */
  type?: string;
}

export interface Break extends BreakOptions {
  how: 'error' | 'drop' | 'stall' | 'pings' | 'end';
}

export interface Broken extends Break {
  step: 'broken';
  inner: Step;
}

export interface Recorded {
  step: 'recorded';
  status: number;
  json?: unknown;
  sse?: string;
  /** Blocks that the real API produced earlier in the recorded conversation. */
  earlier: ScriptBlock[];
}

/** The input of a call as text on the wire, under a key that no API block has. */
export interface RawInput {
  json: string;
  closed: boolean;
}

/** A text block. A bare string means the same. */
export function text(text: string): ScriptBlock {
  return { type: 'text', text };
}

/**
 * A thinking block, which the mock signs as it serves it. With `note: true` it is a note to the user between tool
 * calls, which is all that `thinking.display: 'updates'` shows.
 */
export function thinking(thinking: string, options: { note?: boolean } = {}): ScriptBlock {
  return { type: 'thinking', thinking, ...(options.note && { isNote: true }) };
}

/** A call to a client tool. Without an `id` it gets a new one each time it is served. Other fields go on the block. */
export function call(
  name: string,
  input: unknown = {},
  fields: { id?: string; [field: string]: unknown } = {},
): ScriptBlock {
  return { type: 'tool_use', name, input, ...fields };
}

/** A call that `max_tokens` cut short: `json` is streamed as given, and the block never closes. */
export function cutCall(name: string, json: string, fields: { id?: string } = {}): ScriptBlock {
  return call(name, {}, { ...fields, rawInput: { json, closed: false } satisfies RawInput });
}

/** A finished call whose input is streamed as given, even if it is not valid JSON. */
export function rawCall(name: string, json: string, fields: { id?: string } = {}): ScriptBlock {
  return call(name, {}, { ...fields, rawInput: { json, closed: true } satisfies RawInput });
}

/** A reply with a chosen stop reason, usage or pace. */
export function reply(content: Content, options: ReplyOptions = {}): Step {
  return { ...options, step: 'reply', content };
}

/** An HTTP error, in the shape that the platform gives it. */
export function httpError(status: number, options: HttpErrorOptions = {}): Step {
  return { ...options, step: 'error', status };
}

/**
 * A reply whose stream fails part of the way through: with an `error` event, a connection `drop`, a silent `stall`,
 * nothing but `pings`, or a clean but early `end`. In a batch, a stall or pings make the item expire, and the others
 * make it an error.
 */
export function broken(step: Step, how: Break['how'], options: BreakOptions = {}): Step {
  return { ...options, step: 'broken', inner: step, how };
}

/** A step with its functions called and its shorthand spelled out. */
export interface Resolved {
  answer: Reply | HttpError | Recorded;
  fault?: Break;
}

export async function resolve(step: Step, request: MockRequest): Promise<Resolved> {
  if (typeof step === 'function') return resolve(await step(request), request);
  if (step === undefined || step === null) throw new Error(`it gave ${step} instead of a step`);
  if (!isTagged(step)) return { answer: { step: 'reply', content: step } };
  return step.step === 'broken' ? { ...(await resolve(step.inner, request)), fault: step } : { answer: step };
}

export function isTagged(step: Step): step is Reply | HttpError | Broken | Recorded {
  return typeof step === 'object' && step !== null && 'step' in step;
}
