// What the client, the workflow and the activity say to each other. Open workflows depend on these names and shapes.
// This file is bundled into Temporal's sandbox, so it imports types alone.
import type { ErrorCode } from '../errors.js';
import type { Input, Limits, RunOptions } from '../options.js';
import type { Decision, Status } from '../outcome.js';
import type { ResultBlock } from '../util/api.js';

export const WORKFLOW = 'stopwiseRun';
export const ACTIVITY = 'stopwiseStep';
export const SIGNAL = 'stopwise';
export const QUERY = 'stopwiseMail';

/** For one request, and for any list of them in one payload. Temporal refuses a payload over 2 MB. */
export const MAX_BYTES = 1_000_000;

/** JSON has no `Infinity`, so a lifted limit arrives as null. */
export type SentLimits = { [Name in keyof Limits]?: Limits[Name] | null };

export type SentDecision = Decision | { type: 'content'; blocks: readonly ResultBlock[] };

export type Command =
  | ({ type: 'input'; input: Input; inputId: string; limits?: SentLimits } & Pick<RunOptions, 'metadata' | 'history'>)
  | { type: 'decide'; decisions: Readonly<Record<string, SentDecision>> }
  | { type: 'resume'; limits?: SentLimits }
  | { type: 'steer'; text: string; inputId: string }
  | { type: 'cancel' };

/** A command that the workflow holds. One that a cancel overtook is recorded in the journal, but runs nothing. */
export type Queued<Type extends Command['type'] = Command['type']> = Extract<Command, { type: Type }> & {
  cancelled?: true;
  /** Steering that was given out as a command, and handed back unfinished. */
  begun?: true;
};

/** What the workflow has for the activity that is under way. */
export interface Mail {
  steering: Queued<'steer'>[];
  /** There is more steering than fitted. */
  more: boolean;
  cancel: boolean;
  /** The workflow needs the activity back to continue as new, or has had its answer from another attempt. */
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

export interface StepResult {
  /** `moved` means that the command is to be given out again. */
  status: Status | 'moved' | 'error';
  /** How much of the mail's steering is now in the journal. */
  steered: number;
  /** No `code` means that a hook threw. */
  error?: { code?: ErrorCode; message: string };
}

export const bytesOf = (value: unknown): number => new TextEncoder().encode(JSON.stringify(value)).length;
