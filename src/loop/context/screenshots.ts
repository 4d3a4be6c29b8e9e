// With `context.keepImages`, the older images in tools' results become notes.
import { mediaIn, type PlacedMedia } from '../../history/media.js';
import { blocksOf, type Message } from '../../util/api.js';
import type { Thread } from '../state.js';

/**
 * Dropping an image rewrites the history, so the cache must be written again from there on. Reading an image from the
 * cache costs under a tenth of writing it, so old images stay until this many can go at once.
 */
const BATCH = 10;

/** The images to drop now, if a batch is due. The user's own stay, as do pinned ones and those not yet seen. */
export function staleImages({ messages, pins }: Thread, keep: number): PlacedMedia[] {
  const pinned = new Set([...pins.values()].map(({ callId }) => callId));
  const images = mediaIn(messages).filter(({ block, path: [message, index] }) => {
    const holder = blocksOf(messages[message] as Message)[index];
    return block.type === 'image' && holder?.type === 'tool_result' && !pinned.has(holder.tool_use_id);
  });
  const lastReply = messages.findLastIndex(({ role }) => role === 'assistant');
  const stale = images.slice(0, Math.max(0, images.length - keep)).filter(({ path: [message] }) => message < lastReply);
  return stale.length >= BATCH ? stale : [];
}
