import { StopwiseError } from './errors.js';
import type { Notice } from './notices.js';
import type { Message, StopDetails, StopReason } from './util/api.js';

/** What one task has spent, across its retries, summaries, sub-agents and restarts. */
export interface Usage {
  turns: number;
  /** Uncached input, as in the API. */
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
  /** In US dollars. Absent once a model with no known price has answered. */
  usd?: number;
}

export type LimitName = 'turns' | 'timeMs' | 'tokens' | 'taskTokens' | 'usd' | 'repeats';

interface Waiting {
  /** When the wait began, in milliseconds since 1970. */
  since: number;
  /** When it ends by itself, if the tool has `expiresMs`. */
  expiresAt?: number;
}

/** A call that a person must decide. */
export interface Pending extends Waiting {
  callId: string;
  name: string;
  /** As the model sent it, or as an approver edited it. */
  input: unknown;
  /** For an approval, the value that will run, as JSON. Absent unless the schema filled in or changed something. */
  parsedInput?: unknown;
  reason: 'approval' | 'unknown_outcome';
  /** For a call that `waiting: 'keep'` kept: what the user has said since, oldest first. */
  laterMessages?: string[];
}

/** A call whose tool returned `later(data)`. A `result` decision answers it. */
export interface Deferred extends Waiting {
  callId: string;
  name: string;
  input: unknown;
  data?: unknown;
}

/** The call to a final tool that completed a task. `value` is what the tool returned, after a trip through JSON. */
export interface FinalCall<Name extends string = string, Input = unknown, Value = unknown> {
  callId: string;
  name: Name;
  input: Input;
  value: Value;
}

/** A decision that changed nothing. */
export interface Ignored {
  callId: string;
  /**
   * `too_late`: the call had been decided or answered, or had expired. `not_waiting`: it waits for no such decision.
   * `changed`: it no longer waits with the value in `seen`. `blocked`: `hooks.afterTool` did not pass the edited input.
   */
  reason: 'too_late' | 'not_waiting' | 'changed' | 'blocked';
}

/** Repeating a decision changes nothing, and `approve` and `deny` are ignored once the call has started. */
export type Decision = {
  /** Who decided, such as a user's id. It is stored, and shown in events and reports. Default: none. */
  by?: string | undefined;
  /** The value on the decider's screen, `parsedInput ?? input`. Any other value is not decided. Default: unchecked. */
  seen?: unknown;
} /** Run it, with this input if one is given. */ & (
  | { type: 'approve'; input?: unknown }
  | { type: 'deny'; reason?: string }
  /** It happened elsewhere, and this is what the tool would have returned. With `isError`, it failed. */
  | { type: 'result'; value: unknown; isError?: boolean | undefined }
  /** It did not happen. The model may ask again. */
  | { type: 'not_run' }
);

interface Ending {
  runId: string;
  /** All the text of the last answer. With `hooks.beforeFinish`, it is empty unless that hook passed it. */
  text: string;
  /** The conversation, with every call answered. Always accepted as `history`. */
  messages: Message[];
  /** That of the task's last reply, or null before the first. */
  stopReason: StopReason | null;
  usage: Usage;
  /** What was repaired, capped or degraded in this task and its sub-agents: the first 100. */
  notices: Notice[];
  /** How many of their calls ended in an error. */
  failedCalls: number;
  /** The decisions given to `resume` that changed nothing, if there were any. */
  ignored?: Ignored[];
}

/** Why a task stopped. Only a finished one is `completed`. */
export type Outcome<Output = string, Final = FinalCall> =
  | (Ending & { status: 'completed'; output: Output; stopSequence: string | null; final?: Final })
  | (Ending & { status: 'truncated' })
  | (Ending & { status: 'refused'; stopDetails: StopDetails | null })
  | (Ending & { status: 'limit'; limit: LimitName })
  | (Ending & { status: 'aborted' })
  | (Ending & {
      status: 'waiting';
      pending: Pending[];
      deferred: Deferred[];
      /** The Message Batch that holds the task's turn. */
      batch?: { id: string };
    })
  | (Ending & { status: 'failed'; error: StopwiseError });

export type Status = Outcome['status'];

/** Whether the model has had its last word, so that a resume would add nothing. */
export const hasFinished = (status: Status | 'running' | 'interrupted' | undefined): boolean =>
  status === 'completed' || status === 'truncated' || status === 'refused';

declare module './errors.js' {
  interface StopwiseError {
    /** On an error thrown by `unwrap`: the outcome that was not `completed`. */
    outcome?: Outcome<unknown>;
  }
}

/** The output of a completed task. Any other outcome throws a `StopwiseError` that carries it. */
export function unwrap<Output>(outcome: Outcome<Output>): Output {
  if (outcome.status === 'completed') return outcome.output;
  const error =
    outcome.status === 'failed'
      ? new StopwiseError(outcome.error.code, outcome.error.message, { cause: outcome.error })
      : new StopwiseError('not_completed', explain(outcome));
  // Not enumerable, so that logging the error does not log the conversation.
  throw Object.defineProperty(error, 'outcome', { value: outcome });
}

function explain(outcome: Exclude<Outcome<unknown>, { status: 'completed' | 'failed' }>): string {
  switch (outcome.status) {
    case 'truncated':
      return 'The answer was cut short. Raise params.max_tokens, or ask for less.';
    case 'refused':
      return 'The model refused. Reword the task, or set failover.';
    case 'limit':
      return `The task reached limits.${outcome.limit}. Raise it, and resume the run if it is stored.`;
    case 'aborted':
      return 'The task was aborted. Resume the run if it is stored.';
    case 'waiting':
      return `The task waits for a decision on ${[...outcome.pending, ...outcome.deferred].map(({ callId }) => callId).join(', ')}. Resume with it.`;
  }
}
