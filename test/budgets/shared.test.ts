import { createAgent, memoryStore, sharedBudget } from 'stopwise';
import { call, reply } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { plainStore } from '../fleet/support.js';
import { gate, MODEL, never, setup, spy } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';
import { finishRichRun, richAgent, richModel } from '../support/rich-run.js';

const words = (count) => 'word '.repeat(count);

test('counts summaries and sub-agents, across resumes', async () => {
  const store = memoryStore();
  const budget = sharedBudget(store, 'team', { usd: 100 });
  const { mock } = setup(richModel);
  const agent = richAgent({ client: mock.client(), store, effect() {} }).with({ budget });
  expect((await finishRichRun(agent, 'run', () => [])).status).toBe('completed');
  expect(mock.requests.map(({ kind }) => kind)).toContain('summary');
  expect(await budget.spent()).toBeCloseTo(mock.bill.usd, 9);
});

test('lowers max_tokens, ends at the ceiling, and goes on under a higher one', async () => {
  const store = memoryStore();
  const { run, resume, sent, mock } = setup([words(3000), 'Done.'], {
    store,
    budget: sharedBudget(store, 'team', { usd: 0.01 }),
  });
  expect(await run('Go.', { id: 'run' })).toMatchObject({ status: 'limit', limit: 'usd' });
  expect(sent().max_tokens).toBeLessThan(1000);
  expect(await run()).toMatchObject({ status: 'limit', limit: 'usd', usage: { turns: 0 } });
  expect(mock.bill.usd).toBeLessThanOrEqual(0.01);
  expect((await resume('run', { budget: sharedBudget(store, 'team', { usd: 100 }) })).status).toBe('completed');
});

test('a reply that is cut only to leave room for others goes on with all the room there is', async () => {
  const budget = sharedBudget(memoryStore(), 'team', { usd: 0.4 });
  const { run, sent } = setup([words(8000), 'Done.'], { budget });
  expect((await run()).status).toBe('completed');
  expect(sent(1).max_tokens).toBeGreaterThan(3 * sent(0).max_tokens);
});

test("a sub-agent's own budget ends it alone, and one that it shares with its parent is charged once", async () => {
  const store = memoryStore();
  const [team, none] = [sharedBudget(store, 'team', { usd: 100 }), sharedBudget(store, 'none', { usd: 0 })];
  const script = [call('poor', { task: 'Go.' }), call('rich', { task: 'Go.' }), 'Helped.', 'Done.'];
  const { agent, mock } = setup(script, { budget: team });
  const tools = Object.entries({ poor: none, rich: team }).map(([name, budget]) =>
    agent.with({ budget }).asTool({ name, description: 'Helps.' }),
  );
  expect(await agent.with({ tools }).run('Go.')).toMatchObject({ status: 'completed', text: 'Done.' });
  expect([await team.spent(), await none.spent()]).toEqual([expect.closeTo(mock.bill.usd, 9), 0]);
});

test('a request waits for one in flight, however long that takes, until timeMs or an abort ends the wait', async () => {
  skipWaits();
  const budget = sharedBudget(memoryStore(), 'team', { usd: 0.02 });
  const [asked, answer] = [gate(), gate()];
  const { agent, mock } = setup([() => asked.open() ?? answer, 'Second.'], { budget });
  const first = agent.run('Go.');
  await asked;
  const [aborted, patient] = [agent.start('Go.'), agent.run('Go.')];
  expect(await agent.run('Go.', { limits: { timeMs: 30_000 } })).toMatchObject({ limit: 'timeMs' });
  aborted.abort();
  expect([(await aborted.outcome).status, mock.requests.length]).toEqual(['aborted', 1]);
  answer.open('First.');
  expect([(await first).text, (await patient).text]).toEqual(['First.', 'Second.']);
  expect(await budget.spent()).toBeCloseTo(mock.bill.usd, 9);
});

test("a dead process's reservation stays spent, and is not waited for for ever", async () => {
  skipWaits();
  const store = memoryStore();
  let dead = false;
  const doomed = { ...store, readBudget: (key) => (dead ? never() : store.readBudget(key)) };
  const asked = gate();
  const { agent } = setup([() => asked.open() ?? never()]);
  void agent.run('Go.', { budget: sharedBudget(doomed, 'team', { usd: 0.02 }) });
  await asked;
  dead = true;
  const budget = sharedBudget(store, 'team', { usd: 0.02 });
  expect(await agent.run('Go.', { budget })).toMatchObject({ limit: 'usd', usage: { turns: 0 } });
  expect(await budget.spent()).toBeCloseTo(0.02, 9);
});

