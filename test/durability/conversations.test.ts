import { memoryStore, readRun } from 'stopwise';
import { call, httpError, reply, text, thinking } from 'stopwise/testing';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { gate, json, never, setup, spy } from '../support/agents.js';

const stored = (script, options) => {
  const store = options?.store ?? memoryStore();
  return { store, ...setup(script, { store, ...options }) };
};

test('a stored id continues its conversation, and each task has its own usage', async () => {
  const { run, sent } = stored([[thinking('Hm.'), text('One.')], 'Two.']);
  await run('First.', { id: 'r' });
  expect(await run('Second.', { id: 'r' })).toMatchObject({ output: 'Two.', usage: { turns: 1 } });
  expect(json(sent().messages)).toMatch(/First\..*Hm\..*One\..*Second\./);
  await expect(run('Third.', { id: 'r', history: [{ role: 'user', content: 'Hi' }] })).rejects.toThrow(
    /history opens a new conversation/,
  );
});

test('an input that comes twice, or late, gets its own outcome and no request', async () => {
  const { run, mock } = stored([httpError(403), 'One.', 'Two.']);
  const first = () => run('First.', { id: 'r', inputId: 'm1' });
  expect((await first()).status).toBe('failed');
  const outcome = await first();
  await run('Second.', { id: 'r', inputId: 'm2' });
  expect(await first()).toEqual(outcome);
  expect([outcome.output, outcome.messages.length, mock.requests.length]).toEqual(['One.', 2, 3]);
});

test.each([['{"when":"2026-01-01"}'], [reply('Cut', { stop: 'max_tokens' })], [reply([], { stop: 'refusal' })]])(
  'resume gives a finished outcome again: %#',
  async (step) => {
    const { run, resume, mock } = stored([step], {
      output: z.object({ when: z.string().transform((s) => new Date(s)) }),
    });
    const outcome = await run('Go.', { id: 'r' });
    expect([await resume('r'), mock.requests.length]).toEqual([outcome, 1]);
  },
);

test.each([[[httpError(529), httpError(529)]], [[reply([]), reply([])]], [[reply('Hm', { stop: 'novel' })]]])(
  'resume carries on after a failure, with counts reset: %#',
  async (steps) => {
    const { run, resume } = stored([...steps, ...steps.slice(steps[0].status ? 1 : 9), 'Done.'], {
      retry: { attempts: 2 },
    });
    expect([(await run('Go.', { id: 'r' })).status, (await resume('r')).status]).toEqual(['failed', 'completed']);
  },
);

test.each([
  ['anthropic', ['setup_changed'], ['Old.', 'New.']],
  ['foundry', ['setup_changed'], ['Old.', 'New.']],
])(
  'resuming on %s with another system prompt and tools says so, and sends only valid thinking',
  async (platform, notices, thoughts) => {
    const { run, agent, sent } = stored([[thinking('Old.'), call('a')], [thinking('New.'), call('b')], 'Done.'], {
      tools: [spy('a')],
      system: 'One.',
      platform,
      limits: { turns: 1 },
    });
    await run('Go.', { id: 'r' });
    const codes = [];
    const changed = agent.with({ tools: [spy('b')], system: 'Two.' });
    const outcome = await changed.resume('r', {
      adopt: true,
      limits: { turns: 9 },
      onEvent: ({ code }) => code && codes.push(code),
    });
    expect([outcome.status, codes]).toEqual(['completed', notices]);
    expect(json(sent()).match(/Old\.|New\./g)).toEqual(thoughts);
  },
);

test('a held run is busy, reads as running, and is free again once it ends', async () => {
  const [entered, leave] = [gate(), gate()];
  const { run, resume, store } = stored([call('a'), 'Done.'], {
    tools: [spy('a', { run: () => entered.open() ?? leave })],
  });
  const running = run('Go.', { id: 'r' });
  await entered;
  await expect(resume('r')).rejects.toMatchObject({ code: 'run_busy' });
  await expect(run('More.', { id: 'r' })).rejects.toMatchObject({ code: 'run_busy' });
  expect((await readRun(store, 'r')).status).toBe('running');
  leave.open();
  expect(await running).toEqual(await resume('r'));
});

