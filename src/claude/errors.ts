// What a failed request means, and what can cure it. Each platform has its own shapes, and most causes have no code.
import type { ErrorCode } from '../errors.js';
import { isObject } from '../util/json.js';
import { clip, describe } from '../util/text.js';
import type { Feature } from './platforms.js';

export type Cure =
  | 'wait'
  /** Another model or account may serve, but no wait helps. */
  | 'failover'
  | 'distill'
  | 'bytes'
  | 'media'
  | 'thinking'
  | 'container'
  | 'history'
  | 'max_tokens'
  | Feature;

export interface Fault {
  code: ErrorCode;
  /** In the API's words. */
  message: string;
  status?: number;
  cure?: Cure;
  /** From `retry-after`. */
  waitMs?: number;
}

/** An `error` event, which has a type but no status, under the first-party names and Bedrock's. */
const STATUS_OF_TYPE: Record<string, number> = {
  invalid_request_error: 400,
  validationException: 400,
  authentication_error: 401,
  billing_error: 402,
  permission_error: 403,
  not_found_error: 404,
  request_too_large: 413,
  rate_limit_error: 429,
  throttlingException: 429,
  overloaded_error: 529,
  serviceUnavailableException: 503,
};

/** The first match wins. */
const CAUSES: [RegExp, Cure][] = [
  [/prompt is too long|input is too long|too many total text bytes|exceeds? (the )?context (limit|window)/i, 'distill'],
  [/max_tokens: \d+ > \d+/, 'max_tokens'],
  [/task[_ -]budget/i, 'task_budget'],
  [
    /output_config\.format|output_format|structured output|output format|too complex for compil|grammar is too/i,
    'format',
  ],
  [/cache_control|prompt caching/i, 'cache'],
  [/invalid `?(signature|data)|cannot be modified|must contain thinking|cannot be `thinking`|\.signature/i, 'thinking'],
  [/container.{0,80}(expired|not found|no longer)/i, 'container'],
  [/\bimages?\b|\bpdf\b|media[_ ]type|unable to download|\.document\./i, 'media'],
  [/tool_use|tool_result|tool reference|content blocks must|non-empty content|surrogate|^messages\.\d/i, 'history'],
];

const SPEND_LIMIT = /spend_limit_reached|You have reached your specified|credit balance is too low/i;
const RETRYABLE_CODES = ['ramp_limit_exceeded', 'schema_compilation_rate_limit_exceeded', 'compaction_unavailable'];
/** A prompt larger than a whole minute's allowance. */
const NEVER_FITS = /reduce the prompt length/i;

/** By fields: the SDK's errors come in two builds, so `instanceof` can fail. */
export function classify(thrown: unknown): Fault {
  const error = isObject(thrown) ? thrown : {};
  const detail = detailOf(error.error);
  const message = clip(String(error.apiMessage ?? detail.message ?? detail.Message ?? describe(thrown)), 1000);
  const type = error.type ?? detail.type;
  const http = typeof error.status === 'number' ? error.status : undefined;
  if (http === undefined && !type) return withoutResponse(thrown, message);

  const status = http ?? STATUS_OF_TYPE[String(type)] ?? 500;
  const apiCode = String(error.errorCode ?? (isObject(detail.details) && detail.details.error_code));
  const header = (name: string): string | undefined => (error.headers as Headers | undefined)?.get?.(name) ?? undefined;
  const fault = { code: codeOf(status), message, ...(http && { status: http }) };
  if (status === 402 || SPEND_LIMIT.test(`${apiCode} ${message}`))
    return { ...fault, code: 'spend_limit', cure: 'failover' };

  const found = CAUSES.find(([pattern]) => pattern.test(message))?.[1];
  // No edit to the history cures a fault in the tools or the system prompt, whatever words they hold.
  const cause = /^(tools|system)\b/.test(message) && found !== 'cache' ? undefined : found;
  if (cause === 'distill') return { ...fault, code: 'request_too_large', cure: cause };
  if (status === 413) return { ...fault, cure: 'bytes' };
  const transient = status >= 500 || [408, 409, 429].includes(status) || RETRYABLE_CODES.includes(apiCode);
  if (!transient && header('x-should-retry') !== 'true')
    return { ...fault, ...(status === 400 && cause && { cure: cause }) };
  if (header('x-should-retry') === 'false')
    return { ...fault, cure: NEVER_FITS.test(message) ? 'distill' : 'failover' };
  const waitMs = waitOf(header('retry-after-ms'), header('retry-after'));
  return { ...fault, cure: 'wait', ...(waitMs !== undefined && { waitMs }) };
}

/** `{ error: {...} }` first-party, `[{ error: {...} }]` from Google, and a bare `{ message }` from Bedrock. */
function detailOf(body: unknown): Record<string, unknown> {
  const outer: unknown = Array.isArray(body) ? body[0] : body;
  if (!isObject(outer)) return {};
  return isObject(outer.error) ? outer.error : outer;
}

function withoutResponse(thrown: unknown, message: string): Fault {
  if (/resolve authentication|credentials|default credential|access token/i.test(message)) {
    return { code: 'authentication', message };
  }
  const inner =
    thrown instanceof Error && thrown.cause instanceof Error ? (thrown.cause.cause ?? thrown.cause) : undefined;
  return { code: 'connection', message: inner ? `${message} (${clip(describe(inner), 200)})` : message, cure: 'wait' };
}

function codeOf(status: number): ErrorCode {
  if (status === 529 || status === 503) return 'overloaded';
  if (status >= 500 || status === 408 || status === 409) return 'api_error';
  const codes: Record<number, ErrorCode> = {
    401: 'authentication',
    403: 'permission',
    404: 'not_found',
    413: 'request_too_large',
    429: 'rate_limited',
  };
  return codes[status] ?? 'invalid_request';
}

function waitOf(ms: string | undefined, after: string | undefined): number | undefined {
  const waits = [Number(ms || NaN), Number(after || NaN) * 1000, Date.parse(after ?? '') - Date.now()];
  const wait = waits.find(Number.isFinite);
  return wait === undefined ? undefined : Math.max(0, Math.ceil(wait));
}

const REMEDIES: Partial<Record<ErrorCode, string>> = {
  authentication: "Check the client's credentials, such as ANTHROPIC_API_KEY.",
  permission: 'Check that this account may use this model and these features.',
  not_found: "Check the model id for this platform, and the client's base URL.",
  invalid_request: 'Correct what it names, in params, tools or the input.',
  request_too_large: 'Distilling could not make it fit: shorten the input, the system prompt or the tools.',
  spend_limit: "Raise the account's spend limit or add credit, then resume.",
  rate_limited: 'Resume later, raise retry.attempts, or set failover.',
  connection: "Check the network and the client's base URL, then resume.",
};

/** The message of a `failed` outcome. */
export function explain({ code, message, status }: Fault): string {
  const remedy = REMEDIES[code] ?? REMEDIES.rate_limited;
  return `The request failed${status ? ` with ${status}` : ''}: ${message.replace(/[.\s]*$/, '.')} ${remedy}`;
}
