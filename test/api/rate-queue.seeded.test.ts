import { httpError, mockClaude } from 'stopwise/testing';
import { beforeEach, expect, test } from 'vitest';
import { MODEL, setup, sleep } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';
import { CROWDS, crowd, HINTS, LIMITERS, limitedAgent, mixedCrowd } from '../support/rate-limit.js';
import { inFull, sampleOf } from '../support/sample.js';

beforeEach(skipWaits);

const kinds = Object.keys(LIMITERS).flatMap((limiter) =>
  Object.keys(HINTS).flatMap((hint) => [0, 300].map((replyMs) => ({ limiter, hint, replyMs }))),
);

test.each(sampleOf(kinds))(
  '50 runs share 5 requests a second: $limiter, $hint, replies in $replyMs ms',
  async ({ limiter, hint, replyMs }) => {
    const { failed, timesLeast, shareLimited } = await crowd(LIMITERS[limiter], { hint: HINTS[hint], replyMs });
    expect(failed).toBe(0);
    expect(timesLeast).toBeLessThan(1.3);
    expect(shareLimited).toBeLessThan(0.2);
  },
);

const LAGS = [
  ['starts cold', (n) => (n < 50 ? 1800 + 4 * n : 0)],
  ['sends its first burst slowly', (n) => (n < 50 ? 30 * n : 0)],
];

test.each(inFull ? LAGS : [])('the pace is right in a process that %s', async (_, lagOf) => {
  for (const limiter of Object.values(LIMITERS)) expect((await crowd(limiter, { lagOf })).timesLeast).toBeLessThan(1.3);
});

const TOKEN_LIMITS = [
  {},
  { headersOn: '429s' },
  { headersOn: 'none' },
  { othersShare: 0.4 },
  { limit: 'output-tokens' },
];

test.each(sampleOf(Object.keys(CROWDS).flatMap((name) => TOKEN_LIMITS.map((options) => [name, options]))))(
  'a crowd with %s shares a limit on tokens: %o',
  async (name, options) => {
    const { failed, timesLeast } = await mixedCrowd(CROWDS[name], options);
    expect(failed).toBe(0);
    expect(timesLeast).toBeLessThan(1.3);
  },
);

test.each([
  ['fast mode', { params: { speed: 'fast' } }, 45],
  ['compiling a schema', {}, 45, 'schema_compilation_rate_limit_exceeded'],
  ['a daily quota', {}, 86_400],
])('a 429 for %s holds back no other run', async (_, options, seconds, code) => {
  const limited = httpError(429, { code, headers: { 'retry-after': String(seconds) } });
  const { agent } = setup([limited, 'Done.'], { model: 'claude-opus-5-6' });
  const first = agent.with(options).start('First');
  await sleep(100);
  const since = Date.now();
  expect([(await agent.run('Second')).status, Date.now() - since]).toEqual(['completed', 0]);
  first.abort();
  await first.outcome;
});

test('a run that waits behind the 429 of another says so', async () => {
  const { agent } = limitedAgent(closedFor(10_000));
  const first = agent.run('First');
  await sleep(100);
  const codes = [];
  await Promise.all([
    first,
    agent.run('Second', { onEvent: ({ type, code }) => type === 'notice' && codes.push(code) }),
  ]);
  expect(codes).toContain('rate_limited');
});

/** A limit that lets nothing through for `ms`. */
function closedFor(ms) {
  const until = Date.now() + ms;
  return () => Math.max(0, until - Date.now());
}

test('runs that start during a pause send nothing until it is over, and then go in order', async () => {
  const { agent, seen } = limitedAgent(closedFor(10_000));
  const runs = [];
  for (const name of 'ABCD') {
    runs.push(agent.run(name));
    await sleep(100);
  }
  await Promise.all(runs);
  expect(seen.filter(({ limited }) => limited)).toEqual([{ task: 'A', limited: true }]);
  expect([...new Set(seen.slice(1).map(({ task }) => task))]).toEqual([...'ABCD']);
});

test('time in the queue uses no attempts', async () => {
  const { failed } = await crowd(LIMITERS['token bucket'], { runs: 12, perSecond: 2, retry: { attempts: 1 } });
  expect(failed).toBe(0);
});

test('timeMs and a signal end the wait, and the runs behind go on', async () => {
  const { agent, seen } = limitedAgent(closedFor(10_000));
  const first = agent.run('First');
  await sleep(100);
  const controller = new AbortController();
  setTimeout(() => controller.abort(), 2000);
  const since = Date.now();
  const timed = (run) => run.then(({ status }) => [status, Date.now() - since]);
  const leavers = [agent.run('Late', { limits: { timeMs: 1000 } }), agent.run('Gone', { signal: controller.signal })];
  const last = agent.run('Last');
  expect(await Promise.all(leavers.map(timed))).toEqual([
    ['limit', 1000],
    ['aborted', 2000],
  ]);
  expect([(await first).status, (await last).status]).toEqual(['completed', 'completed']);
  expect(new Set(seen.map(({ task }) => task))).toEqual(new Set(['First', 'Last']));
});

test('a limit that never lifts fails every run in the end', async () => {
  const { agent } = limitedAgent(() => 1000);
  const outcomes = await Promise.all([...'ABCDEF'].map((name) => agent.run(name)));
  expect(outcomes.map(({ error }) => error.code)).toEqual(Array(6).fill('rate_limited'));
});

test('another model has a queue of its own, and a run with a failover does not wait out a long pause', async () => {
  let limited = true;
  const { agent } = limitedAgent(() => (limited ? 300_000 : 0));
  const waiting = agent.start('Waiting');
  await sleep(100);
  const since = Date.now();
  const failover = [{ model: MODEL, client: mockClaude(['Elsewhere.']).client() }];
  expect((await agent.with({ failover }).run('Hurried')).text).toBe('Elsewhere.');
  limited = false;
  expect((await agent.with({ model: 'claude-opus-5-6' }).run('Other')).status).toBe('completed');
  expect(Date.now() - since).toBeLessThan(1000);
  waiting.abort();
  await waiting.outcome;
});
