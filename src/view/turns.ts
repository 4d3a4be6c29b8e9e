// The parts of a run's story: turns, calls, sub-agents and the notes between them.

import type { Entry, Fact, StartedAs } from '../loop/entries.js';
import type { LimitName, Pending, Status, Usage } from '../outcome.js';
import type { Message, ResultContent, ToolDefinition } from '../util/api.js';
import type { Json } from '../util/json.js';
import type { RunView } from './read.js';
import type { RunState } from './stored-run.js';
import type { EventOf } from './tasks.js';

export interface Story extends RunView {
  readonly run: RunState;
  /** That of the run's own agent. Each sub-agent's is in the call that started it. */
  readonly thread: Thread;
  /** By id, in the order that they were made. Those of sub-agents and of the API's own tools are here too. */
  readonly calls: Map<string, Call>;
  /** Over every task. */
  readonly usage: Usage;
  readonly stops: Stop[];
  /** When the latest task ended, or was last worked on. */
  readonly until: number;
  /** One for each of `tasks`. */
  readonly records: TaskRecord[];
  /** By the number of the task. It is empty unless `readStory` was asked for it. */
  readonly pasts: Map<number, Past>;
}

/** What the journal holds of a task, beyond its events. */
export interface TaskRecord {
  /** The index of `input` in the journal. */
  start: number;
  input: Entry<'input'>;
  end: Entry<'end'> | undefined;
  /** That of its last answer. */
  text: string;
  usage: Usage;
}

/** What a task began with, after any summary or edit. */
export interface Past {
  messages: Message[];
  /** The names of the hand-offs that lead from the first agent to the one that was in charge. */
  handoffs: string[];
}

/** A time when no process had the run. */
export interface Stop {
  from: number;
  to: number;
  /** How the task before it had ended. Absent after a crash. */
  status: Status | undefined;
}

/** One agent's part. */
export interface Thread {
  items: (Turn | Note)[];
  turns: Turn[];
  /** Each thing that the model was given, in order. */
  setups: Setup[];
  /** The call that started a sub-agent. */
  parent?: Call;
}

export interface Turn {
  type: 'turn';
  /** Counted from 1 over its thread, whatever the task. */
  number: number;
  /** The number of the run's task that it is a part of. */
  task: number;
  /** The names of the hand-offs that lead from the thread's first agent to the one that took this turn. */
  handoffs: string[];
  thread: Thread;
  at: number;
  /** The request of its latest try. */
  request: EventOf<'turn_start'>;
  /** What `hooks.remind` gave for it. */
  reminder?: string;
  /** What happened between its tries. */
  notes: Note[];
  reply?: EventOf<'turn_end'>;
  calls: Call[];
  /** With its failed tries, its sub-agents, and any summary or cache refresh that followed it. */
  spend: Spend;
  miss?: CacheMiss;
  /** What `hooks.beforeFinish` or the output schema made of its answer. */
  answer?: 'rejected' | 'replaced';
  /** Its text is an answer that `hooks.beforeFinish` has not passed, and so is left out of `reply`. */
  withheld?: boolean;
  /** A rehearsal copied it from the run that it rehearses. */
  copied?: boolean;
  /** A later edit took it out of the model's history. */
  undone?: boolean;
}

export interface CacheMiss {
  /** What had been in the cache, and was sent again at the full price. */
  tokens: number;
  /** What that cost, over a hit. Absent where the price is unknown. */
  usd: number | undefined;
  cause: string;
}

export interface Call {
  id: string;
  name: string;
  /** As the model wrote it. An approver's edit is in `decisions`. */
  input: unknown;
  turn: Turn;
  /** The API ran it, as it does a web search. */
  server: boolean;
  effect?: StartedAs;
  /** The business key that it took. */
  key?: string;
  /** The name of a sub-agent's conversation, if it keeps one. */
  session?: string;
  tries: Try[];
  waits: Wait[];
  decisions: EventOf<'decision'>[];
  deferred?: EventOf<'deferred'>;
  result?: Result;
  /** The result that came after the model was told that there was none yet. */
  late?: Result;
  /** The model of the agent that it passed the conversation to. */
  handoff?: string;
  /** It was cut off, and may or may not have had its effect. This is the fold's own finding. */
  inDoubt?: boolean;
  /** It completed the task. */
  final?: boolean;
  /** Only for a call to a sub-agent. */
  thread?: Thread;
}

