// The facts of a run, in journal format 3. docs/journal.md describes each. Stored runs depend on these shapes for good.

import type { Ttl } from '../claude/cache.js';
import type { Spend } from '../claude/cost.js';
import type { Fault } from '../claude/errors.js';
import type { Feature } from '../claude/platforms.js';
import type { Flaw } from '../claude/reply.js';
import type { ErrorCode } from '../errors.js';
import type { CacheMiss, NoticeCode } from '../events.js';
import type { Change } from '../history/changes.js';
import type { MediaPath } from '../history/media.js';
import type { Decision, LimitName, Pending, Status } from '../outcome.js';
import type { Effect } from '../tools/tool.js';
import type { Block, Message, ResultContent, StopDetails, StopReason, TextBlock, ToolDefinition } from '../util/api.js';
import type { Json } from '../util/json.js';
import type { Verdict } from './decide/stops.js';

export const FORMAT = 3;

/** JSON has no `Infinity`, so a lifted limit is null. */
export type StoredLimits = { [Name in LimitName]?: number | null } & { wrapUp?: boolean };

/** The worst case of a request in flight. */
export interface Reservation {
  turns: number;
  tokens: number;
  taskTokens: number;
  usd: number;
}

/** A limit, and the depth of the agent that set it: 0 is the run's own. */
export interface Reached {
  limit: LimitName;
  depth: number;
  /** That agent's shared budget, where it is what ran out, and not the agent's own `usd`. */
  shared?: { key: string; usd: number };
}

/** The shared budget that a task is held to. */
export interface StoredBudget {
  key: string;
  usd: number | null;
  /** It is the agent's own, and was not given to the call. */
  own?: true;
  /** Its ledger is in another store than the run. */
  elsewhere?: true;
}

/** What tells the agent that a run belongs to from any other. */
export interface Identity {
  name?: string;
  /** A fingerprint of its system prompt, and the names of its tools. */
  system: string;
  tools: string[];
  /** It, or an agent that it can reach, has an `afterTool`. */
  guarded?: true;
}

/** A request's place in a Message Batch. */
export interface Ticket {
  /** Its `custom_id`, and the id of its reservation in each shared budget. */
  id: string;
  /** The workspace that the batch belongs to, if the request names one. */
  workspace?: string;
  /** What it should read from the cache: the prompt that tasks share, or so many tokens of its own history. */
  reads?: 'prompt' | number;
}

/** A request's `system` and `tools`. */
export interface Prompt {
  system?: string | TextBlock[] | undefined;
  tools: ToolDefinition[];
}

/** A whole message of the history, or one block of it. */
export type Place = [message: number, block?: number];

/** `abort()` or a signal, `pause()`, `stopRun`, or a chat's page that went away. */
export type AbortCause = 'abort' | 'pause' | 'stop' | 'disconnect';

export type StartedAs = Effect | 'agent';

/** The edit also drops all thinking, which was bound to what it changes. As one entry, no crash can part the two. */
interface Unbinds {
  unbind?: boolean;
}

interface RunFacts {
  run: { format: number; metadata?: Json };
  /** The entries from here on are in a newer format than the run began in. */
  upgrade: { format: number };
  /** Starts a task, and its clock. */
  input: {
    content: Block[];
    /** Which of the run's own tasks this is, from 1. It lets a reader start here. */
    task?: number;
    inputId?: string;
    /** The id of the input that this one takes the place of. */
    replaces?: string;
    history?: Message[];
    /** How long `beforeInput` took, where that counts against a `timeMs`. */
    screeningMs?: number;
    /** A guard changed the content. */
    screened?: true;
    /** Names an attachment that could not be sent, and why. The task fails before its first request. */
    unreadable?: string;
    limits?: StoredLimits;
    budget?: StoredBudget;
    /** Given when it differs from the last that was stored. */
    agent?: Identity;
    /** The task was given `deps`. */
    deps?: true;
    /** The calls that go on waiting for approval. */
    keep?: string[];
    /** The task is an item of `runAll`. */
    item?: true;
    metadata?: Json;
    /** For the application. The model never sees it. */
    data?: Json;
  };
  /** `beforeInput` rejected an input, a steer or the task that `call` gave a sub-agent. Nothing of it is kept. */
  reject: { reason: string; inputId?: string; call?: string };
  /** The history goes back to before the input that was replaced. `note` lists the writes made since. */
  rewind: {
    note?: string;
    /** The sub-agents' sessions go back too. Before format 3, one that had been called since was ended. */
    sessions?: true;
  };
  /** The entries before this are a copy of the run `from`, made for a rehearsal. */
  fork: { from: string };
  /** A process takes the task up again. */
  open: {
    limits?: StoredLimits;
    budget?: StoredBudget;
    agent?: Identity;
    /** The task had finished, and is open only while a kept call runs. */
    forKept?: true;
  };
  /** A deployment has removed the agent in charge, so the one at this shorter path of hand-offs takes over. */
  hand_back: { path: string[] };
  /** The guards of an agent that takes over changed what the user said. Each block `was` gives way to those of `is`. */
  swap: Unbinds & { swaps: { was: Block; is: Block[] }[] };
  /** A person asked, through `stopRun`, for the task to stop. That holds until it is opened again. */
  stop: Record<never, never>;
  /** A chat page was told that this call waits for someone else. It changes no state. */
  refer: { call: string; reason: 'approval' | 'deferred' };
  /** A chat page was given this call to decide or to answer. It changes no state. */
  offer: RunFacts['refer'];
  /** Format 1 alone. The clock now follows from the states of the calls. */
  clock: { running: boolean };
  steer: { text: string; id?: string };
  /** The loop's own words to the model. */
  say: {
    why: 'nudge' | 'repeats' | 'output' | 'schema' | 'hook' | 'continue' | 'wrap_up';
    text: string;
    limit?: Reached;
  };
  notice: { code: NoticeCode; message: string; miss?: CacheMiss };
  end: {
    status: Status;
    limit?: LimitName;
    depth?: number;
    shared?: Reached['shared'];
    /** The figure of that limit, unless it is shared. Nothing else stores an agent's own limits. */
    ceiling?: number;
    error?: { code: ErrorCode; message: string };
    /** What `beforeFinish` put in the place of the model's answer. */
    answer?: string;
    /** `beforeFinish` has judged the answer, and it may be given out. */
    passed?: true;
    /** What aborted the task. */
    why?: AbortCause;
    /** The task had finished before it was opened for a kept call, and that ending stands. */
    again?: true;
  };
}

