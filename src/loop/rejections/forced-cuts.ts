// Distillations that the estimate saw no need for, and that the API has forced.

import { figureIn } from '../../claude/causes.js';
import { type Cut, roundStarts } from '../../context/cut.js';
import { REJECTED } from '../../history/stand-ins.js';
import { cutFor, digestOf, distillationFacts } from '../context/distillation.js';
import { type Fact, notice } from '../entries.js';
import { placesOfResults, withholding } from '../request/briefing.js';
import { type Action, type Plan, sizeOf, windowOf } from '../request/plan.js';
import type { Thread } from '../state.js';
import { NO_SUMMARY, type Quoting } from '../words.js';

const TOKENS_A_MINUTE = /([\d,]+) input tokens per minute/;
/** Which rounds a cut keeps, from the least loss to the most. */
const KEEPS = ['recent', 'latest', 'none'] as const;

/** Those that free anything. `message` may say how large the prompt really was. */
export function cutsToFit(thread: Thread, plan: Plan, message: string): Cut[] {
  const size = figureIn(message, /([\d,]+) tokens >/) || undefined;
  const cuts = KEEPS.map((keep) => cutFor(thread, plan, keep, size));
  return cuts.filter(({ from, frees }, i) => frees > 0 && from !== cuts[i - 1]?.from);
}

export const didNotFit = (message: string): Fact =>
  notice('history_repaired', `The context did not fit, so it was distilled: ${message}`);

/** A reply filled the window. Each one in a row keeps less. */
export function cutAfterOverflow(thread: Thread, plan: Plan, stop: string): Action | undefined {
  const keeps = KEEPS.slice(thread.task.strikes.overflow);
  const cut = keeps.map((keep) => cutFor(thread, plan, keep)).find(({ frees }) => frees > 0);
  const again: Fact = { type: 'retry', reason: stop, waitMs: 0, counts: 'overflow' };
  return cut && { type: 'distill', cut, next: [didNotFit(stop), again] };
}

/** The window that an error states, if that is smaller than the one assumed. */
export function smallerWindowIn(thread: Thread, plan: Plan, message: string): number | undefined {
  const patterns = [/> ([\d,]+)( maximum|\W*$|, decrease)/, /context length is ([\d,]+)/, TOKENS_A_MINUTE];
  const window = patterns.map((pattern) => figureIn(message, pattern)).find(Boolean) ?? Infinity;
  return window < windowOf(thread, plan).window && !/bytes/.test(message) ? window : undefined;
}

/** A 429 that one wait has not cured, for a prompt whose uncached part is more than a whole minute's allowance. */
export function neverFits(thread: Thread, plan: Plan, message: string): boolean {
  const uncached = Math.max(thread.measured ?? 0, sizeOf(thread, plan).likely / 2) - (thread.cached?.tokens ?? 0);
  return thread.task.strikes.attempts >= Math.min(2, plan.attempts) && uncached > figureIn(message, TOKENS_A_MINUTE);
}

/** What a repair keeps when it drops rounds. Any of it may quote the words that the API rejects. */
export interface Keeping {
  rounds: 'half' | 'latest' | 'none';
  /** A list of the dropped steps, each cut short. */
  steps?: true;
  /** The user's earlier messages. */
  tasks?: true;
  /** Pins and late results are kept unless this says otherwise. */
  results?: false;
  /** How much is quoted of each write. */
  writes: Quoting;
}

/** For rounds that may hold whatever the API rejects. It would reject a request for their summary too, so none is made. */
export function dropOlderRounds(thread: Thread, plan: Plan, keep: Keeping, message: string): Fact[] {
  const { messages } = thread;
  const starts = roundStarts(messages).flatMap((starts, i) => (starts && i > 1 ? i : []));
  const half = starts[Math.floor((starts.length - 1) / 2)];
  const from = { half, latest: starts.at(-1), none: messages.length }[keep.rounds];
  // Before the first reply there are no rounds. But after an edit or a summary, a list of writes can stand before it.
  const hasPast = thread.writes.total > 0 || thread.summary || messages.some(({ role }) => role === 'assistant');
  if (from === undefined || !hasPast) return [];
  const summary = keep.steps ? digestOf(thread, plan, from) : NO_SUMMARY;
  const { results = true, writes } = keep;
  const carried = { tasks: keep.tasks === true, results, writes };
  return [
    ...(results ? [] : withholding(thread, [...placesOfResults(thread).keys()], REJECTED)),
    ...distillationFacts(thread, plan, { from }, { summary, by: 'digest' }, carried),
    notice('history_repaired', `Older rounds were removed, because the API rejected the request: ${message}`),
  ];
}
