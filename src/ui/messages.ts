// A stored chat as the messages that a page starts with.
import type { Store } from '../stores/store.js';
import type { Block } from '../util/api.js';
import { aName, check, required } from '../util/rules.js';
import { filePart } from './files.js';
import { aStore, errorText, VIEW_OPTIONS, type ViewOptions } from './options.js';
import { PartsBuilder, type UIMessage, type UIPart } from './parts.js';
import { readChat, type Stop, supersededStop, type Task, tasksOf } from './tasks.js';
import { Translator } from './translate.js';
import { refer } from './waiting.js';

/**
 * A stored chat as `useChat`'s `messages`, or none if the store has no such run. Give it the options that
 * `chatResponse` gets, so that the chat looks as it did.
 */
export async function uiMessages(store: Store, id: string, options: ViewOptions = {}): Promise<UIMessage[]> {
  check({ store, id }, { store: aStore, id: required(aName) }, 'uiMessages()');
  check(options, VIEW_OPTIONS, 'uiMessages()');
  const run = await readChat(store, id);
  const tasks = tasksOf(id, run?.events ?? []);
  const messages: UIMessage[] = [];
  for (const task of tasks.filter(({ rewound }) => !rewound)) {
    const stop = task === tasks.at(-1) ? task.stop : supersededStop(task);
    const parts = await replyParts(task, stop, options);
    messages.push({ id: task.messageId, role: 'user', parts: userParts(task.content) });
    if (stop || parts.length > 0) messages.push({ id: task.replyId, role: 'assistant', parts });
  }
  return messages;
}

function userParts(content: readonly Block[]): UIPart[] {
  const parts = content.flatMap((block): UIPart | [] =>
    block.type === 'text' ? { type: 'text', text: block.text } : (filePart(block) ?? []),
  );
  // The client refuses a user's message that has no part.
  return parts.length > 0 ? parts : [{ type: 'text', text: '' }];
}

/** Plays the task to a page that has been there all along, and that gave the answers which it was asked for. */
async function replyParts(task: Task, last: Stop | undefined, options: ViewOptions): Promise<UIPart[]> {
  const page = new PartsBuilder();
  const translator = new Translator((chunk) => page.apply(chunk), {
    buffer: options.buffer,
    toolErrorText: (error, call) => errorText(options, error, call),
  });
  const end = async ({ unanswered, ...stop }: Stop): Promise<void> =>
    translator.end({ ...stop, waiting: await refer(unanswered, options) });

  for (const event of task.events) {
    const isAnswer = event.type === 'decision' && (event.decision === 'approve' || event.decision === 'deny');
    if (isAnswer && page.isAsking(event.callId)) {
      page.answer(event.callId, event.decision === 'approve', (event as { reason?: string }).reason);
      translator.answered(event.callId, event.decision === 'approve');
    }
    translator.pushStored(event);
    const stop = task.stops.get(event);
    if (stop && stop !== last && (stop.status === 'waiting' || stop.status === 'limit')) await end(stop);
  }
  if (last) await end(last);
  return page.parts;
}
