import { createAgent, listRuns, memoryStore, readRun, sharedBudget } from 'stopwise';
import { call, mockClaude } from 'stopwise/testing';
import { beforeEach, expect, test, vi } from 'vitest';
import { gate, MODEL, sleep, spy } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';
import { platformClient } from '../support/platforms.js';
import { cached, expectSum, MINUTE, minutes, work } from './support.js';

beforeEach(() => skipWaits());

const id = 'chat';
function warm(script, options = {}) {
  const store = options.store ?? memoryStore();
  const made = cached(script, { cache: { keepWarmMs: 30 * MINUTE }, store, ...options });
  return { ...made, store, say: (text = 'Hello.', more = {}) => made.run(text, { id, ...more }) };
}

test('the next message reads the cache, and its outcome reports the refreshes in between', async () => {
  const { say, mock, hits, store, events } = warm(['One.', 'Two.']);
  const first = await say();
  const { updatedAt } = await readRun(store, id);
  await minutes(18);
  const idle = await readRun(store, id);
  expect([mock.refreshes.length, idle.status, idle.updatedAt]).toEqual([4, 'completed', updatedAt]);
  expectSum([idle], mock.bill);
  for await (const listed of listRuns(store)) expect(listed).toMatchObject({ updatedAt, usage: idle.usage });

  const second = await say();
  expect(hits()).toEqual([false, true]);
  for (const parts of [[first, second], events, (await readRun(store, id)).events]) expectSum(parts, mock.bill);
});

test.each([
  ['keepWarmMs has passed', 30 * MINUTE, 7],
  ['they would have cost half of a miss, since nobody may come back', Infinity, 11],
  ['keepWarmMs is 0', 0, 0],
])('refreshes stop when %s', async (_, keepWarmMs, count) => {
  const { say, mock } = warm(['One.'], { cache: { keepWarmMs } });
  await say();
  await minutes(600);
  expect([mock.refreshes.length, vi.getTimerCount()]).toEqual([count, 0]);
});

test('a task that waits is kept warm with its sub-agent, and counts that when it is resumed', async () => {
  const cache = { keepWarmMs: 60 * MINUTE };
  const helper = cached([call('pay'), 'Paid.'], { tools: [spy('pay', { approval: true })], cache });
  const { say, resume, hits, mock, events } = warm([call('helper', { task: 'Pay.' }), 'Done.'], {
    tools: [helper.agent.asTool({ name: 'helper', description: 'Helps.' })],
    cache,
  });
  const { pending } = await say();
  await minutes(55);
  const { usage } = await resume(id, { decisions: { [pending[0].callId]: { type: 'approve' } } });
  expect(hits()).toEqual([false, false, true, true]);
  expectSum(events, usage);
  expectSum([{ usage: mock.bill }, { usage: helper.mock.bill }], usage);
});

test('refreshes count against the limit of the task before them, and a shared budget', async () => {
  const budget = sharedBudget(memoryStore(), 'all', { usd: 0.044 });
  for (const options of [{ limits: { usd: 0.044 } }, { budget }]) {
    const { say, mock } = warm(['One.'], { cache: { keepWarmMs: Infinity } });
    expect((await say('Hello.', options)).status).toBe('completed');
    await minutes(600);
    expect(mock.refreshes.length).toBeGreaterThan(0);
    expect(mock.refreshes.length).toBeLessThan(11);
    if (options.budget) expect(await budget.spent()).toBeCloseTo(mock.bill.usd, 9);
  }
});

test.each([
  ['this process', (store) => store],
  ['another process', (store) => ({ ...store })],
])('a message to %s does not wait for a refresh in flight, which is charged once', async (_, viewOf) => {
  const [mock, answered] = [mockClaude(['One.', 'Two.']), gate()];
  const fetch = async (url, init) => {
    const response = await mock.fetch(url, init);
    if (new Headers(init.headers).has('x-stopwise-request')) await answered;
    return response;
  };
  const { say, agent, store } = warm([], { client: platformClient('anthropic', { fetch }) });
  const first = await say();
  await minutes(4.1);
  expect((await store.read(id)).held).toBe(false);
  const second = await agent.with({ store: viewOf(store) }).run('Again.', { id });
  answered.open();
  await minutes(1);
  expect([second.text, mock.refreshes.length]).toEqual(['Two.', 1]);
  expectSum([first, second], mock.bill);
  expectSum((await readRun(store, id)).events, mock.bill);
});

test("a message waits out another process's append, but not its task", async () => {
  const store = memoryStore();
  const slow = {
    ...store,
    async open(...args) {
      const writer = await store.open(...args);
      return { ...writer, close: () => sleep(500).then(() => writer.close()) };
    },
  };
  const { say, agent } = warm(['One.', work(1), 'Two.'], { store: slow });
  await say();
  while (!(await store.read(id)).held) await sleep(4 * MINUTE - 400);
  const other = agent.with({ store });
  const second = other.run('Again.', { id });
  await sleep(5000);
  const since = Date.now();
  await expect(other.run('And again.', { id })).rejects.toMatchObject({ code: 'run_busy' });
  expect([Date.now() - since, (await second).text]).toEqual([0, 'Two.']);
});

test.each([
  [
    'another process has gone on with it',
    ({ agent, store }) => agent.with({ store: { ...store }, cache: '5m' }).run('On.', { id }),
  ],
  ['it is deleted', ({ store }) => store.delete(id)],
  ['its store fails', ({ store }) => Object.assign(store, { open: () => Promise.reject(new Error('Closed.')) })],
])('a run is left alone once %s', async (_, change) => {
  const made = warm(['One.', 'Two.']);
  await made.say();
  await change(made);
  const before = await made.store.read(id);
  await minutes(30);
  expect([made.mock.refreshes, await made.store.read(id), vi.getTimerCount()]).toEqual([[], before, 0]);
});

test('a task that was stopped is not kept warm', async () => {
  const { agent, mock } = warm([work(2)]);
  const handle = agent.start('Go.', { id });
  await minutes(1);
  handle.abort();
  await handle.outcome;
  await minutes(30);
  expect(mock.refreshes).toEqual([]);
});

test('with no store it says so', async () => {
  const { run, of } = cached(['One.'], { cache: { keepWarmMs: MINUTE } });
  await run();
  expect(of('notice')[0].message).toMatch(/keepWarmMs needs a store/);
});

test.each([{}, { keepWarmMs: -1 }, { keepWarmMs: '1h' }, { keepWarm: 1 }, 'warm', null])(
  'cache: %j is refused',
  (cache) => {
    expect(() => createAgent({ client: mockClaude([]).client(), model: MODEL, cache })).toThrow(/keepWarmMs/);
  },
);
