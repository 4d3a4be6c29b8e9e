// What runs is the tool and the value that the approver saw, whatever is deployed in between.
import { createAgent, handoff, memoryStore, readRun } from 'stopwise';
import { call, mockClaude } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { MODEL, setup, spy } from '../support/agents.js';

const approve = { decisions: { a: { type: 'approve' } } };
const asked = call('refund', { amount: 6.4 }, { id: 'a' });
const schema = (more, amount = z.number()) => ({ input: z.object({ amount, ...more }) });

async function redeploy(before, after = before) {
  const refund = spy('refund', { approval: true, ...after });
  const { run, agent } = setup([asked, 'Done.'], {
    tools: [spy('refund', { approval: true, ...before })],
    store: memoryStore(),
  });
  const [pending] = (await run('Go.', { id: 'r' })).pending;
  const next = agent.with({ tools: [refund] });
  return {
    shown: pending.parsedInput ?? pending.input,
    ran: refund.calls,
    resume: (options) => next.resume('r', options),
  };
}

let clock = 0;
test.each([
  ['a default that changed', schema({ to: z.string().default('credit') }), schema({ to: z.string().default('card') })],
  [
    'a default that changed as the need for approval was dropped',
    schema({ to: z.string().default('credit') }),
    { ...schema({ to: z.string().default('card') }), approval: undefined },
  ],
  ['a computed default', schema({ at: z.number().default(() => ++clock) })],
  ['a computed date', { ...schema({ at: z.date().default(() => new Date(++clock)) }), jsonSchema: { type: 'object' } }],
])('with %s, the value that was shown runs', async (_, before, after) => {
  const { shown, ran, resume } = await redeploy(before, after);
  await resume();
  expect((await resume(approve)).status).toBe('completed');
  expect(JSON.parse(JSON.stringify(ran))).toEqual([shown]);
});

test.each([
  ['a new default', schema({}), schema({ to: z.string().default('card') })],
  [
    'another unit',
    schema({}),
    schema(
      {},
      z.number().transform((dollars) => dollars * 100),
    ),
  ],
  [
    'a default that is no longer allowed',
    schema({ to: z.enum(['credit']).default('credit') }),
    schema({ to: z.enum(['card']).default('card') }),
  ],
  ['another tool of that name', schema({}), { ...schema({}), description: 'Refunds every order.' }],
])('with %s, the approver is asked again, once', async (_, before, after) => {
  const { ran, resume } = await redeploy(before, after);
  const [pending] = (await resume(approve)).pending;
  expect(ran).toEqual([]);
  expect((await resume(approve)).status).toBe('completed');
  expect(ran).toEqual([pending.parsedInput ?? pending.input]);
});

test('a transform that never gives the same value twice does not ask for ever', async () => {
  const { ran, resume } = await redeploy(
    schema(
      {},
      z.number().transform((amount) => amount + ++clock),
    ),
  );
  const [{ parsedInput }] = (await resume(approve)).pending;
  await resume(approve);
  expect(ran).toEqual([parsedInput]);
});

test('an edit is not given a default that the approver never saw', async () => {
  const { ran, resume } = await redeploy(...['credit', 'card'].map((to) => schema({ to: z.string().default(to) })));
  const { pending } = await resume({ decisions: { a: { type: 'approve', input: { amount: 1 } } } });
  expect([ran, pending[0].parsedInput]).toEqual([[], { amount: 1, to: 'card' }]);
});

test('a decision on another value than the one that waits changes nothing', async () => {
  const { ran, resume } = await redeploy(schema({}));
  const outcome = await resume({ decisions: { a: { type: 'approve', seen: { amount: 1 } } } });
  expect([ran, JSON.parse(JSON.stringify(outcome)).ignored]).toEqual([[], [{ callId: 'a', reason: 'changed' }]]);
});

test.each([
  ['hand-off', (agent, name) => handoff({ name, description: 'Billing.', to: agent })],
  ['sub-agent', (agent, name) => agent.asTool({ name, description: 'Billing.' })],
])("a %s that a deployment renames does not spend its approval on the first agent's namesake", async (kind, link) => {
  const [store, own] = [memoryStore(), spy('refund', { approval: true })];
  const billing = createAgent({
    client: mockClaude([asked]).client(),
    model: MODEL,
    tools: [spy('refund', { approval: true })],
  });
  const first = call('billing', kind === 'hand-off' ? {} : { task: 'Refund.' });
  const { run, agent } = setup([first, 'Done.'], { tools: [own, link(billing, 'billing')], store });
  await run('Go.', { id: 'r' });
  const outcome = await agent.with({ tools: [own, link(billing, 'money')] }).resume('r', approve);
  expect([outcome.status, own.calls, (await readRun(store, 'r')).handoffs]).toEqual(['completed', [], undefined]);
});
