// Finds the API's own error in a response body. A gateway may nest it under any key, or quote it inside a string.
import { isObject, parse } from '../util/json.js';

export interface ErrorBody {
  message: string;
  /** The status that the body itself gives or implies. */
  status: number | undefined;
  /** The API's `details.error_code`, and its `details.paths`. */
  code: string | undefined;
  paths: string[];
  /** The error's `type` and `code` as text. Gateways often name the cause only there. */
  labels: string;
  /** A gateway's error stood round this one, so the response's status may be the gateway's own. */
  wrapped: boolean;
}

/** Error types under their first-party names, Bedrock's and Google's. */
const STATUS_OF_TYPE = new Map([
  ['invalid_request_error', 400],
  ['validationException', 400],
  ['INVALID_ARGUMENT', 400],
  ['authentication_error', 401],
  ['billing_error', 402],
  ['permission_error', 403],
  ['not_found_error', 404],
  ['request_too_large', 413],
  ['rate_limit_error', 429],
  ['throttlingException', 429],
  ['RESOURCE_EXHAUSTED', 429],
  ['api_error', 500],
  ['serviceUnavailableException', 503],
  ['overloaded_error', 529],
]);

const MESSAGE_KEYS = ['message', 'Message', 'msg', 'errorMessage', 'error_message', 'detail', 'raw', 'error'];
/** Some gateways echo the request, and a tool's result in it may hold an error of its own. */
const ECHO_KEYS = ['request', 'input', 'messages'];
const MAX_DEPTH = 12;

/** The innermost error in `body`, or `undefined` if it holds no message at all. */
export function errorIn(body: unknown, depth = 0): ErrorBody | undefined {
  if (depth > MAX_DEPTH) return undefined;
  if (typeof body === 'string') {
    const quoted = errorIn(jsonIn(body), depth + 1);
    return quoted && { ...quoted, wrapped: true };
  }
  if (typeof body !== 'object' || body === null) return undefined;
  const nested = Object.entries(body).flatMap(([key, value]) =>
    ECHO_KEYS.includes(key) ? [] : (errorIn(value, depth + 1) ?? []),
  );
  const inner = nested.find(({ status }) => status !== undefined) ?? nested[0];
  const own = isObject(body) ? ownError(body) : undefined;
  if (!inner || !own) return inner ?? own;
  // The API's coded errors are its own, whatever their details or their message quote.
  if (own.code && !inner.code) return own;
  return { ...inner, status: inner.status ?? own.status, labels: `${inner.labels} ${own.labels}`, wrapped: true };
}

function ownError(fields: Record<string, unknown>): ErrorBody | undefined {
  const details = isObject(fields.details) ? fields.details : {};
  const knownType = STATUS_OF_TYPE.has(String(fields.type)) && fields.type;
  const message = [...MESSAGE_KEYS.map((key) => fields[key]), details.error_code, knownType].find(isText);
  if (!message) return undefined;
  const given = [fields.type, fields.code, fields.status, fields.status_code, fields.statusCode];
  const statuses = given.map((value) => STATUS_OF_TYPE.get(String(value)) ?? Number(value));
  return {
    message,
    status: statuses.find((status) => status >= 400 && status < 600),
    code: isText(details.error_code) ? details.error_code : undefined,
    paths: Array.isArray(details.paths) ? details.paths.filter(isText) : [],
    labels: given.filter(isText).join(' '),
    wrapped: false,
  };
}

const isText = (value: unknown): value is string => typeof value === 'string' && value !== '';

/** The object that a text quotes, as in `AnthropicException - {"type":"error",…}. Received Model Group=…`. */
function jsonIn(text: string): unknown {
  const start = text.indexOf('{');
  if (start < 0) return undefined;
  let open = 0;
  for (const { 0: token, index } of text.slice(start).matchAll(/"(?:[^"\\]|\\.)*"|[{}]/g)) {
    if (token === '{') open++;
    if (token === '}' && --open === 0) return parse(text.slice(start, start + index + 1));
  }
  return undefined;
}
