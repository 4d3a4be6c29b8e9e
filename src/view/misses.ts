// Turns that paid again for what the turn before had put in the cache. The loop gives a notice for only the first miss
// of each cause, and none for an entry that expired, so the others are found from the usage of each reply.
import type { CacheMiss as Diagnosis } from '../events.js';
import { livesAt } from '../loop/cache/policy.js';
import type { Thread as CoreThread } from '../loop/state.js';
import { same } from '../util/json.js';
import { duration } from './format.js';
import type { EventOf } from './tasks.js';
import type { CacheMiss, Note, Setup, Turn } from './turns.js';

/** The shortest lifetime of a cache entry. */
const LIFETIME_MS = 300_000;

const CAUSES: Record<Diagnosis['cause'], string> = {
  system_changed: 'The system prompt changed',
  tools_changed: 'The tools changed',
  model_changed: 'The model changed',
  messages_changed: 'An earlier message changed',
  params_changed: 'A parameter changed, such as tool_choice or thinking',
  unknown: 'The cause is unknown: the API may have dropped it, or a gateway may alter requests',
};

export const missIn = ({ cause, tokens, usd }: Diagnosis): CacheMiss => ({
  tokens,
  usd,
  cause: CAUSES[cause] ?? cause,
});

/** `core` is the turn's thread as it stood just before `reply`. */
export function unnoticedMiss(turn: Turn, reply: EventOf<'turn_end'>, core: CoreThread): CacheMiss | undefined {
  const { items } = turn.thread;
  const index = items.findLastIndex((item) => item.type === 'turn' && item !== turn && item.reply);
  const before = items[index];
  if (before?.type !== 'turn' || !before.reply) return undefined;
  const between = items.slice(index + 1).flatMap((item) => (item.type === 'turn' ? item.notes : item));
  // These shorten the context on purpose, so a smaller read is no miss.
  if (between.some(({ type }) => type === 'distilled' || type === 'rewind')) return undefined;

  const held = before.reply.usage.cacheReadTokens + before.reply.usage.cacheWriteTokens;
  const { inputTokens, cacheWriteTokens, cacheReadTokens } = reply.usage;
  const uncached = inputTokens + cacheWriteTokens;
  const tokens = Math.min(held - cacheReadTokens, uncached);
  if (cacheReadTokens >= held / 2 || tokens <= 0) return undefined;
  const price = reply.cost && reply.cost.input / uncached;
  // Until a turn has shown what a hit costs on this model, it is taken to be a tenth of a miss.
  const usd = price && tokens * (price - (priceOfHit(turn) ?? price / 10));
  return { tokens, usd, cause: causeOf(between, core, turn.request.at - before.request.at) };
}

function priceOfHit({ thread, request }: Turn): number | undefined {
  const hit = thread.turns.findLast((other) => other.request.model === request.model && other.reply?.cost?.cached);
  return hit?.reply?.cost && hit.reply.cost.cached / hit.reply.usage.cacheReadTokens;
}

function causeOf(between: readonly Note[], { cached, task }: CoreThread, pauseMs: number): string {
  const { request } = task.turn;
  const noticed = (code: string): boolean => between.some((note) => note.type === 'notice' && note.code === code);
  if (noticed('failover')) return 'The run failed over';
  if (cached?.lostTo) return CAUSES[cached.lostTo];
  // A change that also drops the thinking leaves the loop nothing to compare, so the setups tell what it was.
  const setup = between.findLast((note) => note.type === 'setup');
  if (setup && setup.model !== setup.previous?.model) return CAUSES.model_changed;
  if (setup && !setup.appended) return changeOfPrompt(setup);
  if (!cached) return 'The history was rewritten';
  const alive = cached.entries.some((entry) => request && livesAt(entry, request.at));
  if (pauseMs >= LIFETIME_MS && !alive) return `It expired in a pause of ${duration(pauseMs)}`;
  if (request?.cache?.ttl === '1h' && cached.entries.at(-1)?.ttl === '5m')
    return 'It was written again, to last an hour';
  return CAUSES[request?.cache && cached.settings !== request.cache.settings ? 'params_changed' : 'unknown'];
}

function changeOfPrompt({ prompt, previous }: Setup): string {
  if (!prompt || !previous?.prompt) return 'The system prompt or the tools changed';
  // The tools come first in a request, so a change to them loses more.
  return CAUSES[same(prompt.tools, previous.prompt.tools) ? 'system_changed' : 'tools_changed'];
}
