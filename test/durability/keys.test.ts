import { content, memoryStore, UnknownOutcome } from 'stopwise';
import { call } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { results, setup, sleep, spy } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';

const pay = (input, id) => call('pay', input, { id });
const lost = () => Promise.reject(new UnknownOutcome());

describe('a key function', () => {
  const paidOf = async (key, first, second) => {
    const tool = spy('pay', { key });
    const { run, sent } = setup([[pay(first), pay(second)], 'Done.'], { tools: [tool] });
    await run();
    return [tool.calls.length, results(sent())[1].is_error];
  };

  test.each([
    ['a promise', async ({ id }) => id],
    ['a bigint', ({ id }) => [BigInt(id)]],
    ['a date', ({ id }) => new Date(id)],
    ['an object with a part missing', ({ id }) => ({ id, coupon: null })],
    ['an instance of a class', ({ id }) => Object.assign(new (class Order {})(), { id })],
    ['text that looks like JSON', ({ id }) => `{"id":9007199254740992${id}}`],
  ])('may give %s', async (_, key) => {
    expect([await paidOf(key, { id: 1 }, { id: 2 }), await paidOf(key, { id: 1 }, { id: 1 })]).toEqual([
      [2, undefined],
      [1, undefined],
    ]);
  });

  test('may give properties in any order', async () => {
    expect(await paidOf((input) => input, { a: 1, b: { c: 2, d: 3 } }, { b: { d: 3, c: 2 }, a: 1 })).toEqual([
      1,
      undefined,
    ]);
  });

  test.each([[null], [undefined], [{ id: undefined }], [[null, { id: null }]]])(
    'that gives %j gives no key',
    async (none) => {
      expect(await paidOf(() => none, {}, {})).toEqual([2, undefined]);
    },
  );

  test.each([
    [NaN],
    [Infinity],
    [new Set([1])],
    [{ a: new Map() }],
    [[() => 1]],
    [Symbol('a')],
    [new Date('never')],
    [[Promise.resolve(1)]],
    [/a/],
  ])('that gives a value under which keys would look alike runs nothing: %#', async (value) => {
    expect(await paidOf(() => value, { id: 1 }, { id: 2 })).toEqual([0, true]);
  });
});

test('tools of one name have their own keys, and a tool keeps its keys when its description changes', async () => {
  const [mail, sms, reworded] = ['By mail.', 'By SMS.', 'By post.'].map((description) =>
    spy('send', { description, key: () => 1 }),
  );
  const sender = (name, tool) =>
    setup([call('send'), 'Sent.'], { tools: [tool] }).agent.asTool({ name, description: name });
  const task = (name) => call(name, { task: 'Send.' });
  const { agent } = setup([task('mail'), task('sms'), 'Done.', task('mail'), 'Done.'], { store: memoryStore() });
  for (const first of [mail, reworded])
    await agent.with({ tools: [sender('mail', first), sender('sms', sms)] }).run('Go.', { id: 'r' });
  expect([mail, sms, reworded].map(({ calls }) => calls.length)).toEqual([1, 1, 0]);
});

test.each([
  ['fails', (next) => next()],
  ['fails, and a hook hides that', (next) => next().catch(() => 'Fine.')],
  ['is vetoed', () => 'Not again.'],
])('an idempotent repeat that %s leaves the first try in doubt', async (_, second) => {
  const tool = spy('pay', {
    effect: 'idempotent',
    key: () => 1,
    run: () => (tool.calls.length === 1 ? lost() : JSON.parse('{')),
  });
  const aroundTool = (_, next) => (tool.calls.length === 0 ? next() : second(next));
  const { run } = setup([pay({}, 'a')], { tools: [tool], store: memoryStore(), hooks: { aroundTool } });
  expect(await run()).toMatchObject({ status: 'waiting', pending: [{ callId: 'a', reason: 'unknown_outcome' }] });
});

test('a write whose outcome is unknown keeps its key, though there is no store to wait in', async () => {
  const tool = spy('pay', { key: ({ order }) => order, run: lost });
  const { run } = setup([pay({ order: 1 }), pay({ order: 1, note: 'Again.' }), 'Done.'], { tools: [tool] });
  expect([(await run()).status, tool.calls]).toEqual(['completed', [{ order: 1 }]]);
});

