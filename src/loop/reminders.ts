// A reminder is for one turn alone. To take one out of the history afterwards would invalidate all later thinking, so
// each model gets the best form that keeps its thinking and its cache.
import { blocksOf, type Message } from '../util/api.js';
import type { Fact, Place } from './entries.js';
import { lacks, type Plan } from './plan.js';
import { isChange } from './setup.js';
import { isReminder } from './setup-fold.js';
import type { Thread } from './state.js';
import { REMINDER } from './words.js';

/** No text may follow a paused turn or an open server call. */
export const wantsReminder = ({ task, paused, serverCalls }: Thread, plan: Plan): boolean =>
  plan.reminds && !task.turn.reminder && !paused && serverCalls.size === 0;

export function reminderFact(thread: Thread, plan: Plan, text: string | undefined): Fact<'remind'> {
  if (text === undefined) return { type: 'remind' };
  const last = thread.messages.at(-1);
  const placeTaken = last?.role === 'system' && !isReminder(last);
  // The API hides a system message with `clear_at` once its turn is over.
  if (!placeTaken && !lacks(thread, plan, 'system_message') && !lacks(thread, plan, 'clear_at'))
    return { type: 'remind', text, sent: { as: 'system', text } };
  // Where thinking is not bound to what precedes it, the text can go in one request and in no later one.
  return {
    type: 'remind',
    text,
    sent: { as: plan.target.binds ? 'history' : 'request', text: `${REMINDER}\n${text}` },
  };
}

/** What a distillation drops from the rounds that it keeps: reminders, and messages that changed the prompt. */
export function transientIn(messages: readonly Message[], from: number): Place[] {
  return messages.flatMap((message, m): Place[] => {
    if (m < from || message.role === 'assistant') return [];
    if (isReminder(message) || isChange(message)) return [[m]];
    return blocksOf(message).flatMap((block, b): Place[] =>
      block.type === 'text' && block.text.startsWith(REMINDER) ? [[m, b]] : [],
    );
  });
}
