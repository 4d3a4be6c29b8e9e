import { memoryStore } from 'stopwise';
import { httpError, mockClaude } from 'stopwise/testing';
import { beforeEach, describe, expect, test } from 'vitest';
import { skipWaits } from '../support/clock.js';
import { behindGateway, rejection } from '../support/gateway.js';
import { platformClient } from '../support/platforms.js';
import { cached, minutes, words, work } from './support.js';

beforeEach(() => skipWaits());

/** Sends a message after each pause. Every message meets a new agent, so all that is learned comes from the journal. */
async function chat(pauses, options = {}) {
  const made = cached(options.script ?? (() => words(200)), { store: memoryStore(), ...options.agent });
  for (const pause of pauses) {
    await minutes(pause);
    await made.agent.with({}).run(words(300), { id: 'chat', onEvent: (event) => made.events.push(event) });
  }
  return made;
}

describe('the lifetime', () => {
  test('stays 5m in a run that does not pause, whose bill is that of a fixed 5m', async () => {
    const pauses = [0, 1, 3, 0, 2];
    const [auto, fixed] = [await chat(pauses), await chat(pauses, { agent: { cache: '5m' } })];
    expect([new Set(auto.lifetimes()), auto.mock.bill]).toEqual([new Set(['5m']), fixed.mock.bill]);
  });

  test('is 1h once a person has been seen to pause', async () => {
    const { lifetimes, hits, notices } = await chat([0, 10, 20, 50]);
    expect([lifetimes(), hits(), notices()]).toEqual([['5m', '1h', '1h', '1h'], [false, false, true, true], []]);
  });

  test('stays 5m where no entry would outlast the pauses, or refreshes bridge them for less', async () => {
    expect(new Set((await chat([0, 600, 600])).lifetimes())).toEqual(new Set(['5m']));
    const { run, lifetimes } = cached([work(6), work(6), work(6), 'Done.']);
    await run();
    expect(new Set(lifetimes())).toEqual(new Set(['5m']));
  });

  test('goes back to 5m for the last tokens before a distillation, and the 1h entry is still read', async () => {
    const agent = { context: { window: 16_000, distillAt: 1 } };
    const { lifetimes, of } = await chat([0, 10, ...Array(15).fill(0), 10], { agent });
    expect(lifetimes().join(' ')).toMatch(/^5m (1h )+(5m )+/);
    const { cacheReadTokens, cacheWriteTokens } = of('turn_end').at(-1).usage;
    expect([cacheReadTokens > 7000, cacheWriteTokens > 1000]).toEqual([true, true]);
  });
});

describe('the bill is at most 1.3 times that of fixed 5m entries', () => {
  const tasks = {
    'one tool outlasts every refresh': () => [work(600), 'Done.'],
    'every tool ends just after a refresh': () => [...Array.from({ length: 40 }, () => work(4.5)), 'Done.'],
    'long waits teach it 1h, just before a large last result': () => [work(50), work(50), work(200, 20_000), 'Done.'],
  };

  test.each(Object.entries(tasks))('when %s', async (_, script) => {
    const [auto, fixed] = [cached(script()), cached(script(), { cache: '5m' })];
    for (const { run } of [auto, fixed]) await run();
    expect(auto.mock.refreshes.length).toBeGreaterThan(0);
    expect(auto.mock.bill.usd / fixed.mock.bill.usd).toBeLessThanOrEqual(1.3);
  });

  test('when a chat pauses once, and ends with a long message', async () => {
    const bills = [];
    for (const cache of ['auto', '5m']) {
      const { run, mock } = cached(() => 'Hi.', { store: memoryStore(), cache });
      await run('Hello.', { id: 'chat' });
      await minutes(10);
      await run(words(30_000), { id: 'chat' });
      bills.push(mock.bill.usd);
    }
    expect(bills[0] / bills[1]).toBeLessThanOrEqual(1.3);
  });
});

