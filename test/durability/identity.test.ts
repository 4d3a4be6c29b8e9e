import { memoryStore, readRun } from 'stopwise';
import { call } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { setup, spy } from '../support/agents.js';

const wrong = { code: 'wrong_agent' };

async function begun(options) {
  const store = memoryStore();
  const harness = setup([call('post'), 'One.', 'Two.'], {
    system: 'Book.',
    tools: [spy('post')],
    store,
    limits: { turns: 1 },
    ...options,
  });
  await harness.run('Go.', { id: 'r' });
  return { store, as: (changes) => harness.agent.with({ limits: {}, ...changes }) };
}

test.each(['support', undefined])("a named agent's run is refused to %s, unless it is adopted", async (name) => {
  const { store, as } = await begun({ name: 'books' });
  const before = await store.read('r');
  await expect(as({ name }).resume('r')).rejects.toMatchObject(wrong);
  await expect(as({ name }).run('Hi.', { id: 'r' })).rejects.toMatchObject(wrong);
  expect(await store.read('r')).toEqual(before);
  expect((await as({ name }).resume('r', { adopt: true })).output).toBe('One.');
  expect((await as({ name }).run('Hi.', { id: 'r' })).output).toBe('Two.');
});

test.each([
  [{ system: 'Help.', tools: [spy('refund')] }, 'wrong_agent'],
  [{ system: 'Help.' }, 'completed'],
  [{ tools: [spy('refund')] }, 'completed'],
  [{ name: 'books' }, 'completed'],
])('with no name, a resume needs the prompt or a tool in common: %#', async (changes, expected) => {
  const { as } = await begun();
  expect(
    await as(changes)
      .resume('r')
      .then(
        ({ status }) => status,
        ({ code }) => code,
      ),
  ).toBe(expected);
});

test('later metadata is merged into the first', async () => {
  const store = memoryStore();
  const { run } = setup(['One.', 'Two.'], { store });
  await run('Hi.', { id: 'r', metadata: { shop: 1, customer: { id: 7 } } });
  await run('I am Ada.', { id: 'r', metadata: { customer: { name: 'Ada' } } });
  expect((await readRun(store, 'r')).metadata).toEqual({ shop: 1, customer: { id: 7, name: 'Ada' } });
});

describe.each(['the latest', 'an earlier'])('%s inputId with other content', (which) => {
  async function sent(hooks) {
    const { run } = setup(['100', 'Later.'], { store: memoryStore(), hooks });
    const send = (text) => run(text, { id: 'r', inputId: 'invoice' });
    await send('Total 100.');
    if (which === 'an earlier') await run('More.', { id: 'r' });
    return send;
  }

  test('is a conflict', async () => {
    await expect((await sent())('Total 999.')).rejects.toMatchObject({ code: 'input_conflict' });
  });

  test('is compared as the guards leave it, and is then only a notice', async () => {
    const send = await sent({ beforeInput: ({ input }) => ({ replace: input.replace(/\d+/, '#') }) });
    expect(await send('Total 999.')).toMatchObject({ output: '100', notices: [] });
    expect(await send('Sum 999.')).toMatchObject({ output: '100', notices: [{ code: 'input_differs' }] });
  });
});
