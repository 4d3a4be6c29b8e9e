import { broken, httpError, mockClaude, rawCall, thinking } from 'stopwise/testing';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { assistant, connect, hello, marked, refusal, setUp, tokens, user } from './support.js';

const MINUTE = 60_000;
const items = (...all) => ({
  requests: all.map((params, i) => ({ custom_id: `i${i}`, params: { ...hello, ...params } })),
});

function onClock(script, batch = { delayMs: 20 * MINUTE }) {
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => vi.useRealTimers());
  const made = setUp(script, { batch });
  const { batches } = made.client.beta.messages;
  const wait = (minutes) => vi.setSystemTime(Date.now() + minutes * MINUTE);
  async function run(...all) {
    const { id } = await batches.create(items(...all));
    wait(batch.delayMs / MINUTE);
    return resultsOf(batches, id);
  }
  return { ...made, batches, wait, run };
}

/** In the order in which the items were sent. */
async function resultsOf(batches, id) {
  const results = [];
  for await (const { custom_id, result } of await batches.results(id)) results[Number(custom_id.slice(1))] = result;
  return results;
}

test('a batch shows nothing until it ends, and then every kind of result', async () => {
  const { batches, wait, mock } = onClock(['Hello.', httpError(529), broken('Late.', 'stall')]);
  const { id } = await batches.create(items({}, {}, {}, { messages: [] }));
  wait(19);
  const early = {
    processing_status: 'in_progress',
    request_counts: { processing: 4, succeeded: 0 },
    results_url: null,
  };
  expect(await batches.retrieve(id)).toMatchObject(early);
  wait(1);
  expect((await batches.retrieve(id)).request_counts).toMatchObject({ succeeded: 1, errored: 2, expired: 1 });
  expect(await resultsOf(batches, id)).toMatchObject([
    { type: 'succeeded', message: { content: [{ text: 'Hello.' }], usage: { service_tier: 'batch' } } },
    { type: 'errored', error: { type: 'error', error: { type: 'overloaded_error' } } },
    { type: 'expired' },
    { type: 'errored', error: { error: { type: 'invalid_request_error' } } },
  ]);
  expect(mock.batches).toEqual([{ id, customIds: ['i0', 'i1', 'i2', 'i3'] }]);
  expect(mock.rejected).toMatchObject([{ batch: { id, customId: 'i3' } }]);
});

test('every token costs half, and a batch that nobody collects is billed too', async () => {
  const params = { system: [marked(tokens(2000))] };
  const direct = setUp();
  for (const _ of [1, 2]) await direct.ask(params);
  const { batches, wait, mock, count } = onClock(() => 'OK');
  await batches.create(items(params, params));
  wait(20);
  await count();
  await vi.waitFor(() => expect(mock.bill).toEqual({ ...direct.mock.bill, usd: direct.mock.bill.usd / 2 }));
});

describe('the cache', () => {
  const reads = (results) => results.filter(({ message }) => message.usage.cache_read_input_tokens > 0).length;

  test.each([0, 0.3, 0.98])('is hit by about %f of the items', async (hitRate) => {
    const { run } = onClock(() => 'OK', { delayMs: 0, hitRate });
    const results = await run(...Array(400).fill({ system: [marked(tokens(600))] }));
    expect(reads(results) / 400).toBeCloseTo(hitRate, 1);
  });

  test.each([
    ['5m', 0],
    ['1h', 1],
  ])('with the lifetime %s serves the next batch %i times', async (ttl, hits) => {
    const { run } = onClock(() => 'OK');
    await run({ system: [marked(tokens(600), ttl)] });
    expect(reads(await run({ system: [marked(tokens(600), ttl)] }))).toBe(hits);
  });
});

test.each([{ stream: true }, { speed: 'fast' }, { max_tokens: 0 }, { betas: ['a-2026-01-01'] }])(
  'an item with %o errors',
  async (params) => expect(await onClock(() => 'OK').run(params)).toMatchObject([{ type: 'errored' }]),
);

test('thinking that is bound to another conversation is dropped without an error', async () => {
  const { ask, run } = onClock(() => [thinking('Hm.'), 'OK']);
  const messages = [user('Other'), assistant((await ask()).content), user('More')];
  expect(await run({ messages })).toMatchObject([
    { message: { input_transformations: [{ type: 'thinking_dropped' }] } },
  ]);
});

test('a repeated or malformed custom_id refuses the whole batch', async () => {
  const { batches, mock } = onClock([]);
  const withIds = (...ids) => batches.create({ requests: ids.map((custom_id) => ({ custom_id, params: hello })) });
  await expect(withIds('a', 'a')).rejects.toSatisfy(refusal('unique'));
  await expect(withIds('a/b')).rejects.toSatisfy(refusal('should match pattern'));
  expect(mock.batches).toEqual([]);
});

test('a canceled batch, and one that takes over a day, cost nothing', async () => {
  const { batches, wait, mock } = onClock(() => 'OK', { delayMs: Infinity });
  const [first, second] = [await batches.create(items({})), await batches.create(items({}))];
  await expect(batches.delete(first.id)).rejects.toSatisfy(refusal('in progress'));
  expect((await batches.cancel(first.id)).processing_status).toBe('canceling');
  wait(24 * 60);
  expect(await resultsOf(batches, first.id)).toEqual([{ type: 'canceled' }]);
  expect([await resultsOf(batches, second.id), mock.bill.usd]).toEqual([[{ type: 'expired' }], 0]);
  await batches.delete(first.id);
  await expect(batches.retrieve(first.id)).rejects.toMatchObject({ status: 404 });
});

test('batches are listed newest first, in pages', async () => {
  const { batches, mock } = onClock(() => 'OK');
  for (const _ of [1, 2, 3, 4, 5]) await batches.create(items({}));
  const listed = [];
  for await (const { id } of batches.list({ limit: 2 })) listed.push(id);
  expect(listed).toEqual(mock.batches.map(({ id }) => id).reverse());
});

test('results come from the same server, with numbers as they were written', async () => {
  const { client } = await connect(mockClaude([rawCall('pay', '{"id":\n1234567890123456789}')]), { over: 'server' });
  const { id } = await client.beta.messages.batches.create(items({}));
  const { results_url } = await client.beta.messages.batches.retrieve(id);
  expect(results_url.startsWith(client.baseURL)).toBe(true);
  expect(await (await fetch(results_url)).text()).toMatch(/^[^\n]*"id": 1234567890123456789[^\n]*\n$/);
});

test.each(['mantle', 'foundry', 'google'])('%s serves no batches', async (platform) => {
  const { client } = setUp([], { platform });
  await expect(client.beta.messages.batches.create(items({}))).rejects.toMatchObject({ status: 404 });
});
