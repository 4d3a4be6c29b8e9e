import { isObject } from '../util/json.js';

// A registered symbol is the same in two copies of this package, so each recognises the other's value.
const LATER = Symbol.for('stopwise.later');

export interface Later {
  /** Private to stopwise. */
  readonly '~later': true;
  readonly data: unknown;
}

/**
 * A tool returns this when its answer will come from elsewhere, such as a browser, a person or a webhook. The task ends
 * as `waiting`, with the call and `data`, which is any JSON, in `deferred`. It needs a store.
 */
export function later(data?: unknown): Later {
  return { [LATER]: true, '~later': true, data } as Later;
}

export const isLater = (value: unknown): value is Later => isObject(value) && LATER in value;
