// What a thread knows of the API's cache. Only fold.ts, beside this file, changes it.
import type { Spend } from '../../claude/cost.js';
import type { CacheMiss } from '../../events.js';
import type { Entry } from '../entries.js';
import { type Bills, type CacheEntry, newBills, type Pace } from './policy.js';

/** What the last reply left in the cache. A rewrite of the history ends it. */
export interface Cached {
  tokens: number;
  entries: CacheEntry[];
  /** A fingerprint of the parameters that the entries depend on, if the request had any. */
  settings: string | undefined;
  /** The API's id for the reply, by which it can say why the next request missed. */
  replyId: string | undefined;
  /** The reply was a task's last turn before a limit, which may have had its own `tool_choice`. */
  wasLastTurn: boolean;
  /** The prompt or the model has changed since, so that no request can read the entries. */
  lostTo?: CacheMiss['cause'];
  /** Until the next turn: a refresh found nothing to renew, a summary has been tried, or a failure calls for a wait. */
  refreshMissed?: true;
  summaryTried?: true;
  notBefore?: number;
}

/** What outlasts a rewrite of the history. */
export interface Caching {
  pace: Pace;
  bills: Bills;
  /** The start and the prompt of the last turn, and whether the task has stopped since. */
  lastTurn: { at: number; prompt: number; stopped: boolean } | undefined;
  /** The entries that the turn in flight writes. */
  writing: CacheEntry[];
  /** The refresh in flight. It is `outdated` once the history that it carries has been rewritten. */
  refresh: { request: Entry<'refresh_request'>; outdated: boolean } | undefined;
  /** A summary of the first `messages`, written ahead of its distillation. */
  draft: { summary: string; messages: number } | undefined;
  /** The model whose refreshes the platform rejects. */
  refusedFor: string | undefined;
  /** A gateway has rejected the `diagnostics` parameter, which later tasks should not try again. */
  noDiagnostics: boolean;
  /** What refreshes have cost since the task's outcome was given. The next outcome reports it. */
  unreported: { since: number; spend: Spend } | undefined;
}

export const newCaching = (): Caching => ({
  pace: { turns: 0, growth: 0, pauses: [] },
  bills: newBills(),
  lastTurn: undefined,
  writing: [],
  refresh: undefined,
  draft: undefined,
  refusedFor: undefined,
  noDiagnostics: false,
  unreported: undefined,
});