test('readRun gives metadata, usage and timed events, and deps are never stored', async () => {
  const { run, store } = stored([httpError(529), call('a'), 'Done.'], { tools: [spy('a')] });
  const began = Date.now();
  const { messages, usage } = await run('Go.', { id: 'r', metadata: { user: 7 }, deps: { password: 'hunter2' } });
  const read = await readRun(store, 'r');
  expect(read).toMatchObject({
    id: 'r',
    status: 'completed',
    metadata: { user: 7 },
    task: 'Go.',
    text: 'Done.',
    messages,
    usage,
    pending: [],
  });
  expect(read.events.map(({ type }) => type).join(' ')).toBe(
    'input turn_start failure retry turn_start tool_call turn_end tool_start tool_result turn_start turn_end end',
  );
  expect(read.events.every(({ at }) => at >= began && at <= read.updatedAt)).toBe(true);
  expect(json(await store.read('r'))).not.toContain('hunter2');
  await expect(readRun(store, 'other')).rejects.toMatchObject({ code: 'run_not_found' });
});

describe('a broken store', () => {
  test('that hangs does not outlast an abort for long', async () => {
    const store = { open: async () => ({ entries: [], append: never, close: never }) };
    vi.useFakeTimers();
    onTestFinished(() => vi.useRealTimers());
    const handle = stored([], { store }).agent.start('Go.');
    handle.abort();
    await vi.advanceTimersByTimeAsync(11_000);
    await expect(handle.outcome).rejects.toMatchObject({ code: 'store_failed' });
  });

  test('stops the run before its next effect', async () => {
    const inner = memoryStore();
    const full = (writer) => (entries) =>
      entries.some((entry) => entry.includes('"start"')) ? Promise.reject(new Error('ENOSPC')) : writer.append(entries);
    const store = { ...inner, open: (id) => inner.open(id).then((writer) => ({ ...writer, append: full(writer) })) };
    const pay = spy('pay');
    await expect(stored([call('pay')], { tools: [pay], store }).run('Go.', { id: 'r' })).rejects.toMatchObject({
      code: 'store_failed',
      cause: { message: 'ENOSPC' },
    });
    expect([pay.calls, (await readRun(inner, 'r')).status]).toEqual([[], 'interrupted']);
  });

  test.each([
    ['journal_too_new', (entries) => entries.with(0, entries[0].replace('"format":3', '"format":4'))],
    ['journal_damaged', (entries) => entries.with(3, '{"type":')],
    ['journal_damaged', (entries) => entries.with(3, '{"type":"novel","at":1}')],
    ['journal_damaged', (entries) => entries.filter((entry) => !entry.includes('"reply"'))],
    ['journal_damaged', (entries) => entries.slice(1)],
  ])('gives %s, and is left as it is: %#', async (code, damage) => {
    const { run, resume, store } = stored([call('a'), 'Done.'], { tools: [spy('a')] });
    await run('Go.', { id: 'r' });
    const entries = damage((await store.read('r')).entries);
    const writer = await store.open('bad');
    await writer.append(entries);
    await writer.close();
    for (const open of [() => resume('bad'), () => run('More.', { id: 'bad' }), () => readRun(store, 'bad')])
      await expect(open()).rejects.toMatchObject({ code });
    expect(await store.read('bad')).toEqual({ entries, held: false });
  });
});

describe('steering', () => {
  test.each(['turn_start', 'text', 'tool_call', 'tool_result', 'turn_end'])(
    'at every %s reaches the model',
    async (when) => {
      const { agent, sent } = stored(
        ({ body }) => (body.messages.length < 3 ? [thinking('Hm.'), text('On it.'), call('a')] : 'Done.'),
        { tools: [spy('a')] },
      );
      const sends = [];
      const handle = agent.start('Go.', {
        onEvent: ({ type }) =>
          type === when && sends.length < 3 && sends.push(Promise.resolve().then(() => handle.steer(`Steer ${n++}.`))),
      });
      let n = 0;
      expect((await handle.outcome).status).toBe('completed');
      const accepted = (await Promise.all(sends)).filter(Boolean).length;
      expect([accepted > 0, json(sent()).match(/Steer \d/g).length]).toEqual([true, accepted]);
    },
  );

  test('reaches a model that was about to finish', async () => {
    const beforeFinish = ({ text }) => void (text === 'Done.' && handle.steer('One more thing.'));
    const handle = stored(['Done.', 'That too.'], { hooks: { beforeFinish } }).agent.start('Go.');
    expect(await handle.outcome).toMatchObject({ output: 'That too.' });
    expect(await handle.steer('Too late.')).toBe(false);
  });

  test('survives a wait, and is sent once for each id', async () => {
    const { agent, run, sent } = stored([call('a', {}, { id: 'c' }), 'Done.'], {
      tools: [spy('a', { approval: true })],
    });
    await run('Go.', { id: 'r' });
    for (const decisions of [{}, { c: { type: 'approve' } }]) {
      const handle = agent.start({ resume: 'r' }, { decisions });
      expect(await handle.steer('Be quick.', 's1')).toBe(true);
      await handle.outcome;
    }
    expect(json(sent()).match(/Be quick/g)).toHaveLength(1);
  });
});
