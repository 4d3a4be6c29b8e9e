// What the client, the workflow and the activity say to each other. Open workflows depend on these names and shapes.
// This file is bundled into Temporal's sandbox, so it imports types alone.
import type { ErrorCode } from '../errors.js';
import type { Input, Limits, RunOptions } from '../options.js';
import type { Decision, Ignored, Status } from '../outcome.js';
import type { Screening } from '../run/task/dispatch.js';
import type { ContentOptions } from '../tools/results.js';
import type { ResultBlock } from '../util/api.js';

export const WORKFLOW = 'stopwiseRun';
export const ACTIVITY = 'stopwiseStep';
export const SIGNAL = 'stopwise';
export const QUERY = 'stopwiseMail';
export const MEMO = 'stopwiseReceipt';

/** For one request, and for any list of them in one payload. Temporal refuses a payload over 2 MB. */
export const MAX_BYTES = 1_000_000;

/** JSON has no `Infinity`, so a lifted limit arrives as null. */
export type SentLimits = { [Name in keyof Limits]?: Limits[Name] | null };

/** A shared budget by name. The worker finds it in its own store. */
export interface SentBudget {
  key: string;
  usd: number | null;
}

/** `content` is a `result` whose value came from `content()`, which JSON could not tell from ordinary data. */
export type SentDecision =
  | Decision
  | {
      type: 'content';
      blocks: readonly ResultBlock[];
      seen?: unknown;
      text?: string;
      options?: ContentOptions;
      isError?: boolean;
      by?: string;
    };

export type Command =
  | ({
      type: 'input';
      input: Input;
      inputId: string;
      /** Of the input. It keeps the workflow from dropping other content under the same id as a repeat. */
      digest?: string;
      limits?: SentLimits;
      budget?: SentBudget;
      screening?: Screening;
    } & Pick<RunOptions, 'metadata' | 'data' | 'history' | 'replaces' | 'waiting' | 'adopt'>)
  | {
      type: 'decide';
      decisions: Readonly<Record<string, SentDecision>>;
      /** The decisions that the client held back, since they could change nothing. */
      ignored?: Ignored[];
      budget?: SentBudget;
      screening?: Screening;
    }
  /** If the client saw that the run was stopped, `stoppedAt` is the run's `updatedAt` at that moment. */
  | { type: 'resume'; limits?: SentLimits; budget?: SentBudget; adopt?: boolean; stoppedAt?: number }
  | { type: 'steer'; text: string; inputId: string; screening?: Screening }
  /** With `gently` it is a pause, which lets the writes in flight finish. */
  | { type: 'cancel'; gently?: true }
  /** Ends the waits that have expired. */
  | { type: 'expire' };

/** The one command of an alarm's workflow. At the time `at`, it sends `expire` to the run's. */
export interface Alarm {
  type: 'alarm';
  at: number;
  workflowId: string;
}

/** A command in the workflow's queue. */
export type Queued<Type extends Command['type'] = Command['type']> = Extract<Command, { type: Type }> & {
  /** A cancel or a pause came after it. It is still recorded in the journal, but it runs nothing. */
  cancelled?: true | 'gently';
  /** A worker was given it, and handed it back unfinished. */
  begun?: true;
  /** With an encrypted store, this holds the whole command, and the only fields beside it are those that `Inbox` reads. */
  sealed?: string;
};

/** What the workflow has for the activity that is under way. */
export interface Mail {
  steering: Queued<'steer'>[];
  /** There is more steering than fitted. */
  more: boolean;
  cancel: boolean | 'gently';
  /** The activity must give its run up: the workflow has to continue as new, or another attempt has answered it. */
  leave: boolean;
}

export const DISMISSAL: Mail = { steering: [], more: false, cancel: false, leave: true };

export interface Step {
  id: string;
  command: Queued;
  /** The last history event that the workflow had seen. No two steps of an execution have the same. */
  seen: number;
  hasMail: boolean;
}

/** What a client must be told of its requests and cannot find in the journal. A workflow leaves it in its memo. */
export interface Receipt {
  ignored?: Ignored[] | undefined;
  /** `beforeInput` rejected the last command's input. A first input that is rejected leaves no run to say so. */
  rejected?: { inputId: string; reason: string } | undefined;
}

export interface StepResult extends Receipt {
  /** `moved` means that the command is to be given out again. */
  status: Status | 'moved' | 'error';
  /** How many of the mail's steers have been dealt with, counting from the first. */
  steered: number;
  /** No `code` means that a hook threw. */
  error?: { code?: ErrorCode; message: string };
}

export const bytesOf = (value: unknown): number => new TextEncoder().encode(JSON.stringify(value)).length;
