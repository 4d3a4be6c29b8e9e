// What must be put right before a request, so that the API has no cause to reject it.
import { hasThinking, withoutStaleReferences } from '../history/edits.js';
import { excessMedia, mediaIn, type PlacedMedia } from '../history/media.js';
import { nameOf } from '../tools/toolbox.js';
import type { Message } from '../util/api.js';
import { copy } from '../util/json.js';
import { type Fact, notice } from './entries.js';
import { type Action, cutFor, type Plan, record, sizeOf, windowOf } from './plan.js';
import type { Thread } from './state.js';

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

/** Notices a model, system prompt or tool set other than the one that the history was made with. */
export function setUp(thread: Thread, plan: Plan): Action | undefined {
  const { setup, container, now } = thread;
  const { model, prefixId, tools, notices } = plan.target;
  if (container?.until && container.until <= now) return record(...dropContainer(thread));
  if (setup?.model === model && setup.prefix === prefixId) return undefined;
  const declared = new Set(tools.map(nameOf));
  const facts = splice(
    thread,
    plan,
    withoutStaleReferences(thread.messages, (name) => declared.has(name)),
  );
  const changed = setup !== undefined && setup.prefix !== prefixId;
  facts.push(...notices.map(({ code, message }) => notice(code, message)));
  if (changed) facts.push(notice('setup_changed', 'The system prompt or the tools have changed since the last turn.'));
  if (setup && setup.model !== model) facts.push(...dropThinking(thread, `it was made by ${setup.model}`));
  else if (changed && plan.target.binds) facts.push(...dropThinking(thread, 'it was bound to the old ones'));
  // Last, so that after a crash among these they are all decided again.
  return record(...facts, { type: 'setup', model, prefix: prefixId });
}

/** Evicting costs the cache, so it goes well below the limits once they are near. */
const [MEDIA_FULL, MEDIA_AFTER] = [0.9, 0.5];
/** A distillation that frees less of the window than this is not worth a summary, until the window is all but full. */
const [WORTH, FULL] = [0.15, 0.95];
const NEAR = 0.9;

export function makeRoom(thread: Thread, plan: Plan): Action | undefined {
  const { target, context } = plan;
  const media = mediaIn(thread.messages);
  const limits = { ...target.media, requestBytes: target.media.requestBytes * MEDIA_FULL };
  if (excessMedia(media, limits).length > 0) {
    return record(...dropMedia(plan, excessMedia(media, limits, MEDIA_AFTER), 'the request could not hold them all'));
  }
  const size = sizeOf(thread, plan).likely;
  const { window, threshold } = windowOf(thread, plan);
  const large = thread.measured === undefined && size >= threshold / 2;
  const matters = context.count === 'auto' && !thread.task.uncountable && (large || size >= threshold * NEAR);
  if (!thread.counted && (matters || context.count === 'always')) return { type: 'count' };
  if (size < threshold) return undefined;
  const cut = cutFor(thread, plan, 'recent');
  const worth = Math.min(WORTH * window, threshold / 4);
  const helps = cut.frees >= worth || (size >= FULL * window && cut.frees > 0 && size - cut.frees < FULL * window);
  return helps ? { type: 'distill', cut, next: [] } : undefined;
}