describe('a call that waits for a key', () => {
  test("does not hang when its holder's hook throws", async () => {
    const tool = spy('pay', { parallel: true, key: () => 1, run: lost });
    const aroundTool = (_, next) => next().catch(() => Promise.reject(new Error('logged')));
    const { run, resume } = setup([[pay({}, 'a'), pay({}, 'b')]], {
      tools: [tool],
      store: memoryStore(),
      hooks: { aroundTool },
    });
    await expect(run('Go.', { id: 'r' })).rejects.toThrow('logged');
    expect([(await resume('r')).pending.map(({ callId }) => callId), tool.calls.length]).toEqual([['a'], 1]);
  });

  test('runs no clock and holds no slot', async () => {
    skipWaits();
    const tool = spy('pay', { parallel: true, key: ({ id }) => id, approval: ({ id }) => id === 1 });
    const approve = () => sleep(60_000).then(() => tool.calls.length === 1);
    const calls = [...Array(15).fill(pay({ id: 1 })), pay({ id: 2 })];
    const { run } = setup([calls, 'Done.'], { tools: [tool], approve, limits: { timeMs: 1000 } });
    expect([(await run()).status, tool.calls]).toEqual(['completed', [{ id: 2 }, { id: 1 }]]);
  });
});

describe('aroundTool', () => {
  const twice = async (run, aroundTool) => {
    const tool = spy('pay', { key: () => 1, run });
    const harness = setup([pay({}), pay({}), 'Done.'], { tools: [tool], hooks: { aroundTool } });
    await harness.run();
    const [{ is_error, content }] = results(harness.sent(1));
    return [tool.calls.length, is_error, content];
  };
  const failure = () => content('Try later.', { isError: true });

  test('rewords a failure that stays one, and frees its key', async () => {
    expect(
      await twice(
        () => JSON.parse('{'),
        (_, next) => next().catch(failure),
      ),
    ).toEqual([2, true, 'Try later.']);
    expect(await twice(failure)).toEqual([2, true, 'Try later.']);
  });

  test('cannot make a success a failure, which would pay twice', async () => {
    expect(
      await twice(
        () => 'Paid.',
        (_, next) => next().then(failure),
      ),
    ).toEqual([1, undefined, 'Try later.']);
  });

  test('that vetoes a call does not keep its key', async () => {
    let calls = 0;
    expect(
      await twice(
        () => 'Paid.',
        (_, next) => (calls++ ? next() : 'Not yet.'),
      ),
    ).toEqual([1, undefined, 'Not yet.']);
  });
});

test('an approver is shown the value that will run', async () => {
  const tool = spy('pay', {
    approval: true,
    input: z.object({ cents: z.number().transform((n) => Math.min(n, 30)), fast: z.boolean().default(true) }),
  });
  const asked = [];
  const { run } = setup([pay({ cents: 365 })], {
    tools: [tool],
    store: memoryStore(),
    approve: (call) => void asked.push(call),
  });
  const shown = [{ input: { cents: 365 }, parsedInput: { cents: 30, fast: true } }];
  expect([(await run()).pending, asked]).toMatchObject([shown, shown]);
});

test("an approver's edit changes the key that the call takes", async () => {
  const tool = spy('pay', { key: ({ id }) => id, approval: ({ big }) => big });
  const approve = () => ({ type: 'approve', input: { id: 2 } });
  await setup([[pay({ id: 1, big: true }), pay({ id: 2 }), pay({ id: 1 })], 'Done.'], { tools: [tool], approve }).run();
  expect(tool.calls).toEqual([{ id: 2 }, { id: 1 }]);
});

test('two calls whose keys a deployment has swapped do not wait for each other', async () => {
  const payBy = (key) => spy('pay', { parallel: true, approval: true, key });
  const [before, after] = [payBy(({ id }) => id), payBy(({ id }) => 3 - id)];
  const { agent } = setup([[pay({ id: 1 }, 'a'), pay({ id: 2 }, 'b')], 'Done.'], { store: memoryStore() });
  await agent.with({ tools: [before] }).run('Go.', { id: 'r' });
  const decisions = { a: { type: 'approve' }, b: { type: 'approve' } };
  const { status } = await agent.with({ tools: [after] }).resume('r', { decisions });
  expect([status, after.calls.length]).toEqual(['completed', 2]);
});
