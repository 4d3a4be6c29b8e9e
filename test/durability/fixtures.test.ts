// Journals as releases wrote them, each beside what that release read from it. They are never edited.
import { readdirSync, readFileSync } from 'node:fs';
import { memoryStore, readRun } from 'stopwise';
import { expect, test } from 'vitest';
import { setup, spy } from '../support/agents.js';

const folder = new URL('../fixtures/journals/', import.meta.url);
const read = (name) => readFileSync(new URL(name, folder), 'utf8');

async function load(name) {
  const store = memoryStore();
  const writer = await store.open('r');
  await writer.append(read(`${name}.jsonl`).trimEnd().split('\n'));
  await writer.close();
  return store;
}

test.each(readdirSync(folder).flatMap((name) => /(.*)\.jsonl$/.exec(name)?.[1] ?? []))(
  'the journal %s reads as it did',
  async (name) => {
    const run = await readRun(await load(name), 'r');
    expect({ ...run, events: run.events.map(({ type }) => type) }).toMatchObject(JSON.parse(read(`${name}.json`)));
  },
);

test('a completed run of format 1 remembers its inputs and keys, and takes a new task', async () => {
  const pay = spy('pay', { key: ({ order }) => order });
  const { run } = setup([{ type: 'tool_use', name: 'pay', input: { order: 1 } }, 'Done.'], {
    tools: [pay],
    store: await load('1-completed'),
  });
  expect((await run('Do the first task.', { id: 'r', inputId: 'm1' })).output).toBe('First done.');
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
