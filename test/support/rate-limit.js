// The mock behind a rate limit, for the tests of the shared queue and for its benchmark.
import Anthropic from '@anthropic-ai/sdk';
import { createAgent, tool } from 'stopwise';
import { call, mockClaude, reply } from 'stopwise/testing';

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
  return { seen, agent: agentOn(fetch, options) };
}

function agentOn(fetch, options) {
  const client = new Anthropic({ apiKey: 'dummy', authToken: null, baseURL: 'https://mock-claude.invalid', fetch });
  const look = tool({ name: 'look', description: 'Look.', input: { type: 'object' }, run: () => 'Nothing.' });
  return createAgent({ client, model: 'claude-sonnet-5-6', tools: [look], ...options });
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

/** The API's limits on one kind of token: a bucket that holds a minute's worth, and refills evenly. */
function tokenBucket(name, perMinute) {
  let [level, at] = [perMinute, Date.now()];
  const refill = () => {
    level = Math.min(perMinute, level + ((Date.now() - at) * perMinute) / 60_000);
    at = Date.now();
  };
  return {
    taken: 0,
    /** Returns 0, or the milliseconds until it holds that many. */
    take(tokens) {
      refill();
      if (level < tokens) return ((tokens - level) * 60_000) / perMinute;
      level -= tokens;
      this.taken += tokens;
      return 0;
    },
    headers() {
      refill();
      const remaining = String(Math.round(level / 1000) * 1000);
      return {
        [`anthropic-ratelimit-${name}-limit`]: String(perMinute),
        [`anthropic-ratelimit-${name}-remaining`]: remaining,
      };
    },
  };
}

/** Sizes for `mixedCrowd`, in tokens. */
export const CROWDS = {
  'large ones first': Array.from({ length: 40 }, (_, i) => (i < 8 ? 200_000 : 1000)),
  'every size': Array.from({ length: 40 }, (_, i) => 1000 + 14 * ((i * 37) % 97) ** 2),
};

/**
 * Starts a task of three turns for each of `sizes`, against a limit on tokens. A task's first turn takes its size, and
 * the others 1,000 each. To keep this quick the prompts are short, so the loop's own estimates are far too low.
 * `headersOn` is `'all'` responses, only `'429s'`, or `'none'`. Another process takes `othersShare` of the limit.
 */
export async function mixedCrowd(sizes, { limit = 'input-tokens', headersOn = 'all', othersShare = 0 } = {}) {
  const PER_MINUTE = 500_000;
  const bucket = tokenBucket(limit, PER_MINUTE);
  const tokensOf = ({ messages }) => (messages.length === 1 ? Number(messages[0].content[0].text) : 1000);
  const answer = ({ body }) => {
    const usage = { [limit.replace('-', '_')]: tokensOf(body) };
    return reply(body.messages.length < 5 ? call('look', { n: body.messages.length }) : 'Done.', { usage });
  };
  const mock = mockClaude(answer, { record: false });
  let [sent, limited] = [0, 0];
  async function fetch(url, init) {
    if (String(url).includes('count_tokens')) return mock.fetch(url, init);
    const tokens = tokensOf(JSON.parse(init.body));
    const waitMs = bucket.take(tokens);
    const headers = headersOn === 'all' || (headersOn === '429s' && waitMs > 0) ? bucket.headers() : {};
    if (++sent > sizes.length && waitMs > 0) limited++;
    const error = {
      type: 'rate_limit_error',
      message: `This would exceed your ${limit.replace('-', ' ')} per minute.`,
    };
    if (waitMs > 0)
      return Response.json({ error }, { status: 429, headers: { ...headers, ...HINTS['retry-after'](waitMs) } });
    await pause(2000);
    return new Response((await mock.fetch(url, init)).body, { headers });
  }
  const agent = agentOn(fetch, { context: { window: 1e6 } });
  const others = setInterval(() => bucket.take((othersShare * PER_MINUTE) / 60), 1000);
  const since = Date.now();
  const outcomes = await Promise.all(sizes.map((size) => agent.run(String(size))));
  clearInterval(others);
  return {
    failed: outcomes.filter(({ status }) => status !== 'completed').length,
    timesLeast: (Date.now() - since) / ((60_000 * (bucket.taken - PER_MINUTE)) / PER_MINUTE),
    shareLimited: limited / (sent - sizes.length),
  };
}
