// Keeps the next request within what the API takes, by dropping media, counting tokens and distilling.
import { excessMedia, mediaIn, type PlacedMedia } from '../../history/media.js';
import { distilsEarly } from '../cache/schedule.js';
import { isAttachment, unreadableAmong } from '../request/attachments.js';
import { dropMedia } from '../request/history-edits.js';
import { type Action, type Plan, record, sizeOf, windowOf } from '../request/plan.js';
import type { Thread } from '../state.js';
import { cutFor, distillationFacts, isWorthASummary } from './distillation.js';
import { staleImages } from './screenshots.js';

/** Evicting costs the cache, so it goes well below the limits once they are near. */
const [MEDIA_FULL, MEDIA_AFTER] = [0.9, 0.5];
/** At this share of the window, any distillation that gets below it is worth a summary. */
const FULL = 0.95;
const NEAR = 0.9;

export function fitContext(thread: Thread, plan: Plan): Action | undefined {
  const { context } = plan;
  const media = mediaIn(thread.messages);
  const eviction = media.length > 0 && evictMedia(thread, plan, media);
  if (eviction) return eviction;
  const { draft } = thread.caching;
  if (draft) return useDraft(thread, plan, draft);
  const size = sizeOf(thread, plan).likely;
  const { window, threshold } = windowOf(thread, plan);
  const large = thread.measured === undefined && size >= threshold / 2;
  const matters = context.count === 'auto' && !thread.task.route.cannotCount && (large || size >= threshold * NEAR);
  if (!thread.counted && (matters || context.count === 'always') && isCountable(thread)) return { type: 'count' };
  if (size < threshold && !distilsEarly(thread, plan)) return undefined;
  return distillIfItHelps(thread, plan, { size, window, threshold });
}

function useDraft(thread: Thread, plan: Plan, draft: NonNullable<Thread['caching']['draft']>): Action {
  const from = Math.min(cutFor(thread, plan, 'recent').from, draft.messages);
  return record(...distillationFacts(thread, plan, { from }, { summary: draft.summary, by: 'model' }));
}

function distillIfItHelps(
  thread: Thread,
  plan: Plan,
  { size, window, threshold }: Record<'size' | 'window' | 'threshold', number>,
): Action | undefined {
  const cut = cutFor(thread, plan, 'recent');
  const isWorthIt = isWorthASummary(thread, plan, cut);
  if (size < threshold) return isWorthIt ? { type: 'distill', cut, next: [], early: true } : undefined;
  const helps = isWorthIt || (size >= FULL * window && cut.frees > 0 && size - cut.frees < FULL * window);
  return helps ? { type: 'distill', cut, next: [] } : undefined;
}

/** `count_tokens` takes no image or document by URL or file id, and the size of those is what a count would be for. */
export const isCountable = ({ messages }: Thread): boolean =>
  mediaIn(messages).every(({ block }) => block.source.type !== 'url' && block.source.type !== 'file');

function evictMedia(thread: Thread, plan: Plan, media: PlacedMedia[]): Action | undefined {
  const { target, context } = plan;
  const stale = context.keepImages === undefined ? [] : staleImages(thread, context.keepImages);
  if (stale.length > 0) return record(...dropMedia(plan, stale, 'only the latest images are kept'));
  const limits = { ...target.media, requestBytes: target.media.requestBytes * MEDIA_FULL };
  if (excessMedia(media, limits).length === 0) return undefined;
  const own = media.filter((placed) => isAttachment(thread, placed));
  const tooMany = excessMedia(own, limits);
  if (tooMany.length > 0) return unreadableAmong(thread, tooMany, 'a request to this model cannot hold it');
  // The last in the list are the ones kept.
  const others = media.filter((placed) => !own.includes(placed));
  const excess = excessMedia([...others, ...own], limits, MEDIA_AFTER, own.length);
  return record(...dropMedia(plan, excess, 'the request could not hold them all'));
}
