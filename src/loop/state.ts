// What a journal adds up to. `core.ts` is the only way in: nothing else may call what changes it.
import type { Feature } from '../claude/platforms.js';
import type { Flaw } from '../claude/reply.js';
import { exactly, type Weight } from '../context/size.js';
import type { Block, Message, ToolUse } from '../util/api.js';
import type { Entry, Fact, Hold, Reached, StoredLimits } from './entries.js';

export interface State {
  root: Thread;
  /** Sub-agents under way, by the id of the call that started each. */
  children: Map<string, Thread>;
  /** Every call id that the run has had. They are unique across its sub-agents, so a decision needs no more. */
  callIds: Set<string>;
  steerIds: Set<string>;
  /** The call that holds each business key. */
  keys: Map<string, Call>;
  /** Calls that the model was told may have happened. */
  unsure: Call[];
}

/** One agent's conversation. */
export interface Thread {
  callId: string | undefined;
  parent: Thread | undefined;
  depth: number;
  messages: Message[];
  /** User content that waits for a point where the API allows it. `urgent` content gives up open server calls. */
  held: { blocks: Block[]; urgent: boolean };
  /** The calls of the last reply, until every one has its result. */
  round: Call[] | undefined;
  serverCalls: Set<string>;
  /** The history ends in a turn that the API means to carry on. */
  paused: boolean;
  container: Fact<'reply'>['container'];
  setup: Fact<'setup'> | undefined;
  /** The context is `measured`, if the API has measured any of it, and then `fresh`, which is a guess. */
  measured: number | undefined;
  fresh: Weight;
  /** `count_tokens` was asked about the history as it stands. */
  counted: boolean;
  /** What the last reply left in the cache, unless the history has been rewritten since. */
  cached: { tokens: number; at: number } | undefined;
  summary: { text: string; block: Block } | undefined;
  writes: { latest: string[]; earlier: number };
  told: Set<string>;
  /** The time of its latest entry. */
  now: number;
  task: Task;
}

/** From one input to its end. */
export interface Task {
  input: Block[];
  /** What survives a distillation word for word: the input, steering, and any schema given as text. */
  pinned: Block[];
  limits: StoredLimits;
  /** These two include the task's sub-agents. */
  used: Used;
  held: Hold;
  /** The part of `used.taskTokens` that is still an estimate. */
  guessed: number;
  /** What was left of `taskTokens` is sent after a distillation, and must then stay the same. */
  taskTokensAtDistill: number | undefined;
  /** This agent's own replies. */
  turns: number;
  running: boolean;
  request: Entry<'request'> | undefined;
  /** How the last attempt ended, until that has been dealt with. */
  last: Entry<'reply' | 'failure'> | undefined;
  reply: Entry<'reply'> | undefined;
  lowered: Reached | undefined;
  text: string;
  strikes: Strikes;
  lastRound: Call[];
  /** The index of the target in use, and what rejections have taught about it. */
  target: number;
  learned: { off: Feature[]; window?: number; maxOutput?: number };
  schemaSaid: boolean;
  /** `count_tokens` has failed in a way that would recur. */
  uncountable: boolean;
  /** The model was told that a turn was its last, and has not yet heard otherwise. */
  reprieved: boolean;
  /** The limit that the next turn, or the one just taken, is the last before. */
  wrapUp: Reached | undefined;
  /** A sub-agent whose parent has had a new input. */
  superseded: boolean;
  end: Entry<'end'> | undefined;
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

/** Each counts a kind of trouble in a row, but `output`, which counts over the task. */
export type Strikes = Record<
  'attempts' | 'repair' | 'overflow' | 'unenforced' | 'nudge' | 'cut' | 'output' | 'repeats' | 'warned',
  number
>;

export interface Call {
  use: ToolUse;
  flaw: Flaw | undefined;
  /** The input to run with, and whether an approver changed it. */
  input: unknown;
  edited: boolean;
  approved: boolean;
  /** A new input came before it could have any effect. */
  declined: boolean;
  start: Entry<'start'> | undefined;
  starts: number;
  key: string | undefined;
  /** What it has had to wait for. This outlasts a resume, and `parked` does not. */
  asked: Fact<'ask'>['reason'] | undefined;
  parked: boolean;
  child: Thread | undefined;
  result: Fact<'result'> | undefined;
}

export const noStrikes = (): Strikes => ({
  attempts: 0,
  repair: 0,
  overflow: 0,
  unenforced: 0,
  nudge: 0,
  cut: 0,
  output: 0,
  repeats: 0,
  warned: 0,
});

export function newTask(input: Block[]): Task {
  return {
    input,
    pinned: [...input],
    limits: {},
    used: { turns: 0, input: 0, output: 0, read: 0, write: 0, taskTokens: 0, usd: 0, unpriced: false, ms: 0 },
    held: { turns: 0, tokens: 0, taskTokens: 0, usd: 0 },
    guessed: 0,
    taskTokensAtDistill: undefined,
    turns: 0,
    running: false,
    request: undefined,
    last: undefined,
    reply: undefined,
    lowered: undefined,
    text: '',
    strikes: noStrikes(),
    lastRound: [],
    target: 0,
    learned: { off: [] },
    schemaSaid: false,
    uncountable: false,
    reprieved: false,
    wrapUp: undefined,
    superseded: false,
    end: undefined,
  };
}

export function newThread(parent?: Thread, callId?: string): Thread {
  return {
    callId,
    parent,
    depth: parent ? parent.depth + 1 : 0,
    messages: [],
    held: { blocks: [], urgent: false },
    round: undefined,
    serverCalls: new Set(),
    paused: false,
    container: undefined,
    setup: undefined,
    measured: undefined,
    fresh: exactly(0),
    counted: false,
    cached: undefined,
    summary: undefined,
    writes: { latest: [], earlier: 0 },
    told: new Set(),
    now: 0,
    task: newTask([]),
  };
}

export function newState(): State {
  return {
    root: newThread(),
    children: new Map(),
    callIds: new Set(),
    steerIds: new Set(),
    keys: new Map(),
    unsure: [],
  };
}

/** A thread, then its ancestors. */
export const lineOf = (thread: Thread | undefined): Thread[] => (thread ? [thread, ...lineOf(thread.parent)] : []);

/** A thread, then its sub-agents at every depth. */
export const treeOf = (thread: Thread | undefined): Thread[] =>
  thread ? [thread, ...(thread.round ?? []).flatMap(({ child }) => treeOf(child))] : [];

export const openCalls = (thread: Thread): Call[] => thread.round?.filter(({ result }) => !result) ?? [];

/** It began, with an effect that nothing has accounted for. */
export const isInterrupted = ({ start, result }: Call): boolean =>
  !result && (start?.effect === 'write' || start?.effect === 'idempotent');
