// What `rehearse` takes and gives.
import type { Agent } from '../agent.js';
import type { BatchOption } from '../bulk/job.js';
import type { ListOptions } from '../journal/list.js';
import type { Usage } from '../outcome.js';
import type { Store } from '../stores/store.js';
import type { ToolContext } from '../tools/tool.js';
import type { Json } from '../util/json.js';

/** Any agent, whatever its output and its deps. */
export type AnyAgent = Pick<Agent<unknown, never, unknown>, 'run' | 'resume'>;

/** Written as a method, so that a function may name the type of its input. */
type OfInput<More extends unknown[]> = { take(input: Record<string, unknown>, ...more: More): unknown }['take'];

export interface SourceOptions {
  /** Where the recorded runs are. It is only read. */
  store: Store;
  /** A list of ids, or a filter of `listRuns`. Default: every run. */
  runs?: readonly string[] | ListOptions | undefined;
  /** For guards, `approval`, `key` and `enabled`. A function is called for each run, and gives its deps. Default: none. */
  deps?: ((runId: string, metadata: Json | undefined) => unknown) | object | string | number | boolean | undefined;
  /** Ends the work early. Default: none. */
  signal?: AbortSignal | undefined;
}

export interface RehearseOptions extends SourceOptions {
  /** The most that the whole rehearsal may cost, the baseline included, in US dollars. */
  usd: number;
  /** The agent of today. It is rehearsed too, to show how much changes by chance. Default: none. */
  baseline?: AnyAgent | undefined;
  /** By tool: the result, or a function that gives it, for a call that the recording lacks. Default: none. */
  fakes?: Readonly<Record<string, OfInput<[context: ToolContext]> | Json | undefined>> | undefined;
  /** Whether a read that neither the recording nor a fake answers runs for real. Default: false. */
  liveReads?: boolean | undefined;
  /** By tool, or as `output`: the part of an input that matters. Default: all of it. */
  compare?: Readonly<Record<string, OfInput<[]> | undefined>> | undefined;
  /** Tools to leave ungraded, or `output`. Default: none. */
  ignore?: readonly string[] | undefined;
  /** Scores what an agent did, higher being better. The candidate is held to the baseline, or else the recording. */
  score?: ((task: Attempt) => number | boolean | PromiseLike<number | boolean>) | undefined;
  /** The fall in agreement, from 0 to 1, that is small enough to be called `same`. Default: 0.1. */
  margin?: number | undefined;
  /** How often each agent tries each task. Default: 1. */
  trials?: number | undefined;
  /** How many tasks are at work at once. Default: 8. */
  concurrency?: number | undefined;
  /** Sends turns through the Message Batches API where that is cheaper, as for `runAll`. Default: false. */
  batch?: BatchOption | undefined;
  /**
   * Keeps the rehearsal's own runs, under the keys of `store` if that is encrypted. The same rehearsal then carries on
   * where it stopped, and pays for no task twice. Default: none, and nothing is kept.
   */
  into?: Store | undefined;
  /** Tasks in `into` are reused only under the same name. Change it when code that the agent calls has changed. */
  name?: string | undefined;
  /** Asks every task again, in place of reusing those in `into`. Default: false. */
  fresh?: boolean | undefined;
  /** Called before the first request, and after each task. Default: none. */
  onProgress?: ((progress: Progress) => void) | undefined;
}

export interface Progress {
  /** In tasks. */
  done: number;
  total: number;
  /** Those that an earlier call had finished in `into`. */
  reused: number;
  /** In US dollars: what the rehearsal has cost so far, and what the recorded tasks cost when they ran. */
  usd: number;
  recordedUsd: number;
}

/** A call with effects or to a final tool, with its input as the model wrote it. Typed output has the name `output`. */
export interface Write {
  name: string;
  input: unknown;
}

/** What one agent made of one task. */
export interface Attempt {
  runId: string;
  /** Absent if the task was given none. */
  inputId?: string;
  /** Which of the run's tasks it is, from 1. It is 0 for a run that could not be read. */
  number: number;
  /**
   * It made the recorded writes, or others, or others after a read that nothing could answer. A task is `not_run` if
   * it could not be rehearsed, or the ceiling, the signal or an outage reached it.
   */
  status: 'same' | 'changed' | 'diverged' | 'not_run';
  /** Why it is `not_run` or `diverged`, or how it ended if it did not complete. */
  reason?: string;
  recorded: Write[];
  made: Write[];
  /** What differs: the recorded writes that were not made, and the others that were. */
  missing: Write[];
  extra: Write[];
  /** The calls that needed approval, which was granted. */
  approvals: Write[];
  /** The agent's answer. */
  text: string;
  usage: Usage;
  /** The id of its run in `into`. */
  rehearsalId?: string;
}

/** With several `trials`, this shows the one that differs most, and `usage` is that one's. */
export interface RehearsedTask extends Attempt {
  /** What the task cost when it was recorded. */
  recordedUsage: Usage;
  baseline?: Attempt;
  /** With `score`, where the scores differ. */
  scored?: 'better' | 'worse';
}

/** The share of tasks, from 0 to 1, in which each agent made the recorded writes. */
export interface Agreement {
  /** How many tasks count: those with a write or typed output, in the recording or in either rehearsal. */
  tasks: number;
  /** Absent if no task counts. */
  candidate?: number;
  baseline?: number;
  /** The 95% interval of `candidate - baseline`. */
  interval?: [low: number, high: number];
}

export interface Rehearsal {
  verdict: 'same' | 'changed' | 'inconclusive';
  agreement: Agreement;
  tasks: RehearsedTask[];
  /** Of both agents, and every trial. */
  usage: Usage;
  /** With `score`: how many tasks are better, and how many worse. */
  scores?: { better: number; worse: number };
}
