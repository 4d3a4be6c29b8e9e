// What a journal adds up to. Only `apply`, in fold/apply.ts, changes it. It is plain data, with no classes or functions.

import type { Fault } from '../claude/errors.js';
import type { Flaw } from '../claude/reply.js';
import { exactly, type Weight } from '../context/size.js';
import type { Block, Message, ResultContent, ToolDefinition, ToolUse } from '../util/api.js';
import type { Json } from '../util/json.js';
import { type Cached, type Caching, newCaching } from './cache/state.js';
import type { CallState } from './call.js';
import { type Entry, type Fact, FORMAT, type Identity, type Prompt } from './entries.js';
import { type Knowledge, newKnowledge } from './request/state.js';
import { type Brief, type Course, newTask, noneUsed, type Route, type Task, type Turn, type Used } from './task.js';

export interface State {
  /** Absent until the run has an entry. */
  header: { createdAt: number; metadata: Json | undefined } | undefined;
  /** Absent from the runs of 0.2, until they are next opened. */
  agent: Identity | undefined;
  isRehearsal: boolean;
  /** Some task was given `deps`. */
  hadDeps: boolean;
  /** What the tasks before the current one used. */
  usedBefore: Used;
  /** The time of the latest entry. */
  updatedAt: number;
  /** That of the latest entries. */
  format: number;
  root: Thread;
  /** Sub-agents under way, by the id of the call that started each. */
  children: Map<string, Thread>;
  /** Every call id that the run has had. They are unique across its sub-agents, so a decision needs no more. */
  callIds: IdSet;
  /** How many tasks the run's own agent has been given. */
  tasks: number;
  inputIds: IdSet;
  /** That of the root's current task. */
  inputId: string | undefined;
  steerIds: IdSet;
  /** The calls that hold each business key. There are several only where different tools have one name. */
  keys: KeyMap;
  /** The latest holders to be answered, which still have their calls. */
  recentHolders: Holder[];
  /** Calls that the model was told may have happened. */
  unsure: Call[];
  /** The calls that the model was told have no result yet, by id. Each is `overdue` or `kept`. */
  overdue: Map<string, Call>;
  /** Each distinct system prompt and set of tools, by fingerprint. */
  prompts: Map<string, Prompt>;
  /** The conversation before each input that a later one is known to replace. Only a replay fills this. */
  bookmarks: Map<string, Bookmark>;
}

/** The names of the hand-offs and sub-agents that lead from a run's first agent to another. */
export type Address = readonly string[];

/** These two are as much of a `Set` and a `Map` as a state that was read from a checkpoint has. */
export interface IdSet extends Iterable<string> {
  has(id: string): boolean;
  add(id: string): void;
}

interface KeyMap extends Iterable<[string, Holder[]]> {
  get(key: string): Holder[] | undefined;
  set(key: string, holders: Holder[]): void;
  delete(key: string): void;
}

export interface Holder {
  id: string;
  /** A fingerprint of its tool, which format 1 did not store. */
  tool: string | undefined;
  owner: Address;
  /** A key is held for good, so an old holder's input and result are left to the journal. */
  call?: Call;
}

/** All that the model knows, and so all that goes back when an input is replaced. */
export interface Conversation {
  messages: Message[];
  container: Fact<'reply'>['container'];
  setup: Setup | undefined;
  /** The names of the hand-offs that lead from the first agent to the one in charge. */
  handoffs: string[];
  summary: { text: string; block: Block } | undefined;
  /** What the user said in earlier tasks: the first, then the latest. */
  earlier: Block[][];
  /** The latest result under each name, oldest first. */
  pins: Map<string, { callId: string; content: ResultContent }>;
  /** Something has left the model's sight, so `recall: 'auto'` offers its tool. */
  recallable: boolean;
}

export interface Bookmark {
  conversation: Conversation;
  /** How many writes had been made. */
  writes: number;
  /** Each of the sub-agents' sessions as it was, with the latest call to it. */
  sessions: Map<string, Bookmark & { callId: string | undefined }>;
  /** The deferred calls that had no result yet. */
  unanswered: string[];
}

