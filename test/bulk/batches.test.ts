import { readRun, sharedBudget, stopRun } from 'stopwise';
import { call, httpError, reply } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { sleep, spy } from '../support/agents.js';
import { batching, clientOn, itemsOf, MINUTE, numberOf, outcomesOf, payer, statusesOf, usdOf } from './support.js';

const batch = true;
const CREATE = 'POST /v1/messages/batches';
const failure = (status) => Response.json({ type: 'error', error: { type: 'error', message: 'No.' } }, { status });

test.each([
  ['a store', {}],
  ['no store', { store: undefined }],
])('with %s, every turn costs half, and a task that waits uses no slot and no time', async (_, options) => {
  const { agent, mock, pay } = batching(payer, options);
  const outcomes = await outcomesOf(agent, itemsOf(30), { batch, concurrency: 2, limits: { timeMs: MINUTE } });
  expect([statusesOf(outcomes), pay.calls.length]).toEqual([['completed'], 30]);
  expect(mock.batches.map(({ customIds }) => customIds.length)).toEqual([30, 30]);
  expect(usdOf(outcomes)).toBeCloseTo(mock.bill.usd, 9);
  expect(outcomes['item-7'].usage.usd).toBeCloseTo((await agent.run('Task 7.')).usage.usd / 2, 9);
});

test('stopping the job leaves its batch to be collected, by the job or by a resume', async () => {
  const { agent, mock, store } = batching(() => 'Done.');
  const stop = new AbortController();
  setTimeout(() => stop.abort(), MINUTE);
  const first = await outcomesOf(agent, itemsOf(3), { batch, signal: stop.signal });
  const waiting = { status: 'waiting', pending: [], batch: { id: mock.batches[0].id } };
  expect(Object.values(first)).toMatchObject([waiting, waiting, waiting]);
  expect([await readRun(store, 'item-0'), await agent.resume('item-0')]).toMatchObject([waiting, waiting]);
  await sleep(20 * MINUTE);
  expect((await agent.resume('item-0')).text).toBe('Done.');
  const second = await outcomesOf(agent, itemsOf(3));
  expect([statusesOf(second), mock.requests.length]).toEqual([['completed'], 3]);
  expect(usdOf(second)).toBeCloseTo(mock.bill.usd, 9);
});

test('stopRun keeps a task from acting on its reply, which is still charged', async () => {
  const { agent, mock, store, pay } = batching();
  const budget = sharedBudget(store, 'job', { usd: 10 });
  const job = outcomesOf(agent, itemsOf(2), { batch, budget });
  await sleep(MINUTE);
  expect(await stopRun(store, 'item-1')).toBe(true);
  const outcomes = await job;
  expect([outcomes['item-1'].status, pay.calls]).toEqual(['aborted', [{ n: 0 }]]);
  expect([usdOf(outcomes), await budget.spent()]).toEqual(Array(2).fill(expect.closeTo(mock.bill.usd, 9)));
  expect((await agent.resume('item-1')).status).toBe('completed');
});

test("a run's events charge a turn in a batch once", async () => {
  const { agent, mock, store } = batching();
  await outcomesOf(agent, itemsOf(1), { batch });
  expect(usdOf((await readRun(store, 'item-0')).events.filter(({ usage }) => usage))).toBeCloseTo(mock.bill.usd, 9);
});

test('an item that errors is tried again as any turn is, until its attempts are spent', async () => {
  const asked = [0, 0, 0];
  const { agent } = batching(
    (request) => (asked[numberOf(request)]++ < 2 * numberOf(request) ? httpError(529) : 'Done.'),
    {
      retry: { attempts: 3 },
    },
  );
  const outcomes = await outcomesOf(agent, itemsOf(3), { batch });
  expect([outcomes['item-1'].status, outcomes['item-2'].error.code, asked]).toEqual([
    'completed',
    'overloaded',
    [1, 3, 3],
  ]);
});

