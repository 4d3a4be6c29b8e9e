// Journal format 1: the facts of a run. docs/journal.md describes each. Stored runs depend on these shapes for good.
import type { Spend } from '../claude/cost.js';
import type { Fault } from '../claude/errors.js';
import type { Feature } from '../claude/platforms.js';
import type { Flaw } from '../claude/reply.js';
import type { ErrorCode } from '../errors.js';
import type { NoticeCode } from '../events.js';
import type { MediaPath } from '../history/media.js';
import type { Decision, LimitName, Pending, Status } from '../outcome.js';
import type { Block, Message, ResultContent, StopDetails, StopReason } from '../util/api.js';
import type { Json } from '../util/json.js';
import type { Verdict } from './stops.js';

export const FORMAT = 1;

/** JSON has no `Infinity`, so a lifted limit is null. */
export type StoredLimits = { [Name in LimitName]?: number | null } & { wrapUp?: boolean };

/** The worst case of a request in flight. */
export interface Hold {
  turns: number;
  tokens: number;
  taskTokens: number;
  usd: number;
}

/** The edit also drops all thinking, which was bound to what it changes. As one entry, no crash can part the two. */
interface Unbinds {
  unbind?: boolean;
}

interface Facts {
  run: { format: number; metadata?: Json };
  /** Starts a task, and its clock. */
  input: { content: Block[]; inputId?: string; history?: Message[]; limits?: StoredLimits; metadata?: Json };
  /** A process takes the task up again. */
  open: { limits?: StoredLimits };
  /** The clock stops while nothing runs but a question to a person. */
  clock: { running: boolean };
  setup: { model: string; prefix: string };
  steer: { text: string; id?: string };
  /** The loop's own words to the model. */
  say: {
    why: 'nudge' | 'repeats' | 'output' | 'schema' | 'hook' | 'continue' | 'wrap_up';
    text: string;
    limit?: Reached;
  };
  /** No `tokens` means that counting failed, and `lasting` that it would fail again. */
  count: { tokens?: number; lasting?: boolean };
  request: {
    summary?: true;
    size: number;
    window: number;
    threshold: number;
    /** The limit that lowered `max_tokens`. */
    lowered?: Reached;
    /** Only under a limit on tokens or dollars. */
    hold?: Hold;
    /** What to charge if no answer is ever recorded. */
    lost: Spend;
  };
  reply: {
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
  /** The answer to a request for a summary, usable or not. */
  summary: { spend: Spend };
  failure: Omit<Fault, 'code'> & { code: ErrorCode | 'abandoned'; spend?: Spend };
  /** What ended the last attempt has been dealt with. */
  retry: { reason: string; waitMs: number; counts?: 'repair' | 'unenforced' | 'overflow' };
  failover: { to: number };
  /** What a rejection taught about the target. */
  adjust: { off?: Feature; window?: number; maxOutput?: number };
  distilled: Unbinds & {
    summary: string;
    by: 'model' | 'summarize' | 'digest';
    from: number;
    before: number;
    after: number;
  };
  rewrite: Unbinds &
    (
      | { edit: 'thinking' | 'container' }
      | { edit: 'media'; paths: MediaPath[]; why: string }
      | { edit: 'splice'; from: number; messages: Message[] }
    );
  /** `since` is for a read that began while its reply still streamed. */
  start: { call: string; effect: 'read' | 'idempotent' | 'write' | 'agent'; key?: string; since?: number };
  /** The run was stopped between a start's record and the start itself. */
  unstart: { call: string };
  /** `other` waits on a sub-agent's call, or on another call with the same key. */
  ask: { call: string; reason: Pending['reason'] | 'other'; key?: string };
  approve: { call: string; input?: unknown };
  result: {
    call: string;
    content: ResultContent;
    /** A `skipped` call did not run. An `unknown` one may have, in a run that has no store to wait in. */
    kind: 'ok' | 'error' | 'skipped' | 'unknown';
    by?: Decision['type'];
    key?: string;
    polls?: true;
    until?: number;
  };
  notice: { code: NoticeCode; message: string };
  end: { status: Status; limit?: LimitName; depth?: number; error?: { code: ErrorCode; message: string } };
}

/** A limit, and the depth of the agent that set it: 0 is the run's own. */
export interface Reached {
  limit: LimitName;
  depth: number;
}

export type Fact<Type extends keyof Facts = keyof Facts> = { [T in Type]: { type: T } & Facts[T] }[Type];

/** `at` is in milliseconds since 1970. `in` marks a sub-agent's entry, with the id of the call that started it. */
export type Entry<Type extends keyof Facts = keyof Facts> = Fact<Type> & { at: number; in?: string };

export const notice = (code: NoticeCode, message: string): Fact<'notice'> => ({ type: 'notice', code, message });