describe('a cache miss', () => {
  const missOf = ({ of }) => of('notice').filter(({ code }) => code === 'cache_miss');

  test('from a timestamp in the system prompt is named, with what it cost', async () => {
    const made = cached(() => 'Hi.', { store: memoryStore(), model: 'claude-sonnet-4-6' });
    const say = (time) =>
      made.agent
        .with({ system: `It is ${time}. ${words(5000)}` })
        .run('Hello.', { id: 'chat', onEvent: (event) => made.events.push(event) });
    const { usage } = await say('noon');
    await say('one');
    const [{ miss, message }] = missOf(made);
    const tokens = usage.cacheWriteTokens;
    expect(miss).toEqual({ cause: 'system_changed', tokens, usd: expect.closeTo((tokens * (3.75 - 0.3)) / 1e6, 9) });
    expect(message).toMatch(/missed 5,\d+ tokens, which cost \$0\.01\d+ more.*timestamp/);
    await minutes(6);
    await say('two');
    expect(missOf(made)).toHaveLength(1);
  });

  test.each([
    ['anthropic', 'system_changed'],
    ['vertex', 'unknown'],
  ])('that a gateway causes is put down, on %s, to %s, once', async (platform, cause) => {
    const mock = mockClaude([work(), work(), 'Done.']);
    let count = 0;
    const fetch = (url, init) => mock.fetch(url, { ...init, body: init.body.replace('abc', `${++count}`) });
    const made = cached([], { client: platformClient(platform, { fetch }) });
    await made.run();
    expect([missOf(made).map(({ miss }) => miss.cause), mock.rejected]).toEqual([[cause], []]);
  });

  test.each([
    ['params_changed', { output_config: { effort: 'low' } }],
    ['model_changed', { model: 'claude-opus-5-6' }],
  ])('from beforeRequest is put down to %s', async (cause, change) => {
    const hooks = { beforeRequest: ({ turn }) => (turn === 3 ? change : undefined) };
    const made = cached([work(0, 1000), work(), 'Done.'], { hooks });
    await made.run();
    expect(missOf(made).map(({ miss }) => miss.cause)).toEqual([cause]);
  });

  test('is avoided by adding the new prompt to the history, and the notice says what that costs', async () => {
    const made = cached(() => 'Hi.', { store: memoryStore() });
    for (const time of ['noon', 'one']) {
      const agent = made.agent.with({ system: `It is ${time}. ${words(5000)}` });
      await agent.run('Hello.', { id: 'chat', onEvent: (event) => made.events.push(event) });
    }
    expect(made.of('notice')).toMatchObject([
      { code: 'setup_changed', message: expect.stringMatching(/about [\d,]{5} tokens.*\$0\.01\d+ more.*timestamp/) },
    ]);
  });

  test.each([
    [
      'is tiny',
      { hooks: { beforeRequest: ({ turn }) => ({ output_config: { effort: turn > 1 ? 'low' : 'high' } }) } },
      1,
    ],
    ['the loop causes', { model: 'claude-sonnet-4-6', params: { tool_choice: { type: 'any' } } }, 2000],
  ])('that %s gives no notice', async (_, options, tokens) => {
    const made = cached([work(), 'Done.'], options);
    await made.run(words(tokens));
    expect([made.of('turn_end')[1].usage.cacheWriteTokens > tokens, missOf(made)]).toEqual([true, []]);
  });

  test('is not asked about again where diagnostics are rejected', async () => {
    const refusal = httpError(400, { message: 'diagnostics: Extra inputs are not permitted' });
    const { run, mock } = cached(({ body }) => (body.diagnostics ? refusal : 'Hi.'), { store: memoryStore() });
    for (const _ of [1, 2]) expect((await run('Hello.', { id: 'chat' })).status).toBe('completed');
    expect(mock.requests).toHaveLength(3);
  });
});

test.each([
  ['"ttl":"1h"', 'system.0.cache_control.ephemeral.ttl: Extra inputs are not permitted'],
  ['"ttl":"1h"', 'ttl: Extra inputs are not permitted'],
  ['"ttl":"1h"', 'Bad request.'],
  ['"diagnostics"', 'Bad request.'],
])('a gateway that rejects %s costs neither the history nor the cache: %s', async (refused, message) => {
  const rule = (body) => JSON.stringify(body).includes(refused) && rejection(message);
  const { chat, gateway, notices } = behindGateway(() => 'Hi.', { rule, system: words(20_000) });
  await chat();
  await minutes(15);
  await chat();
  const { status, usage, messages } = await chat();
  expect([status, messages.length, usage.cacheReadTokens > 10_000]).toEqual(['completed', 6, true]);
  expect([gateway.answered > 0, ...new Set(notices())]).toEqual([true, 'unsupported']);
});

test('a wrong guess does not turn the diagnostics off', async () => {
  const rule = (body) => JSON.stringify(body).includes('gone.png') && rejection('Bad request.');
  const { chat, sent } = behindGateway(() => 'Hi.', { rule, system: words(5000) });
  const image = { type: 'image', source: { type: 'url', url: 'https://example.com/gone.png' } };
  const history = [
    { role: 'user', content: [image] },
    { role: 'assistant', content: 'A chart.' },
  ];
  await chat('Go on.', { history });
  expect(sent().diagnostics).toBeDefined();
});
