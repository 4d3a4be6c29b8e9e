import type { Prompt, Segment } from './prompt.js';
import type { Json } from './wire.js';

const LIFETIME_MS = { '5m': 300_000, '1h': 3_600_000 };
/** The positions that a marker searches for an earlier write, its own included. */
const LOOKBACK = 20;

type Ttl = keyof typeof LIFETIME_MS;
type Marked = Segment & { ttl: Ttl };

interface Entry {
  expires: number;
  /** How many responses had begun when it could first be read. */
  since: number;
}

/** The moment at which a request came. It can read only what responses had written by then. */
export interface Arrival {
  now: number;
  begun: number;
}

/** The prompt cache. Entries expire by `Date.now()`, so fake timers can age them. */
export class PromptCache {
  readonly #entries: Record<Ttl, Map<number, Entry>> = { '5m': new Map(), '1h': new Map() };
  #begun = 0;

  arrive(): Arrival {
    return { now: Date.now(), begun: this.#begun };
  }

  /**
   * Reads and writes the cache as a response begins, and gives the input half of `usage`. With `joinsRuns`, as on the
   * first-party API, a run of calls or of results is one position of a marker's search.
   */
  use(
    { segments, tokens }: Pick<Prompt, 'segments' | 'tokens'>,
    minimumTokens: number,
    joinsRuns = false,
    { now, begun }: Arrival = this.arrive(),
  ): Json {
    const since = ++this.#begun;
    const markers = segments.filter(
      (segment): segment is Marked => Boolean(segment.ttl) && segment.tokens >= minimumTokens,
    );
    const lives = ({ cacheKey }: Segment, ttl: Ttl): boolean => {
      const entry = this.#entries[ttl].get(cacheKey);
      return entry !== undefined && entry.expires > now && entry.since <= begun;
    };
    // A lifetime runs from the start of the request.
    const write = ({ cacheKey }: Segment, ttl: Ttl): void => {
      const old = this.#entries[ttl].get(cacheKey);
      const expires = Math.max(now + LIFETIME_MS[ttl], old?.expires ?? 0);
      this.#entries[ttl].set(cacheKey, { expires, since: old && old.expires > now ? old.since : since });
    };

    // A 5m entry cannot be upgraded. When the last 1h marker misses, what 5m entries hold is written again.
    const lastHour = markers.findLast(({ ttl }) => ttl === '1h');
    const rewrites = lastHour && !lives(lastHour, '5m') && !lives(lastHour, '1h');
    const readable: Ttl[] = rewrites ? ['1h'] : ['5m', '1h'];
    let read = 0;
    for (const marker of markers) {
      const hit = searchedBy(marker, segments, joinsRuns).find((each) => readable.some((ttl) => lives(each, ttl)));
      if (!hit) continue;
      read = Math.max(read, hit.tokens);
      // A read renews an entry for its own lifetime, whatever the marker asks for.
      for (const ttl of readable) if (lives(hit, ttl)) write(hit, ttl);
    }

    const written = { '5m': 0, '1h': 0 };
    let cached = read;
    for (const marker of markers) {
      if (marker.tokens <= cached) continue;
      written[marker.ttl] += marker.tokens - cached;
      cached = marker.tokens;
      write(marker, marker.ttl);
    }
    return {
      input_tokens: tokens - cached,
      cache_creation_input_tokens: cached - read,
      cache_read_input_tokens: read,
      cache_creation: { ephemeral_5m_input_tokens: written['5m'], ephemeral_1h_input_tokens: written['1h'] },
    };
  }
}

/** The segments at which a marker looks for an entry, nearest first. */
function searchedBy(marker: Segment, segments: Segment[], joinsRuns: boolean): Segment[] {
  const searched: Segment[] = [];
  let positions = 0;
  for (let index = segments.lastIndexOf(marker); index >= 0; index--) {
    const segment = segments[index] as Segment;
    const { type } = segment.block;
    const inRun = (type === 'tool_use' || type === 'tool_result') && type === searched.at(-1)?.block.type;
    if (!(joinsRuns && inRun) && ++positions > LOOKBACK) break;
    searched.push(segment);
  }
  return searched;
}
