// The options that users pass. `run/agent/config.ts` checks them and fills in the defaults.
import type { Client, ModelInfo, Platform } from './claude/client.js';
import type { RunEvent } from './events.js';
import type { History } from './history/repair.js';
import type { Decision, Pending, Usage } from './outcome.js';
import type { Store } from './stores/store.js';
import type { Schema } from './tools/schema.js';
import type { Effect } from './tools/tool.js';
import type { AnyTool } from './tools/toolbox.js';
import type { Block, Message, Params, ResultContent, TextBlock } from './util/api.js';

type Maybe<T> = T | undefined | PromiseLike<T | undefined>;
/** A hook may also be written with no `return` at all. */
type Answer<T> = Maybe<T> | void | PromiseLike<void>;

/** Ceilings for one task, shared with its sub-agents. `Infinity` lifts one. */
export interface Limits {
  /** Replies from the model. Default: 50. */
  turns?: number | undefined;
  /** Running time in milliseconds, without waiting or downtime. Default: none. */
  timeMs?: number | undefined;
  /** All input, cached too, plus output. Default: none. */
  tokens?: number | undefined;
  /** Output plus tool results, as the API's task budget counts. Default: none. */
  taskTokens?: number | undefined;
  /** US dollars. Default: none. */
  usd?: number | undefined;
  /** How often a round, or a cycle of up to four, may come in a row with the same results. Default: 5. */
  repeats?: number | undefined;
  /** Spends the last allowed turn on an answer, with no tools. The status is still `limit`. Default: false. */
  wrapUp?: boolean | undefined;
}

/** One ceiling for many runs, made by `sharedBudget`. */
export interface SharedBudget {
  readonly key: string;
  /** The ceiling, in US dollars. */
  readonly usd: number;
  /** US dollars spent so far, plus the most that the requests in flight can cost. */
  spent(): Promise<number>;
  /** Deletes the ledger, so that its key is gone from the store and the count starts again. */
  delete(): Promise<void>;
}

export interface ContextOptions {
  /** In tokens. Default: the model's, but at most 200,000 unless the task itself needs more. */
  window?: number | undefined;
  /** The share of the window, above 0 and up to 1, at which older rounds are summarised. Default: 0.75. */
  distillAt?: number | undefined;
  /** When to ask `count_tokens`. Default: `'auto'`, which asks only when the answer could change a decision. */
  count?: 'auto' | 'always' | 'never' | undefined;
  /** A longer result is cut to its head and tail. Default: 100,000 characters, or half the window's figure if less. */
  maxResultChars?: number | undefined;
  /**
   * Keeps what a cap or a summary removes, and gives the model a `recall` tool to search it. `'auto'` offers the tool
   * once there is something to recall, `true` from the start, and `false` keeps nothing. Default: `'auto'`.
   */
  recall?: boolean | 'auto' | undefined;
  /**
   * Hides tool definitions until the model finds them with a `tool_search` tool: always, or only when they take more
   * than this many tokens in all. Default: false.
   */
  toolSearch?: boolean | number | undefined;
  /** How many of the latest images in tool results to keep. Older ones become notes, ten at a time. Default: all. */
  keepImages?: number | undefined;
  /** Writes the summary of the older messages. Default: a request to the model. */
  summarize?: ((messages: Message[], context: { signal: AbortSignal }) => string | PromiseLike<string>) | undefined;
}

export interface RetryOptions {
  /** Tries for one turn on one model, the first included. Default: 5. */
  attempts?: number | undefined;
  /** Milliseconds without a byte, pings included, before a try fails. Default: the client's, five minutes. */
  idleTimeoutMs?: number | undefined;
  /** The first wait in milliseconds, where the API names none. It doubles, up to 16 times this. Default: 500. */
  backoffMs?: number | undefined;
}

/** Where to turn next. What it leaves out comes from the agent, adapted to this model. */
export interface Failover {
  model: string;
  client?: Client | undefined;
  platform?: Platform | undefined;
  modelInfo?: ModelInfo | undefined;
  params?: Params | undefined;
}

interface HookContext<Deps> {
  runId: string;
  deps: Deps;
  signal: AbortSignal;
}

