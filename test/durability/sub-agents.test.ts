import { checkHistory, memoryStore, readRun, UnknownOutcome } from 'stopwise';
import { call, httpError, reply } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { json, never, results, setup, sleep, spy, tokensOf } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';

const ask = (id, task = 'Look into it.') => call('helper', { task }, { id });
const endless = ({ body }) => call('a', { n: body.messages.length });

function family(childScript, childOptions, script = [ask('h'), 'Done.'], { tools = [], ...options } = {}) {
  const child = setup(childScript, childOptions);
  const store = 'store' in options ? options.store : memoryStore();
  const parent = setup(script, {
    tools: [child.agent.asTool({ name: 'helper', description: 'Helps.', parallel: true }), ...tools],
    store,
    ...options,
  });
  return { ...parent, child, store, begin: (more) => parent.run('Secret of the parent.', { id: 'r', ...more }) };
}

test("has its own transcript, the parent's deps and usage, and its events surface", async () => {
  const a = spy('a', { run: (_, { deps, runId }) => `${deps.user} in ${runId}` });
  const { begin, child, sent, of, mock, store } = family([call('a'), '{"n":1}'], {
    tools: [a],
    output: z.object({ n: z.number() }),
  });
  const { usage, messages } = await begin({ deps: { user: 'u7' } });
  expect([results(sent())[0].content, messages.length, results(child.sent())[0].content]).toEqual([
    '{"n":1}',
    4,
    'u7 in r/h',
  ]);
  expect(json(child.sent())).not.toContain('Secret');
  expect([usage.turns, tokensOf(usage)]).toEqual([4, tokensOf(mock.bill) + tokensOf(child.mock.bill)]);
  expect(of('tool_result').map(({ runId, parentCallId, name }) => [runId, parentCallId, name])).toEqual([
    ['r/h', 'h', 'a'],
    ['r', undefined, 'helper'],
  ]);
  expect(of('end')).toHaveLength(1);
  expect((await readRun(store, 'r')).events.filter(({ parentCallId }) => parentCallId === 'h').at(-1)).toMatchObject({
    type: 'end',
    status: 'completed',
  });
});

test.each([
  [[reply('Half of it', { stop: 'max_tokens' })], {}, /cut short[\s\S]*Half of it/],
  [[reply([], { stop: 'refusal' })], {}, /refused/],
  [[httpError(403)], {}, /failed/],
  [endless, { limits: { turns: 2 } }, /limit \(turns\)/],
  [[call('a')], { limits: { timeMs: 100 }, tools: [spy('a', { effect: 'read', run: never })] }, /limit \(timeMs\)/],
])('any ending of its own is its result: %#', async (script, options, told) => {
  const { begin, sent } = family(script, { tools: [spy('a')], ...options });
  expect((await begin()).status).toBe('completed');
  expect(results(sent())[0]).toMatchObject({ is_error: true, content: expect.stringMatching(told) });
});

test("a shared limit becomes the parent's, and a resume goes on inside the sub-agent", async () => {
  const a = spy('a');
  const { begin, resume } = family([endless, endless, endless, 'Found.'], { tools: [a] });
  const outcome = await begin({ limits: { turns: 3 } });
  expect(outcome).toMatchObject({ status: 'limit', limit: 'turns', usage: { turns: 3 } });
  expect(checkHistory(outcome.messages)).toEqual([]);
  expect(await resume('r', { limits: { turns: 9 } })).toMatchObject({ status: 'completed', usage: { turns: 6 } });
  expect(a.calls).toHaveLength(3);
});

test('leaves its parent the turn to wrap up in', async () => {
  const { begin } = family(endless, { tools: [spy('a')] }, [ask('h'), 'What we have.']);
  expect(await begin({ limits: { turns: 4, wrapUp: true } })).toMatchObject({
    status: 'limit',
    text: 'What we have.',
    usage: { turns: 4 },
  });
});

