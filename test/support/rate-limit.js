// The mock behind a rate limit on requests, for the tests of the shared queue and for its benchmark.
import Anthropic from '@anthropic-ai/sdk';
import { createAgent, tool } from 'stopwise';
import { call, mockClaude } from 'stopwise/testing';

/** Each makes a function that takes a request's place, and returns 0 or how many milliseconds remain until there is one. */
export const LIMITERS = {
  'token bucket'(perSecond) {
    let [tokens, at] = [perSecond, Date.now()];
    return () => {
      tokens = Math.min(perSecond, tokens + ((Date.now() - at) * perSecond) / 1000);
      at = Date.now();
      if (tokens < 1) return ((1 - tokens) * 1000) / perSecond;
      tokens--;
      return 0;
    };
  },
  'sliding window'(perSecond) {
    let recent = [];
    return () => {
      recent = recent.filter((at) => at > Date.now() - 1000);
      if (recent.length >= perSecond) return recent[0] + 1000 - Date.now();
      recent.push(Date.now());
      return 0;
    };
  },
  'fixed window'(perSecond) {
    let [end, used] = [0, 0];
    return () => {
      if (Date.now() >= end) [end, used] = [Date.now() + 1000, 0];
      return ++used > perSecond ? end - Date.now() : 0;
    };
  },
};

/** The headers of a 429, for a wait in milliseconds. */
export const HINTS = {
  'retry-after': (ms) => ({ 'retry-after': String(Math.ceil(ms / 1000)) }),
  'retry-after-ms': (ms) => ({ 'retry-after-ms': String(Math.ceil(ms)) }),
  'no header': () => ({}),
};

const pause = (ms) => ms > 0 && new Promise((resolve) => setTimeout(resolve, ms));

/**
 * An agent whose every task takes two turns. The nth request takes `lagOf(n)` milliseconds to arrive. `seen` lists each
 * request's task, and whether it got a 429.
 */
export function limitedAgent(limiter, { hint = HINTS['retry-after'], replyMs = 0, lagOf = () => 0, ...options } = {}) {
  const mock = mockClaude(({ body }) => (body.messages.length === 1 ? call('look') : 'Done.'), { record: false });
  const seen = [];
  let sent = 0;
  async function fetch(url, init) {
    await pause(lagOf(sent++));
    const waitMs = limiter();
    seen.push({ task: JSON.parse(init.body).messages[0].content[0].text, limited: waitMs > 0 });
    const error = { type: 'rate_limit_error', message: 'This request would exceed your rate limit.' };
    if (waitMs > 0) return Response.json({ type: 'error', error }, { status: 429, headers: hint(waitMs) });
    await pause(replyMs);
    return mock.fetch(url, init);
  }
  const client = new Anthropic({ apiKey: 'dummy', authToken: null, baseURL: 'https://mock-claude.invalid', fetch });
  const look = tool({ name: 'look', description: 'Look.', input: { type: 'object' }, run: () => 'Nothing.' });
  return { seen, agent: createAgent({ client, model: 'claude-sonnet-5-6', tools: [look], ...options }) };
}

/** Starts `runs` tasks at once. The least possible time lets one second's worth through at the start. */
export async function crowd(makeLimiter, { runs = 50, perSecond = 5, ...options } = {}) {
  const { agent, seen } = limitedAgent(makeLimiter(perSecond), options);
  const since = Date.now();
  const outcomes = await Promise.all(Array.from({ length: runs }, (_, n) => agent.run(`Task ${n}.`)));
  const afterBurst = seen.slice(runs);
  return {
    failed: outcomes.filter(({ status }) => status !== 'completed').length,
    timesLeast: (Date.now() - since) / ((1000 * (2 * runs - perSecond)) / perSecond),
    shareLimited: afterBurst.filter(({ limited }) => limited).length / afterBurst.length,
  };
}
