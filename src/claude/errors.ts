// What a failed request means, and what can cure it.
import type { ErrorCode } from '../errors.js';
import type { BlockPath } from '../history/changes.js';
import { causesOf } from '../util/connection.js';
import { isObject } from '../util/json.js';
import { clip, describe } from '../util/text.js';
import {
  cureOfCode,
  type Diagnosis,
  diagnose,
  MISSING_FILE,
  OUT_OF_MONEY,
  pathsIn,
  TOO_MANY_TOKENS,
} from './causes.js';
import { type ErrorBody, errorIn } from './error-body.js';
import { isBug, NO_CREDENTIALS } from './network.js';

export interface Fault extends Diagnosis {
  code: ErrorCode;
  /** In the API's words. */
  message: string;
  status?: number;
  /** The blocks that the error names, by their places in the request. */
  paths?: BlockPath[];
  /** From `retry-after`. */
  waitMs?: number;
}

const MAX_MESSAGE_CHARS = 1000;
/** How the API answers a prompt that is larger than a whole minute's allowance. */
const NEVER_FITS = /reduce the prompt length/i;

/** Reads the error's fields, because the SDK's errors come in two builds and `instanceof` can fail. */
export function classify(thrown: unknown): Fault {
  const error = isObject(thrown) ? thrown : {};
  const http = typeof error.status === 'number' && error.status >= 400 ? error.status : undefined;
  if (http === undefined && !error.type && !error.error) return withoutResponse(thrown);

  const body =
    errorIn(error.error) ?? errorIn(describe(thrown)) ?? (errorIn({ message: describe(thrown) }) as ErrorBody);
  const message = clip(body.message, MAX_MESSAGE_CHARS);
  const paths = pathsIn(body.paths.length > 0 ? body.paths.join() : message);
  // A gateway may answer with a 200 or a 502 of its own, whatever the API told it.
  const relayed = body.wrapped || paths.length > 0;
  const status = (http === undefined || (http >= 500 && relayed) ? body.status : undefined) ?? http ?? 500;
  const header = (name: string): string | undefined => (error.headers as Headers | undefined)?.get?.(name) ?? undefined;
  const waitMs = waitOf(header('retry-after-ms'), header('retry-after'));
  const fault: Fault = { code: codeOf(status), message, ...(http && { status: http }) };

  const words = `${body.labels} ${message}`;
  const namesAPlace = paths.length > 0 || /\bmessages\W\d/.test(message);
  // A rate limit may speak of quotas too, but says when it ends.
  const saysNoMoney = OUT_OF_MONEY.test(words) && !namesAPlace && waitMs === undefined;
  if (status === 402 || OUT_OF_MONEY.test(body.code ?? '') || saysNoMoney)
    return { ...fault, code: 'spend_limit', cure: 'failover' };
  if (TOO_MANY_TOKENS.test(words)) return { ...fault, code: 'request_too_large', cure: 'distill' };

  const { cure, guessed } = diagnosisOf(status, { ...body, message }, namesAPlace);
  const shouldRetry = header('x-should-retry');
  if (cure !== 'wait' && shouldRetry !== 'true')
    return { ...fault, ...(cure && { cure }), ...(guessed && { guessed }), ...(paths.length > 0 && { paths }) };
  if (shouldRetry === 'false') return { ...fault, cure: NEVER_FITS.test(message) ? 'distill' : 'failover' };
  return { ...fault, cure: 'wait', ...(waitMs !== undefined && { waitMs }) };
}

/** A code that is not known here leaves the choice to the status. */
function diagnosisOf(status: number, { code, message }: ErrorBody, namesAPlace: boolean): Diagnosis {
  const coded = code && cureOfCode(code);
  if (coded) return { cure: coded };
  if (status >= 500 || [408, 409, 429].includes(status)) return { cure: 'wait' };
  if (status === 413) return { cure: 'bytes' };
  // Such a code, as `file_not_found`, is also read as more words.
  const words = code ? `${message} ${code.replaceAll('_', ' ')}` : message;
  if (status === 404 || status === 410) return namesAPlace || MISSING_FILE.test(words) ? { cure: 'media' } : {};
  return status === 400 || status === 422 ? diagnose(words, code, namesAPlace) : {};
}

function withoutResponse(thrown: unknown): Fault {
  const message = clip(describe(thrown), MAX_MESSAGE_CHARS);
  const root = causesOf(thrown).slice(1).at(-1);
  const detailed = root ? `${message} (${clip(describe(root), 200)})` : message;
  if (isBug(thrown)) return { code: 'invalid_option', message: detailed };
  if (NO_CREDENTIALS.test(message)) return { code: 'authentication', message };
  return { code: 'connection', message: detailed, cure: 'wait' };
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

const ADVICE: Partial<Record<ErrorCode, string>> = {
  authentication: "Check the client's credentials, such as ANTHROPIC_API_KEY.",
  permission: 'Check that this account may use this model and these features.',
  not_found: "Check the model id for this platform, and the client's base URL.",
  invalid_request: 'Correct what it names, in params, tools or the input.',
  request_too_large: 'Distilling could not make it fit: shorten the input, the system prompt or the tools.',
  spend_limit: "Raise the account's spend limit or add credit, then resume.",
  rate_limited: 'Resume later, raise retry.attempts, or set failover.',
  connection: "Check the network and the client's base URL, then resume.",
  invalid_option: "Mend the client's own fetch, middleware or options, then resume.",
};

/** The message of a `failed` outcome. */
export function explain({ code, message, status }: Fault): string {
  const advice = ADVICE[code] ?? ADVICE.rate_limited;
  return `The request failed${status ? ` with ${status}` : ''}: ${message.replace(/[.\s]*$/, '.')} ${advice}`;
}