test('a batch that expires is sent again, and costs nothing', async () => {
  const { agent, mock } = batching(payer, { retry: { attempts: 2 }, mock: { batch: { delayMs: 2000 * MINUTE } } });
  const outcomes = await outcomesOf(agent, itemsOf(1), { batch: { pollMs: 300 * MINUTE } });
  expect(outcomes['item-0']).toMatchObject({ error: { message: expect.stringMatching(/expired/) }, usage: { usd: 0 } });
  expect(mock.batches).toHaveLength(2);
});

test('a cut call, an inexact number and a circle of calls are handled as on any turn', async () => {
  const steps = [reply(call('pay', { n: 1 }), { stop: 'max_tokens' }), call('pay', { n: 2 })];
  const { agent, mock, pay } = batching(() => steps.shift() ?? call('look'), { limits: { repeats: 3 } });
  const client = clientOn(mock, async (route, send) =>
    route.endsWith('/results')
      ? new Response((await (await send()).text()).replace('"n":2', '"n":12345678901234567891'))
      : send(),
  );
  const tools = [pay, spy('look', { effect: 'read' })];
  const outcomes = await outcomesOf(agent.with({ client, tools }), itemsOf(1), { batch });
  expect([outcomes['item-0'].limit, pay.calls]).toEqual(['repeats', []]);
});

test('a rejected item is repaired', async () => {
  const rejected = httpError(400, { message: 'Something is wrong.' });
  const { agent } = batching([rejected, 'Done.']);
  expect(statusesOf(await outcomesOf(agent, itemsOf(1), { batch }))).toEqual(['completed']);
});

test.each([
  ['that was created', async (send) => (await send()) && failure(500)],
  ['that was not', async () => failure(500)],
  ['that was turned away', async () => failure(429)],
])('after an error for a batch %s, no turn is paid for twice', async (_, answer) => {
  const { agent, mock } = batching(() => 'Done.');
  let creations = 0;
  const client = clientOn(mock, (route, send) => (route === CREATE && creations++ === 0 ? answer(send) : send()));
  expect(statusesOf(await outcomesOf(agent.with({ client }), itemsOf(3), { batch }))).toEqual(['completed']);
  expect([mock.batches.length, mock.requests.length]).toEqual([1, 3]);
});

test.each([
  ['a platform', (agent) => agent.with({ platform: 'foundry' })],
  [
    'a gateway',
    (agent, mock) =>
      agent.with({ client: clientOn(mock, (route, send) => (route === CREATE ? failure(404) : send())) }),
  ],
])('on %s with no batches, there is one notice and the job runs directly', async (_, adapt) => {
  const { agent, mock } = batching();
  const outcomes = await outcomesOf(adapt(agent, mock), itemsOf(5), { batch });
  expect([statusesOf(outcomes), mock.batches]).toEqual([['completed'], []]);
  expect(Object.values(outcomes).flatMap(({ notices }) => notices)).toMatchObject([{ code: 'unsupported' }]);
});

test('a bad key ends the job, whether it shows as a batch is created or as it is read', async () => {
  for (const isBad of [(route) => route === CREATE, (route) => route.startsWith('GET')]) {
    const { agent, mock } = batching();
    const client = clientOn(mock, (route, send) => (isBad(route) ? failure(401) : send()));
    await expect(outcomesOf(agent.with({ client }), itemsOf(3), { batch })).rejects.toMatchObject({
      code: 'authentication',
    });
  }
});

test('a budget that is too small for one batch holds, and keeps no other run waiting', async () => {
  const { agent, mock, store } = batching(() => 'word '.repeat(100), { params: { max_tokens: 1000 } });
  const budget = sharedBudget(store, 'job', { usd: 0.08 });
  const job = outcomesOf(agent, itemsOf(40), { batch, budget });
  await sleep(MINUTE);
  expect(await budget.spent()).toBeGreaterThan(0.08 / 2);
  expect((await agent.run('Task 99.', { budget, limits: { timeMs: 1000 } })).status).toBe('completed');
  expect(statusesOf(await job)).toEqual(['completed']);
  expect(mock.batches.flatMap(({ customIds }) => customIds)).toHaveLength(40);
  expect(await budget.spent()).toBeCloseTo(mock.bill.usd, 9);
});
