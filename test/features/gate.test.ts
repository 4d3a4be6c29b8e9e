// Every way in which outside text can reach a run, with a card number planted in each.
import { content, createAgent, handoff, later, memoryStore, readRun, UnknownOutcome } from 'stopwise';
import { call, mockClaude } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { json, MODEL, results, setup, spy } from '../support/agents.js';

const CARD = '4242424242424242';
const mask = (value) => ({ replace: JSON.parse(json(value).replaceAll(CARD, '[card]')) });
const fail = () => {
  throw new Error(`No account for ${CARD}.`);
};
const pay = call('pay', {}, { id: 'p' });

/** `kinds` lists the kind of each text in which a guard met the card. */
function guards(kinds = []) {
  const guard = (field) => (seen) => {
    if (json(seen[field]).includes(CARD)) kinds.push(seen.kind);
    return mask(seen[field]);
  };
  return { beforeInput: guard('input'), afterTool: guard('result') };
}

function guarded(script, options) {
  const [store, kinds] = [memoryStore(), []];
  const harness = setup(script, { store, hooks: guards(kinds), ...options });
  const everything = async () => json([await store.read('r'), harness.events, harness.mock.requests]);
  return {
    ...harness,
    store,
    kinds,
    everything,
    say: (input = 'Go.', more = {}) => harness.run(input, { id: 'r', ...more }),
  };
}

const lost = () => Promise.reject(new UnknownOutcome('Lost.'));

test.each([
  ['a result', 'result', { run: () => CARD }],
  ['a Response', 'result', { run: () => Response.json({ CARD }) }],
  ["a result's data", 'data', { run: () => content('Paid.', { data: { CARD } }) }],
  ['progress', 'progress', { run: (_, { progress }) => progress({ CARD }) }],
  ["approval's progress", 'progress', { approval: (_, { progress }) => progress(CARD) }],
  ["later's data", 'later', { run: () => later({ CARD }) }],
  ['an error of run', 'error', { run: fail }],
  ['an error of key', 'error', { key: fail }],
  ['an error of approval', 'error', { approval: fail }],
  ['an error of the schema', 'error', { input: z.object({}).refine(fail) }],
  ['an error of recover', 'error', { run: lost, recover: fail }],
  ["recover's value", 'decision', { run: lost, recover: () => ({ type: 'result', value: CARD }) }],
])('afterTool sees %s', async (_, kind, options) => {
  const { say, kinds, everything } = guarded([pay, 'Done.'], { tools: [spy('pay', options)] });
  await say();
  expect(kinds).toEqual([kind]);
  expect(await everything()).toContain('[card]');
  expect(await everything()).not.toContain(CARD);
});

test.each([
  ['decision', { type: 'result', value: { CARD } }],
  ['decision', { type: 'deny', reason: `${CARD} is stolen.` }],
  ['edit', { type: 'approve', input: { CARD } }],
])('afterTool sees a %s: %j', async (kind, p) => {
  const tool = spy('pay', { approval: true });
  const { say, resume, kinds, everything } = guarded([pay, 'Done.'], { tools: [tool] });
  await say();
  const { ignored } = await resume('r', { decisions: { p } });
  expect([kinds, tool.calls, ignored?.[0].reason]).toEqual([[kind], [], kind === 'edit' ? 'blocked' : undefined]);
  expect(await everything()).not.toContain(CARD);
});

test("the guards see a history's words and results, and an input's data", async () => {
  const history = [
    { role: 'user', content: `Pay with ${CARD}.` },
    { role: 'assistant', content: [{ type: 'tool_use', id: 'p', name: 'pay', input: {} }] },
    { role: 'user', content: [{ type: 'tool_result', tool_use_id: 'p', content: `Paid by ${CARD}.` }] },
    { role: 'assistant', content: 'Paid.' },
  ];
  const { say, kinds, everything } = guarded(['Done.'], { tools: [spy('pay')] });
  await say('Again.', { history, data: { CARD } });
  expect(kinds).toEqual(['history', 'history', 'data']);
  expect(await everything()).not.toContain(CARD);
});