test.each([
  ['turns', 7, ({ turns }) => turns],
  ['tokens', 30_000, tokensOf],
  ['usd', 0.08, ({ usd }) => usd],
])('several at once share %s', async (limit, value, measure) => {
  const greedy = (request) => reply(['word '.repeat(600), endless(request)], { delayMs: 1 });
  const { begin, child, mock } = family(greedy, { tools: [spy('a')] }, [['1', '2', '3', '4'].map((id) => ask(id))]);
  expect(await begin({ limits: { [limit]: value } })).toMatchObject({ status: 'limit', limit });
  const total = [mock, child.mock].reduce(
    (sum, { bill, requests }) => sum + measure({ ...bill, turns: requests.length }),
    0,
  );
  expect([total <= value, total > value * 0.7]).toEqual([true, true]);
});

test("its approvals are in the parent's pending, with ids of their own, and are decided apart", async () => {
  const pay = spy('pay', { approval: true });
  const script = ({ body }) =>
    body.messages.length === 1 ? call('pay', { task: body.messages[0].content[0].text }, { id: 'p' }) : 'Paid.';
  const { begin, resume, child } = family(script, { tools: [pay] }, [[ask('h1', 'one'), ask('h2', 'two')], 'Done.']);
  const { pending } = await begin();
  expect(pending.map(({ input }) => input.task)).toEqual(['one', 'two']);
  const decide = ({ callId }) => resume('r', { decisions: { [callId]: { type: 'approve' } } });
  expect([(await decide(pending[1])).pending, pay.calls]).toEqual([[pending[0]], [{ task: 'two' }]]);
  expect([(await decide(pending[0])).status, child.mock.requests.length]).toEqual(['completed', 4]);
});

test("uses the parent's approve, and its keys", async () => {
  const pay = spy('pay', { approval: true, key: () => 'order' });
  const { begin } = family([call('pay'), 'Paid.'], { tools: [pay] }, [ask('h'), call('pay'), 'Done.'], {
    tools: [pay],
    store: undefined,
    approve: () => true,
  });
  expect([(await begin()).status, pay.calls.length]).toEqual(['completed', 1]);
});

test.each([
  ['a lost connection', () => Promise.reject(new UnknownOutcome()), {}],
  ["the parent's abort", (controller) => never(controller.abort()), {}],
  ['its own deadline', never, { timeMs: 150 }],
])("a write in it that is interrupted by %s waits in the parent's pending", async (_, interrupt, limits) => {
  const controller = new AbortController();
  const pay = spy('pay', { run: () => interrupt(controller) });
  const { begin, resume } = family([call('pay', {}, { id: 'p' }), 'Paid.'], { tools: [pay], limits });
  await begin({ signal: controller.signal });
  expect(await resume('r')).toMatchObject({ status: 'waiting', pending: [{ callId: 'p', reason: 'unknown_outcome' }] });
  expect([(await resume('r', { decisions: { p: { type: 'result', value: 'ok' } } })).status, pay.calls.length]).toEqual(
    ['completed', 1],
  );
});

test('a new input ends it, and declines its waiting call', async () => {
  const pay = spy('pay', { approval: true });
  const { begin, run, sent, child } = family([call('pay')], { tools: [pay] });
  await begin();
  expect((await run('Stop that.', { id: 'r' })).status).toBe('completed');
  expect([pay.calls, child.mock.requests.length]).toEqual([[], 1]);
  expect(json(sent().messages.at(-1))).toMatch(/stopped unfinished.*Stop that\./);
});

test('depth is capped', async () => {
  let { agent } = setup(({ body }) => (body.tools && body.messages.length === 1 ? ask() : 'Up.'));
  for (let depth = 0; depth < 5; depth++)
    agent = agent.with({ tools: [agent.asTool({ name: 'helper', description: 'Helps.' })] });
  expect(await agent.run('Down.')).toMatchObject({ status: 'completed', usage: { turns: 11 } });
  expect(() => agent.asTool({ name: 'helper', description: 'Helps.' })).toThrow(/at most 5 deep/);
});

