// The options of `stopwise/ui`, and what they make of an error.
import type { RunOptions } from '../options.js';
import type { Pending } from '../outcome.js';
import { codeOf } from '../stores/failures.js';
import type { Store } from '../stores/store.js';
import { isObject } from '../util/json.js';
import {
  aFunction,
  aName,
  anArray,
  anObject,
  anything,
  oneOf,
  type Rule,
  type Rules,
  required,
  whole,
} from '../util/rules.js';
import { Refusal } from './request.js';
import type { CallRef } from './writer.js';

/** A call that a page could decide. */
export interface WaitingCall extends Omit<Pending, 'reason'> {
  /** An `approval` takes a yes or a no. A `deferred` call takes its result. */
  reason: 'approval' | 'deferred';
  /** What a deferred call's tool gave to `later`. */
  data?: unknown;
}

/** What decides how a chat looks. */
export interface ViewOptions {
  /**
   * Sends each turn once it is finished, and a final answer once `beforeFinish` has passed it, so that nothing is ever
   * taken back. Default: true if any agent of the run has that hook.
   */
  buffer?: boolean | undefined;
  /**
   * Whether this browser may approve or deny a call, or give a deferred call its result. Any other call waits for your
   * application. Default: it may decide none.
   */
  canApprove?: ((call: WaitingCall) => boolean | Promise<boolean>) | undefined;
  /**
   * Gets the run's error, or a tool's with its `call`. Text that it returns goes to the browser in place of a general
   * message. Default: the run's error goes to `console.error`.
   */
  onError?: ((error: unknown, call?: { callId: string; name: string }) => unknown) | undefined;
}

export interface MessagesOptions extends ViewOptions {
  /** How many messages to give, counted from the end. It costs no more in a long chat than in a short one. Default: all. */
  last?: number | undefined;
  /** A message's id. Only those before it are given. Default: none. */
  before?: string | undefined;
}

export interface UIOptions extends ViewOptions {
  /**
   * When the client goes away, `'pause'` stops the run once the calls under way have ended, `'abort'` stops it at once,
   * and `'continue'` lets it run to its end. Default: `'pause'`.
   */
  onDisconnect?: 'pause' | 'abort' | 'continue' | undefined;
  /** The request's signal, for a server that does not cancel the response when the client goes away. Default: none. */
  signal?: AbortSignal | undefined;
  /** Added to the protocol's own. Default: none. */
  headers?: Headers | Record<string, string> | undefined;
}

export interface ChatOptions<Output = unknown, Deps = unknown>
  extends UIOptions,
    Pick<RunOptions<Output, Deps>, 'deps' | 'limits' | 'budget' | 'metadata' | 'history' | 'onEvent'> {
  /** Where chats are kept. It is used in place of the agent's own. */
  store: Store;
  /** The run's id. Put the user's id in it, since whoever names a run can read it. */
  id: string;
  /** Always true: an edited or regenerated message, and all after it, leaves the model's history. */
  rewind?: true | undefined;
  /** Always true: a page that joins is sent the last reply, even if that has ended. */
  resendLast?: true | undefined;
  /** Who is at this browser. It is stored with each decision that they make. Default: `'browser'`. */
  by?: string | undefined;
}

export const aStore: Rule = required([
  'a store, such as memoryStore()',
  (value) => isObject(value) && typeof value.open === 'function' && typeof value.read === 'function',
]);

const VIEW_OPTIONS: Rules<ViewOptions> = {
  buffer: oneOf(true, false),
  canApprove: aFunction,
  onError: aFunction,
};

export const MESSAGES_OPTIONS: Rules<MessagesOptions> = { ...VIEW_OPTIONS, last: whole(1), before: aName };

export const UI_OPTIONS: Rules<UIOptions> = {
  ...VIEW_OPTIONS,
  onDisconnect: oneOf('pause', 'abort', 'continue'),
  signal: anObject,
  headers: anObject,
};

const alwaysTrue: Rule = ['true or left out', (value) => value === true];

export const CHAT_OPTIONS: Rules<ChatOptions> = {
  store: aStore,
  id: required(["the run's id, made from the signed-in user's id and the chat's", aName[1]]),
  rewind: alwaysTrue,
  resendLast: alwaysTrue,
  by: aName,
  deps: anything,
  limits: anObject,
  budget: anObject,
  metadata: anything,
  history: anArray,
  onEvent: aFunction,
  ...UI_OPTIONS,
};

const RUN_FAILED = 'Something went wrong. Please try again.';
const UNREADABLE = 'An attachment could not be read. Send the message again without it, or with another file.';
const TOOL_FAILED = 'The call did not succeed.';

/** Errors name hosts, paths, queries and accounts, so the browser gets only what `onError` chooses to say. */
export function errorText({ onError }: ViewOptions, error: unknown, call?: CallRef): string {
  if (error instanceof Refusal) return error.message;
  const general = call ? TOOL_FAILED : codeOf(error) === 'unreadable_input' ? UNREADABLE : RUN_FAILED;
  try {
    if (!onError && !call) console.error(error);
    const text = onError?.(error, call);
    if (text instanceof Promise) text.catch(console.error);
    return typeof text === 'string' && text !== '' ? text : general;
  } catch (thrown) {
    console.error(thrown);
    return general;
  }
}