/** One agent's conversation, and the task that it is on. */
export interface Thread extends Conversation {
  /** For a sub-agent: the call that it is answering, and that call's tool. */
  callId: string | undefined;
  toolName: string | undefined;
  /** That of the agent that the thread began with. */
  address: Address;
  parent: Thread | undefined;
  depth: number;
  /** User content that waits for a point where the API allows it. `urgent` content gives up open server calls. */
  inbox: { blocks: Block[]; urgent: boolean };
  /** The last message, while no request has carried it. Until then it grows in place, so many steers stay cheap. */
  unsent: Message | undefined;
  /** Where the history goes back to, once the round is over. */
  rewindTo: Bookmark | undefined;
  round: Round | undefined;
  /** The repairs being tried, since the API rejected a request. rejections/trial.ts has the rules. */
  trial: Trial | undefined;
  /** The tools that were off for the latest turn. */
  disabled: string[];
  /** The conversations of sub-agents that keep theirs between calls. */
  sessions: Map<string, Thread>;
  serverCalls: Set<string>;
  /** The history ends in a turn that the API means to carry on. */
  paused: boolean;
  /** The context is `measured`, if the API has measured any of it, and then `fresh`, which is a guess. */
  measured: number | undefined;
  fresh: Weight;
  /** `count_tokens` was asked about the history as it stands. */
  counted: boolean;
  /** What the last reply left in the cache, unless the history has been rewritten since. */
  cached: Cached | undefined;
  caching: Caching;
  knowledge: Knowledge;
  /** The latest calls with effects, how many there have been, and how many of those came before this task. */
  writes: { latest: Write[]; total: number; beforeTask: number };
  /** The codes of the notices given so far. */
  noticed: Set<string>;
  /** The time of its latest entry. */
  now: number;
  task: Task;
}

/** What the model has been given. */
export interface Setup extends Pick<Fact<'setup'>, 'model' | 'platform' | 'prefix'> {
  ownModel: string;
  off: string[];
  handoffs: string[];
  /** The prompt in force. Format 1 did not store it. */
  prompt: Prompt | undefined;
  /** Once a system message has changed the prompt: what the request's own fields still hold, and what was added. */
  frozen: (Prompt & { added: ToolDefinition[] }) | undefined;
  /** Every model that the conversation has used. */
  models: string[];
}

/** From a rejection until the API accepts a request, or the task gives up. */
export interface Trial {
  /** The rejection that began it, and the state that was rejected. */
  first: Fault;
  original: Saved;
  /** The guesses that got past earlier rejections. */
  earlier: Entry[][];
  /** The rejection that is being answered, and how many guesses at it have been wrong. */
  rejection: Fault;
  wrong: number;
  /** The guess that the next request carries. */
  guess: { entries: Entry[]; before: Saved } | undefined;
}

type History = 'messages' | 'container' | 'setup' | 'summary' | 'serverCalls' | 'paused' | 'recallable' | 'knowledge';
type Sizes = 'measured' | 'fresh' | 'counted' | 'cached';

/** All that a guess can change. */
export interface Saved {
  thread: Pick<Thread, History | Sizes>;
  brief: Pick<Brief, 'pinned' | 'schemaGiven'>;
  route: Pick<Route, 'model' | 'learned'>;
  wrapUp: Course['wrapUp'];
  reminder: Turn['reminder'];
  taskTokensAtDistill: number | undefined;
}

/** The calls of the last reply, until every one has its result. */
export interface Round {
  calls: Call[];
  /** The calls that have no result, by id, and those of them that are running or being put to `approve`. */
  open: Map<string, Call>;
  active: Set<Call>;
  /** The length of the results so far. */
  chars: number;
  /** It holds kept calls that have been approved. */
  hasLate: boolean;
  /** The model has something to hear of a call that did not run. */
  hasUnrun: boolean;
  /** The task has been taken up again since the model made these calls. */
  reopened: boolean;
  /** A new input has come since. */
  superseded: boolean;
  /** It carries on a cycle that the model was warned about. */
  repeatsCycle: boolean;
}

export interface Call {
  id: string;
  use: ToolUse;
  flaw: Flaw | undefined;
  /** The input to run with: the model's, unless an approver has edited it. */
  input: unknown;
  state: CallState;
  /** The agent whose tool it calls, and which of that agent's turns made it. */
  owner: Address;
  turn: number;
  /** It was kept, and so is in a later round than its own. */
  late: boolean;
  /** A new input has come since it was made or approved, and this is what becomes of it if it awaits approval. */
  superseded: 'decline' | 'keep' | undefined;
  /** What its approver saw. */
  shown: Shown | undefined;
  wait: Wait | undefined;
  /** The key that it holds. */
  key: { value: string; tool: string | undefined } | undefined;
  /** For a sub-agent: its thread, and the name under which that is kept. */
  child: Thread | undefined;
  session: string | undefined;
}

