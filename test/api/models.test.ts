import { Anthropic } from '@anthropic-ai/sdk';
import { createAgent } from 'stopwise';
import { call, mockClaude } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { MODEL, results, spy } from '../support/agents.js';
import { platformClient } from '../support/platforms.js';
import { end, onStreams, says, start, stopFor } from '../support/streams.js';

async function runOn(platform, options) {
  const mock = mockClaude(['Done.'], { platform });
  const notices = [];
  const agent = createAgent({ client: platformClient(platform, mock), ...options });
  const outcome = await agent.run('Go.', { onEvent: (event) => event.type === 'notice' && notices.push(event) });
  expect([outcome.status, mock.rejected]).toEqual(['completed', []]);
  return { counts: mock.counts, body: mock.requests.at(-1).body, notices };
}

describe('prices', () => {
  const million = { input_tokens: 1e6, cache_read_input_tokens: 1e6, output_tokens: 1 };
  const usdOf = async (model) => {
    const events = [start(million, { model }), ...says(0, 'Hi'), stopFor('end_turn', { output_tokens: 1e6 }), end];
    return (await onStreams([events], { model }).run()).usage.usd;
  };

  test.each([
    ['claude-fable-5-2', 48.2],
    ['claude-mythos-5-2', 48.2],
    ['claude-mythos-5-1', 60.25],
    ['claude-mythos-5', 61],
    ['claude-opus-5-20260701', 30.5],
    ['claude-opus-5-6-20261201-v1:0', 24.2],
    ['claude-opus-5-6-1m', 24.2],
  ])('%s has its own', async (model, usd) => expect(await usdOf(model)).toBeCloseTo(usd, 9));

  test.each(['claude-opus-5-10', 'claude-opus-5-60', 'claude-opus-50', 'claude-fable-5-11', 'claude-opus-5-6-1'])(
    '%s is not priced as an older model',
    async (model) => expect(await usdOf(model)).toBeUndefined(),
  );

  test('version 5.10 works like the newest model, and not like 5.1', async () => {
    const params = { tool_choice: { type: 'any' } };
    const overloaded = () => Response.json({ error: { type: 'overloaded_error', message: 'Busy' } }, { status: 529 });
    const failover = [{ model: 'claude-opus-5-10' }];
    const { run, bodies } = onStreams([overloaded], { params, failover, tools: [spy('a')], retry: { attempts: 1 } });
    await run();
    expect(bodies.map(({ tool_choice }) => tool_choice)).toEqual([{ type: 'any' }, undefined]);
  });
});

describe('platforms', () => {
  test("Bedrock's older models get the older API version, in counts too", async () => {
    const model = 'global.anthropic.claude-sonnet-4-6';
    const { counts, notices } = await runOn('bedrock', { model, context: { count: 'always' } });
    expect([counts.length, notices]).toEqual([1, []]);
  });

  test.each([
    ['global.anthropic.claude-opus-5-5', undefined],
    ['global.anthropic.claude-opus-5-6', true],
  ])('on Bedrock, strict is sent to %s only if it is taken', async (model, strict) => {
    const input = { type: 'object', properties: { n: { type: 'number' } } };
    const { body } = await runOn('bedrock', { model, tools: [spy('a', { input, strict: true })] });
    expect(body.tools[0].strict).toBe(strict);
  });

  test('Vertex gets the older web search, and no advisor', async () => {
    const tools = [
      { type: 'web_search_20260209', name: 'web_search', max_uses: 2, allowed_callers: ['direct'] },
      { type: 'advisor_20260301', name: 'advisor', model: 'claude-opus-5-6' },
    ];
    const { body, notices } = await runOn('vertex', { model: MODEL, tools, cache: false });
    expect(body.tools).toEqual([{ type: 'web_search_20250305', name: 'web_search', max_uses: 2 }]);
    expect(notices.map(({ message }) => message).join()).toMatch(/web_search_20250305 is used.*advisor.*left out/);
  });

  test('a client with the fields of AnthropicGoogleCloud gets no task budget', async () => {
    const mock = mockClaude(['Done.'], { platform: 'google' });
    const client = Object.assign(mock.client(), { project: 'p', location: 'global', workspaceId: 'w' });
    const { status } = await createAgent({ client, model: MODEL, limits: { taskTokens: 50_000 } }).run('Go.');
    expect([status, mock.rejected]).toEqual(['completed', []]);
  });
});

test.each([
  ['placeholder', false],
  ['UNAUTHENTICATED', false],
  ['not-needed', false],
  ['sk-ant-dummy-words-only', true],
  ['correct-horse-battery', true],
  ['supersecretvalue', true],
  ['xkqjzmwpvbnrtyhd', true],
  ['aBcDeFgHiJkLmNoP', true],
])('the key %s is redacted from results: %s', async (apiKey, redacted) => {
  const mock = mockClaude([call('read'), 'Done.']);
  const client = new Anthropic({ apiKey, baseURL: 'https://mock-claude.invalid', fetch: mock.fetch });
  await createAgent({ client, model: MODEL, tools: [spy('read', { run: () => `A ${apiKey}.` })] }).run('Go.');
  expect(results(mock.requests[1].body)[0].content).toBe(redacted ? 'A [redacted].' : `A ${apiKey}.`);
});
