// Journals as releases wrote them, each beside what that release read from it. They are never edited.

import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { memoryStore, readRun } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { call, mockClaude } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { tempDir } from '../stores/support.js';
import { json, results, setup, spy } from '../support/agents.js';
import { finishOpenRun, OPEN_WRITES, openAgent, openModel } from '../support/open-run.js';
import { carryOn } from '../support/stored-runs.js';
import { CARRIED_ON, expectShopToOpen } from './release-0.2.js';

const folder = new URL('../fixtures/journals/', import.meta.url);
const read = (name) => readFileSync(new URL(name, folder), 'utf8');

async function load(name) {
  const store = memoryStore();
  const writer = await store.open('r');
  await writer.append(read(`${name}.jsonl`).trimEnd().split('\n'));
  await writer.close();
  return store;
}

const inDoubt = (callId) => ({ pending: [{ callId, name: 'pay', input: { order: 2 }, reason: 'unknown_outcome' }] });
/** Where a release read its own journal wrongly, these put its reading right. */
const CORRECTIONS = {
  // Until a resume, it listed no write that a crash had cut off.
  '1-interrupted': () => inDoubt('started'),
  '2-shop-crash': () => inDoubt('pay_2'),
  // It gave a second `waiting` event for one call.
  '1-waiting': ({ events }) => ({ events: events.toSpliced(events.lastIndexOf('waiting'), 1) }),
};

test.each(readdirSync(folder).flatMap((name) => /(.*)\.jsonl$/.exec(name)?.[1] ?? []))(
  'the journal %s reads as it did',
  async (name) => {
    const run = await readRun(await load(name), 'r');
    const was = JSON.parse(read(`${name}.json`));
    const expected = { ...was, ...CORRECTIONS[name]?.(was) };
    expect({ ...run, events: run.events.map(({ type }) => type) }).toMatchObject(expected);
  },
);

test.each(Object.keys(CARRIED_ON))('the journal %s goes on with the requests that release 0.2 sent', async (name) => {
  expect(await carryOn(name, await load(name))).toEqual(CARRIED_ON[name]);
});

test('the runs and the budget in a folder of release 0.2 are listed, and carried on as it would have', async () => {
  const dir = tempDir();
  cpSync(new URL('../fixtures/stores/files-0.2', import.meta.url), dir, { recursive: true });
  await expectShopToOpen(fileStore(dir));
});

test('a completed run of format 1 remembers its inputs and keys, and takes a new task', async () => {
  const pay = spy('pay', { key: ({ order }) => order });
  const { run } = setup([{ type: 'tool_use', name: 'pay', input: { order: 1 } }, 'Done.'], {
    tools: [pay],
    store: await load('1-completed'),
  });
  const { content } = JSON.parse(read('1-completed.jsonl').split('\n')[1]);
  expect((await run(content, { id: 'r', inputId: 'm1' })).output).toBe('First done.');
  expect([(await run('Pay order 1.', { id: 'r' })).output, pay.calls]).toEqual(['Done.', []]);
});

test('a waiting run of format 1 goes on inside its sub-agent', async () => {
  const pay = spy('pay');
  const helper = setup(['Paid.'], { tools: [pay] }).agent.asTool({ name: 'helper', description: 'Helps.' });
  const { resume } = setup(['Done.'], { tools: [pay, helper], store: await load('1-waiting') });
  const outcome = await resume('r', {
    decisions: { inner: { type: 'result', value: 'R-1' }, outer: { type: 'approve' } },
  });
  expect([outcome.output, outcome.usage.turns, pay.calls]).toEqual(['Done.', 4, [{ order: 2 }]]);
});

test('an interrupted run of format 1 repeats no write', async () => {
  const pay = spy('pay');
  const { pending } = await setup([], { tools: [pay], store: await load('1-interrupted') }).resume('r');
  expect([pending, pay.calls]).toMatchObject([[{ callId: 'started', reason: 'unknown_outcome' }], []]);
});

test('a run of format 1 goes on to use every feature, behind an entry at which the first release stops', async () => {
  const [store, ledger, mock] = [await load('1-completed'), [], mockClaude(openModel)];
  const before = (await store.read('r')).entries;
  const agent = openAgent({ client: mock.client(), store, effect: (name) => ledger.push(name) });
  const { final } = await finishOpenRun(agent, 'r', () => ledger);
  expect([final.value, ledger, mock.rejected]).toEqual(['submitted', OPEN_WRITES, []]);
  const { entries } = await store.read('r');
  expect(entries.slice(0, before.length)).toEqual(before);
  expect(JSON.parse(entries[before.length])).toMatchObject({ type: 'upgrade', format: 3 });
});

test('an input of format 1 can be replaced, and the keys taken since stay taken', async () => {
  const pay = spy('pay', { key: ({ order }) => order });
  const { run, sent } = setup([call('pay', { order: 1 }), 'Done.'], { tools: [pay], store: await load('1-completed') });
  expect([(await run('Pay order 1.', { id: 'r', replaces: 'm1' })).output, pay.calls]).toEqual(['Done.', []]);
  expect(json(sent(0))).toMatch(/effects stand.*pay/);
  expect(json(sent(0))).not.toContain('Do the first task.');
});

test('a key that format 1 stored for an object stays taken, in whatever order its properties come', async () => {
  const pay = spy('pay', { key: ({ order }) => ({ line: 2, order }) });
  const { run } = setup([call('pay', { order: 1 }), call('pay', { order: 2 }), 'Done.'], {
    tools: [pay],
    store: await load('1-object-key'),
  });
  await run('Pay both.', { id: 'r' });
  expect(pay.calls).toEqual([{ order: 2 }]);
});

test('in format 1, a key that a person answered stays taken, and one that was denied is free', async () => {
  const pay = spy('pay', { key: ({ order }) => order });
  const { run, sent } = setup([call('pay', { order: 1 }), call('pay', { order: 2 }), 'Done.'], {
    tools: [pay],
    store: await load('1-decided-keys'),
  });
  await run('Pay both.', { id: 'r' });
  expect(pay.calls).toEqual([{ order: 2 }]);
  expect(results(sent(1))[0].content).toMatch(/^[^\n]*already did[^\n]*\nPaid at the counter\.$/);
});

test('a waiting run of format 2 takes its deferred result, and is carried on by the agent in charge', async () => {
  const [store, ledger] = [await load('2-deferred'), []];
  const agent = openAgent({ client: mockClaude(openModel).client(), store, effect: (name) => ledger.push(name) });
  const [{ callId }] = (await readRun(store, 'r')).deferred;
  const { final } = await agent.resume('r', { decisions: { [callId]: { type: 'result', value: 'Yes.' } } });
  expect([final.value, ledger]).toEqual(['submitted', ['refund', 'second note']]);
});
