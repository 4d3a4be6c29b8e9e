// What an error, with its chain of causes, says about a connection. Clients differ, so each test knows several.
import { isObject } from './json.js';

type Cause = Record<string, unknown>;

/** The error, then what caused it, and so on. A connection tried at several addresses lists an error for each. */
export function causesOf(thrown: unknown, depth = 0): Cause[] {
  if (!isObject(thrown) || depth > 5) return [];
  const cause: unknown = thrown.cause ?? (Array.isArray(thrown.errors) ? thrown.errors[0] : undefined);
  return [thrown, ...causesOf(cause, depth + 1)];
}

/** `NOT_SENT` is the code that a client of our own gives a call which it knows never left. */
const NEVER_CONNECTED =
  /NOT_SENT|ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|EADDRNOTAVAIL|CONNECT_TIMEOUT|CERT|UNABLE_TO_VERIFY|ERR_SSL|ERR_TLS|[cC]onnection ?[rR]efused|bad port|before secure TLS|connect ETIMEDOUT/;

export const neverConnected = (causes: readonly Cause[]): boolean =>
  causes.some(({ code, message, syscall }) => syscall === 'connect' || NEVER_CONNECTED.test(`${code} ${message}`));

/** Those of Node, undici, axios, MySQL and PostgreSQL. */
const BROKEN_CODE =
  /\b(ECONNRESET|ECONNABORTED|ENETRESET|EPIPE|E(SOCKET)?TIMEDOUT|UND_ERR_(SOCKET|CLOSED|DESTROYED|ABORTED|\w+_TIMEOUT)|ERR_(NETWORK|SOCKET_\w+|HTTP2_\w+|STREAM_PREMATURE_CLOSE)|PROTOCOL_CONNECTION_LOST|0800[0367]|57P0[12]|DEADLINE_EXCEEDED)\b/;
/** An `AbortError` that reaches the loop is from a timer of the tool's own. */
const BROKEN_CLASS = /Timeout|Connection(Error|Closed|Lost)|NetworkError|^AbortError$/;
/** For clients that give no code, and for errors that were thrown again with only their words. */
const BROKEN_WORDS =
  /fetch failed|failed to fetch$|^load failed|^terminated$|error sending request|socket (hang up|closed)|other side closed|broken pipe|network error|connection (error|(was |has been )?(reset|closed|lost|dropped|terminated|aborted|broke))|lost connection|\btimed out\b|\btimeout (of|after|exceeded|expired|error)|(request|read|socket|gateway|query) time-?out|deadline exceeded/i;
/** A gateway passed the request on, and then lost or tired of its own connection. 524 is Cloudflare's. */
const BROKEN_BEHIND_GATEWAY: readonly unknown[] = [502, 504, 524];

/** Whether a connection broke or timed out once it had been made, so that the other side may have acted. */
export function connectionBroke(thrown: unknown): boolean {
  const causes = typeof thrown === 'string' ? [{ message: thrown }] : causesOf(thrown);
  const broke = (cause: Cause): boolean => {
    const { code, message, name, type, status, statusCode, response } = cause;
    const statuses = [status, statusCode, isObject(response) && response.status];
    return (
      [code, message].some((text) => BROKEN_CODE.test(String(text))) ||
      [name, type, cause.constructor?.name].some((text) => BROKEN_CLASS.test(String(text))) ||
      BROKEN_WORDS.test(String(message)) ||
      statuses.some((each) => BROKEN_BEHIND_GATEWAY.includes(each))
    );
  };
  try {
    return causes.some(broke) && !neverConnected(causes);
  } catch {
    // Its fields are the user's code, and can throw. Nothing then says that the effect did not happen.
    return true;
  }
}