test('nothing is counted twice when the store cannot tell that its writes landed', async () => {
  skipWaits();
  const store = memoryStore();
  let writes = 0;
  const unsure = { ...store, writeBudget: async (...args) => (await store.writeBudget(...args)) && ++writes % 2 === 0 };
  const budget = sharedBudget(unsure, 'team', { usd: 100 });
  const { run, mock } = setup([call('look'), call('look', { again: true }), 'Done.'], { budget, tools: [spy('look')] });
  expect((await run()).status).toBe('completed');
  expect(await budget.spent()).toBeCloseTo(mock.bill.usd, 9);
});

test('a reply that is stopped is charged no less than its bill, and far less than was reserved', async () => {
  const budget = sharedBudget(memoryStore(), 'team', { usd: 100 });
  const { agent, mock } = setup([words(200)], { budget });
  const run = agent.start('Go.');
  for await (const { type } of run) if (type === 'text') run.abort();
  expect((await run.outcome).status).toBe('aborted');
  expect(await budget.spent()).toBeGreaterThanOrEqual(mock.bill.usd);
  expect(await budget.spent()).toBeLessThan(0.02);
});

test('counts cache refreshes', async () => {
  skipWaits();
  const budget = sharedBudget(memoryStore(), 'team', { usd: 100 });
  const slow = spy('slow', { run: () => new Promise((done) => setTimeout(done, 500_000, 'Done.')) });
  const { run, mock, of } = setup([call('slow'), 'Done.'], { budget, system: words(5000), tools: [slow] });
  expect((await run()).status).toBe('completed');
  expect(of('refresh')).toHaveLength(2);
  expect(await budget.spent()).toBeCloseTo(mock.bill.usd, 9);
});

test("an ending at a shared budget is not put down to the run's own limit, even from a sub-agent", async () => {
  const store = memoryStore();
  const { agent } = setup([call('help', { task: 'Go.' }), words(3000)], { store, limits: { usd: 5 } });
  const tools = [agent.asTool({ name: 'help', description: 'Helps.' })];
  await agent.with({ tools }).run('Go.', { id: 'run', budget: sharedBudget(store, 'team', { usd: 0.01 }) });
  const { at: _, ...end } = JSON.parse((await store.read('run')).entries.at(-1));
  expect(end).toEqual({
    type: 'end',
    status: 'limit',
    limit: 'usd',
    depth: 0,
    shared: { key: 'team', usd: 0.01 },
  });
});

test('no request is sent when the budget cannot be reached', async () => {
  const broken = { ...memoryStore(), writeBudget: () => Promise.reject(new Error('down')) };
  const { run, mock } = setup([], { budget: sharedBudget(broken, 'team', { usd: 1 }) });
  await expect(run()).rejects.toMatchObject({ code: 'store_failed' });
  expect(mock.requests).toEqual([]);
});

test('misuse is refused before anything is stored', async () => {
  const store = memoryStore();
  const budget = sharedBudget(store, 'team', { usd: 1 });
  const { agent, mock } = setup([], { store });
  expect(() => sharedBudget(plainStore(), 'team', { usd: 1 })).toThrow(/does not support shared budgets/);
  expect(() => sharedBudget(store, 42, { usd: 1 })).toThrow(/needs a key/);
  expect(() => sharedBudget(store, 'team', { usd: Number.NaN })).toThrow(/usd must be/);
  expect(() => createAgent({ client: mock.client(), model: MODEL, budget: { usd: 1 } })).toThrow(/sharedBudget/);
  const unpriced = agent.with({ model: 'mystery' }).run('Go.', { id: 'run', budget });
  await expect(unpriced).rejects.toMatchObject({ code: 'unknown_price' });
  expect(await store.read('run')).toBeUndefined();
});

test("sub-agents under a roomier budget still keep within their parent's own limit", async () => {
  skipWaits();
  const child = setup(() => reply(words(3000), { delayMs: 1000 }));
  const tools = [child.agent.asTool({ name: 'helper', description: 'Helps.', parallel: true })];
  const calls = ['a', 'b', 'c', 'd'].map((task) => call('helper', { task }));
  const budget = sharedBudget(memoryStore(), 'team', { usd: 0.5 });
  const { usage } = await setup([calls, 'Done.'], { tools, budget, limits: { usd: 0.1 } }).run();
  expect(child.mock.requests.length).toBeGreaterThan(1);
  expect(usage.usd).toBeLessThanOrEqual(0.1);
});
