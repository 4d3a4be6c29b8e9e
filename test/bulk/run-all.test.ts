import { listRuns, memoryStore, runAll, sharedBudget, stopRun } from 'stopwise';
import { call, httpError, reply } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { setup, sleep, spy } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';
import { itemsOf, numberOf, outcomesOf, payer, statusesOf, usdOf } from './support.js';

const refusal = () => reply('No.', { stop: 'refusal' });

test('gives outcomes in order of completion, reads items as it needs them, and keeps to its concurrency', async () => {
  skipWaits();
  let [read, running, most] = [0, 0, 0];
  async function* items() {
    for (const item of itemsOf(12)) yield { ...item, deps: { n: read++ } };
  }
  async function run(_, { deps }) {
    most = Math.max(most, ++running);
    await sleep(deps.n === 0 ? 5000 : 100);
    running--;
  }
  const { agent } = setup(payer, { tools: [spy('pay', { run })] });
  const order = [];
  for await (const { id } of runAll(agent, items(), { concurrency: 3 })) expect(read - order.push(id)).toBeLessThan(6);
  expect([order.length, order.at(-1), most]).toEqual([12, 'item-0', 3]);
});

test('one request goes before the rest, and one-turn tasks write nothing but the shared prompt', async () => {
  skipWaits();
  const { agent } = setup(() => reply('Done.', { delayMs: 500 }), {
    system: 'Rules. '.repeat(2000),
    tools: [spy('pay')],
  });
  const [first, ...rest] = Object.values(await outcomesOf(agent, itemsOf(8))).map(({ usage }) => usage);
  expect(first.cacheWriteTokens).toBeGreaterThan(3000);
  for (const usage of rest) expect([usage.cacheWriteTokens, usage.cacheReadTokens > 3000]).toEqual([0, true]);
});

test('the same job again costs nothing for finished items, and carries on those that its signal paused', async () => {
  const stop = new AbortController();
  const pay = spy('pay', { run: ({ n }) => void (n === 4 && stop.abort()) });
  const { agent, mock } = setup(payer, { tools: [pay], store: memoryStore() });
  const first = await outcomesOf(agent, itemsOf(10), { concurrency: 2, signal: stop.signal });
  expect([statusesOf(first), Object.keys(first).length < 10]).toEqual([['aborted', 'completed'], true]);
  const second = await outcomesOf(agent, itemsOf(10));
  const requests = mock.requests.length;
  expect(await outcomesOf(agent, itemsOf(10))).toEqual(second);
  expect([statusesOf(second), pay.calls.length, mock.requests.length]).toEqual([['completed'], 10, requests]);
});

test('leaving the loop pauses the job, and lets go of its runs and its source', async () => {
  const store = memoryStore();
  let isClosed = false;
  function* items() {
    try {
      yield* itemsOf(1000);
    } finally {
      isClosed = true;
    }
  }
  for await (const _ of runAll(setup(() => 'Done.', { store }).agent, items(), { concurrency: 2 })) break;
  const statuses = [];
  for await (const { status } of listRuns(store)) statuses.push(status);
  expect([isClosed, statuses.length < 10, statuses.includes('running')]).toEqual([true, true, false]);
});

test("an item's own error is its outcome", async () => {
  const hooks = {
    beforeFinish: ({ runId }) => (runId === 'item-1' ? Promise.reject(new Error('Broken.')) : undefined),
  };
  const { agent, mock } = setup(() => 'Done.', { hooks, store: memoryStore() });
  const items = [...itemsOf(3), { id: 'empty', input: '' }];
  const outcomes = await outcomesOf(agent, items);
  expect(items.map(({ id }) => outcomes[id].error?.code)).toEqual([
    undefined,
    'hook_failed',
    undefined,
    'invalid_option',
  ]);
  expect(usdOf(outcomes)).toBeCloseTo(mock.bill.usd, 9);
  const changed = await outcomesOf(agent, [{ id: 'item-0', input: 'Another task.' }], { retry: ['failed'] });
  expect([changed['item-0'].error.code, mock.requests.length]).toEqual(['input_conflict', 3]);
});

