// Agents with a prompt long enough to cache, and tools that take minutes on the fake clock.
import { call } from 'stopwise/testing';
import { expect } from 'vitest';
import { setup, sleep, spy } from '../support/agents.js';

export const MINUTE = 60_000;
export const minutes = (count) => sleep(count * MINUTE);
export const words = (tokens) => 'abc '.repeat(tokens);

let serial = 0;
/** A call that takes this many minutes, and returns this many tokens. */
export const work = (takes = 0, tokens = 10) => call('work', { takes, tokens, serial: serial++ });
export const worker = (options) =>
  spy('work', {
    timeoutMs: Infinity,
    run: ({ takes, tokens }) => minutes(takes).then(() => words(tokens)),
    ...options,
  });

export function cached(script, options = {}) {
  const made = setup(script, { system: words(5000), tools: [worker()], ...options });
  return {
    ...made,
    /** Whether each turn read most of its prompt from the cache. */
    hits: () => made.of('turn_end').map(({ usage }) => usage.cacheReadTokens > usage.cacheWriteTokens),
    summaries: () => made.mock.requests.filter(({ kind }) => kind === 'summary'),
    /** The lifetime of the last marker of each turn. */
    lifetimes: () =>
      made.mock.requests
        .filter(({ kind }) => kind === 'turn')
        .map(({ body }) => body.messages.at(-1).content.at(-1).cache_control.ttl ?? '5m'),
  };
}

const FIELDS = ['inputTokens', 'outputTokens', 'cacheReadTokens', 'cacheWriteTokens', 'usd'];

/** The `usage` of `parts`, such as events or outcomes, adds up to `total`. */
export function expectSum(parts, total) {
  for (const field of FIELDS) {
    const sum = parts.reduce((all, { usage }) => all + (usage?.[field] ?? 0), 0);
    expect(sum, field).toBeCloseTo(total[field], 9);
  }
}
