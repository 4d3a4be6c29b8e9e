import { memoryStore, readRun, sharedBudget } from 'stopwise';
import { call } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { setup, spy } from '../support/agents.js';

const approve = { decisions: { toolu_1: { type: 'approve' } } };

/** An agent that waits for approval, and then writes a reply that costs five cents. */
function refunder(options) {
  const store = memoryStore();
  const model = ({ body }) =>
    body.messages.length === 1 ? call('refund', {}, { id: 'toolu_1' }) : 'word '.repeat(4000);
  const refund = spy('refund', { approval: true });
  const budgetOf = (usd, where = store, key = 'ann') => sharedBudget(where, key, { usd });
  return { store, refund, budgetOf, ...setup(model, { store, tools: [refund], ...options }) };
}

test('a resume is held to the budget that its task began with, or was last given', async () => {
  const { run, resume, mock, budgetOf } = refunder();
  await run('Refund me.', { id: 'run', budget: budgetOf(0.02) });
  expect(await resume('run', approve)).toMatchObject({ status: 'limit', limit: 'usd' });
  expect(mock.bill.usd).toBeLessThanOrEqual(0.02);
  await resume('run', { budget: budgetOf(1), limits: { turns: 1 } });
  expect((await resume('run', { limits: { turns: 9 } })).status).toBe('completed');
  expect(await budgetOf(1).spent()).toBeCloseTo(mock.bill.usd, 9);
});

test("an agent's budget holds for an agent that lacks it, and follows a deployment that raises it", async () => {
  const { agent, budgetOf } = refunder();
  await agent.with({ budget: budgetOf(0.02) }).run('Refund me.', { id: 'run' });
  expect((await agent.resume('run', approve)).status).toBe('limit');
  expect((await agent.with({ budget: budgetOf(1) }).resume('run')).status).toBe('completed');
});

test("a call's budget takes the place of the agent's, on a resume too, and ends with its task", async () => {
  const { agent, budgetOf, store } = refunder();
  const broke = agent.with({ budget: budgetOf(0, store, 'team') });
  await broke.run('Refund me.', { id: 'run', budget: budgetOf(1) });
  expect((await broke.resume('run', approve)).status).toBe('completed');
  expect((await broke.run('Again.', { id: 'run' })).status).toBe('limit');
});

test('a budget in another store must be passed again, and nothing happens until it is', async () => {
  const { run, resume, store, refund, budgetOf } = refunder();
  const budget = budgetOf(0.02, memoryStore());
  await run('Refund me.', { id: 'run', budget });
  const before = await readRun(store, 'run');
  await expect(resume('run', approve)).rejects.toThrow(/"ann", which is kept in another store/);
  expect([await readRun(store, 'run'), refund.calls]).toEqual([before, []]);
  expect((await resume('run', { ...approve, budget })).status).toBe('limit');
});

test('a deleted budget starts again from nothing', async () => {
  const { run, store, budgetOf } = refunder();
  await run('Refund me.', { budget: budgetOf(1) });
  expect(await budgetOf(1).spent()).toBeGreaterThan(0);
  await budgetOf(1).delete();
  expect([await budgetOf(1).spent(), await store.readBudget('ann')]).toEqual([0, undefined]);
  await expect(budgetOf(1, { ...store, deleteBudget: undefined }).delete()).rejects.toThrow(/no deleteBudget/);
});
