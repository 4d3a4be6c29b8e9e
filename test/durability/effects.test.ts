import { memoryStore, UnknownOutcome } from 'stopwise';
import { call } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { json, never, results, setup, sleep, spy } from '../support/agents.js';

const lost = () => Promise.reject(new UnknownOutcome('The connection dropped.'));
const pay = (id, order = 1) => call('pay', { order }, { id });
const unknown = {
  status: 'waiting',
  pending: [{ callId: 'a', name: 'pay', input: { order: 1 }, reason: 'unknown_outcome' }],
};

/** The tool's first run is cut short by `first`, and any later one works. */
function paying(script, first, { store = memoryStore(), ...options } = {}) {
  const controller = new AbortController();
  const ids = [];
  const tool = spy('pay', {
    timeoutMs: 200,
    run: (_, { callId }) => (ids.push(callId) === 1 ? first(controller) : 'paid'),
    ...options,
  });
  const harness = setup(script, { tools: [tool], store: store || undefined });
  return { ...harness, ids, begin: () => harness.run('Go.', { id: 'r', signal: controller.signal }) };
}
const abort = (controller) => never(controller.abort());

describe.each([
  ['its timeout', never],
  ['UnknownOutcome', lost],
  ['an abort', abort],
])('a write interrupted by %s', (_, first) => {
  test('waits, whatever is approved, until a person says what happened', async () => {
    const { begin, resume, ids, sent, mock } = paying([pay('a'), 'Done.'], first);
    await begin();
    for (const type of ['approve', 'deny'])
      expect(await resume('r', { decisions: { a: { type } } })).toMatchObject(unknown);
    expect(mock.requests).toHaveLength(1);
    expect((await resume('r', { decisions: { a: { type: 'result', value: 'R-1' } } })).status).toBe('completed');
    expect([ids, results(sent())[0].content]).toEqual([['a'], 'R-1']);
  });

  test('goes to recover first', async () => {
    const recover = ({ order }, { callId }) => ({ type: 'result', value: `${callId} paid ${order}` });
    const { begin, resume, ids, sent } = paying([pay('a'), 'Done.'], first, { recover });
    await begin();
    expect((await resume('r')).status).toBe('completed');
    expect([ids, results(sent())[0].content]).toEqual([['a'], 'a paid 1']);
  });
});

test.each([
  ['nothing', () => undefined],
  ['an approval', () => ({ type: 'approve' })],
  ['by throwing', lost],
  ['never', never],
])('recover that answers %s leaves the call waiting', async (_, recover) => {
  const { begin, ids } = paying([pay('a')], lost, { recover });
  expect(await begin()).toMatchObject(unknown);
  expect(ids).toEqual(['a']);
});

test('after not_run the model may ask again', async () => {
  const { begin, resume, ids } = paying([pay('a'), pay('b'), 'Done.'], lost, { key: ({ order }) => order });
  await begin();
  expect((await resume('r', { decisions: { a: { type: 'not_run' } } })).status).toBe('completed');
  expect(ids).toEqual(['a', 'b']);
});

test('a new input behind an unknown outcome is stored, and sent once that is decided', async () => {
  const { begin, run, resume, sent } = paying([[pay('a'), pay('b', 2)], 'Done.'], lost);
  await begin();
  expect(await run('Any news?', { id: 'r' })).toMatchObject(unknown);
  await resume('r', { decisions: { a: { type: 'result', value: 'R-1' } } });
  expect(json(sent().messages.at(-1))).toMatch(/R-1.*declined.*Any news\?/);
});

test('with no store the model is told, and the same call again does not run', async () => {
  const { begin, ids, sent } = paying([pay('a'), pay('b'), pay('c', 2), 'Done.'], lost, { store: false });
  expect([(await begin()).status, ids]).toEqual(['completed', ['a', 'c']]);
  for (const turn of [1, 2])
    expect(results(sent(turn))[0]).toMatchObject({
      is_error: true,
      content: expect.stringMatching(/may have happened/),
    });
});

test.each(['read', 'idempotent'])('an aborted %s call is repeated on resume, with the same id', async (effect) => {
  const { begin, resume, ids } = paying([pay('a'), 'Done.'], abort, { effect });
  expect([(await begin()).status, (await resume('r')).status, ids]).toEqual(['aborted', 'completed', ['a', 'a']]);
});

test('an idempotent call that times out is repeated once, and then waits', async () => {
  const once = paying([pay('a'), 'Done.'], never, { effect: 'idempotent' });
  expect([(await once.begin()).status, once.ids]).toEqual(['completed', ['a', 'a']]);
  const tool = spy('pay', { effect: 'idempotent', timeoutMs: 10, run: never });
  const { run, resume } = setup([pay('a')], { tools: [tool], store: memoryStore() });
  expect(await run('Go.', { id: 'r' })).toMatchObject(unknown);
  expect(await resume('r')).toMatchObject(unknown);
  expect(tool.calls).toHaveLength(2);
});

test.each([
  ['is gone', []],
  ['now claims to read', [spy('pay', { effect: 'read' })]],
])('an interrupted write still waits when its tool %s', async (_, tools) => {
  const { begin, agent } = paying([pay('a')], abort);
  await begin();
  expect(await agent.with({ tools }).resume('r')).toMatchObject(unknown);
});

describe('a key', () => {
  const key = ({ order }) => order;

  test("gives a later call the first one's success, even in a later task", async () => {
    const { begin, run, ids, sent } = paying([[pay('a'), pay('b', 2)], 'Done.', pay('c'), 'Done.'], () => 'R-1', {
      key,
    });
    await begin();
    await run('Again.', { id: 'r' });
    expect([ids, results(sent())[0].content]).toEqual([['a', 'b'], expect.stringMatching(/already did this.*\nR-1/)]);
  });

  test.each(['resume', 'approve'])('is taken by a call that %s says happened elsewhere', async (way) => {
    const tool = spy('pay', { key, approval: ({ large }) => large });
    const decision = { type: 'result', value: 'by hand' };
    const script = [call('pay', { order: 1, large: true }, { id: 'a' }), pay('b'), 'Done.'];
    const { run, resume } = setup(script, {
      tools: [tool],
      store: memoryStore(),
      approve: () => (way === 'approve' ? decision : undefined),
    });
    await run('Go.', { id: 'r' });
    expect([(await resume('r', { decisions: { a: decision } })).status, tool.calls]).toEqual(['completed', []]);
  });

  test('holds between parallel calls', async () => {
    const { begin, ids } = paying([[pay('a'), pay('b'), pay('c')], 'Done.'], () => sleep(10), { key, parallel: true });
    expect([(await begin()).status, ids]).toEqual(['completed', ['a']]);
  });

  test('is freed by an error', async () => {
    const { begin, ids } = paying([[pay('a'), pay('b')], 'Done.'], () => Promise.reject(new Error('declined')), {
      key,
      parallel: true,
    });
    expect([(await begin()).status, ids]).toEqual(['completed', ['a', 'b']]);
  });

  test("shares the first one's uncertainty", async () => {
    const { begin, resume, ids } = paying([[pay('a'), pay('b')], 'Done.'], lost, { key, parallel: true });
    expect(await begin()).toMatchObject(unknown);
    await resume('r', { decisions: { a: { type: 'result', value: 'R-1' } } });
    const storeless = paying([pay('a'), call('pay', { order: 1, note: 'again' }), 'Done.'], lost, {
      key,
      store: false,
    });
    await storeless.begin();
    expect([ids, storeless.ids]).toEqual([['a'], ['a']]);
  });
});
