// The conversation as it was before an input, for an edit to go back to.
import { blocksOf, type Message, withBlocks } from '../../util/api.js';
import type { Entry } from '../entries.js';
import { appendUser, copyOf } from '../fold/transcript.js';
import { withoutGuesses } from '../rejections/trial.js';
import type { Bookmark, State, Thread } from '../state.js';
import { deferredOf, transcriptOf } from '../views.js';

export function bookmarkOf({ overdue }: State, thread: Thread, { history, keep = [] }: Entry<'input'>): Bookmark {
  const bookmark = markOf(thread, keep);
  if (history && !thread.rewindTo) bookmark.conversation.messages = [...history];
  return { ...bookmark, unanswered: [...overdue.keys(), ...keep, ...deferredOf(thread).map(({ callId }) => callId)] };
}

function markOf(thread: Thread, keep: string[]): Bookmark {
  const { rewindTo, inbox, task, unsent } = thread;
  const detached = (message: Message): Message =>
    message === unsent ? withBlocks(message, [...blocksOf(message)]) : message;
  const conversation = copyOf(rewindTo?.conversation ?? thread);
  if (rewindTo) appendUser(conversation.messages, inbox.blocks);
  else conversation.messages = transcriptOf(thread, 'superseded', keep).map(detached);
  const said = task.brief.pinned.filter(({ type }) => type === 'text');
  if (said.length > 0) conversation.earlier = [...conversation.earlier, said];
  const sessions =
    rewindTo?.sessions ??
    new Map(
      [...thread.sessions].map(([name, each]) => [
        name,
        { ...markOf(withoutGuesses(each), keep), callId: each.callId },
      ]),
    );
  // The outcome of a call that was still open is listed with the writes that came after.
  return { conversation, sessions, unanswered: [], writes: rewindTo?.writes ?? thread.writes.total };
}