interface TurnFacts {
  /** What the application chose for the next try: a model other than the agent's, and the tools that are off. */
  prepare: { model?: string; off?: string[] };
  /** What the model is given from here on. */
  setup: Unbinds & {
    model: string;
    /** The agent's own model, where `beforeRequest` chose another. */
    ownModel?: string;
    platform?: string;
    /** A fingerprint of the agent's prompt. `prompt` is stored with the first entry that has each. */
    prefix: string;
    prompt?: Prompt;
    off?: string[];
    /**
     * The request's own `system` and `tools` stay as they were, and `content` tells the model of the change in a system
     * message. With a `heading`, that message opens with it and the text of the new system prompt. `declares` names the
     * tools that it adds, and that the request did not have. It follows the message `after`, or else the last.
     */
    change?: { heading?: string; content: Block[]; declares: string[]; after?: number };
    /** System messages that no longer apply. */
    omit?: Place[];
  };
  /** What `hooks.remind` gave for this turn, if anything. `sent` is the form in which the model gets it. */
  remind: { text?: string; sent?: { as: 'system' | 'history' | 'request'; text: string } };
  /** No `tokens` means that counting failed, and `lasting` that it would fail again. */
  count: { tokens?: number; lasting?: boolean };
  request: {
    summary?: true;
    /** The agent has a `beforeFinish` hook. A chat page must not be sent an answer that the hook has not judged. */
    screened?: true;
    size: number;
    window: number;
    threshold: number;
    /** The limit that lowered `max_tokens`. */
    lowered?: Reached;
    /** `max_tokens` was lowered only to leave room for other sub-agents. */
    rationed?: true;
    /** Only under a limit on tokens or dollars. */
    hold?: Reservation;
    /** What to charge if no answer is ever recorded. */
    lost: Spend;
    /**
     * The entry that a turn writes: its lifetime, how many messages it holds, and a fingerprint of the parameters that
     * it depends on. `keepsHour` says that the turn also renews the 1h entry before it.
     */
    cache?: { ttl: Ttl; messages: number; settings?: string; keepsHour?: true };
    /** The request goes into a Message Batch. */
    batch?: Ticket;
  };
  reply: {
    /** The API's id for it, if the request asked for cache diagnostics. */
    id?: string;
    stop: StopReason;
    verdict: Verdict;
    content: Block[];
    flaws?: Record<string, Flaw>;
    stopSequence?: string;
    stopDetails?: StopDetails;
    container?: { id: string; until?: number };
    /** Measured, in tokens: the prompt, and the context once this reply is added. */
    prompt: number;
    size: number;
    spend: Spend;
  };
  /** The Message Batch that holds the request in flight. */
  batch: { id: string };
  /** The answer to a request for a summary, usable or not. */
  summary: { spend: Spend };
  /** `queued` marks a 429 that only sent the run back to its place in the shared queue, and so uses no attempt. */
  failure: Omit<Fault, 'code'> & {
    code: ErrorCode | 'abandoned';
    spend?: Spend;
    queued?: true;
    /** The text and thinking that had streamed. They are kept for a chat page, and are not in the history. */
    partial?: Block[];
  };
  /** What ended the last attempt has been dealt with. */
  retry: { reason: string; waitMs: number; counts?: 'repair' | 'unenforced' | 'overflow' };
  failover: { to: number };
  /** What a rejection taught about the target. */
  adjust: { off?: Feature; window?: number; maxOutput?: number };
}

/** Requests for the sake of the cache. They are no turns, and can be in flight beside one. */
interface RefreshFacts {
  /** A refresh of the first `messages`, or a request for their summary. It is `idle` if the task has ended or waits. */
  refresh_request: { messages: number; summary?: true; idle?: true; hold?: Reservation; lost: Spend };
  /** `summary` is kept for the next turn's distillation. A `lasting` failure would meet every later refresh too. */
  refresh: { spend?: Spend; summary?: string; failure?: { message: string; lasting?: true; waitMs?: number } };
}

