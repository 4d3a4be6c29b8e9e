// What went wrong with a request that got no answer from the API, read from the error and its chain of causes.
import { isObject } from '../util/json.js';
import { BrokenStream } from './broken-stream.js';

/** The error, then what caused it, and so on. A connection tried at several addresses lists an error for each. */
export function causesOf(thrown: unknown, depth = 0): Record<string, unknown>[] {
  if (!isObject(thrown) || depth > 5) return [];
  const cause: unknown = thrown.cause ?? (Array.isArray(thrown.errors) ? thrown.errors[0] : undefined);
  return [thrown, ...causesOf(cause, depth + 1)];
}

/** `fetch` reports a network fault as a `TypeError` too, in these words on Node, Deno, Workers and browsers. */
const FETCH_FAILED =
  /^(fetch failed|failed to fetch|load failed|terminated|network|connection|socket|error (send|read))/i;
const NETWORK_CODE = /^(E[A-Z_]+|UND_ERR_\w+)$/;

/** A bug in the user's own `fetch`, middleware or `apiKey` function, which would only happen again. */
export function isBug(thrown: unknown): boolean {
  const causes = causesOf(thrown);
  const isNetwork = ({ code, message }: Record<string, unknown>): boolean =>
    (NETWORK_CODE.test(String(code)) && !String(code).startsWith('ERR_')) || FETCH_FAILED.test(String(message));
  const first = causes.findIndex(({ name }) => name === 'TypeError' || name === 'ReferenceError');
  return first >= 0 && !(thrown instanceof BrokenStream) && !causes.slice(first).some(isNetwork);
}

export const NO_CREDENTIALS = /resolve authentication|credentials|default credential|access token/i;

const NEVER_CONNECTED =
  /ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|EADDRNOTAVAIL|CONNECT_TIMEOUT|CERT|UNABLE_TO_VERIFY|ERR_SSL|ERR_TLS/;
const NEVER_SENT = /connection ?refused|bad port|before secure TLS|token endpoint|`apiKey` function/i;

/** A gateway passed the request on, and then tired of waiting for its answer. 524 is Cloudflare's. */
const GAVE_UP_WAITING: readonly unknown[] = [504, 524];

/** Whether the API may have taken the request, and billed it, although no answer came. */
export function mayHaveArrived(thrown: unknown): boolean {
  const causes = causesOf(thrown);
  // An error in a response or in its stream is an answer, and the API bills nothing for it.
  const { headers, error, status } = causes[0] ?? {};
  const answered = (headers !== undefined || error !== undefined) && !GAVE_UP_WAITING.includes(status);
  const stayedHere = causes.some(({ code, message, syscall }) => {
    const text = `${code} ${message}`;
    return syscall === 'connect' || [NEVER_CONNECTED, NEVER_SENT, NO_CREDENTIALS].some((words) => words.test(text));
  });
  return !answered && !stayedHere && !isBug(thrown);
}
