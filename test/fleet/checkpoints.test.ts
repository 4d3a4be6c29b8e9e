import { memoryStore, readRun } from 'stopwise';
import { call, rawCall } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { launch } from '../../src/agent.js';
import { gate, never, results, setup, spy } from '../support/agents.js';
import { expectStoredCheckpointToHold, PADDING } from './checkpoints.js';

/** A store whose writers have had some methods replaced. */
function withWriter(inner, replace) {
  const open = (id, options) => inner.open(id, options).then((writer) => ({ ...writer, ...replace(writer) }));
  return { ...inner, open };
}

test('no checkpoint holds what a failed append left out of the journal', async () => {
  const inner = memoryStore();
  const store = withWriter(inner, (writer) => ({
    append: (lines, listing) =>
      lines.join().includes('Paid.') ? Promise.reject(new Error('full')) : writer.append(lines, listing),
  }));
  const pay = spy('pay', { run: () => 'Paid.' });
  const { agent } = setup([call('pay'), 'Done.'], { store, tools: [pay] });
  await expect(agent.run('Go.', { id: 'run', metadata: PADDING })).rejects.toMatchObject({ code: 'store_failed' });
  expect((await inner.read('run', { fromCheckpoint: true })).checkpoint).toBeUndefined();
  const outcome = await agent.with({ store: inner }).resume('run');
  expect(outcome).toMatchObject({ status: 'waiting', pending: [{ reason: 'unknown_outcome' }] });
  expect((await readRun(inner, 'run')).status).toBe('waiting');
});

test('no checkpoint holds the abort with which a worker hands a run over', async () => {
  const store = memoryStore();
  const asked = gate();
  const { agent } = setup([() => asked.open() ?? never()], { store });
  const run = launch(agent, { input: 'Go.' }, { id: 'run', metadata: PADDING }, {});
  await asked;
  run.handOver();
  await run.outcome;
  expect((await store.read('run', { fromCheckpoint: true })).checkpoint).toBeUndefined();
});

test('a property named __proto__ survives a checkpoint, as a property', async () => {
  const store = memoryStore();
  const input = '{"body":{"__proto__":{"admin":true}}}';
  const { run, sent } = setup([rawCall('post', input), 'Done.', 'Yes.'], { store, tools: [spy('post')] });
  await run('Go.', { id: 'run', metadata: { PADDING, ...JSON.parse(input) } });
  expect(await expectStoredCheckpointToHold(store, 'run')).toBe(true);
  await run('More.', { id: 'run' });
  expect(JSON.stringify(sent().messages[1].content[0].input)).toBe(input);
});

test('old keys and ids of any shape survive a checkpoint, which leaves their results to the journal', async () => {
  const store = memoryStore();
  const orders = ['a\nb', '"', '', ...Array.from({ length: 12 }, (_, n) => `${n}`)];
  const pay = spy('pay', { key: ({ order }) => order, run: ({ order }) => `Paid ${order}.` });
  const calls = orders.map((order) => call('pay', { order }));
  const { run, sent } = setup([calls, 'Done.', call('pay', { order: 'a\nb' }), 'Yes.'], { store, tools: [pay] });
  await run('Go.', { id: 'run', inputId: '"one\n', metadata: PADDING });
  expect(await expectStoredCheckpointToHold(store, 'run')).toBe(true);
  await run('Again.', { id: 'run' });
  expect([pay.calls.length, results(sent())[0].content]).toEqual([15, expect.stringContaining('Paid a\nb.')]);
});

test('a checkpoint that cannot be saved is a notice, and the task stands', async () => {
  const store = withWriter(memoryStore(), () => ({ saveCheckpoint: () => Promise.reject(new Error('full')) }));
  const { run, notices } = setup(['Done.'], { store });
  expect([(await run('Go.', { metadata: PADDING })).status, notices()]).toEqual(['completed', ['store_failed']]);
});