interface TurnContext<Deps> extends HookContext<Deps> {
  /** A copy: changing it changes nothing. */
  readonly messages: Message[];
  usage: Usage;
}

/** What `beforeInput` has been given. A `task` is a sub-agent's, and a `handoff` is input to an agent that takes over. */
export type InputKind = 'input' | 'steer' | 'history' | 'data' | 'task' | 'handoff';

/**
 * What `afterTool` has been given. An `error` comes from any of a tool's functions or from its schema. A `decision` is
 * a value or a reason that a person or `recover` gave, and an `edit` is an approver's input. `data` is what a result
 * holds for the application, and `progress` and `later` are what was passed to those.
 */
export type ResultKind =
  'result' | 'error' | 'late_result' | 'decision' | 'edit' | 'data' | 'progress' | 'later' | 'history';

/**
 * A hook other than `afterTool` that throws rejects the run's promise. A stored run is then `failed`, and can be resumed.
 * The first agent's guards, which are `beforeInput`, `afterTool` and `beforeFinish`, hold after a hand-off too.
 */
export interface Hooks<Output = unknown, Deps = unknown> {
  /**
   * Sees all that a user says before it is stored or sent, and each task for a sub-agent. A rejected input gives the
   * status `refused`, with the reason as `text`, and leaves the conversation as it was.
   */
  beforeInput?:
    | ((
        message: HookContext<Deps> & { input: Input; kind: InputKind },
      ) => Answer<{ replace: Input } | { reject: string }>)
    | undefined;
  /** Runs before each try of each turn. The parameters and the `model` that it returns apply to that try alone. */
  beforeRequest?:
    | ((
        request: TurnContext<Deps> & { turn: number; params: Params },
      ) => Answer<Params & { model?: string | undefined }>)
    | undefined;
  /** Returns text for the next turn alone, such as a to-do list. A distillation drops it. */
  remind?: ((request: TurnContext<Deps> & { turn: number }) => Answer<string>) | undefined;
  /**
   * Wraps a valid, approved call. `next()` runs the tool once, however often it is called, and settles as the tool
   * did. A value returned replaces the result; to veto, return one without calling `next`. To reword a failure
   * so that it stays one, and frees its key, return `content(text, { isError: true })`.
   */
  aroundTool?:
    | ((
        call: HookContext<Deps> & { callId: string; name: string; input: unknown; effect: Effect },
        next: () => Promise<unknown>,
      ) => unknown)
    | undefined;
  /**
   * Sees all that comes of a call before it is stored, shown or sent, inside sub-agents too. `result` is what the model would
   * read, before any cap: text, which is JSON if the tool returned a value, or blocks. If the hook throws, the result
   * is withheld, the model is told that the call ran, and the task carries on.
   */
  afterTool?:
    | ((
        call: HookContext<Deps> & {
          callId: string;
          name: string;
          input: unknown;
          kind: ResultKind;
          result: ResultContent;
          data?: unknown;
          isError: boolean;
        },
      ) => Answer<{ replace: unknown }>)
    | undefined;
  /**
   * Judges each answer before it is given out. Text that it returns goes to the model, and the task carries on; if the
   * task is ending anyway, the answer is withheld. With `{ replace }`, that text is the answer.
   */
  beforeFinish?:
    | ((answer: TurnContext<Deps> & { text: string; output: Output }) => Answer<string | { replace: string }>)
    | undefined;
}

export interface AgentOptions<
  Tools extends readonly AnyTool[] = readonly AnyTool[],
  OutputSchema extends Schema | undefined = Schema | undefined,
  Output = unknown,
  Deps = unknown,
