// Turns that paid again for what the turn before had put in the cache.
import { duration } from '../format.js';
import type { CacheMiss, Note, Turn } from './story.js';

/** The shortest lifetime of a cache entry. */
const LIFETIME_MS = 300_000;

/** `turn` has just had its reply. */
export function cacheMissOf(turn: Turn): CacheMiss | undefined {
  const { reply, thread } = turn;
  const index = thread.items.findLastIndex((item) => item.type === 'turn' && item !== turn && item.reply);
  const before = thread.items[index];
  if (!reply || before?.type !== 'turn' || !before.reply) return undefined;
  const between = thread.items.slice(index + 1).flatMap((item) => (item.type === 'turn' ? item.notes : item));
  // These shorten the context on purpose, so a smaller read is no miss.
  if (between.some(({ type }) => type === 'distilled' || type === 'rewind')) return undefined;

  const held = before.reply.usage.cacheReadTokens + before.reply.usage.cacheWriteTokens;
  const { inputTokens, cacheWriteTokens, cacheReadTokens } = reply.usage;
  const tokens = Math.min(held - cacheReadTokens, inputTokens + cacheWriteTokens);
  if (cacheReadTokens >= held / 2 || tokens <= 0) return undefined;
  const usd = reply.cost && tokens * (reply.cost.input / (inputTokens + cacheWriteTokens) - readPrice(turn));
  return { tokens, usd, cause: causeOf(between, turn.request.at - before.request.at) };
}

/** What a token from the cache has cost on this turn's model, or else the usual tenth of the price of input. */
function readPrice({ thread, request, reply }: Turn): number {
  const hit = thread.turns.findLast((other) => other.request.model === request.model && other.reply?.cost?.cached);
  const { cost, usage } = hit?.reply ?? reply ?? {};
  if (!cost || !usage) return 0;
  return hit
    ? cost.cached / usage.cacheReadTokens
    : cost.input / (usage.inputTokens + usage.cacheWriteTokens * 1.25) / 10;
}

function causeOf(between: readonly Note[], pauseMs: number): string {
  const setups = between.filter((note) => note.type === 'setup');
  const noticed = (...codes: string[]): boolean =>
    between.some((note) => note.type === 'notice' && codes.includes(note.code));
  if (setups.some(({ model, previous }) => model !== previous?.model)) return 'The model changed';
  if (noticed('failover')) return 'The run failed over';
  if (setups.some(({ appended }) => !appended)) return 'The prompt or the tools changed';
  if (noticed('history_repaired', 'thinking_dropped', 'media_dropped')) return 'The history was rewritten';
  if (pauseMs >= LIFETIME_MS) return `It expired in a pause of ${duration(pauseMs)}`;
  return 'The request changed, by its params or in a gateway';
}
