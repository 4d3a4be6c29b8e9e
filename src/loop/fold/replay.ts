// Folds a whole journal.

import type { Entry } from '../entries.js';
import { withoutGuesses } from '../rejections/trial.js';
import { bookmarkOf } from '../request/bookmarks.js';
import type { State, Thread } from '../state.js';
import { apply, threadOf } from './apply.js';
import { fromFormat1 } from './format1.js';
import { pin } from './round.js';
import { appendUser, copyOf } from './transcript.js';

export interface Replay {
  /** An input that is about to be replaced, so that the state must have its bookmark. */
  replaces?: string | undefined;
  /** Sees each entry, in today's format, with its thread as it stood. */
  before?: ((entry: Entry, thread: Thread) => void) | undefined;
}

/**
 * Returns the function that applies each of `entries` in turn.
 *
 * To keep the conversation as it was before every input would take many times the memory that the context needs. So
 * this looks ahead for the inputs that are replaced, and keeps a bookmark for those alone, until its last use.
 */
export function replayer(
  state: State,
  entries: readonly Entry[],
  { replaces, before }: Replay,
): (entry: Entry) => void {
  const lastUse = new Map<string, Entry | undefined>();
  for (const entry of entries)
    if (entry.type === 'input' && entry.replaces !== undefined) lastUse.set(entry.replaces, entry);
  if (replaces !== undefined) lastUse.set(replaces, undefined);

  return (stored) => {
    const thread = threadOf(state, stored.in);
    for (const entry of state.format === 1 ? fromFormat1(state, thread, stored) : [stored]) {
      before?.(entry, thread);
      if (entry.type === 'input' && entry.inputId !== undefined && lastUse.has(entry.inputId)) {
        // What came before an edit is what came before the input that it replaced.
        const inherited = entry.replaces === undefined ? undefined : state.bookmarks.get(entry.replaces);
        state.bookmarks.set(entry.inputId, inherited ?? bookmarkOf(state, withoutGuesses(thread), entry));
      }
      if (entry.type === 'late') passOn(state, entry);
      apply(state, entry);
      if (entry.type === 'input' && lastUse.get(entry.replaces ?? '') === entry)
        state.bookmarks.delete(entry.replaces ?? '');
    }
  };
}

/** A result comes only once, so an edit that leaves its call in the history must not take it away. */
function passOn({ bookmarks }: State, late: Entry<'late'>): void {
  for (const [inputId, bookmark] of bookmarks) {
    if (!bookmark.unanswered.includes(late.call)) continue;
    const conversation = copyOf(bookmark.conversation);
    appendUser(conversation.messages, late.message);
    pin(conversation, late);
    bookmarks.set(inputId, { ...bookmark, conversation });
  }
}