describe('that ends at its own deadline, in a write', () => {
  const late = (options) => spy('pay', { run: never, ...options });
  const twice = [ask('h'), call('pay'), 'Done.'];

  test.each([
    ['no key', {}],
    ['a key', { key: () => 1 }],
  ])('with no store and %s, is not repeated by the parent', async (_, options) => {
    const pay = late(options);
    const { begin, sent } = family([call('pay')], { tools: [pay], limits: { timeMs: 300 } }, twice, {
      tools: [pay],
      store: undefined,
    });
    expect([(await begin()).status, pay.calls.length]).toEqual(['completed', 1]);
    expect(results(sent(1))[0].content).toMatch(/pay \{\} -> outcome unknown/);
  });

  test('asks recover', async () => {
    const pay = late({ recover: () => ({ type: 'result', value: 'R-1' }) });
    const { begin, sent } = family([call('pay')], { tools: [pay], limits: { timeMs: 300 } });
    expect([(await begin()).status, results(sent())[0].content]).toEqual([
      'completed',
      expect.stringContaining('pay {} -> R-1'),
    ]);
  });

  test('that only reads frees its key', async () => {
    const pay = late({ effect: 'read', key: () => 1, run: () => pay.calls.length > 1 || never() });
    const { begin } = family([call('pay')], { tools: [pay], limits: { timeMs: 300 } }, twice, { tools: [pay] });
    expect([(await begin()).status, pay.calls.length]).toEqual(['completed', 2]);
  });
});

test('that fails tells its parent of the writes that it made', async () => {
  const { begin, sent } = family([call('pay', { order: 7 }), httpError(403)], { tools: [spy('pay')] });
  await begin();
  expect(results(sent())[0].content).toMatch(/their effects stand.*\n- pay \{"order":7\} -> pay done/);
});

test('that a crash left started but not begun is declined by a new input', async () => {
  const { begin, run, store, child } = family([call('pay')], { tools: [spy('pay', { approval: true })] });
  await begin();
  const { entries } = await store.read('r');
  const writer = await store.open('crashed');
  await writer.append(
    entries.slice(
      0,
      entries.findIndex((entry) => entry.includes('"in":')),
    ),
  );
  await writer.close();
  expect([(await run('Stop.', { id: 'crashed' })).status, child.mock.requests.length]).toEqual(['completed', 1]);
});

test("stops at its next step once a sibling's hook has thrown", async () => {
  const a = spy('a');
  const beforeRequest = ({ runId }) => (runId === 'r/bad' ? Promise.reject(new Error('hook')) : undefined);
  const { begin } = family(endless, { tools: [a], hooks: { beforeRequest } }, [[ask('good'), ask('bad')]]);
  await expect(begin()).rejects.toThrow('hook');
  expect(a.calls.length).toBeLessThanOrEqual(1);
});

test("one that spends its parent's time stops the parent, which takes no last turn", async () => {
  skipWaits();
  const tools = [spy('a', { run: () => sleep(600) })];
  const { begin, mock } = family(endless, { tools }, undefined, { limits: { timeMs: 1000, wrapUp: true } });
  expect([await begin(), mock.requests.length]).toMatchObject([{ status: 'limit', limit: 'timeMs' }, 1]);
});

test('one that waits two levels down for a key goes on once the holder has let it go', async () => {
  const pay = spy('pay', { key: () => 1, parallel: true, approval: ({ big }) => Boolean(big) });
  const clerk = setup([call('pay', { big: false }), 'Paid.'], { tools: [pay] });
  const { begin, resume } = family(
    [call('clerk', { task: 'Pay.' }), 'It is paid.'],
    { tools: [clerk.agent.asTool({ name: 'clerk', description: 'Pays.' })] },
    [[call('pay', { big: true }, { id: 'big' }), ask('h')], 'Done.'],
    { tools: [pay] },
  );
  expect((await begin()).pending).toMatchObject([{ callId: 'big' }]);
  const { output } = await resume('r', { decisions: { big: { type: 'deny' } } });
  expect([output, pay.calls]).toEqual(['Done.', [{ big: false }]]);
});
