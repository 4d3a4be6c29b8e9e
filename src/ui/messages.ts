// A stored chat as the messages that a page starts with.
import { invalidOption } from '../errors.js';
import type { Store } from '../stores/store.js';
import { defined } from '../util/json.js';
import { aName, check, required } from '../util/rules.js';
import type { TaskName } from '../view/excerpt.js';
import { type RunView, readView } from '../view/read.js';
import type { EventOf, Task } from '../view/tasks.js';
import { partsOf } from './content.js';
import { messageIdOf, replyIdOf } from './ids.js';
import { aStore, errorText, MESSAGES_OPTIONS, type MessagesOptions, type ViewOptions } from './options.js';
import { PartsBuilder, type UIMessage, type UIPart } from './parts.js';
import { endingOf, openingOf } from './stored.js';
import { Translator } from './translate.js';
import { isOwn, wasPut } from './waiting.js';

/**
 * A stored chat as `useChat`'s `messages`, or `[]` if the store has no such run. Without `canApprove`, a call that
 * waits asks for a decision only if `chatResponse` has put it to a page.
 */
export async function uiMessages(store: Store, id: string, options: MessagesOptions = {}): Promise<UIMessage[]> {
  check({ store, id }, { store: aStore, id: required(aName) }, 'uiMessages()');
  check(options, MESSAGES_OPTIONS, 'uiMessages()');
  const { last = Infinity, before } = options;
  const holdsBefore = (task: TaskName): boolean => messageIdOf(task) === before || replyIdOf(id, task) === before;
  // A task is two messages, and the newest of those that are read may give one or none.
  const count = Math.ceil(last / 2) + 1;
  const view = await readView(
    store,
    id,
    count < Infinity ? { last: count, before: before ? holdsBefore : undefined } : {},
  );
  if (!view) return [];
  const shown = shownTasks(view);
  const end = before ? shown.findIndex(holdsBefore) + 1 : shown.length;
  if (before && end === 0)
    throw invalidOption('uiMessages().before must be the id of a message in the chat. An edit may have removed it.');
  const messages: UIMessage[] = [];
  for (const task of shown.slice(Math.max(0, end - count), end)) {
    const { data: metadata } = task.events[0] as EventOf<'input'>;
    messages.push({ id: messageIdOf(task), role: 'user', ...defined({ metadata }), parts: partsOf(task.content) });
    const parts = await replyParts(view, task, options);
    if (parts) messages.push({ id: replyIdOf(id, task), role: 'assistant', parts });
  }
  return messages.slice(0, before ? messages.findLastIndex(({ id }) => id === before) : undefined).slice(-last);
}

/** Format 2 could hold an edit that replaced nothing for the model. Its page dropped the earlier version all the same. */
function shownTasks({ tasks }: RunView): Task[] {
  const shown: Task[] = [];
  const places = new Map<string, number>();
  for (const task of tasks.filter(({ undone }) => !undone)) {
    for (const dropped of shown.splice(places.get(messageIdOf(task)) ?? Infinity)) places.delete(messageIdOf(dropped));
    places.set(messageIdOf(task), shown.push(task) - 1);
  }
  return shown;
}

/** Plays the task to a page that has been open all along, and that gave the approvals which it was asked for. */
async function replyParts(view: RunView, task: Task, given: ViewOptions): Promise<UIPart[] | undefined> {
  const { buffer, canApprove = (call) => wasPut('offered', task.events, call) } = given;
  const options = { ...given, canApprove };
  const [opening, ending] = [await openingOf(view, task, options), await endingOf(view, task, options)];
  const page = new PartsBuilder();
  const translator = new Translator((chunk) => page.apply(chunk), {
    ...opening,
    buffer,
    toolErrorText: (error, call) => errorText(options, error, call),
  });
  for (const event of task.events) {
    const isYesOrNo = event.type === 'decision' && (event.decision === 'approve' || event.decision === 'deny');
    if (isYesOrNo && page.isAsking(event.callId)) {
      page.respondToApproval(event.callId, event.decision === 'approve', event.reason);
      translator.noteApproval(event.callId, event.decision === 'approve');
    }
    translator.pushStored(event);
    const earlier = opening.endings?.get(event);
    if (earlier) translator.end(earlier);
    else if (ending?.movedOn) translator.noteWaiting(task.ends.get(event)?.unanswered.filter(isOwn) ?? []);
  }
  if (ending) translator.end(ending);
  return ending || page.parts.length > 0 ? page.parts : undefined;
}
