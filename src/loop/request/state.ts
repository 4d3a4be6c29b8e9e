// What the model must know, kept apart from the history, where an edit could lose it. briefing.ts compares the two
// before each request. The writes and the pins have their own places in a thread.
import type { Block } from '../../util/api.js';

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
