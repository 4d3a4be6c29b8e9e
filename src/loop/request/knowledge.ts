// The part of the fold that keeps what the model must know apart from the history, where an edit could lose it.
// briefing.ts compares the two before each request. The writes are in writes.ts, and the pins in the conversation.
import { type Block, textOf } from '../../util/api.js';
import type { Entry } from '../entries.js';
import type { Thread } from '../state.js';

const MOST_LATE_RESULTS = 40;

/** It is replaced whenever it changes, so that a guessed repair can go back to the one before. */
export interface Knowledge {
  /** The latest results that came after the conversation had moved on, oldest first. */
  late: readonly { call: string; message: Block[] }[];
  /** The calls whose results are never quoted again, because the API or the model turns away a request that has them. */
  withheld: readonly string[];
  /** How many requests in a row the model has refused. */
  refusals: number;
  /** The words that had streamed when the latest request was stopped. */
  stoppedAt: string;
}

export const newKnowledge = (): Knowledge => ({ late: [], withheld: [], refusals: 0, stoppedAt: '' });

export function learn(thread: Thread, news: Partial<Knowledge>): void {
  thread.knowledge = { ...thread.knowledge, ...news };
}

export function noteLateResult(thread: Thread, { call, message }: Pick<Entry<'late'>, 'call' | 'message'>): void {
  learn(thread, { late: [...thread.knowledge.late, { call, message }].slice(-MOST_LATE_RESULTS) });
}

/** Sees a failure while its request is still in flight. Words that `beforeFinish` had yet to judge were shown to nobody. */
export function noteStoppedWords(thread: Thread, { code, partial = [] }: Entry<'failure'>): void {
  const wereShown = code === 'abandoned' && !thread.task.turn.request?.screened;
  if (wereShown && partial.length > 0) learn(thread, { stoppedAt: textOf(partial) });
}