test("a URL's password is taken out of an error, with no guard", async () => {
  const run = () => Promise.reject(new Error('Cannot use https://ann:hunter2@db.example/shop'));
  const harness = setup([pay, 'Done.'], { tools: [spy('pay', { run })] });
  await harness.run();
  expect(results(harness.sent())[0].content).toContain('https://ann@db.example/shop');
});

describe('across a hand-off', () => {
  function desk(script, first, second) {
    const inner = mockClaude(script);
    const billing = createAgent({ client: inner.client(), model: MODEL, ...second });
    const tools = [
      spy('look', { run: () => CARD }),
      handoff({ name: 'billing', description: 'Billing.', to: billing }),
    ];
    return { inner, ...guarded([[call('look'), call('billing')], 'Not handed over.'], { tools, ...first }) };
  }

  test("the first agent's guards hold, and a function that both have runs once", async () => {
    const kinds = [];
    const hooks = guards(kinds);
    const tools = [spy('pay', { run: () => CARD })];
    const { say, inner, everything } = desk(
      [pay, 'Paid.', 'Noted.'],
      { hooks },
      { tools, hooks: { afterTool: hooks.afterTool } },
    );
    await say();
    await say(CARD);
    expect(kinds).toEqual(['result', 'result', 'input']);
    expect((await everything()) + json(inner.requests)).not.toContain(CARD);
  });

  test("the target's guards see the task's input and the round's results before it does", async () => {
    const kinds = [];
    const { say, inner } = desk(['Done.'], { hooks: {} }, { hooks: guards(kinds) });
    expect((await say(`Refund ${CARD}.`)).status).toBe('completed');
    expect(kinds).toEqual(['result', 'handoff']);
    expect(json(inner.requests)).toContain('Refund [card].');
    expect(json(inner.requests)).not.toContain(CARD);
  });

  test('a target that rejects the input does not take over', async () => {
    const { say, inner, sent } = desk([], {}, { hooks: { beforeInput: () => ({ reject: 'Not here.' }) } });
    expect((await say()).text).toBe('Not handed over.');
    expect([inner.requests, results(sent())[1].content]).toEqual([[], expect.stringContaining('Not here.')]);
  });

  test("the first agent's aroundTool wraps the target's", async () => {
    const seen = [];
    const around =
      (who) =>
      async ({ name }, next) =>
        name === 'pay' ? `${who}(${await next()})` : void seen.push(await next());
    const second = { tools: [spy('pay')], hooks: { aroundTool: around('inner') } };
    const { say, inner } = desk([pay, 'Paid.'], { hooks: { aroundTool: around('outer') } }, second);
    await say();
    expect(results(inner.requests[1].body)[0].content).toBe('outer(inner(pay done))');
  });

  test('a late result is withheld once the agent whose guard should see it is gone', async () => {
    const second = { tools: [spy('pay', { run: () => later() })], hooks: guards() };
    const { say, agent, store } = desk([pay, 'Waiting.'], { hooks: {} }, second);
    await say();
    await say('And?');
    const decisions = { p: { type: 'result', value: 'The secret.' } };
    await agent.with({ tools: [spy('look')] }).resume('r', { decisions });
    expect(json(await store.read('r'))).not.toContain('The secret.');
    expect((await readRun(store, 'r')).overdue).toEqual([]);
  });
});

test('a decision is refused, and can be given again, if a guard needs deps that the resume lacks', async () => {
  const hooks = { afterTool: ({ result, deps }) => (deps?.masks ? mask(result) : undefined) };
  const { say, resume, everything, store } = guarded([pay, 'Done.'], {
    tools: [spy('pay', { run: () => later() })],
    hooks,
  });
  await say('Go.', { deps: { masks: true } });
  const decisions = { p: { type: 'result', value: CARD } };
  await expect(resume('r', { decisions })).rejects.toMatchObject({ code: 'invalid_option' });
  expect((await readRun(store, 'r')).status).toBe('waiting');
  expect((await resume('r', { decisions, deps: { masks: true } })).status).toBe('completed');
  expect(await everything()).not.toContain(CARD);
});

test('with({ hooks }) keeps the hooks that it does not name', async () => {
  const { agent, mock } = guarded(['Done.']);
  await agent.with({ hooks: { remind: () => 'Be kind.' } }).run(CARD);
  expect(json(mock.requests)).toMatch(/\[card\].*Be kind\./);
});
