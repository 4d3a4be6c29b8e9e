// A view that starts from a later task, or is kept up to date, tells what a fresh reading of the whole run does.
import fc from 'fast-check';
import { later, memoryStore, readRun } from 'stopwise';
import { call } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { readView } from '../../src/view/read.js';
import { readStory } from '../../src/view/story.js';
import { setup, spy } from '../support/agents.js';
import { dying } from '../support/dying-store.js';

/** Each message names the tool that the model calls for it, if any. */
function chat(store = memoryStore()) {
  const tools = [
    spy('look', { effect: 'read' }),
    spy('pay'),
    spy('refund', { approval: true }),
    spy('ship', { run: () => later() }),
  ];
  const model = ({ body: { messages } }) => {
    const name = /^(look|pay|refund|ship) /.exec(messages.at(-1).content.at(-1).text ?? '')?.[1];
    return name ? call(name, {}) : 'Done.';
  };
  const harness = setup(model, { store, tools });
  return {
    ...harness,
    store,
    say: (text, inputId, replaces, waiting) => harness.run(text, { id: 'r', inputId, replaces, waiting }),
  };
}

const told = (tasks) =>
  tasks.map(({ number, inputId, undone, end, events }) => ({
    ...{ number, inputId, undone, end },
    events: events.filter(({ type }) => type !== 'late_result' && type !== 'decision').map(({ type }) => type),
  }));

const step = fc.record({
  tool: fc.constantFrom('none', 'look', 'pay', 'refund', 'ship'),
  edits: fc.option(fc.nat(), { nil: undefined, freq: 2 }),
  decides: fc.boolean(),
  waiting: fc.constantFrom('keep', 'decline'),
});

test('the latest tasks, and each update, agree with the whole run through edits, kept calls and late results', async () => {
  const property = fc.asyncProperty(fc.array(step, { minLength: 6, maxLength: 12 }), async (steps) => {
    const { say, resume, store } = chat();
    for (const id of ['a', 'b', 'c', 'd']) await say(`look ${id}`, id);
    const views = [await readView(store, 'r'), await readView(store, 'r', { last: 1 })];
    const heard = views.map(({ events }) => [...events]);
    expect(views[1].tasks[0].number).toBeGreaterThan(1);
    const ids = ['a', 'b', 'c', 'd'];
    for (const [n, { tool, edits, decides, waiting }] of steps.entries()) {
      await say(`${tool} ${n}`, `m${n}`, edits === undefined ? undefined : ids[edits % ids.length], waiting);
      ids.push(`m${n}`);
      const { pending, deferred, overdue } = await readRun(store, 'r');
      const decisions = Object.fromEntries([
        ...pending.map(({ callId }) => [callId, { type: 'approve' }]),
        ...[...deferred, ...overdue].map(({ callId }) => [callId, { type: 'result', value: 'Shipped.' }]),
      ]);
      if (decides) await resume('r', { decisions });
      for (const [i, view] of views.entries()) heard[i].push(...(await view.update()));
    }
    const whole = await readView(store, 'r');
    const kinds = (events) => events.map(({ type, at }) => [type, at]);
    expect(heard[0]).toEqual(whole.events);
    expect(kinds(heard[1])).toEqual(kinds(whole.events.slice(-heard[1].length)));
    for (const last of [1, 3]) {
      const { tasks, run } = await readView(store, 'r', { last });
      const shown = (all) => told(all.filter(({ undone }) => !undone).slice(-last));
      expect(shown(tasks)).toEqual(shown(whole.tasks));
      const standing = ({ status, pending, text }) => [status, pending.filter((call) => !call.laterMessages), text];
      expect(standing(run)).toEqual(standing(whole.run));
    }
  });
  await fc.assert(property, { seed: 20, numRuns: 8 });
});

test('the latest tasks of an old run are read without its early entries', async () => {
  const { say, store } = chat();
  for (let n = 1; n <= 40; n++) await say(`Message ${n}`, `m${n}`);
  let given = 0;
  const read = async (...args) => {
    const stored = await store.read(...args);
    given += stored.entries.length;
    return stored;
  };
  const { tasks } = await readView({ ...store, read }, 'r', { last: 2, before: ({ inputId }) => inputId === 'm39' });
  expect(tasks.map(({ number }) => number)).toEqual([37, 38, 39, 40]);
  expect(given).toBeLessThan((await store.read('r')).entries.length / 4);
});

test('each task has the history that it really began with', async () => {
  const { say, sent, store } = chat();
  const asked = [];
  for (const [id, replaces] of [['a'], ['b'], ['c', 'b'], ['d']]) {
    await say(id, id, replaces);
    asked.push(
      sent()
        .messages.slice(0, -1)
        .map(({ content }) => content[0].text),
    );
  }
  const { pasts, records } = await readStory(store, 'r', { pasts: true });
  expect([...pasts.values()].map(({ messages }) => messages.map(({ content }) => content[0].text))).toEqual(asked);
  const { entries } = await store.read('r');
  expect(records.map(({ start, text, usage }) => [JSON.parse(entries[start]).inputId, text, usage.turns])).toEqual(
    ['a', 'b', 'c', 'd'].map((id) => [id, 'Done.', 1]),
  );
});

test('wherever a crash falls, readRun and the story agree on which write is in doubt', async () => {
  const doubted = [];
  for (let survive = 2; survive < 10; survive++) {
    const store = memoryStore();
    await chat(dying(store, survive, true))
      .say('pay now')
      .catch(() => {});
    const [{ pending }, { calls }] = [await readRun(store, 'r'), await readStory(store, 'r')];
    const inDoubt = [...calls.values()].filter((each) => each.inDoubt).map(({ id }) => id);
    expect(pending.map(({ callId }) => callId)).toEqual(inDoubt);
    doubted.push(...inDoubt);
  }
  expect(doubted).toHaveLength(1);
});
