import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { memoryStore } from 'stopwise';
import { call, mockClaude } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { setup, spy } from '../support/agents.js';
import { finishRichRun, richAgent, richModel } from '../support/rich-run.js';
import { trials } from '../support/sample.js';
import { expectSameFromCheckpoint, expectStoredCheckpointToHold, PADDING } from './checkpoints.js';

const fixture = (name) => readFileSync(new URL(`../fixtures/journals/${name}.jsonl`, import.meta.url), 'utf8');

test('a checkpoint at any entry, with the entries after it, gives the state of a full replay', async () => {
  const store = memoryStore();
  const client = mockClaude(richModel).client();
  const agent = richAgent({ client, store, effect() {} });
  await finishRichRun(agent, 'run', () => []);
  const chat = agent.with({ client: mockClaude(() => 'Yes.').client() });
  await chat.run('And then?', { id: 'run', inputId: 'a' });
  await chat.run('And after?', { id: 'run', inputId: 'b', replaces: 'a' });
  const old = ['1-completed', '1-waiting', '1-interrupted'].map((name) => fixture(name).trim().split('\n'));
  const { entries } = await store.read('run');

  const place = fc.noBias(fc.nat(10_000));
  const journal = fc.oneof(
    { weight: 3, arbitrary: fc.constant(entries) },
    { weight: 1, arbitrary: fc.constantFrom(...old) },
  );
  const property = fc.asyncProperty(journal, place, place, async (lines, one, other) => {
    const [cut, end] = [one, other].map((n) => 1 + (n % lines.length)).sort((a, b) => a - b);
    await expectSameFromCheckpoint('run', lines.slice(0, end), cut);
  });
  await fc.assert(property, { seed: 14, numRuns: trials(200) });
});

/** A chat whose every message is long enough to be worth a checkpoint, on a store that counts whole reads. */
function longChat(change = (checkpoint) => checkpoint) {
  const inner = memoryStore();
  const reads = [];
  const store = {
    ...inner,
    async open(id, options) {
      const writer = await inner.open(id, options);
      return { ...writer, checkpoint: writer.checkpoint && change(writer.checkpoint) };
    },
    read: (id, options) => reads.push(id) && inner.read(id, options),
  };
  let answers = 0;
  const { agent, sent } = setup(() => `Answer ${++answers}.`, { store });
  const say = (text, more) => agent.run(text, { id: 'run', inputId: text, metadata: PADDING, ...more });
  const said = () => sent().messages.flatMap(({ content }) => content.map(({ text }) => text));
  return { inner, reads, say, said };
}

test('the checkpoint that a task leaves equals a full replay, and spares the next task the journal', async () => {
  const { inner, reads, say, said } = longChat();
  for (const text of 'ABC') await say(text);
  expect(said()).toEqual(['A', 'Answer 1.', 'B', 'Answer 2.', 'C']);
  expect([(await say('C')).text, reads]).toEqual(['Answer 3.', []]);
  const saved = await inner.read('run', { fromCheckpoint: true });
  expect(saved.entries).toEqual([]);
  expect(await expectStoredCheckpointToHold(inner, 'run')).toBe(true);
});

test('an old inputId and an edit reach back past the checkpoint', async () => {
  const { say, said } = longChat();
  for (const text of 'ABC') await say(text);
  expect((await say('A')).text).toBe('Answer 1.');
  await say('D', { replaces: 'B' });
  await say('E');
  expect(said()).toEqual(['A', 'Answer 1.', 'D', 'Answer 4.', 'E']);
});

test.each([
  ['cut short', (text) => text.slice(0, -10)],
  ["another build's", (text) => `x${text.slice(1)}`],
  ["another run's", (text) => text.replace('"run"', '"ran"')],
])('a checkpoint that is %s gives way to the journal', async (_, change) => {
  const { reads, say, said } = longChat(change);
  for (const text of 'AB') await say(text);
  expect([said(), reads]).toEqual([['A', 'Answer 1.', 'B'], ['run']]);
});

test('over several checkpoints, each key is paid once and no call id is used twice', async () => {
  // Few enough that orders repeat, and among them the marks that end a name and a line.
  const unit = fc.constantFrom('a', 'b', '\n', '\0', '"', '\\', ' ', '😀', '\uffff');
  const orders = fc.array(fc.string({ unit, maxLength: 3 }), { minLength: 1, maxLength: 30, size: 'max' });
  const property = fc.asyncProperty(fc.array(orders, { minLength: 3, maxLength: 4 }), async (tasks) => {
    const store = memoryStore();
    const pay = spy('pay', { key: ({ order }) => order });
    const script = tasks.flatMap((task) => [task.map((order, n) => call('pay', { order }, { id: `c${n}` })), 'Done.']);
    const { run, of } = setup(script, { store, tools: [pay] });
    for (const _ of tasks) {
      expect((await run('Pay.', { id: 'run', metadata: PADDING })).status).toBe('completed');
      expect(await expectStoredCheckpointToHold(store, 'run')).toBe(true);
    }
    expect(pay.calls.map(({ order }) => order)).toEqual([...new Set(tasks.flat())]);
    expect(new Set(of('tool_result').map(({ callId }) => callId)).size).toBe(tasks.flat().length);
  });
  await fc.assert(property, { seed: 20, numRuns: trials(60) });
});
