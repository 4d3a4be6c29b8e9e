import { broken, call, cutCall, httpError, mockClaude, text, thinking } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { models, platforms } from '../support/platforms.js';
import { assistant, connect, image, refusal, result, tokens, tool, user } from './support.js';

async function on(platform, script, { over = 'fetch', ...options } = {}) {
  const mock = mockClaude(script, { platform, ...options });
  return { mock, ...(await connect(mock, { platform, over, model: models[platform] })) };
}

const PATHS = {
  bedrock: '/model/global.anthropic.claude-opus-5-6/invoke-with-response-stream',
  vertex: '/projects/dummy-project/locations/global/publishers/anthropic/models/claude-opus-5-6:streamRawPredict',
};

describe.each(platforms)('on %s', (platform) => {
  test.each(['fetch', 'server'])('a tool round is served over %s', async (over) => {
    const { mock, ask, stream } = await on(platform, [[thinking('Hm'), call('look', { at: '日本 🙂' })], 'Done'], {
      over,
    });
    const { content, model } = await stream();
    expect([model, content[1].input]).toEqual(['claude-opus-5-6', { at: '日本 🙂' }]);
    const messages = [user('Hi'), assistant(content), user([result(content[1].id)])];
    expect((await ask({ messages })).content).toEqual([text('Done')]);
    const first = { path: PATHS[platform] ?? '/v1/messages', body: { model: models[platform], stream: true } };
    expect(mock.requests[0]).toMatchObject(first);
    expect(JSON.stringify(mock.requests)).not.toMatch(/dummy-(key|token)/);
  });

  test('tokens are counted', async () => {
    const { client } = await on(platform, []);
    const counted = await client.messages.countTokens({ model: models[platform], messages: [user(tokens(7, 'é'))] });
    expect(counted).toMatchObject({ input_tokens: 7 });
  });

  test('a cut call stays unclosed', async () => {
    const { json, types } = await (await on(platform, [cutCall('save', '{"a":')])).watch();
    expect([json, types.slice(-3)]).toEqual(['{"a":', ['content_block_delta', 'message_delta', 'message_stop']]);
  });

  test.each(['fetch', 'server'])('streams break over %s', async (over) => {
    const script = ['error', 'drop', 'end'].map((how) => broken('abcdefgh', how));
    const { watch } = await on(platform, script, { over, deltaChars: 1 });
    const [errored, dropped, ended] = [await watch(), await watch(), await watch()];
    expect([errored.text, dropped.text, ended.text]).toEqual(['abcd', 'abcd', 'abcd']);
    expect(errored.error.type).toBe(platform === 'bedrock' ? 'serviceUnavailableException' : 'overloaded_error');
    expect([dropped.error.constructor.name, ended.error]).toEqual(['APIConnectionError', undefined]);
  });

  test("an error has the platform's shape", async () => {
    const { ask } = await on(platform, [httpError(429, { message: 'Slow' })]);
    const { status, error } = await ask().catch((error) => error);
    const shapes = {
      bedrock: { message: 'Slow' },
      vertex: { error: { code: 429, message: 'Slow', status: 'RESOURCE_EXHAUSTED' } },
    };
    const usual = {
      type: 'error',
      error: { type: 'rate_limit_error', message: 'Slow' },
      request_id: expect.any(String),
    };
    expect([status, error]).toEqual([429, shapes[platform] ?? usual]);
  });

  test("an overflow has the platform's words", async () => {
    const words =
      platform === 'bedrock' ? 'Input is too long for requested model' : 'prompt is too long: 11 tokens > 10';
    const { ask } = await on(platform, [], { window: 10 });
    await expect(ask({ messages: [user(tokens(11))] })).rejects.toSatisfy(refusal(words));
  });
});

const closed = { type: 'object', properties: {}, additionalProperties: false };
const serverTool = (name, date) => ({ tools: [{ type: `${name}_${date}`, name }] });
const taskBudget = {
  betas: ['task-budgets-2026-03-13'],
  output_config: { task_budget: { type: 'tokens', total: 20_000 } },
};

test.each([
  ['a task budget', taskBudget, 'bedrock mantle vertex foundry'],
  ['the beta of task budgets', { betas: taskBudget.betas }, 'bedrock mantle vertex foundry'],
  ['top-level caching', { cache_control: { type: 'ephemeral' } }, 'bedrock'],
  ['structured output', { output_config: { format: { type: 'json_schema', schema: closed } } }, 'mantle'],
  ['a strict tool', { tools: [tool('look', { strict: true, input_schema: closed })] }, 'mantle'],
  ['web search', serverTool('web_search', 20250305), 'bedrock mantle'],
  ['web fetch', serverTool('web_fetch', 20250910), 'bedrock mantle vertex'],
  ['code execution', serverTool('code_execution', 20260120), 'bedrock mantle vertex'],
  ['an image of 6 MB', { messages: [user([image(1, 1, 4_500_000)])] }, 'bedrock mantle vertex'],
])('%s is rejected only where it is missing', async (_, params, expected) => {
  const rejecting = [];
  for (const platform of platforms) {
    const { mock, ask } = await on(platform, ['OK']);
    const status = await ask(params).then(
      () => 200,
      (error) => error.status,
    );
    expect(status, platform).toBe(mock.rejected.length ? 400 : 200);
    if (status === 400) rejecting.push(platform);
  }
  expect(rejecting.join(' ')).toBe(expected);
});

test.each([
  ['bedrock', 20_000_000, 413, 'Request exceeds the maximum size'],
  ['vertex', 30_000_000, 413, 'Request exceeds the maximum size'],
  ['aws', 32_000_000, 413, 'Request exceeds the maximum size'],
  ['anthropic', 32_000_000, 400, 'prompt is too long'],
  ['bedrock', 9_000_001, 400, 'too many total text bytes: 9000001 > 9000000'],
])('%s refuses %i bytes with a %i', async (platform, bytes, status, words) => {
  const { ask } = await on(platform, []);
  await expect(ask({ messages: [user('x'.repeat(bytes))] })).rejects.toSatisfy(refusal(words, status));
});

test('Bedrock streams in binary', async () => {
  const body = JSON.stringify({ max_tokens: 10, messages: [user('Hi')] });
  const response = await mockClaude(['OK']).fetch(`https://mock-claude.invalid${PATHS.bedrock}`, {
    method: 'POST',
    body,
  });
  expect(response.headers.get('content-type')).toBe('application/vnd.amazon.eventstream');
  expect(await response.text()).toContain(':event-type\x07\x00\x05chunk');
});

test('one mock serves several platforms by path, unless it is told to be one', async () => {
  const [any, vertexOnly] = [mockClaude(() => 'OK'), mockClaude(() => 'OK', { platform: 'vertex' })];
  for (const platform of ['anthropic', 'bedrock']) {
    expect((await (await connect(any, { platform })).stream()).stop_reason).toBe('end_turn');
    await expect((await connect(vertexOnly, { platform })).ask()).rejects.toSatisfy(refusal('does not serve', 404));
  }
});