test("a damaged journal is its own item's failure", async () => {
  const store = memoryStore();
  const writer = await store.open('item-0');
  await writer.append(['Not an entry.']);
  await writer.close();
  const outcomes = await outcomesOf(setup(['Done.'], { store }).agent, itemsOf(2), { retry: ['failed'] });
  expect([outcomes['item-0'].error.code, outcomes['item-1'].status]).toEqual(['journal_damaged', 'completed']);
});

test.each([
  [401, 'authentication'],
  [404, 'not_found'],
])('a %i, which every item would meet, ends the job after one request', async (status, code) => {
  const { agent, mock } = setup(() => httpError(status));
  await expect(outcomesOf(agent, itemsOf(100))).rejects.toMatchObject({ code });
  expect(mock.requests).toHaveLength(1);
});

test('an item with no id ends the job once those before it have their outcomes', async () => {
  const ids = [];
  const job = async () => {
    for await (const { id } of runAll(setup(() => 'Done.').agent, [...itemsOf(2), { input: 'Go.' }])) ids.push(id);
  };
  await expect(job()).rejects.toThrow(/Item 3 .* needs an id/);
  expect(ids).toHaveLength(2);
});

test.each([
  ['a store', memoryStore()],
  ['no store', undefined],
])('with %s, a retry starts over once, and never after a call with effects', async (_, store) => {
  const asked = [0, 0, 0];
  function model(request) {
    const n = numberOf(request);
    const step = asked[n]++;
    if (n === 2) return step === 0 ? call('pay') : refusal();
    return n === 0 && step === 1 ? `Seen ${request.body.messages.length}.` : refusal();
  }
  const { agent, mock } = setup(model, { store, tools: [spy('pay')] });
  const outcomes = await outcomesOf(agent, itemsOf(3), { retry: ['refused'] });
  expect(itemsOf(3).map(({ id }) => outcomes[id].status)).toEqual(['completed', 'refused', 'refused']);
  expect([outcomes['item-0'].text, asked]).toEqual(['Seen 1.', [2, 2, 2]]);
  expect(usdOf(outcomes)).toBeCloseTo(mock.bill.usd, 9);
  if (!store) return;
  for (const retry of [['refused'], undefined])
    expect(await outcomesOf(agent, itemsOf(3), { retry })).toEqual(outcomes);
  expect(asked).toEqual([2, 2, 2]);
});

test('a job does not lift a stop', async () => {
  const store = memoryStore();
  const pay = spy('pay', { run: (_, { runId }) => stopRun(store, runId) });
  const { agent, mock } = setup(payer, { tools: [pay], store });
  for (let i = 0; i < 2; i++)
    expect(statusesOf(await outcomesOf(agent, itemsOf(1), { retry: ['aborted'] }))).toEqual(['aborted']);
  expect(mock.requests).toHaveLength(1);
});

test('progress has the counts, the dollars and the time left, and a budget holds for the whole job', async () => {
  skipWaits();
  const { agent, mock } = setup(() => reply('word '.repeat(400), { delayMs: 1000 }), { params: { max_tokens: 600 } });
  const seen = [];
  const budget = sharedBudget(memoryStore(), 'job', { usd: 0.03 });
  await outcomesOf(agent, itemsOf(10), { concurrency: 1, budget, onProgress: (progress) => seen.push(progress) });
  expect(seen[1]).toMatchObject({ done: 2, total: 10, remainingMs: expect.closeTo(8000, -3) });
  expect(seen.at(-1)).toMatchObject({ counts: { completed: 5, limit: 5 }, usd: expect.closeTo(mock.bill.usd, 9) });
  expect(mock.bill.usd).toBeLessThanOrEqual(0.03);
});

test.each([
  [{ concurrency: 0 }, /concurrency must be/],
  [{ retry: ['broken'] }, /retry must be/],
  [{ batch: { everyMs: 1 } }, /batch has no option/],
  [{ limits: { usd: -1 } }, /usd must be/],
])('%j is refused', async (options, message) => {
  await expect(outcomesOf(setup([]).agent, itemsOf(1), options)).rejects.toThrow(message);
});
