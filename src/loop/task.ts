// A task runs from one input to its end. Its state is in parts, each with one job.

import { roundUsd } from '../claude/cost.js';
import type { Feature } from '../claude/platforms.js';
import type { CacheMiss } from '../events.js';
import type { Notice } from '../notices.js';
import { hasFinished } from '../outcome.js';
import type { Block, ResultContent, ToolUse } from '../util/api.js';
import type { Json } from '../util/json.js';
import type { Entry, Reached, Reservation, StoredBudget, StoredLimits } from './entries.js';

export interface Task {
  brief: Brief;
  meter: Meter;
  turn: Turn;
  route: Route;
  strikes: Strikes;
  repeats: Repeats;
  course: Course;
  end: Entry<'end'> | undefined;
}

/** What was asked for. */
export interface Brief {
  input: Block[];
  /** The input and each steer, as they now stand. */
  said: Block[][];
  /** What survives a distillation word for word: the input, steering, and any schema given as text. */
  pinned: Block[];
  limits: StoredLimits;
  budget: StoredBudget | undefined;
  /** The task is an item of `runAll`. */
  item: boolean;
  /** A guard changed the input. */
  screened: boolean;
  /** Why one of the input's attachments cannot be sent. */
  unreadable: string | undefined;
  /** The output schema has been given to the model as text. */
  schemaGiven: boolean;
}

/** What counts against the limits. `used` and `reserved` include the task's sub-agents. */
export interface Meter {
  used: Used;
  reserved: Reservation;
  /** The part of `used.taskTokens` that is still an estimate. */
  estimated: number;
  /** What was left of `taskTokens` is sent after a distillation, and must then stay the same. */
  taskTokensAtDistill: number | undefined;
  /** A process has the task in hand. */
  running: boolean;
  /** A reply was cut by this sub-agent's share of a budget, so from now on it waits for all the room there is. */
  outgrewShare: boolean;
}

export interface Used {
  turns: number;
  input: number;
  output: number;
  read: number;
  write: number;
  taskTokens: number;
  usd: number;
  unpriced: boolean;
  ms: number;
}

/** The exchange with the model. */
export interface Turn {
  /** This agent's own replies so far. */
  replies: number;
  /** The application has chosen the model and the tools for the next try. */
  prepared: boolean;
  /** What `hooks.remind` gave for the next reply, once it has been asked. */
  reminder: Entry<'remind'> | undefined;
  /** The request in flight. */
  request: Entry<'request'> | undefined;
  /** The Message Batch that holds it. */
  batchId: string | undefined;
  /** How the last attempt ended, until that has been dealt with. */
  unhandled: Entry<'reply' | 'failure'> | undefined;
  reply: Entry<'reply'> | undefined;
  /** What lowered `max_tokens` for that reply: a limit, or a share of one. */
  loweredBy: Reached | 'share' | undefined;
  text: string;
  /** That text may be given out only once `beforeFinish` has passed it. */
  screened: boolean;
}

/** Where requests go. */
export interface Route {
  /** An index into the agent's targets: 0 is its own, and the rest are its failovers. */
  target: number;
  /** The model that `beforeRequest` chose instead. */
  model: string | undefined;
  /** What rejections have taught about the target. */
  learned: { off: Feature[]; window?: number; maxOutput?: number };
  /** `count_tokens` has failed in a way that would recur. */
  cannotCount: boolean;
}

/** Each counts a kind of trouble in a row, but `output`, which counts over the task. */
export type Strikes = Record<
  'attempts' | 'summary' | 'repair' | 'overflow' | 'unenforced' | 'nudge' | 'cut' | 'output',
  number
>;

/** What repeats.ts needs to notice that the model goes round in circles. */
export interface Repeats {
  /** The latest rounds, oldest first. */
  rounds: { use: ToolUse; result: ResultContent }[][];
  /** `streaks[n - 1]` is how many rounds in a row have matched the round `n` before them. */
  streaks: number[];
  /** The length of the cycle that the model has been warned about, and whether it has carried on regardless. */
  warned: { period: number; ignored: boolean } | undefined;
}

