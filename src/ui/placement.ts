// What a user's message means to a chat: a new task, one that it has already, or one that takes another's place.
// A page that is out of date is refused here, before it can delete a message or talk past one.
import type { StoredEvent } from '../events.js';
import { same } from '../util/json.js';
import type { TaskName } from '../view/excerpt.js';
import { type RunView, readView } from '../view/read.js';
import type { Task } from '../view/tasks.js';
import { partsOf } from './content.js';
import { isReplyId, isUnnamedInput, messageIdIn, messageIdOf, newInputId, replyIdOf } from './ids.js';
import { type InputAsk, Refusal } from './request.js';
import type { Chat, Turn } from './runner.js';

export type Placement =
  | { view: RunView; repeats: Task }
  | {
      view: RunView | undefined;
      inputId: string;
      replaces?: Task | undefined;
      /** The user's messages that the page shows, and that never reached the chat. */
      unsent: string[];
      /** The page's list lacks the latest reply, or all of the chat. Its transport may only have left that out. */
      mayLackMessages?: boolean;
    };

const outOfDate = (): Refusal =>
  new Refusal('This page does not show the chat as it now stands. Reload it, and then try again.', 409);

export async function place(chat: Chat, turn: Turn, ask: InputAsk): Promise<Placement> {
  const { id, options } = chat;
  const stored = new Set(Array.from(turn.inputIds, messageIdIn));
  const isStored = (messageId: string): boolean => stored.has(messageId) || isUnnamedInput(messageId);
  const isVersion = (task: TaskName): boolean => messageIdOf(task) === ask.messageId;
  const isEdit = ask.intent === 'edit' || ask.intent === 'regenerate';
  // Only the edit of a message that has no task, as one that a guard rejected, reads the whole chat.
  const range = isStored(ask.messageId) ? { last: 1, before: isVersion } : isEdit ? {} : { last: 1 };
  const view = await readView(options.store, id, range);
  const latest = view?.tasks.at(-1);
  const versions = view?.tasks.filter(isVersion) ?? [];
  const inputId = newInputId(ask.messageId, versions.length === 0 && !isEdit);
  if (!view || !latest) return { view, inputId, unsent: [] };

  const repeats = await taskRepeated(chat, ask, versions, view);
  if (repeats) return { view, repeats };
  const replaces = versions.find(({ undone }) => !undone) ?? (isEdit ? firstAfterRejection(ask, view) : undefined);
  if (versions.length > 0 && ask.intent === 'send')
    throw new Refusal('The chat has another message with this id. Give each message its own.', 409);
  if (versions.length > 0 && !replaces) throw outOfDate();
  if (replaces && !hasSeen(id, ask, replaces, latest)) throw outOfDate();
  if (replaces || !ask.earlier) return { view, inputId, replaces, unsent: [] };

  const last = ask.earlier.findLastIndex((message) => message.isUsers && isStored(message.id));
  // An edit above all the stored messages, as of imported history, has cut every one of them from the page.
  if (last < 0 && isEdit) throw outOfDate();
  if (last < 0) return { view, inputId, unsent: [], mayLackMessages: true };
  const [asked, reply] = ask.earlier.slice(last);
  const isOtherReply = reply && isReplyId(reply.id) && reply.id !== replyIdOf(id, latest);
  if (asked?.id !== messageIdOf(latest) || isOtherReply) throw outOfDate();
  const after = ask.earlier.slice(last + 1).filter((message) => message.isUsers && !rejectionOf(message.id, view));
  return { view, inputId, unsent: after.map((message) => message.id), mayLackMessages: !reply };
}

/** Tells a request that came twice from a person who asks for the same words to be answered again. */
async function taskRepeated(chat: Chat, ask: InputAsk, versions: Task[], view: RunView): Promise<Task | undefined> {
  const { intent, input } = ask;
  const { status, stopped } = view.run;
  // An answer that broke off is carried on, so that a second try does not make its writes again.
  const brokeOff = ['failed', 'aborted', 'interrupted', 'running'].includes(status) && !stopped;
  const candidates = versions.filter((task) => {
    if (intent === 'send' || intent === 'unknown') return intent === 'send' || !task.undone;
    return task === view.tasks.at(-1) && (intent === 'edit' || brokeOff);
  });
  const saying = (blocks: typeof input) =>
    candidates.findLast(({ content }) => same(partsOf(content), partsOf(blocks)));
  const wasChanged = ({ events: [first] }: Task): boolean => intent === 'send' || 'screened' in (first ?? {});
  const plain = saying(input);
  if (plain || !candidates.some(wasChanged)) return plain;
  const screened = await chat.runner.screen(input);
  if (screened === 'unknown') return intent === 'edit' ? undefined : candidates[0];
  return screened && saying(screened);
}

/** Whether the page has shown all that its edit would take out, as far as the request tells. */
function hasSeen(runId: string, { intent, regenerates, seen }: InputAsk, replaces: Task, latest: Task): boolean {
  if (seen && !seen.includes(replyIdOf(runId, latest)) && seen.at(-1) !== messageIdOf(latest)) return false;
  if (intent !== 'regenerate') return true;
  // With no message named, the page means its last.
  if (regenerates === undefined) return messageIdOf(replaces) === messageIdOf(latest);
  return !isReplyId(regenerates) || regenerates === replyIdOf(runId, replaces);
}

const rejectionOf = (messageId: string, { events }: RunView): StoredEvent | undefined =>
  events.find((event) => event.type === 'input_rejected' && messageIdIn(event.inputId ?? '') === messageId);

/** A rejected message has no task. When it is edited, the page still drops the messages that came after it. */
function firstAfterRejection({ messageId }: InputAsk, view: RunView): Task | undefined {
  const rejection = rejectionOf(messageId, view);
  const during = rejection && view.tasks.findIndex(({ events }) => events.includes(rejection));
  return during === undefined ? undefined : view.tasks.slice(during + 1).find(({ undone }) => !undone);
}
