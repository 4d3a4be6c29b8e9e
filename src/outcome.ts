import { StopwiseError } from './errors.js';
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

/** A call that a person must decide. */
export interface Pending {
  callId: string;
  name: string;
  /** As the model sent it, or as an approver edited it. */
  input: unknown;
  reason: 'approval' | 'unknown_outcome';
}

/** Repeating a decision changes nothing, and `approve` and `deny` are ignored once the call has started. */
export type Decision =
  /** Run it, with this input if one is given. */
  | { type: 'approve'; input?: unknown }
  | { type: 'deny'; reason?: string }
  /** It happened elsewhere, and this is what the tool would have returned. */
  | { type: 'result'; value: unknown }
  /** It did not happen. The model may ask again. */
  | { type: 'not_run' };

interface Ending {
  runId: string;
  /** All the text of the last answer. */
  text: string;
  /** The conversation, with every call answered. Always accepted as `history`. */
  messages: Message[];
  /** That of the task's last reply, or null before the first. */
  stopReason: StopReason | null;
  usage: Usage;
}

/** Why a task stopped. Only a finished one is `completed`. */
export type Outcome<Output = string> =
  | (Ending & { status: 'completed'; output: Output; stopSequence: string | null })
  | (Ending & { status: 'truncated' })
  | (Ending & { status: 'refused'; stopDetails: StopDetails | null })
  | (Ending & { status: 'limit'; limit: LimitName })
  | (Ending & { status: 'aborted' })
  | (Ending & { status: 'waiting'; pending: Pending[] })
  | (Ending & { status: 'failed'; error: StopwiseError });

export type Status = Outcome['status'];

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
      return `The task waits for a decision on ${outcome.pending.map(({ callId }) => callId).join(', ')}. Resume with it.`;
  }
}
