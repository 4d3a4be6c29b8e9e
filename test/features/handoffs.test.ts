// One agent passes the conversation on to another.
import { createAgent, handoff, memoryStore, readRun } from 'stopwise';
import { call, thinking } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { json, MODEL, results, setup, spy } from '../support/agents.js';

const thought = (...rest) => [thinking('Hm.'), ...rest];

describe('a hand-off', () => {
  function desks(script, { billing: own, ...options } = {}) {
    const refund = spy('refund', { key: ({ order }) => order });
    const store = memoryStore();
    const harness = setup(script, { store, ...options });
    const billing = createAgent({
      client: harness.mock.client(),
      model: 'claude-opus-5-6',
      system: 'Billing.',
      tools: [refund],
      ...own,
    });
    const tools = ['to_billing', 'to_money'].map((name) => handoff({ name, description: 'Money.', to: billing }));
    return { ...harness, refund, store, triage: harness.agent.with({ system: 'Triage.', tools: [refund, ...tools] }) };
  }

  test('lasts into later tasks and other processes, with the keys and limits of the run', async () => {
    const seen = [];
    const pay = call('refund', { order: 1 });
    const { triage, refund, sent, store, mock } = desks(
      [thought(pay, call('to_billing')), pay, 'Paid.', 'Still here.'],
      {
        limits: { turns: 2 },
        billing: { limits: { turns: 99 }, hooks: { beforeFinish: ({ text }) => void seen.push(text) } },
      },
    );
    expect(await triage.run('Go.', { id: 'r' })).toMatchObject({ status: 'limit', usage: mock.bill });
    expect((await triage.with({}).resume('r', { limits: { turns: 3 } })).output).toBe('Paid.');
    await triage.with({}).run('Hello?', { id: 'r' });
    expect([refund.calls.length, seen, sent().model, json(sent().system)]).toEqual([
      1,
      ['Paid.', 'Still here.'],
      'claude-opus-5-6',
      expect.stringContaining('Billing.'),
    ]);
    const { handoffs, events } = await readRun(store, 'r');
    expect([handoffs, events.find(({ type }) => type === 'handoff')]).toMatchObject([
      ['to_billing'],
      { name: 'to_billing', model: 'claude-opus-5-6' },
    ]);
  });

  test('is made once in a round, and the calls beside it belong to the agent that made them', async () => {
    const { triage, sent, refund } = desks(
      [[call('to_billing'), call('to_money'), call('refund', { order: 1 })], 'Done.'],
      { billing: { tools: [] } },
    );
    await triage.run('Go.');
    expect([results(sent()).map(({ is_error }) => is_error), refund.calls.length]).toEqual([
      [undefined, true, undefined],
      1,
    ]);
  });

  test('works inside a sub-agent, and leaves its parent as it was', async () => {
    const { triage, sent } = desks([call('to_billing'), 'From billing.']);
    const parent = setup([call('desk', { task: 'Go.' }), 'Done.'], {
      tools: [triage.asTool({ name: 'desk', description: 'A desk.' })],
    });
    await parent.run();
    expect([sent().model, parent.sent().model, results(parent.sent())[0].content]).toEqual([
      'claude-opus-5-6',
      MODEL,
      'From billing.',
    ]);
  });

  test('is checked before anything is spent', async () => {
    const to = (target) => handoff({ name: 'go', description: 'Go.', to: target });
    const other = (options) => setup([], options).agent;
    expect(() => to({})).toThrow(/must be an agent/);
    const refused = (target, options) => expect(setup([], { tools: [to(target)], ...options }).run()).rejects;
    await refused(() => undefined).toThrow(/must be an agent/);
    const mystery = other({ model: 'mystery' });
    await refused(() => mystery, { limits: { usd: 1 } }).toMatchObject({ code: 'unknown_price' });
    await refused(other({ tools: [spy('a', { approval: true })] })).toThrow(/needs approval/);
    const endless = () => other({ tools: [to(endless)] });
    await refused(endless).toThrow(/at most 200 agents/);
    expect(() =>
      other({ tools: [to(other({ tools: [spy('a', { final: true })] }))], output: { type: 'object' } }),
    ).toThrow(/output schema/);
    expect(() => other({ tools: [to(other({ model: 'mystery' }))], limits: { usd: 1 } })).toThrow(/price of mystery/);
  });
});