export interface Shown {
  /** The input that was on show, and the value that the schema made of it, as JSON. */
  input: unknown;
  value: unknown;
  tool: string | undefined;
  /** The call was approved once, and then put to the approver again. */
  again: boolean;
}

/** A wait for a person, or for a deferred result. Times are in milliseconds since 1970. */
export interface Wait {
  since: number;
  expiresAt: number | undefined;
  /** The `waiting` event has been emitted. */
  told: boolean;
  /** For a kept call: what the user has said since. */
  laterMessages?: string[];
}

/** A call with effects, cut short for a list. */
export interface Write {
  call: string;
  /** For a sub-agent's write, the call to that sub-agent. */
  through?: string;
  name: string;
  input: string;
  result: { text: string } | 'unknown' | 'later';
}

export function newCall(use: ToolUse, owner: Address, turn: number, flaw?: Flaw): Call {
  return {
    id: use.id,
    use,
    flaw,
    input: use.input,
    state: { is: 'proposed' },
    owner,
    turn,
    late: false,
    superseded: undefined,
    shown: undefined,
    wait: undefined,
    key: undefined,
    child: undefined,
    session: undefined,
  };
}

export function newRound(calls: Call[], repeatsCycle = false): Round {
  return {
    calls,
    open: new Map(calls.map((call) => [call.id, call])),
    active: new Set(),
    chars: 0,
    hasLate: false,
    hasUnrun: false,
    reopened: false,
    superseded: false,
    repeatsCycle,
  };
}

export function newThread(parent?: Thread): Thread {
  return {
    messages: [],
    container: undefined,
    setup: undefined,
    handoffs: [],
    summary: undefined,
    earlier: [],
    pins: new Map(),
    recallable: false,
    callId: undefined,
    toolName: undefined,
    address: [],
    parent,
    depth: parent ? parent.depth + 1 : 0,
    inbox: { blocks: [], urgent: false },
    unsent: undefined,
    rewindTo: undefined,
    round: undefined,
    trial: undefined,
    disabled: [],
    sessions: new Map(),
    serverCalls: new Set(),
    paused: false,
    measured: undefined,
    fresh: exactly(0),
    counted: false,
    cached: undefined,
    caching: newCaching(),
    knowledge: newKnowledge(),
    writes: { latest: [], total: 0, beforeTask: 0 },
    noticed: new Set(),
    now: 0,
    task: newTask([]),
  };
}

export function newState(): State {
  return {
    header: undefined,
    agent: undefined,
    isRehearsal: false,
    hadDeps: false,
    usedBefore: noneUsed(),
    updatedAt: 0,
    format: FORMAT,
    root: newThread(),
    children: new Map(),
    callIds: new Set(),
    tasks: 0,
    inputIds: new Set(),
    inputId: undefined,
    steerIds: new Set(),
    keys: new Map(),
    recentHolders: [],
    unsure: [],
    overdue: new Map(),
    prompts: new Map(),
    bookmarks: new Map(),
  };
}

/** A thread, then its ancestors. */
export const lineOf = (thread: Thread | undefined): Thread[] => (thread ? [thread, ...lineOf(thread.parent)] : []);

/** A thread, then its sub-agents at every depth. */
export const treeOf = (thread: Thread | undefined): Thread[] =>
  thread ? [thread, ...(thread.round?.calls ?? []).flatMap(({ child }) => treeOf(child))] : [];

/** That of the agent in charge. */
export const addressOf = ({ address, handoffs }: Thread): Address =>
  handoffs.length === 0 ? address : [...address, ...handoffs];

export const openCalls = ({ round }: Thread): Call[] => (round ? [...round.open.values()] : []);

/** What the model has been told of a call, if anything. */
export const resultOf = ({ state }: Call): Fact<'result'> | undefined => ('result' in state ? state.result : undefined);

/** A call that is open in some round, with its thread. */
export function findOpen({ root, children }: State, id: string): { call: Call; thread: Thread } | undefined {
  const thread = root.round?.open.has(id) ? root : [...children.values()].find(({ round }) => round?.open.has(id));
  return thread && { call: callOf(thread, id), thread };
}

export const isEdited = ({ input, use }: Call): boolean => input !== use.input;

export function callOf(thread: Thread, id: string): Call {
  const call = thread.round?.open.get(id);
  if (!call) throw new Error(`no call ${id} is open`);
  return call;
}
