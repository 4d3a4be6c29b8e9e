// What a new process makes of a call that an earlier one left, when its tools or its answers have changed meanwhile.
import { later, memoryStore, readRun, UnknownOutcome } from 'stopwise';
import { call } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { json, never, setup, spy } from '../support/agents.js';

const callOf = (name, id = name, input = {}) => call(name, input, { id });

/** A store with a run that was aborted while its one call, `a`, ran. */
async function interrupted(options) {
  const [store, controller] = [memoryStore(), new AbortController()];
  const a = spy('a', { ...options, run: () => controller.abort() ?? never() });
  await setup([callOf('a')], { tools: [a], store }).run('Go.', { id: 'r', signal: controller.signal });
  return store;
}

test.each([
  ['is now a write', { effect: 'write' }],
  ['no longer takes its input', { effect: 'idempotent', input: z.object({ id: z.string() }) }],
])('an interrupted idempotent call stays in doubt if its tool %s', async (_, options) => {
  const a = spy('a', options);
  const store = await interrupted({ effect: 'idempotent' });
  const { pending } = await setup([], { tools: [a], store }).resume('r');
  expect([pending, a.calls]).toMatchObject([[{ callId: 'a', reason: 'unknown_outcome' }], []]);
});

test.each([
  ['write', 'waiting', 0],
  ['read', 'completed', 1],
])('an interrupted read whose tool is now a %s with approval ends as %s', async (effect, status, runs) => {
  const a = spy('a', { effect, approval: true });
  const outcome = await setup(['Done.'], { tools: [a], store: await interrupted({ effect: 'read' }) }).resume('r');
  expect([outcome.status, a.calls.length]).toEqual([status, runs]);
});

test('each process asks its own approve and recover once', async () => {
  const asked = [];
  const a = spy('a', {
    approval: true,
    run: () => Promise.reject(new UnknownOutcome()),
    recover: () => (asked.push('recover') === 5 ? { type: 'result', value: 'Found.' } : undefined),
  });
  const approve = () => (asked.push('approve') === 2 ? true : undefined);
  const { run, resume } = setup([callOf('a'), 'Done.'], { tools: [a], approve, store: memoryStore() });
  const outcomes = [await run('Go.', { id: 'r' }), await resume('r'), await resume('r'), await resume('r')];
  expect(outcomes.map(({ status, pending }) => pending?.[0].reason ?? status)).toEqual([
    'approval',
    'unknown_outcome',
    'unknown_outcome',
    'completed',
  ]);
  expect([asked, a.calls.length]).toEqual([['approve', 'approve', 'recover', 'recover', 'recover'], 1]);
});

test('a call that was approved, but has not had its turn, can still be denied', async () => {
  const [a, b] = [spy('a', { approval: true }), spy('b', { approval: true })];
  const { run, resume } = setup([[callOf('a'), callOf('b')], 'Done.'], { tools: [a, b], store: memoryStore() });
  await run('Go.', { id: 'r' });
  const ignored = async (decisions) => (await resume('r', { decisions })).ignored;
  expect(await ignored({ b: { type: 'approve' } })).toBeUndefined();
  expect(await ignored({ b: { type: 'approve' } })).toEqual([{ callId: 'b', reason: 'too_late' }]);
  expect(await ignored({ b: { type: 'deny' } })).toBeUndefined();
  expect(await ignored({ b: { type: 'result', value: 'Done elsewhere.' } })).toEqual([
    { callId: 'b', reason: 'too_late' },
  ]);
  expect([await ignored({ a: { type: 'approve' } }), a.calls.length, b.calls.length]).toEqual([undefined, 1, 0]);
});

test('a call that waits for a key can be denied, and then does not share the result', async () => {
  const pay = spy('pay', { approval: true, parallel: true, key: () => 1 });
  const { run, resume, of } = setup([[callOf('pay', 'a'), callOf('pay', 'b')], 'Done.'], {
    tools: [pay],
    store: memoryStore(),
  });
  await run('Go.', { id: 'r' });
  await resume('r', { decisions: { b: { type: 'deny' }, a: { type: 'approve' } } });
  expect(of('tool_result').map(({ callId, isError }) => [callId, isError])).toEqual([
    ['b', true],
    ['a', false],
  ]);
});

test('no decision answers for a sub-agent that has begun', async () => {
  const pay = spy('pay', { approval: true });
  const helper = setup([callOf('pay')], { tools: [pay] }).agent.asTool({ name: 'helper', description: 'Helps.' });
  const { run, resume } = setup([callOf('helper', 'outer', { task: 'Pay.' })], {
    tools: [helper],
    store: memoryStore(),
  });
  await run('Go.', { id: 'r' });
  const outcome = await resume('r', { decisions: { outer: { type: 'result', value: 'Paid.' } } });
  expect([outcome.status, outcome.ignored]).toEqual(['waiting', [{ callId: 'outer', reason: 'not_waiting' }]]);
});

test.each([
  ['write', true],
  ['read', false],
])('after an edit, whether a deferred %s is listed as a write is %s', async (effect, listed) => {
  const tools = [spy('ask', { effect, run: () => later() })];
  const { run, sent } = setup([callOf('ask'), 'Done.'], { tools, store: memoryStore() });
  await run('Go.', { id: 'r', inputId: 'first' });
  await run('Stay.', { id: 'r', replaces: 'first' });
  expect(json(sent().messages).includes('ask {} -> no result yet')).toBe(listed);
});

test.each([
  ['starts twice', (start) => [start]],
  ['starts again after an interruption', (start) => [{ ...start, type: 'interrupt' }, start]],
  [
    'is approved once it has started',
    (start) => [
      { ...start, type: 'interrupt' },
      { ...start, type: 'approve' },
    ],
  ],
])('a journal in which a write %s is refused', async (_, after) => {
  const { entries } = await (await interrupted({ effect: 'write' })).read('r');
  const started = entries.slice(0, entries.findIndex((entry) => JSON.parse(entry).type === 'start') + 1);
  const store = memoryStore();
  const writer = await store.open('r');
  await writer.append([...started, ...after(JSON.parse(started.at(-1))).map(json)]);
  await writer.close();
  await expect(readRun(store, 'r')).rejects.toMatchObject({
    code: 'journal_damaged',
    message: expect.stringMatching(/the call a is/),
  });
});
