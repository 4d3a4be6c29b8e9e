// The entries for common edits to a history, each with its notice. None is made where nothing would change.
import { hasThinking } from '../../history/edits.js';
import type { PlacedMedia } from '../../history/media.js';
import type { Message } from '../../util/api.js';
import { copy } from '../../util/json.js';
import { type Fact, notice } from '../entries.js';
import type { Thread } from '../state.js';
import type { Plan } from './plan.js';

export function dropThinking({ messages }: Thread, why: string): Fact[] {
  if (!hasThinking(messages)) return [];
  return [
    { type: 'rewrite', edit: 'thinking' },
    notice('thinking_dropped', `Earlier thinking was dropped, because ${why}.`),
  ];
}

/** The edit from the history to `messages`, if they differ. */
export function splice(thread: Thread, { target }: Plan, messages: readonly Message[]): Fact[] {
  const differs = messages.findIndex((message, i) => message !== thread.messages[i]);
  const from = differs < 0 ? messages.length : differs;
  if (from === thread.messages.length && differs < 0) return [];
  // A copy, so that the state is the same whether this entry was just made or read back.
  return [{ type: 'rewrite', edit: 'splice', from, messages: copy(messages.slice(from)), unbind: target.binds }];
}

export function dropMedia(plan: Plan, media: readonly PlacedMedia[], why: string): Fact[] {
  if (media.length === 0) return [];
  const what = media.length === 1 ? 'An image or document' : `Each of ${media.length} images or documents`;
  const told = notice('media_dropped', `${what} became a note: ${why}.`);
  return [
    { type: 'rewrite', edit: 'media', paths: media.map(({ path }) => path), why, unbind: plan.target.binds },
    told,
  ];
}

export function dropContainer(thread: Thread): Fact[] {
  const told = notice('history_repaired', 'The container expired, so its open server calls were given up.');
  return [{ type: 'rewrite', edit: 'container' }, ...(thread.serverCalls.size > 0 ? [told] : [])];
}
