import { broken, httpError, mockClaude, reply, text } from 'stopwise/testing';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { connect, marked, setUp, tokens, tool, user } from './support.js';

afterEach(() => vi.useRealTimers());

const says = (...blocks) => ({ messages: [user(blocks)] });

describe('the cache', () => {
  /** Gives uncached, written and read tokens. */
  function cache() {
    const { stream } = setUp();
    return async (params) => {
      const { usage } = await stream(params);
      return [usage.input_tokens, usage.cache_creation_input_tokens, usage.cache_read_input_tokens];
    };
  }
  const start = tokens(1000);

  test('writes up to a marker, then reads that prefix', async () => {
    const send = cache();
    expect(await send(says(text(start)))).toEqual([1000, 0, 0]);
    expect(await send(says(marked(start), text(tokens(5))))).toEqual([5, 1000, 0]);
    expect(await send(says(text(start), marked(tokens(30))))).toEqual([0, 30, 1000]);
    expect(await send(says(text(start)))).toEqual([1000, 0, 0]);
  });

  test('is written by each of the cold requests that leave together, and read by the next', async () => {
    const send = cache();
    const together = await Promise.all([1, 2, 3].map(() => send(says(marked(start)))));
    expect(together).toEqual(Array(3).fill([0, 1000, 0]));
    expect(await send(says(marked(start)))).toEqual([0, 0, 1000]);
  });

  test('takes a top-level marker for one on the last block', async () => {
    const send = cache();
    await send({ ...says(text(start)), cache_control: { type: 'ephemeral' } });
    expect(await send(says(marked(start)))).toEqual([0, 0, 1000]);
  });

  test("ignores a prompt under the model's minimum", async () => {
    expect(await cache()({ model: 'claude-haiku-4-5', ...says(marked(tokens(4095))) })).toEqual([4095, 0, 0]);
    expect(await cache()({ model: 'claude-haiku-4-5', ...says(marked(tokens(4096))) })).toEqual([0, 4096, 0]);
  });

  test.each([
    [19, text, 1000],
    [20, text, 0],
    [50, marked, 1000],
  ])('looks back 20 blocks from each marker: %i added', async (added, first, read) => {
    const send = cache();
    await send(says(marked(start)));
    const [, , actual] = await send(says(first(start), ...Array(added - 1).fill(text('a')), marked('z')));
    expect(actual).toBe(read);
  });

  test.each([
    ['the model', { model: 'claude-opus-5-5' }, 0],
    ['the tools', { tools: [tool('other')] }, 0],
    ['the system prompt', { system: [marked(tokens(2000, 'y'))] }, 0],
    ['tool_choice', { tool_choice: { type: 'none' } }, 2000],
    ['effort', { output_config: { effort: 'low' } }, 2000],
    ['max_tokens', { max_tokens: 5 }, 3000],
  ])('keeps what comes before a change to %s', async (_, change, read) => {
    const send = cache();
    const params = { system: [marked(tokens(2000))], ...says(marked(start)) };
    await send(params);
    expect((await send({ ...params, ...change }))[2]).toBe(read);
  });

  test.each([
    ['5m', 300_000],
    ['1h', 3_600_000],
  ])('keeps an entry for %s after its last use', async (ttl, ms) => {
    vi.useFakeTimers({ toFake: ['Date'] });
    const send = cache();
    const reads = [];
    for (const wait of [0, ms - 1, ms - 1, ms]) {
      vi.setSystemTime(Date.now() + wait);
      reads.push((await send(says(marked(start, ttl))))[2]);
    }
    expect(reads).toEqual([0, 1000, 1000, 0]);
  });
});