interface HistoryFacts {
  /** What the model must know, and the history does not show. `said` is its own words, from a reply that was stopped. */
  restate: { content: Block[]; said?: string };
  /** The results of these calls are left out of all that is restated from here on. */
  withhold: { calls: string[] };
  /** A repair that the next request tries. It is no part of the history unless `repaired` follows. */
  guess: { facts: Fact[] };
  /** The API rejected the guess, which is undone. If it `gotFurther`, to another fault, it stays under the next guess. */
  guess_rejected: { gotFurther: boolean };
  /** The API accepted the request that carried the guesses, so they are final. */
  repaired: Record<never, never>;
  distilled: Unbinds & {
    summary: string;
    by: 'model' | 'summarize' | 'digest';
    from: number;
    before: number;
    after: number;
    /** The summary as the model reads it, with the list of writes. */
    text: string;
    /** Kept word for word: what the user said in earlier tasks, and pinned results. */
    earlier?: Block[];
    pinned?: Block[];
    /** Reminders and system messages that go from the rounds kept. */
    omit?: Place[];
  };
  rewrite: Unbinds &
    (
      | { edit: 'thinking' | 'container' }
      | { edit: 'media'; paths: MediaPath[]; why: string }
      | { edit: 'blocks'; changes: Change[] }
      | { edit: 'splice'; from: number; messages: Message[] }
      /** `note` stands in for the content that drew a refusal. */
      | { edit: 'withdraw'; note: string }
    );
}

/** What a result holds for the model, and beside it. */
interface Answered {
  content: ResultContent;
  /**
   * A `skipped` call did not run. An `unknown` one may have, in a run that has no store to wait in. A `later` one was
   * deferred or awaited approval, and had no result yet when the conversation moved on.
   */
  kind: 'ok' | 'error' | 'skipped' | 'unknown' | 'later';
  /** The decision that gave it, and who made that. */
  by?: Decision['type'];
  decider?: string;
  /** A denial's, in the decider's words. */
  reason?: string;
  data?: Json;
  pin?: string;
}

/** What an approver is shown, besides the call's input. */
interface Shown {
  /** The value that will run, where the schema has changed what the model wrote. */
  parsedInput?: unknown;
  /** A fingerprint of the tool and its agent. */
  tool?: string;
  expiresMs?: number;
}

/** Each names its call, and moves it to another state. call.ts has the rules. */
interface CallFacts {
  /** The call takes a key. `tool` is a fingerprint of its tool, which tells namesakes apart. */
  claim: { key: string; tool?: string };
  /** The call waits for the one that holds its key. */
  queue: { key: string; behind: string };
  /** `approve` is being asked. */
  consult: Shown;
  /** The call waits for a decision. */
  ask: Shown & { reason: Pending['reason'] };
  approve: { input?: unknown; decider?: string };
  /** `since` is for a read that began while its reply still streamed. `session` names a sub-agent's conversation. */
  start: { effect: StartedAs; since?: number; session?: string };
  /** The run was stopped between a start's record and the start itself. */
  unstart: Record<never, never>;
  /** A try ended, and left it unknown whether the effect happened. */
  interrupt: Record<never, never>;
  /** The call's sub-agent waits, or has reached a limit that it shares. */
  suspend: Record<never, never>;
  defer: { data?: Json; expiresMs?: number };
  result: Answered & {
    /** The model's call was not valid. */
    invalid?: true;
    /** The call did not run, and the model must hear of that before a final tool can complete the task. */
    unrun?: true;
    /** For a kept call: what passes the result on, in the place of a tool result. */
    message?: Block[];
    polls?: true;
    /** It is the result of an earlier call with the same key. */
    shared?: true;
    /** When a read that began early ended. */
    until?: number;
    /** It completes the task. */
    final?: { value?: Json };
    /** It passes the conversation on, to the agent that these hand-offs lead to from the first one. */
    handoff?: { path: string[]; model: string };
  };
}

type Facts = RunFacts &
  TurnFacts &
  RefreshFacts &
  HistoryFacts & { [Type in keyof CallFacts]: CallFacts[Type] & { call: string } } & {
    /** The result of a call that the model was told had none yet. `message` passes it on. */
    late: Answered & Pick<CallFacts['result'], 'final'> & { call: string; message: Block[] };
    /** With `context.recall`: the text of the call's next result, before the cap. The state does not hold it. */
    uncut: { call: string; text: string };
  };

export type Fact<Type extends keyof Facts = keyof Facts> = { [T in Type]: { type: T } & Facts[T] }[Type];
export type CallFact = Fact<keyof CallFacts>;

/** `at` is in milliseconds since 1970. `in` marks a sub-agent's entry, with the id of the call that started it. */
export type Entry<Type extends keyof Facts = keyof Facts> = Fact<Type> & { at: number; in?: string };

export const notice = (code: NoticeCode, message: string): Fact<'notice'> => ({ type: 'notice', code, message });