export interface Try {
  from: number;
  /** Absent while it runs. */
  to?: number;
  interrupted?: boolean;
}

export interface Wait {
  reason: Pending['reason'] | 'result';
  from: number;
  /** Absent while it lasts. */
  to?: number;
}

export interface Result {
  at: number;
  content: ResultContent;
  kind: Fact<'result'>['kind'];
  /** Its size, which is an estimate unless the next request or a count has `measured` it. */
  tokens: number;
  measured?: boolean;
  invalid?: boolean | undefined;
  /** It is the result of an earlier call that had the same key. */
  shared?: boolean | undefined;
  data?: Json | undefined;
  pin?: string | undefined;
}

/** What the model was given from `at` on. */
export interface Setup {
  type: 'setup';
  at: number;
  /** The number of the first turn that had it. */
  turn: number;
  model: string;
  /** Absent for turns that the first release ran, since it stored only `fingerprint`. */
  prompt: { system: string; tools: ToolDefinition[] } | undefined;
  fingerprint: string;
  /** The model heard of the change in a system message, which kept the cache. */
  appended: boolean;
  /** The one that it follows, in the same conversation. */
  previous: Setup | undefined;
}

export interface ReachedLimit {
  name: LimitName;
  /** Absent in a run of the first release, unless the task was given its own limits. */
  ceiling: number | undefined;
  /** Absent for `repeats`, which is no sum. */
  used: number | undefined;
  /** Roughly what the next request's prompt would count against it. */
  next: number;
  /** The key of the shared budget, if it was one. Other runs count against that too. */
  budget: string | undefined;
}

/** What happened between turns, or between the tries of one. */
export type Note =
  | EventOf<
      'resume' | 'stop' | 'retry' | 'notice' | 'summary' | 'refresh' | 'handoff' | 'input_rejected' | 'answer_replaced'
    >
  | Entry<'fork'>
  | Setup
  | Input
  | Distilled
  | (EventOf<'failure'> & { since: number })
  | (EventOf<'end'> & { reached: ReachedLimit | undefined })
  | (EventOf<'rewind'> & { undone: Turn[] })
  | (EventOf<'late_result'> & { call: Call });

export type Input = EventOf<'input'> & {
  /** The number of the run's task that it begins, or is a part of. */
  task: number;
  /** The conversation that the run began with. */
  history?: Message[] | undefined;
  undone?: boolean;
};

export type Distilled = EventOf<'distilled'> & {
  /** The turns that the summary took the place of. */
  replaced: Turn[];
  /** It also took the place of the summary before it. */
  merged: boolean;
  /** The summary as the model reads it, with the list of writes. */
  text: string;
  /** The number of the first turn that read it. */
  turn: number;
};

export type Parts = { input: number; cached: number; output: number };
export type Spend = Record<'usd' | 'tokens', Parts>;

export const total = ({ input, cached, output }: Parts): number => input + cached + output;

export const sum = (values: readonly number[]): number => values.reduce((a, b) => a + b, 0);

/** Every turn and note of one agent, with the notes inside a turn put before it. */
export const flatItems = ({ items }: Thread): (Turn | Note)[] =>
  items.flatMap((item): (Turn | Note)[] => (item.type === 'turn' ? [...item.notes, item] : [item]));

export const notesOf = <Type extends Note['type']>(thread: Thread, type: Type): Extract<Note, { type: Type }>[] =>
  flatItems(thread).filter((item): item is Extract<Note, { type: Type }> => item.type === type);

/** The run's own thread, then those of its sub-agents. */
export const threadsOf = ({ thread, calls }: Story): Thread[] => [
  thread,
  ...[...calls.values()].flatMap((call) => call.thread ?? []),
];

/** The turn of the run's own agent that a turn, perhaps a sub-agent's, is a part of. */
export const outerTurn = (turn: Turn): Turn => (turn.thread.parent ? outerTurn(turn.thread.parent.turn) : turn);
