// What the model keeps when its history is edited or distilled.
import { content, createAgent, handoff, later, memoryStore, readRun, UnknownOutcome } from 'stopwise';
import { call, reply, thinking } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { json, MODEL, results, setup, spy, unmarked } from '../support/agents.js';

function chat(script, options) {
  const store = memoryStore();
  const harness = setup(script, { store, ...options });
  return { ...harness, store, say: (input, inputId, replaces) => harness.run(input, { id: 'r', inputId, replaces }) };
}
const said = ({ messages }) => messages.map(({ content }) => content.map(({ text, type }) => text ?? type).join('+'));
const page = () => spy('page', { effect: 'read', run: ({ n }) => `${n}`.padEnd(4000, '.') });
const pages = (from, count) => Array.from({ length: count }, (_, n) => call('page', { n: from + n }));
const context = { window: 9000 };

describe('replaces', () => {
  test('goes back to just before that input, with the cache and thinking, and the journal only grows', async () => {
    const { say, sent, store, of } = chat([[thinking('Hm.'), 'One.'], 'Two.', 'Three.', 'Two again.'], {
      system: 'Be careful. '.repeat(800),
    });
    for (const id of ['a', 'b', 'c']) await say(id.toUpperCase(), id);
    const { entries } = await store.read('r');
    const outcome = await say('B2', 'b2', 'b');
    expect(said(sent())).toEqual(['A', 'thinking+One.', 'B2']);
    expect(outcome.usage.cacheReadTokens).toBeGreaterThanOrEqual(of('turn_end')[0].usage.cacheWriteTokens);
    expect((await store.read('r')).entries.slice(0, entries.length)).toEqual(entries);
    expect([(await readRun(store, 'r')).messages, of('rewind')]).toMatchObject([outcome.messages, [{ inputId: 'b' }]]);
    expect(await say('B2', 'b2', 'b')).toEqual(outcome);
  });

  test('goes from A to B and back to A, and keeps imported history', async () => {
    const { say, run, sent } = chat(['1', '2', '3', '4']);
    const history = [
      { role: 'user', content: [{ type: 'text', text: 'Old' }] },
      { role: 'assistant', content: [{ type: 'text', text: 'Ok' }] },
    ];
    await run('A', { id: 'r', inputId: 'v1', history });
    const outputs = [await say('B', 'v2', 'v1'), await say('A', 'v3', 'v2'), await say('A', 'v4', 'v1')].map(
      ({ output }) => output,
    );
    expect([outputs, said(sent(1)), said(sent())]).toEqual([
      ['2', '3', '4'],
      ['Old', 'Ok', 'B'],
      ['Old', 'Ok', 'A'],
    ]);
  });

  test('lists the writes made since, through a second edit too, and their keys stay taken', async () => {
    const refund = spy('refund', { key: ({ order }) => order, run: ({ order }) => `R-${order}` });
    const pay = (order) => call('refund', { order });
    const { say, sent } = chat([pay(1), 'Paid.', pay(2), 'Paid.', pay(2), 'Already.', 'Fine.'], { tools: [refund] });
    await say('First.', 'a');
    await say('Second.', 'b');
    await say('Second, edited.', 'b2', 'b');
    expect([refund.calls.length, results(sent())[0].content]).toEqual([2, expect.stringMatching(/already did.*\nR-2/)]);
    await say('Second, edited again.', 'b3', 'b2');
    expect(said(sent()).at(-1)).toMatch(/effects stand\.\]\n- refund \{"order":2\} -> R-2\+Second, edited again\.$/);
  });

  test('waits for an unknown outcome, and then lists it', async () => {
    const pay = spy('pay', { run: () => Promise.reject(new UnknownOutcome()) });
    const { say, resume, sent } = chat([call('pay', {}, { id: 'p' }), 'Done.'], { tools: [pay] });
    await say('Pay.', 'a');
    expect(await say('Do not pay.', 'a2', 'a')).toMatchObject({ status: 'waiting', pending: [{ callId: 'p' }] });
    await resume('r', { decisions: { p: { type: 'result', value: 'R-1' } } });
    expect(said(sent())).toEqual([expect.stringMatching(/pay \{\} -> R-1\+Do not pay\.$/)]);
  });

  test('closes the calls that were open at that input as they were closed then', async () => {
    const tools = [spy('ask', { run: () => later() }), spy('pay', { approval: true })];
    const { say, sent } = chat([[call('ask'), call('pay')], 'One.', 'Two.'], { tools });
    await say('Go.', 'a');
    await say('Wait.', 'b');
    await say('Stop.', 'b2', 'b');
    expect(unmarked(results(sent()))).toEqual(unmarked(results(sent(1))));
  });

  test('reaches back past a distillation and a hand-off', async () => {
    const { agent, mock, sent, store } = chat(['One.', call('over'), ...pages(0, 8), 'Two.', 'Again.'], { context });
    const to = createAgent({ client: mock.client(), model: MODEL, system: 'Second.', tools: [page()], context });
    const first = agent.with({ system: 'First.', tools: [handoff({ name: 'over', description: 'Hands over.', to })] });
    await first.run('A', { id: 'r' });
    await first.run('B', { id: 'r', inputId: 'b' });
    await first.run('B2', { id: 'r', replaces: 'b' });
    const { events, handoffs } = await readRun(store, 'r');
    expect(events.some(({ type }) => type === 'distilled')).toBe(true);
    expect([said(sent()), unmarked(sent().system), handoffs]).toEqual([
      ['A', 'One.', 'B2'],
      unmarked(sent(0).system),
      undefined,
    ]);
  });

  test('takes each session back to where it was, at any depth, and tells it of its writes', async () => {
    const notes = setup(() => 'Noted.', { context });
    const session = () => 'one';
    const clerk = notes.agent.asTool({ name: 'clerk', description: 'Notes.', session });
    const step = (task) => [[call('clerk', { task }), call('save', { n: task.length })], 'Done.'];
    const script = [...step('Keep.'), ...step('Retracted.'), call('clerk', { task: 'New.' }), ...pages(0, 8), 'Done.'];
    const coder = setup(script, { tools: [clerk, spy('save'), page()], context });
    const tools = [coder.agent.asTool({ name: 'coder', description: 'Codes.', session })];
    const ask = (task) => [call('coder', { task }), 'Done.'];
    const { say } = chat([...ask('Keep.'), ...ask('Retracted.'), ...ask('New.')], { tools });
    await say('A', 'a');
    await say('B', 'b');
    await say('B2', 'b2', 'b');
    expect(said(notes.sent())).toEqual(['Keep.', 'Noted.', 'New.']);
    expect(said(coder.sent(4)).at(-1)).toMatch(/effects stand\.\]\n- save \{"n":10\} -> save done\+New\.$/);
    // A summary copies earlier tasks from the state, so it would bring back one that had only left the history.
    for (const body of [coder.sent(4), coder.sent()])
      expect(json(body).match(/Keep\.|Retracted/g)).not.toContain('Retracted');
    expect(coder.mock.requests.filter(({ kind }) => kind === 'summary').length).toBeGreaterThan(0);
  });

  test('starts a session afresh if it began after that input', async () => {
    const coder = setup(() => 'Noted.');
    const tools = [coder.agent.asTool({ name: 'coder', description: 'Codes.', session: () => 'one' })];
    const { say } = chat(
      ['Retracted.', 'New.'].flatMap((task) => [call('coder', { task }), 'Done.']),
      { tools },
    );
    await say('A', 'a');
    await say('A2', 'a2', 'a');
    expect(said(coder.sent())).toEqual(['New.']);
  });

  test.each([
    ['an input that the run never had', 'b', 'typo', /no input "typo"/],
    ['itself', 'a', 'a', /cannot replace itself/],
  ])('refuses to replace %s', async (_, inputId, replaces, message) => {
    const { say, store } = chat(['One.']);
    await say('A', 'a');
    const before = await store.read('r');
    await expect(say('B', inputId, replaces)).rejects.toThrow(message);
    expect(await store.read('r')).toEqual(before);
  });
});

