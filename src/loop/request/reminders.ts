// A reminder is for one turn alone. To take one out of the history afterwards would invalidate all later thinking, so
// each model gets the best form that keeps its thinking and its cache.
import { blocksOf, type Message } from '../../util/api.js';
import type { Fact, Place } from '../entries.js';
import { isReminder, isTransient } from '../fold/setup.js';
import type { Thread } from '../state.js';
import { REMINDER } from '../words.js';
import { type Action, lacks, type Plan, record } from './plan.js';

/** Asks for this turn's reminder, or puts it in another form if the turn has since moved to another model. */
export function nextReminder(thread: Thread, plan: Plan): Action | undefined {
  const { reminder } = thread.task.turn;
  // No text may follow a paused turn or an open server call.
  if (!plan.reminds || thread.paused || thread.serverCalls.size > 0) return undefined;
  if (!reminder) return { type: 'remind' };
  const form = reminder.sent?.as;
  const isUnfit = form === 'system' ? !takesSystemReminder(thread, plan) : form === 'request' && plan.target.binds;
  return isUnfit ? record(reminderFact(thread, plan, reminder.text)) : undefined;
}

/** The API hides a system message with `clear_at` once its turn is over. */
const takesSystemReminder = (thread: Thread, plan: Plan): boolean =>
  !lacks(thread, plan, 'system_message') && !lacks(thread, plan, 'clear_at');

export function reminderFact(thread: Thread, plan: Plan, text: string | undefined): Fact<'remind'> {
  if (text === undefined) return { type: 'remind' };
  const last = thread.messages.at(-1);
  const placeTaken = last?.role === 'system' && !isReminder(last);
  if (!placeTaken && takesSystemReminder(thread, plan)) return { type: 'remind', text, sent: { as: 'system', text } };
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
    if (isTransient(message)) return [[m]];
    return blocksOf(message).flatMap((block, b): Place[] =>
      block.type === 'text' && block.text.startsWith(REMINDER) ? [[m, b]] : [],
    );
  });
}
