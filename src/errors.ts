/** Stable across releases. Later releases may add codes. */
export type ErrorCode =
  // Misuse: thrown.
  | 'invalid_option'
  | 'unknown_price'
  | 'run_not_found'
  | 'run_busy'
  | 'missing_peer'
  | 'wrong_agent'
  | 'input_conflict'
  | 'key_needed'
  // A broken store: thrown.
  | 'run_lost'
  | 'store_failed'
  | 'journal_damaged'
  | 'journal_too_new'
  // Thrown by `unwrap`.
  | 'not_completed'
  // The `error` of a `failed` outcome.
  | 'authentication'
  | 'permission'
  | 'not_found'
  | 'invalid_request'
  | 'request_too_large'
  | 'spend_limit'
  | 'rate_limited'
  | 'overloaded'
  | 'api_error'
  | 'connection'
  | 'unusable_reply'
  | 'invalid_output'
  | 'unreadable_input'
  | 'hook_failed'
  | 'keeps_crashing'
  | 'unknown_stop_reason';

/** The one error that stopwise throws or reports. Branch on `code`; the message names the remedy. */
export class StopwiseError extends Error {
  override readonly name = 'StopwiseError';
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.code = code;
  }

  static {
    shareAcrossCopies(StopwiseError, 'StopwiseError', 'stopwise.error');
  }
}

/** Throw this from a tool that cannot tell whether its effect happened, as after a lost connection. */
export class UnknownOutcome extends Error {
  override readonly name = 'UnknownOutcome';

  static {
    shareAcrossCopies(UnknownOutcome, 'UnknownOutcome', 'stopwise.unknownOutcome');
  }
}

/**
 * A program that both imports and requires the package has two copies of each class. This marks the instances, so that
 * `instanceof` accepts those of either copy. A subclass keeps the ordinary test.
 */
function shareAcrossCopies(type: { prototype: Error }, name: string, key: string): void {
  // The bundler renames a class that refers to itself, and Node prints an error under the name of its class.
  Object.defineProperty(type, 'name', { value: name });
  const mark = Symbol.for(key);
  Object.defineProperty(type.prototype, mark, { value: true });
  Object.defineProperty(type, Symbol.hasInstance, {
    value(this: unknown, value: unknown): boolean {
      return this === type ? mark in Object(value) : Function.prototype[Symbol.hasInstance].call(this, value);
    },
  });
}

export function invalidOption(message: string, cause?: unknown): StopwiseError {
  return new StopwiseError('invalid_option', message, cause === undefined ? undefined : { cause });
}
