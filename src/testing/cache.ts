import type { Prompt, Segment } from './prompt.js';
import type { Json } from './wire.js';

const LIFETIME_MS = { '5m': 300_000, '1h': 3_600_000 };
/** The positions that a marker searches for an earlier write, its own included. */
const LOOKBACK = 20;

type Marked = Segment & { ttl: string };

/** The prompt cache. Entries expire by `Date.now()`, so fake timers can age them. */
export class PromptCache {
  readonly #entries = new Map<number, { lifetimeMs: number; usedAt: number }>();

  /** Reads and writes the cache as this prompt's markers ask, and gives the input half of `usage`. */
  use({ segments, tokens }: Prompt, minimumTokens: number): Json {
    const now = Date.now();
    const markers = segments.filter(
      (segment): segment is Marked => Boolean(segment.ttl) && segment.tokens >= minimumTokens,
    );
    const touch = ({ cacheKey }: Segment): boolean => {
      const entry = this.#entries.get(cacheKey);
      if (!entry || now - entry.usedAt >= entry.lifetimeMs) return false;
      entry.usedAt = now;
      return true;
    };
    const hits = markers.map((marker) => {
      const end = segments.lastIndexOf(marker) + 1;
      return segments.slice(Math.max(0, end - LOOKBACK), end).findLast(touch);
    });
    const read = Math.max(0, ...hits.map((hit) => hit?.tokens ?? 0));

    const written = { '5m': 0, '1h': 0 };
    let cached = read;
    for (const marker of markers) {
      if (marker.tokens <= cached) continue;
      written[marker.ttl] += marker.tokens - cached;
      cached = marker.tokens;
      this.#entries.set(marker.cacheKey, { lifetimeMs: LIFETIME_MS[marker.ttl], usedAt: now });
    }
    return {
      input_tokens: tokens - cached,
      cache_creation_input_tokens: cached - read,
      cache_read_input_tokens: read,
      cache_creation: { ephemeral_5m_input_tokens: written['5m'], ephemeral_1h_input_tokens: written['1h'] },
    };
  }
}