> {
  /** Stored with each run, which an agent of another name then cannot take up. `tend` needs it. Default: none. */
  name?: string | undefined;
  /** Any official client: first-party, Claude Platform on AWS, Bedrock, Vertex or Foundry. */
  client: Client;
  model: string;
  /** Default: none. */
  system?: string | readonly TextBlock[] | undefined;
  /** From `tool`, the SDK's runnable tools, and server tool definitions, mixed freely. Default: none. */
  tools?: Tools | undefined;
  /** The schema of the final answer. Default: none, and the output is the answer's text. */
  output?: OutputSchema;
  /** Other Messages parameters. Default: `max_tokens` of 32,000, or the model's cap if less. */
  params?: Params | undefined;
  /** Default: 50 turns and 5 repeats. */
  limits?: Limits | undefined;
  /** A ceiling in dollars that this agent's runs share with others, from `sharedBudget`. Default: none. */
  budget?: SharedBudget | undefined;
  /** What becomes of a call that `max_tokens` cut. `'run'` runs what arrived, if it is valid. Default: `'reissue'`. */
  onCutCall?: 'reissue' | 'run' | undefined;
  context?: ContextOptions | undefined;
  /**
   * `'auto'` chooses how long the API keeps the prompt cached, and refreshes it during a task while that pays. With
   * `keepWarmMs` it may also refresh for that many milliseconds after a task has ended or begun to wait, which needs a
   * store. `'5m'` and `'1h'` fix the lifetime, and `false` adds no cache markers. Default: `'auto'`.
   */
  cache?: 'auto' | '5m' | '1h' | false | { keepWarmMs: number } | undefined;
  retry?: RetryOptions | undefined;
  /** Tried in order once retries are spent or on a refusal, and kept for the rest of the task. Default: none. */
  failover?: readonly Failover[] | undefined;
  /** Default: none, and nothing is retained. */
  store?: Store | undefined;
  /** Decides an approval in this process. With no answer the call waits, or without a store is denied. Default: none. */
  approve?: ((call: Pending & HookContext<Deps>) => Answer<Decision | boolean>) | undefined;
  hooks?: Hooks<Output, Deps> | undefined;
  /** For gateways. Default: detected from the client. */
  platform?: Platform | undefined;
  /** For a model that the built-in table lacks. Default: the table's row. */
  modelInfo?: ModelInfo | undefined;
}

export type Input = string | readonly Block[];

interface CallOptions<Output, Deps> {
  /** Ends the task as `aborted`, at once. Default: none. */
  signal?: AbortSignal | undefined;
  /**
   * How long to wait for a run that is busy, in milliseconds, before `run_busy`. The calls of one process take their
   * turns in order of arrival. It does not count against `limits.timeMs`. Default: 0.
   */
  waitMs?: number | undefined;
  /** Takes up a run that belongs to another agent, which is otherwise refused with `wrong_agent`. Default: false. */
  adopt?: boolean | undefined;
  /** These override the agent's, for the rest of the task. */
  limits?: Limits | undefined;
  /** Takes the place of the agent's budget for this task, and holds on every resume. Default: the agent's. */
  budget?: SharedBudget | undefined;
  /** Reaches tools and hooks, and is never stored. */
  deps?: Deps;
  onEvent?: ((event: RunEvent<Output>) => void) | undefined;
}

export interface RunOptions<Output = unknown, Deps = unknown> extends CallOptions<Output, Deps> {
  /** A stored id continues that conversation. Default: a new random one. */
  id?: string | undefined;
  /**
   * Names this input. A repeat resumes its task, or returns its outcome, instead of starting another. With other content
   * it throws `input_conflict`. Default: none.
   */
  inputId?: string | undefined;
  /**
   * What becomes of the calls that wait for approval. With `'keep'`, or a list of their ids, they go on waiting, and
   * their results reach the model late. Default: `'decline'`.
   */
  waiting?: 'decline' | 'keep' | readonly string[] | undefined;
  /** The `inputId` of an earlier input. The model's history goes back to just before it. Default: none. */
  replaces?: string | undefined;
  /** JSON about the run, for `readRun` and `listRuns`. A later task's fields are merged in. Default: none. */
  metadata?: unknown;
  /** JSON about this input, which comes back on its stored event. The model never sees it. Default: none. */
  data?: unknown;
  /** Earlier messages, from any loop, repaired on the way in. For a new conversation only. Default: none. */
  history?: History | undefined;
}

export interface ResumeOptions<Output = unknown, Deps = unknown> extends CallOptions<Output, Deps> {
  /** By call id. Default: none. */
  decisions?: Readonly<Record<string, Decision>> | undefined;
}
