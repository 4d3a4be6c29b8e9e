import { content, memoryStore } from 'stopwise';
import { call } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { json, results, setup, spy } from '../support/agents.js';

test('a final call that shares an earlier result has its value, and not its text', async () => {
  const submit = spy('submit', { final: true, key: () => 'once', run: () => ({ pull: 7 }) });
  const { run } = setup([call('submit'), call('submit')], { tools: [submit], store: memoryStore() });
  await run('Submit.', { id: 'r' });
  expect((await run('Again.', { id: 'r' })).final.value).toEqual({ pull: 7 });
  expect(submit.calls).toHaveLength(1);
});

test('a shared result is pinned, so it outlasts a distillation after an edit', async () => {
  const text = `The skill. ${'Step. '.repeat(100)}The last step.`;
  const skill = spy('skill', { key: () => 'once', run: () => content(text, { pin: 'skill' }) });
  const read = spy('read', { effect: 'read', run: () => 'word '.repeat(2000) });
  const reads = Array.from({ length: 8 }, (_, page) => call('read', { page }));
  const { run, sent, of } = setup([call('skill'), 'Loaded.', call('skill'), ...reads, 'Done.'], {
    tools: [skill, read],
    store: memoryStore(),
    modelInfo: { window: 20_000 },
    params: { max_tokens: 1000 },
  });
  await run('Load it.', { id: 'r', inputId: '1' });
  await run('Load it, and read.', { id: 'r', replaces: '1' });
  expect(of('distilled')).not.toEqual([]);
  expect(json(sent())).toContain(text);
});

describe('a call that finds its key taken', () => {
  const input = { type: 'object', properties: { order: { type: 'number' }, cents: { type: 'number' } } };
  const others = Array.from({ length: 15 }, (_, i) => call('refund', { order: i + 2, cents: 1 }));

  test.each([
    ['a recent call', [], memoryStore()],
    ['an old call', others, memoryStore()],
    ['an old call, with no store', others, undefined],
  ])('by %s gets its result, or an error that names its input', async (_, between, store) => {
    const refund = spy('refund', { input, key: ({ order }) => order, run: ({ order }) => `Receipt ${order}.` });
    const again = [500, 4000].map((cents) => call('refund', { order: 1, cents }));
    const { run, sent } = setup([[call('refund', { order: 1, cents: 500 }), ...between], again, 'Done.'], {
      tools: [refund],
      store,
    });
    expect((await run()).failedCalls).toBe(1);
    expect(refund.calls.filter(({ order }) => order === 1)).toEqual([{ order: 1, cents: 500 }]);
    const [same, other] = results(sent());
    expect([same.is_error, same.content]).toEqual([undefined, expect.stringContaining('Receipt 1.')]);
    expect([other.is_error, other.content]).toEqual([true, expect.stringContaining('"cents":500')]);
  });
});
