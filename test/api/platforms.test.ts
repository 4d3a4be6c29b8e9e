import { content, createAgent } from 'stopwise';
import { broken, call, cutCall, httpError, mockClaude, text, thinking } from 'stopwise/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { image, json, spy } from '../support/agents.js';
import { models, platformClient, platforms } from '../support/platforms.js';

function on(platform, script, { mock: mockOptions, client: clientOptions, ...options } = {}) {
  const mock = mockClaude(script, { platform, ...mockOptions });
  const client = platformClient(platform, { fetch: mock.fetch, ...clientOptions });
  // As a minifier would.
  Object.defineProperty(client, 'constructor', { value: class a {} });
  const agent = createAgent({ client, model: models[platform], retry: { backoffMs: 1 }, ...options });
  const events = [];
  onTestFinished(() => expect(mock.rejected.map(({ rejection }) => rejection)).toEqual([]));
  return { mock, client, events, run: (input = 'Go.') => agent.run(input, { onEvent: (event) => events.push(event) }) };
}

const page = () => spy('page', { effect: 'read', run: () => 'x'.repeat(6000) });
const endless = ({ body }) => [thinking('Hm.'), call('page', { n: body.messages.length + Math.random() })];

describe.each(platforms)('on %s', (platform) => {
  test('tools run, a cut call does not, and a broken stream is retried', async () => {
    const pay = spy('pay', { strict: true, input: z.object({ cents: z.number() }) });
    const script = [
      cutCall('pay', '{"cents":1,"to":"a'),
      broken(call('pay', { cents: 2 }), 'error'),
      broken('Hm, well.', 'drop'),
      call('pay', { cents: 3 }),
      'Done.',
    ];
    expect((await on(platform, script, { tools: [pay] }).run()).status).toBe('completed');
    expect(pay.calls).toEqual([{ cents: 3 }]);
  });

  test('a long run is cached, counted and distilled', async () => {
    const script = [...Array(14).fill(endless), 'Done.'];
    const { run, mock, events } = on(platform, script, {
      tools: [page()],
      context: { window: 20_000 },
      mock: { window: 20_000 },
      params: { cache_control: { type: 'ephemeral' } },
    });
    expect(await run()).toMatchObject({ status: 'completed', usage: mock.bill });
    expect(events.filter(({ type }) => type === 'distilled' || type === 'notice')).toMatchObject([{ by: 'model' }]);
    expect([mock.counts.length > 0, mock.bill.cacheReadTokens > mock.bill.cacheWriteTokens]).toEqual([true, true]);
  });

  test('budgets hold, and task_budget goes only where it is taken', async () => {
    const dollars = on(platform, endless, { tools: [page()], limits: { usd: 0.1 } });
    expect([(await dollars.run()).limit, dollars.mock.bill.usd <= 0.1]).toEqual(['usd', true]);
    const { run, mock } = on(platform, endless, { tools: [page()], limits: { taskTokens: 20_000 } });
    expect((await run()).limit).toBe('taskTokens');
    const sent = platform === 'anthropic' || platform === 'aws';
    expect([json(mock.requests[0].body).includes('task_budget'), mock.requests[0].betas.length]).toEqual([
      sent,
      sent ? 1 : 0,
    ]);
  });

  test('output is structured, natively or in words', async () => {
    const { run, mock } = on(platform, ['{"n":1}'], { output: z.object({ n: z.number() }) });
    expect((await run()).output).toEqual({ n: 1 });
    expect(Boolean(mock.requests[0].body.output_config?.format)).toBe(platform !== 'mantle');
  });

  test.each([
    [401, 'authentication', 1],
    [403, 'permission', 1],
    [404, 'not_found', 1],
    [400, 'invalid_request', 3],
    [429, 'rate_limited', 5],
    [529, 'overloaded', 5],
  ])('a %i is %s', async (status, code, tries) => {
    const { run, mock } = on(platform, () => httpError(status, { message: 'Said the server' }));
    expect((await run()).error).toMatchObject({ code, message: expect.stringContaining(': Said the server.') });
    expect(mock.requests).toHaveLength(tries);
  });

  test('a task fails over to the next platform, with its history', async () => {
    const next = platforms[(platforms.indexOf(platform) + 1) % platforms.length];
    const other = on(next, ['Done.']);
    const options = {
      tools: [page()],
      retry: { attempts: 1 },
      limits: { taskTokens: 50_000 },
      failover: [{ client: other.client, model: models[next] }],
    };
    expect((await on(platform, [endless, httpError(529)], options).run()).status).toBe('completed');
    expect(other.mock.requests[0].body.messages).toHaveLength(3);
  });
});

test('platform overrides detection, for a gateway', async () => {
  const { run, mock } = on('anthropic', ['Done.'], { platform: 'vertex', limits: { taskTokens: 50_000 } });
  await run();
  expect(mock.requests[0].body.output_config).toBeUndefined();
});

test('what Bedrock does not take is left out, with a notice', async () => {
  const tools = [
    { type: 'web_search_20250305', name: 'web_search' },
    spy('shot', { run: () => content([image(8, 8, 4_500_000)]) }),
  ];
  const { run, events } = on('bedrock', [call('shot'), 'Done.'], { tools });
  expect((await run([text('Go.')])).status).toBe('completed');
  expect(events.flatMap(({ code }) => code ?? [])).toEqual(['unsupported', 'media_dropped']);
});

test.each([
  ['bedrock', 'eu.anthropic.claude-haiku-4-5-20251001-v1:0'],
  ['bedrock', 'arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-sonnet-4-6'],
  ['mantle', 'anthropic.claude-haiku-5-5'],
  ['vertex', 'claude-haiku-4-5@20251001', { region: 'europe-west1' }],
  ['anthropic', 'claude-haiku-4-5-20251001'],
  ['foundry', 'prod-claude-sonnet-5'],
])('on %s the id %s finds its price', async (platform, model, client) => {
  const { run, mock, events } = on(platform, ['Done.'], { model, client, limits: { usd: 5 } });
  expect((await run()).usage.usd).toBeCloseTo(mock.bill.usd, 12);
  expect(events.filter(({ type }) => type === 'notice')).toEqual([]);
});

test.each([
  ['foundry', 'support-bot'],
  ['bedrock', 'arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc123'],
])('on %s the id %s falls back, with a notice', async (platform, model) => {
  const { run, events } = on(platform, ['Done.'], { model });
  expect([(await run()).status, events[0].code]).toEqual(['completed', 'unknown_model']);
});