describe('the bill', () => {
  async function billOf(step, params?, client?, platform?) {
    const mock = mockClaude([step], { platform });
    await (await connect(mock, { platform, ...client })).watch(params);
    expect(mock.rejected).toEqual([]);
    return mock.bill;
  }
  const usd = async (usage, ...rest) =>
    (await billOf(reply('OK', { usage: { input_tokens: 0, output_tokens: 0, ...usage } }), ...rest)).usd;

  test.each([
    ['opus-5-6', 4, 20, 0.2],
    ['sonnet-5-6', 2, 10, 0.1],
    ['fable-5-2', 8, 40, 0.2],
    ['mythos-5-2', 8, 40, 0.2],
    ['mythos-5', 10, 50, 1],
    ['fable-5-1', 10, 50, 0.25],
    ['haiku-5-5', 0.1, 0.5, 0.01],
    ['sonnet-4-6', 3, 15, 0.3],
    ['haiku-4-5-20251001', 1, 5, 0.1],
  ])('prices %s at %d, %d and %d', async (name, ...prices) => {
    for (const [index, field] of ['input_tokens', 'output_tokens', 'cache_read_input_tokens'].entries()) {
      expect(await usd({ [field]: 1000 }, { model: `claude-${name}` }), field).toBeCloseTo(prices[index] / 1000, 12);
    }
  });

  test('adds up replies, streamed or not, with each lifetime of write at its price', async () => {
    const { mock, ask, stream } = setUp(() => tokens(100));
    const params = says(marked(tokens(1000), '1h'), marked(tokens(2000)), text(tokens(50)));
    await ask(params);
    await stream(params);
    const usd = (4 * (100 + 2 * 1000 + 1.25 * 2000) + 0.2 * 3000 + 20 * 200) / 1e6;
    expect(mock.bill).toEqual({
      inputTokens: 100,
      outputTokens: 200,
      cacheReadTokens: 3000,
      cacheWriteTokens: 3000,
      usd,
    });
  });

  test('charges five times as much for a long prompt on Haiku 5.5', async () => {
    const model = 'claude-haiku-5-5';
    expect(await usd({ input_tokens: 100_000 }, { model })).toBe(0.01);
    const long = { input_tokens: 100_000, cache_read_input_tokens: 1000, output_tokens: 1000 };
    expect(await usd(long, { model })).toBe(0.05255);
  });

  test.each([
    ['US-only inference', 4.4, { inference_geo: 'us' }, {}, 'anthropic'],
    ['a regional Bedrock profile', 4.4, { model: 'eu.anthropic.claude-opus-5-6' }, {}, 'bedrock'],
    ['the global Bedrock profile', 4, { model: 'global.anthropic.claude-opus-5-6' }, {}, 'bedrock'],
    ['a Vertex region', 4.4, {}, { region: 'us-east5' }, 'vertex'],
    ['global Vertex', 4, {}, {}, 'vertex'],
  ])('prices %s at %d', async (_, expected, ...rest) => {
    expect(await usd({ input_tokens: 1_000_000 }, ...rest)).toBe(expected);
  });

  test('charges a cent for a web search', async () => {
    expect(await usd({ server_tool_use: { web_search_requests: 3 } })).toBe(0.03);
  });

  test("charges each iteration at its model's price", async () => {
    const iterations = [
      { type: 'compaction', input_tokens: 1_000_000, output_tokens: 0 },
      { type: 'advisor_message', model: 'claude-fable-5-2', input_tokens: 1_000_000, output_tokens: 0 },
      { type: 'message', input_tokens: 0, output_tokens: 1000 },
    ];
    expect(await usd({ output_tokens: 1000, iterations })).toBe(12.02);
  });

  test('has no figure for an unknown model', async () => {
    expect(await billOf('OK', { model: 'my-deployment' })).toMatchObject({ inputTokens: 1, usd: Number.NaN });
  });

  test.each([
    ['a refusal with no output', reply([], { stop: 'refusal' }), 0, 0],
    ['an HTTP error', httpError(500), 0, 0],
    ['a refusal after output', reply(tokens(10), { stop: 'refusal' }), 100, 10],
    ['a stream that broke before it began', broken(tokens(50), 'drop', { after: 0 }), 0, 0],
    ['a stream that broke half way', broken(tokens(50), 'drop'), 100, 25],
    ['a stream that lacks only its last event', broken(tokens(50), 'end', { after: -1 }), 100, 50],
  ])('charges for what was delivered of %s', async (_, step, inputTokens, outputTokens) => {
    const usd = (inputTokens * 4 + outputTokens * 20) / 1e6;
    expect(await billOf(step, says(text(tokens(100))))).toMatchObject({ inputTokens, outputTokens, usd });
  });
});

test.each([
  ['speed: fast', { model: 'claude-fable-5-2', speed: 'fast' }],
  ['a fast deployment', { model: 'claude-fable-5-2-fast' }],
])('%s is reported, and billed double', async (_, params) => {
  const { mock, stream } = setUp(() => reply('OK', { usage: { input_tokens: 100_000, output_tokens: 10_000 } }));
  expect([(await stream(params)).usage.speed, mock.bill.usd]).toEqual(['fast', 2.4]);
});
