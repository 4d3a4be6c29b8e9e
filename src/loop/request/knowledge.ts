// The part of the fold that follows what the model must know.
import { blocksOf, textOf } from '../../util/api.js';
import type { Entry } from '../entries.js';
import type { Thread } from '../state.js';
import type { Knowledge } from './state.js';

const MOST_LATE_RESULTS = 40;

export function learn(thread: Thread, news: Partial<Knowledge>): void {
  thread.knowledge = { ...thread.knowledge, ...news };
}

export function noteLateResult(thread: Thread, { call, message }: Pick<Entry<'late'>, 'call' | 'message'>): void {
  learn(thread, { late: [...thread.knowledge.late, { call, message }].slice(-MOST_LATE_RESULTS) });
}

/** After an edit. A read goes with the messages that made it, but what became of a write must still be known. */
export function forgetUndoneReads(thread: Thread): void {
  const { knowledge, messages, writes } = thread;
  const texts = new Set(messages.flatMap(blocksOf).map((block) => textOf([block])));
  const wrote = (call: string): boolean => writes.latest.some((write) => write.call === call);
  learn(thread, {
    late: knowledge.late.filter(({ call, message }) => wrote(call) || texts.has(textOf(message.slice(0, 1)))),
  });
}

/** Sees a failure while its request is still in flight. Words that `beforeFinish` had yet to judge were shown to nobody. */
export function noteStoppedWords(thread: Thread, { code, partial = [] }: Entry<'failure'>): void {
  const wereShown = code === 'abandoned' && !thread.task.turn.request?.screened;
  if (wereShown && partial.length > 0) learn(thread, { stoppedAt: textOf(partial) });
}
