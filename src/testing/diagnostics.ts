// The API's answer to `diagnostics: { previous_message_id }`: where a request first differs from an earlier one.

import { hash } from './hash.js';
import type { Prompt } from './prompt.js';
import { asObject, type Body, blocksOf, type Json } from './wire.js';

/** What is remembered of a request that asked for diagnostics. */
interface Fingerprint {
  model: string;
  tools: number;
  system: number;
  params: number;
  /** The prefix up to its last marker, if it had one. */
  cached: { cacheKey: number; tokens: number } | undefined;
}

export class Diagnostics {
  readonly #requests = new Map<unknown, Fingerprint>();

  /** The `diagnostics` of the reply `id`, which read `read` tokens. It is null when nothing diverged. */
  of(id: unknown, body: Body, prompt: Prompt, read: number): Json | null {
    const now = fingerprintOf(body, prompt);
    this.#requests.set(id, now);
    const previousId = asObject(body.diagnostics).previous_message_id;
    if (!previousId) return null;
    const before = this.#requests.get(previousId);
    if (!before) return { cache_miss_reason: { type: 'previous_message_not_found' } };
    const { cached } = before;
    if (!cached || prompt.segments.some(({ cacheKey }) => cacheKey === cached.cacheKey)) return null;
    const changed = (['model', 'tools', 'system', 'params'] as const).find((part) => before[part] !== now[part]);
    if (changed === 'params') return { cache_miss_reason: { type: 'unavailable' } };
    const type = `${changed ?? 'messages'}_changed`;
    return { cache_miss_reason: { type, cache_missed_input_tokens: Math.max(0, cached.tokens - read) } };
  }
}

function fingerprintOf(body: Body, { segments }: Prompt): Fingerprint {
  const unmarked = (items: Json[]): Json[] => items.map(({ cache_control, ...item }) => item);
  const { effort, format } = asObject(body.output_config);
  const marked = segments.findLast(({ ttl }) => ttl);
  return {
    model: body.model,
    tools: hash(unmarked((body.tools ?? []).filter((tool) => !tool.defer_loading))),
    system: hash(unmarked(blocksOf(body.system))),
    params: hash(body.tool_choice ?? { type: 'auto' }, body.thinking, effort, format, body.speed),
    cached: marked && { cacheKey: marked.cacheKey, tokens: marked.tokens },
  };
}