/** What steers the task towards its end. */
export interface Course {
  /** The tools that the model has called validly, which is what satisfies a forced `tool_choice`. */
  called: Set<string>;
  /** The limit that the next turn, or the one just taken, is the last before. */
  wrapUp: Reached | undefined;
  /** The model was told that a turn was its last, and has not yet heard that there is room to go on. */
  limitsRaised: boolean;
  /** The call that completes the task. */
  final: { callId: string; name: string; input: unknown; value: Json | undefined } | undefined;
  /** The causes of the cache misses that have been reported. */
  misses: CacheMiss['cause'][];
  /** This is a sub-agent's task, and its parent has had a new input. */
  superseded: boolean;
  /** A person has asked for the task to stop, and nobody has resumed it since. */
  stopped: boolean;
  /** The ending of a finished task that has been opened for a kept call. */
  finished: Entry<'end'> | undefined;
  /** How often the task has lost its process since it last got a reply or a result. */
  deaths: number;
  /** These include the task's sub-agents. */
  notices: Notice[];
  failedCalls: number;
}

export const noStrikes = (): Strikes => ({
  attempts: 0,
  summary: 0,
  repair: 0,
  overflow: 0,
  unenforced: 0,
  nudge: 0,
  cut: 0,
  output: 0,
});

export const noneUsed = (): Used => ({
  turns: 0,
  input: 0,
  output: 0,
  read: 0,
  write: 0,
  taskTokens: 0,
  usd: 0,
  unpriced: false,
  ms: 0,
});

export const addUsed = (a: Used, b: Used): Used => ({
  turns: a.turns + b.turns,
  input: a.input + b.input,
  output: a.output + b.output,
  read: a.read + b.read,
  write: a.write + b.write,
  taskTokens: a.taskTokens + b.taskTokens,
  usd: roundUsd(a.usd + b.usd),
  unpriced: a.unpriced || b.unpriced,
  ms: a.ms + b.ms,
});

export const noRepeats = (): Repeats => ({ rounds: [], streaks: [], warned: undefined });

export const newRoute = (target = 0, model?: string): Route => ({
  target,
  model,
  learned: { off: [] },
  cannotCount: false,
});

export function newTask(input: Block[], given: Partial<Entry<'input'>> = {}): Task {
  const { limits = {}, budget, item = false, screened = false, unreadable } = given;
  return {
    brief: { input, said: [input], pinned: [...input], limits, budget, item, screened, unreadable, schemaGiven: false },
    meter: {
      used: noneUsed(),
      reserved: { turns: 0, tokens: 0, taskTokens: 0, usd: 0 },
      estimated: 0,
      taskTokensAtDistill: undefined,
      running: false,
      outgrewShare: false,
    },
    turn: {
      replies: 0,
      prepared: false,
      reminder: undefined,
      request: undefined,
      batchId: undefined,
      unhandled: undefined,
      reply: undefined,
      loweredBy: undefined,
      text: '',
      screened: false,
    },
    route: newRoute(),
    strikes: noStrikes(),
    repeats: noRepeats(),
    course: {
      called: new Set(),
      wrapUp: undefined,
      limitsRaised: false,
      final: undefined,
      misses: [],
      superseded: false,
      stopped: false,
      finished: undefined,
      deaths: 0,
      notices: [],
      failedCalls: 0,
    },
    end: undefined,
  };
}

/** A resume gives such a task's outcome again, and asks the model nothing. */
export const isFinished = ({ end }: Task): boolean => hasFinished(end?.status);

/** The verdict of the last reply, until that has been dealt with. */
export const unhandledVerdict = ({ turn: { unhandled } }: Task): Entry<'reply'>['verdict'] | undefined =>
  unhandled?.type === 'reply' ? unhandled.verdict : undefined;

/** The request that is given up when a run is next opened. A batch outlives its process, so a resume keeps that. */
export const lostRequestOf = ({ turn: { request } }: Task, by: 'input' | 'open'): Entry<'request'> | undefined =>
  by === 'open' && request?.batch ? undefined : request;
