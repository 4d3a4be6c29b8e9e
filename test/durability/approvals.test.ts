import { checkHistory, memoryStore, readRun } from 'stopwise';
import { call } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { json, never, results, setup, spy } from '../support/agents.js';

const approve = { type: 'approve' };

function shop(calls, options = {}) {
  const log = [];
  const run = (name) => (input) => `${name} ${log.push(`${name}${input.cents ?? ''}`)}`;
  const input = z.object({ cents: z.number() });
  const tools = [
    spy('note', { run: run('note') }),
    spy('refund', { input, approval: ({ cents }) => cents > 50, run: run('refund') }),
  ];
  const store = memoryStore();
  const harness = setup([calls, 'Done.', 'Done again.'], { tools, store, ...options });
  return {
    ...harness,
    log,
    store,
    begin: () => harness.run('Go.', { id: 'r' }),
    decide: (decisions) => harness.resume('r', { decisions }),
  };
}
const refund = (id, cents) => call('refund', { cents }, { id });

test('the calls ahead of a waiting one run once, and those behind it keep their order', async () => {
  const { begin, decide, log, mock, store } = shop([refund('a', 1), refund('b', 60), call('note'), refund('c', 70)]);
  const outcome = await begin();
  expect(outcome.pending).toEqual([
    { callId: 'b', name: 'refund', input: { cents: 60 }, reason: 'approval', since: expect.any(Number) },
    { callId: 'c', name: 'refund', input: { cents: 70 }, reason: 'approval', since: expect.any(Number) },
  ]);
  expect(checkHistory(outcome.messages)).toEqual([]);
  expect(await readRun(store, 'r')).toMatchObject({ status: 'waiting', pending: outcome.pending });
  expect(await decide({ c: approve })).toMatchObject({ status: 'waiting', pending: [{ callId: 'b' }] });
  expect([log, mock.requests.length]).toEqual([['refund1'], 1]);
  expect((await decide({ b: approve })).status).toBe('completed');
  expect(log).toEqual(['refund1', 'refund60', 'note', 'refund70']);
});

describe.each(['resume', 'approve'])('a decision through %s', (way) => {
  test.each([
    [
      { type: 'approve', input: { cents: 55 } },
      ['refund55'],
      undefined,
      /edited the input to: \{"cents":55\}\]\nrefund 1/,
    ],
    [{ type: 'approve', input: { cents: 'all' } }, [], true, /edited[\s\S]*not valid/],
    [{ type: 'deny', reason: 'Too much.' }, [], true, /denied.*Too much\./],
    [{ type: 'result', value: { by: 'hand' } }, [], undefined, /^\{"by":"hand"\}$/],
    [{ type: 'not_run' }, [], true, /did not take effect/],
  ])('%j', async (decision, ran, isError, told) => {
    const { begin, decide, log, sent } = shop(
      refund('a', 60),
      way === 'approve' ? { approve: () => decision, store: undefined } : {},
    );
    const first = await begin();
    expect((way === 'approve' ? first : await decide({ a: decision })).status).toBe('completed');
    const [{ is_error, content }] = results(sent());
    expect([log, is_error, content]).toEqual([ran, isError, expect.stringMatching(told)]);
    expect(sent().messages[1].content[0].input).toEqual({ cents: 60 });
  });
});

test.each([
  [true, 1],
  [false, 0],
  [undefined, 0],
])('approve answering %s, with no store, runs the call %i times', async (answer, runs) => {
  const { begin, log } = shop(refund('a', 60), { approve: async () => answer, store: undefined });
  expect([(await begin()).status, log.length]).toEqual(['completed', runs]);
});

test('a decision that comes twice or late changes nothing', async () => {
  const { begin, decide, log, mock, store } = shop([refund('a', 60), refund('b', 70)]);
  await begin();
  await decide({ b: { type: 'approve', input: { cents: 71 } } });
  await decide({ b: { type: 'approve', input: { cents: 999 } } });
  const outcome = await decide({ a: approve });
  const { entries } = await store.read('r');
  for (const late of [approve, { type: 'deny' }, { type: 'not_run' }])
    expect(await decide({ a: late })).toEqual({ ...outcome, ignored: [{ callId: 'a', reason: 'too_late' }] });
  expect([log, mock.requests.length, (await store.read('r')).entries]).toEqual([['refund60', 'refund71'], 2, entries]);
});

test.each([{ typo: approve }, { a: { type: 'yes' } }, { a: true }])(
  'the decisions %j are refused, and the run still waits',
  async (decisions) => {
    const { begin, decide, store } = shop(refund('a', 60));
    await begin();
    const before = await store.read('r');
    await expect(decide(decisions)).rejects.toMatchObject({ code: 'invalid_option' });
    expect(await store.read('r')).toEqual(before);
  },
);

test('a new input declines what has not started, and a late approval does not revive it', async () => {
  const { begin, run, decide, log, sent } = shop([refund('a', 60), call('note')]);
  await begin();
  expect(await run('Never mind.', { id: 'r' })).toMatchObject({ status: 'completed', usage: { turns: 1 } });
  expect(json(sent().messages.at(-1))).toMatch(/declined.*declined.*Never mind\./);
  await decide({ a: approve });
  expect(log).toEqual([]);
});

test('a call stays held when the agent that resumes it would not have asked', async () => {
  const { begin, agent } = shop(refund('a', 60));
  await begin();
  const lax = spy('refund');
  expect([(await agent.with({ tools: [lax] }).resume('r')).status, lax.calls]).toEqual(['waiting', []]);
});

test('a predicate that throws runs nothing', async () => {
  const t = spy('t', { approval: () => JSON.parse('{') });
  const { run, sent } = setup([call('t'), 'Done.'], { tools: [t], store: memoryStore() });
  await run();
  expect([t.calls, results(sent())[0].is_error]).toEqual([[], true]);
});

test('an abort returns while approve hangs, and the call can be decided later', async () => {
  const controller = new AbortController();
  const { run, decide, log } = shop(refund('a', 60), { approve: () => never(controller.abort()) });
  expect((await run('Go.', { id: 'r', signal: controller.signal })).status).toBe('aborted');
  expect([(await decide({ a: approve })).status, log]).toEqual(['completed', ['refund60']]);
});
