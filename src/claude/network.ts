// What went wrong with a request that got no answer from the API, read from the error and its chain of causes.
import { causesOf, neverConnected } from '../util/connection.js';
import { BrokenStream, Silence } from './broken-stream.js';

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

/** The client failed to get its key or token, and so sent nothing. */
const NO_TOKEN = /token endpoint|`apiKey` function/i;

/** A gateway passed the request on, and then tired of waiting for its answer. 524 is Cloudflare's. */
const GAVE_UP_WAITING: readonly unknown[] = [504, 524];

/** Whether the API may have taken the request, and billed it, although no answer came. */
export function mayHaveArrived(thrown: unknown): boolean {
  const causes = causesOf(thrown);
  // An error in a response or in its stream is an answer, and the API bills nothing for it.
  const { headers, error, status } = causes[0] ?? {};
  const answered = (headers !== undefined || error !== undefined) && !GAVE_UP_WAITING.includes(status);
  const hadNoKey = causes.some(({ message }) => [NO_TOKEN, NO_CREDENTIALS].some((words) => words.test(`${message}`)));
  return !answered && !hadNoKey && !neverConnected(causes) && !isBug(thrown);
}

/** Whether a stream was given up for its silence: by the loop, by the SDK, or by Node's `fetch` after five minutes. */
export const isSilence = (thrown: unknown): boolean =>
  thrown instanceof Silence ||
  causesOf(thrown).some((cause) => /BODY_TIMEOUT|ConnectionTimeout/.test(`${cause.code} ${cause.constructor?.name}`));
