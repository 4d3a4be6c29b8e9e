import { handoff, memoryStore, sharedBudget } from 'stopwise';
import { call } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { gate, setup, spy } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';

const LONG = 'word '.repeat(2000);
const delegator = ({ body }) => (body.messages.length === 1 ? call('help', { task: 'Go.' }) : 'Done.');
const asHelper = (agent) => agent.asTool({ name: 'help', description: 'Helps.' });

test("after a hand-off, a request fits the target's budget and the run's", async () => {
  const store = memoryStore();
  const [all, experts] = [sharedBudget(store, 'all', { usd: 10 }), sharedBudget(store, 'experts', { usd: 0.01 })];
  const expert = setup(() => LONG, { budget: experts });
  const triage = setup([call('pass')], {
    tools: [handoff({ name: 'pass', description: 'Passes.', to: expert.agent })],
  });
  expect((await triage.run('Go.', { budget: all })).status).toBe('limit');
  expect(expert.mock.bill.usd).toBeLessThanOrEqual(0.01);
  expect(await experts.spent()).toBeCloseTo(expert.mock.bill.usd, 9);
  expect(await all.spent()).toBeCloseTo(expert.mock.bill.usd + triage.mock.bill.usd, 9);
});

test("a hand-off's target keeps to its own budget in a run that has none", async () => {
  const experts = sharedBudget(memoryStore(), 'experts', { usd: 0.01 });
  const expert = setup(() => LONG, { budget: experts });
  const triage = setup([call('pass')], {
    tools: [handoff({ name: 'pass', description: 'Passes.', to: expert.agent })],
  });
  expect((await triage.run()).status).toBe('limit');
  expect(expert.mock.bill.usd).toBeGreaterThan(0);
  expect(await experts.spent()).toBeCloseTo(expert.mock.bill.usd, 9);
});

test.each([
  ['another store', () => memoryStore()],
  ['the same store', (store) => store],
  ['another object for the same store', (store) => ({ ...store })],
])("a sub-agent's lower ceiling holds under its parent's key in %s, and nothing is charged twice", async (_, other) => {
  const store = memoryStore();
  const [outer, inner] = [sharedBudget(store, 'ann', { usd: 10 }), sharedBudget(other(store), 'ann', { usd: 0.01 })];
  const child = setup(() => LONG, { budget: inner });
  const parent = setup(delegator, { budget: outer, tools: [asHelper(child.agent)] });
  expect((await parent.run()).status).toBe('completed');
  expect(child.mock.bill.usd).toBeGreaterThan(0);
  expect(child.mock.bill.usd).toBeLessThanOrEqual(0.01);
  expect(await outer.spent()).toBeCloseTo(child.mock.bill.usd + parent.mock.bill.usd, 9);
});

test.each([
  ['two keys', (store) => [sharedBudget(store, 'a', { usd: 0.05 }), sharedBudget(store, 'b', { usd: 0.05 })]],
  ['two stores', () => [0, 1].map(() => sharedBudget(memoryStore(), 'a', { usd: 0.05 }))],
])('two requests that need the budgets of %s, nested in opposite ways, do not wait for each other', async (_, make) => {
  skipWaits();
  const budgets = make(memoryStore());
  const bothReady = gate();
  let ready = 0;
  // Each request takes all of a budget. This hook makes the two ask at the same moment.
  const hooks = { beforeRequest: () => (++ready === 2 ? bothReady.open() : bothReady) };
  const runs = [budgets, budgets.toReversed()].map(([outer, inner]) => {
    const helper = asHelper(setup(['Helped.'], { budget: inner, hooks }).agent);
    return setup(delegator, { budget: outer, tools: [helper], limits: { timeMs: 30_000 } }).run();
  });
  expect((await Promise.all(runs)).map(({ status }) => status)).toEqual(['completed', 'completed']);
});

test('a parent that wraps up still suspends its sub-agent at a shared budget, which a new ceiling lifts for both', async () => {
  const store = memoryStore();
  const budget = sharedBudget(store, 'team', { usd: 0.01 });
  const child = setup([LONG, 'Helped.'], { budget });
  const { run, resume } = setup(delegator, { store, budget, tools: [asHelper(child.agent)], limits: { wrapUp: true } });
  expect((await run('Go.', { id: 'run' })).status).toBe('limit');
  const { status, messages } = await resume('run', { budget: sharedBudget(store, 'team', { usd: 1 }) });
  expect([status, JSON.stringify(messages)]).toEqual(['completed', expect.stringContaining('Helped.')]);
});

test("a store that fails as a summary reserves its cost stops the run, and the model's summary is not given up", async () => {
  const store = memoryStore();
  let [pages, isDown] = [0, false];
  const flaky = { ...store, readBudget: (key) => (isDown ? Promise.reject(new Error('down')) : store.readBudget(key)) };
  const read = spy('read', { effect: 'read', run: () => `page ${pages} `.repeat(900) });
  const { agent } = setup(() => (++pages < 12 ? call('read', { pages }) : 'Done.'), {
    store,
    tools: [read],
    context: { window: 20_000 },
    budget: sharedBudget(flaky, 'team', { usd: 100 }),
  });
  const ways = [];
  // The first request after each result meets the failure, whether it is a turn or a summary.
  const onEvent = ({ type, by }) => {
    if (type === 'tool_result') isDown = true;
    if (type === 'distilled') ways.push(by);
  };
  let next = () => agent.run('Read on.', { id: 'run', onEvent });
  while (
    await next().then(
      () => false,
      ({ code }) => code === 'store_failed',
    )
  ) {
    isDown = false;
    next = () => agent.resume('run', { onEvent });
  }
  expect([pages, ...new Set(ways)]).toEqual([12, 'model']);
});

test('a settlement that the store fails is made later', async () => {
  skipWaits();
  const store = memoryStore();
  let writes = 0;
  const flaky = {
    ...store,
    writeBudget: (...args) => (++writes === 2 ? Promise.reject('down') : store.writeBudget(...args)),
  };
  const budget = sharedBudget(flaky, 'team', { usd: 100 });
  const { run, mock } = setup(['Done.'], { budget });
  expect((await run()).status).toBe('completed');
  await new Promise((wake) => setTimeout(wake, 5000));
  expect(await budget.spent()).toBeCloseTo(mock.bill.usd, 9);
});