describe('a distillation', () => {
  const opening = ({ messages }) => said({ messages })[0];

  test('keeps the first task through many short corrections, once', async () => {
    const { say, sent, of } = chat([...Array(20).fill('Ok.'), ...pages(0, 16), 'Done.'], { tools: [page()], context });
    await say('Port the parser to Rust.');
    for (let n = 0; n < 20; n++) await say(`Correction ${n}.`);
    expect(of('distilled').length).toBeGreaterThan(1);
    expect(opening(sent())).toMatch(/^[^+]*\+Port the parser to Rust\.\+Correction.*Correction 18\..*Correction 19\./);
    expect(json(sent()).match(/Port the parser/g)).toHaveLength(1);
  });

  test('keeps the real task of a chat that opened with a greeting', async () => {
    const { say, sent } = chat([...Array(21).fill('Ok.'), ...pages(0, 16), 'Done.'], { tools: [page()], context });
    const task = 'Port the parser to Rust, and keep its errors. '.repeat(30);
    for (const input of ['Hello.', task, ...Array(20).fill('Not like that.')]) await say(input);
    expect(opening(sent())).toContain(`Hello.+${task}+Not like that.`);
  });

  test('does not bring back an input that drew a refusal', async () => {
    const { say, sent } = chat([reply([], { stop: 'refusal' }), ...pages(0, 8), 'Done.'], { tools: [page()], context });
    await say('Something refused.');
    await say('Something else.');
    expect(json(sent())).not.toContain('Something refused');
  });

  test('keeps the latest result under each pin word for word, and says when there is no room', async () => {
    const skill = spy('skill', {
      effect: 'read',
      run: ({ pin, text, times = 1 }) => content(text.repeat(times), { pin }),
    });
    const load = (pin, text, times) => call('skill', { pin, text, times });
    const script = [
      load('style', 'Old rules.'),
      load('style', 'New rules.'),
      load('huge', 'Too long. ', 440),
      ...pages(0, 16),
      'Done.',
    ];
    const { say, sent, notices } = chat(script, { tools: [page(), skill], context });
    await say('Go.');
    expect([json(sent()).match(/(Old|New) rules|Too long/g), notices().includes('pin_dropped')]).toEqual([
      ['New rules'],
      true,
    ]);
  });

  test('says what was done, and forbids nothing', async () => {
    const { say, sent } = chat([call('shell', { command: 'npm test' }), ...pages(0, 8), 'Done.'], {
      tools: [page(), spy('shell')],
      context,
    });
    await say('Go.');
    expect(opening(sent())).toContain('shell {"command":"npm test"} -> shell done');
    expect(opening(sent())).not.toMatch(/not repeat/i);
  });
});

test.each([
  ['limit', 'Again.', { limits: { usd: 0 } }],
  ['failed', [{ type: 'image', source: { type: 'base64', media_type: 'image/png', data: 'bm8=' } }], {}],
])('an edit that can only end as %s leaves the old answer, and stores nothing', async (status, input, options) => {
  const store = memoryStore();
  const { run } = setup(['The old answer.'], { store });
  await run('Go.', { id: 'r', inputId: '1' });
  const before = await store.read('r');
  expect((await run(input, { id: 'r', replaces: '1', ...options })).status).toBe(status);
  expect(await store.read('r')).toEqual(before);
});
