// A stored chat as the messages that a page starts with.
import type { Store } from '../stores/store.js';
import type { Block } from '../util/api.js';
import { aName, check, required } from '../util/rules.js';
import { earlierEndings } from './endings.js';
import { filePart } from './files.js';
import { aStore, errorText, VIEW_OPTIONS, type ViewOptions } from './options.js';
import { PartsBuilder, type UIMessage, type UIPart } from './parts.js';
import { wasReferred } from './referrals.js';
import { readChat, supersededEnd, type Task, type TaskEnd, tasksOf } from './tasks.js';
import { Translator } from './translate.js';
import { refer } from './waiting.js';

/**
 * A stored chat as `useChat`'s `messages`, or `[]` if the store has no such run. Without `canApprove`, a call that
 * waits is shown as it was to the page that it first waited on.
 */
export async function uiMessages(store: Store, id: string, options: ViewOptions = {}): Promise<UIMessage[]> {
  check({ store, id }, { store: aStore, id: required(aName) }, 'uiMessages()');
  check(options, VIEW_OPTIONS, 'uiMessages()');
  const run = await readChat(store, id);
  const tasks = tasksOf(id, run?.events ?? []);
  const messages: UIMessage[] = [];
  for (const task of tasks.filter(({ rewound }) => !rewound)) {
    // A task that was asked to stop, and then lost its process, has no ending of its own.
    const isOver = task !== tasks.at(-1) || (run?.status === 'aborted' && !task.end);
    const end = isOver ? supersededEnd(task) : task.end;
    const parts = await replyParts(task, end, options);
    messages.push({ id: task.messageId, role: 'user', parts: userParts(task.content) });
    if (end || parts.length > 0) messages.push({ id: task.replyId, role: 'assistant', parts });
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

/** Plays the task to a page that has been open all along, and that gave the approvals which it was asked for. */
async function replyParts(task: Task, last: TaskEnd | undefined, options: ViewOptions): Promise<UIPart[]> {
  const { buffer, canApprove = (call) => !wasReferred(task.events, call) } = options;
  const page = new PartsBuilder();
  const translator = new Translator((chunk) => page.apply(chunk), {
    buffer,
    toolErrorText: (error, call) => errorText(options, error, call),
  });
  const view = { ...options, canApprove };
  const endings = await earlierEndings(task, view, last);

  for (const event of task.events) {
    const isYesOrNo = event.type === 'decision' && (event.decision === 'approve' || event.decision === 'deny');
    if (isYesOrNo && page.isAsking(event.callId)) {
      page.respondToApproval(event.callId, event.decision === 'approve', event.reason);
      translator.noteApproval(event.callId, event.decision === 'approve');
    }
    translator.pushStored(event);
    const ending = endings.get(event);
    if (ending) translator.end(ending);
  }
  if (last) translator.end({ ...last, waiting: await refer(last.unanswered, view) });
  return page.parts;
}
