import { content, createAgent, handoff, later, memoryStore } from 'stopwise';
import { call, reply } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { json, MODEL, results, setup, spy } from '../support/agents.js';
import { dying } from '../support/dying-store.js';

const NEEDLE = 'ERROR disk quota exceeded on shard 7731';
const filler = (chars) => 'INFO request served in 12 ms\n'.repeat(chars / 29);
const logOf = (chars, middle = NEEDLE) => `${filler(chars / 2)}${middle}\n${filler(chars / 2)}`;
const readLog = (text = logOf(20_000)) => spy('read_log', { effect: 'read', run: () => text });
const recall = (query, more = {}) => call('recall', { query, ...more });
const context = { recall: true, maxResultChars: 2000 };
const lastResult = ({ sent }) => results(sent())[0].content;

describe('a result that the cap cut', () => {
  test('is searched for one error in 5 MB, at the price of a few lines', async () => {
    const script = [call('read_log'), recall('error'), 'Found.'];
    const t = setup(script, { tools: [readLog(logOf(5_000_000))], context: { recall: true } });
    const outcome = await t.run();
    expect(json(t.sent(1))).not.toContain(NEEDLE);
    expect(lastResult(t)).toContain(NEEDLE);
    expect(lastResult(t).length).toBeLessThan(1000);
    expect(outcome.usage.usd).toBeCloseTo(t.mock.bill.usd, 9);
  });

  test.each(['ERROR', 'error', 'errors', 'ERROR|FATAL', 'why did it fail? Find the error'])(
    'gives the one error for %j, though every line has a word like it',
    async (query) => {
      const tools = [readLog(logOf(200_000).replaceAll(' ms', (_, at) => ` ms, errors=${at % 13}`))];
      const t = setup([call('read_log'), recall(query), 'Found.'], { tools, context });
      await t.run();
      expect(lastResult(t)).toContain(NEEDLE);
    },
  );

  test('names its source, and can be read whole, page by page', async () => {
    const text = Array.from({ length: 900 }, (_, n) => `${n}🙂`).join('');
    let read = '';
    const t = setup(
      ({ body }) => {
        if (body.messages.length === 1) return call('read_log', {}, { id: 'log' });
        const [, end = 0, page = ''] = /^\[Source log.*? to (\d+) of \d+\]\n(.*)/s.exec(results(body)[0].content) ?? [];
        read += page;
        return Number(end) === text.length ? 'Read.' : recall('', { source: 'log', offset: Number(end) });
      },
      { tools: [readLog(text)], context },
    );
    await t.run();
    expect(results(t.sent(1))[0].content).toContain('use recall with source log');
    expect(read).toBe(text);
  });

  test.each([
    ['an error', () => Promise.reject(new Error(logOf(20_000)))],
    ['blocks', () => content([{ type: 'text', text: logOf(20_000) }])],
    ['one line of JSON', () => ({ lines: logOf(20_000).split('\n') })],
  ])('is searched when it is %s', async (_, run) => {
    const t = setup([call('read_log'), recall('quota shard'), 'Found.'], {
      tools: [spy('read_log', { run })],
      context,
    });
    await t.run();
    expect(lastResult(t)).toContain(NEEDLE);
  });

  test('is searched when it came late, in a later task', async () => {
    const tools = [spy('build', { run: () => later() })];
    const script = [call('build', {}, { id: 'b' }), 'Waiting.', recall('error'), 'Found.'];
    const t = setup(script, { tools, context, store: memoryStore() });
    await t.run('Build.', { id: 'chat' });
    await t.run('Any news?', { id: 'chat' });
    await t.resume('chat', { decisions: { b: { type: 'result', value: logOf(20_000) } } });
    await t.run('What failed?', { id: 'chat' });
    expect(lastResult(t)).toContain(NEEDLE);
  });

  test('is searched after a crash at any entry', async () => {
    const script = ({ body }) =>
      [call('read_log'), recall('error', { source: 'made-up' }), 'Found.'][(body.messages.length - 1) / 2];
    const whole = memoryStore();
    await setup(script, { tools: [readLog()], context, store: whole }).run('Go.', { id: 'job' });
    for (let survive = 2; survive < (await whole.read('job')).entries.length; survive++) {
      const store = memoryStore();
      const { agent } = setup(script, { tools: [readLog()], context, store });
      await expect(agent.with({ store: dying(store, survive) }).run('Go.', { id: 'job' })).rejects.toThrow('crash');
      const { messages } = await agent.resume('job');
      expect(json(messages).split(NEEDLE)).toHaveLength(2);
    }
  });

  test('stays out of the checkpoint that a chat reopens from, and is still found', async () => {
    const store = memoryStore();
    const script = [call('read_log'), 'Read.', recall('error'), 'Found.'];
    const t = setup(script, { tools: [readLog(logOf(500_000))], context, store });
    await t.run('Go.', { id: 'chat' });
    const { checkpoint, entries } = await store.read('chat', { fromCheckpoint: true });
    expect(checkpoint.length + json(entries).length).toBeLessThan(20_000);
    await t.run('What failed?', { id: 'chat' });
    expect(lastResult(t)).toContain(NEEDLE);
  });

  test('is not stored with recall turned off', async () => {
    const store = memoryStore();
    const t = setup([call('read_log'), 'Done.'], { tools: [readLog()], context: { ...context, recall: false }, store });
    await t.run('Go.', { id: 'job' });
    expect(json(await store.read('job'))).not.toContain(NEEDLE);
  });

  test('takes a pattern as plain words, so none can hang the process', async () => {
    const script = [call('read_log'), recall('(a+)+$ [z'), 'Done.'];
    const t = setup(script, { tools: [readLog(`${'a'.repeat(50_000)}! (a+)+$ [z ${'b'.repeat(50_000)}`)], context });
    await t.run();
    expect(lastResult(t)).toContain('! (a+)+$ [z b');
  });
});

describe('after a distillation', () => {
  /** Learns a fact, reads until it has been summarised away, and then plays `last`. */
  function forgetful(last, { learn = [call('page', { fact: true })], ...options } = {}) {
    const page = spy('page', {
      effect: 'read',
      run: ({ fact, n }) => (fact ? 'The gate code is 44Z7.' : `${n} ${filler(6000)}`),
    });
    const [first, rest] = [[...learn], [...last]];
    let n = 0;
    const script = ({ body }) =>
      first.shift() ??
      (json(body.messages).includes('replaced by this summary') ? rest.shift() : call('page', { n: n++ }));
    return setup(script, { tools: [page], context: { recall: true, window: 16_000 }, ...options });
  }

  test('a fact that the summary dropped is found by another process', async () => {
    const store = memoryStore();
    const first = forgetful(['Done.'], { store });
    await first.run('Read on.', { id: 'chat' });
    expect(json(first.sent())).not.toContain('44Z7');
    const second = setup([recall('gate codes'), '44Z7.'], { context: { recall: true }, store });
    await second.run('What was the code?', { id: 'chat' });
    expect(lastResult(second)).toMatch(/the result of page.*\nThe gate code is 44Z7/);
  });

  test('a fact is found when it was the API that forced the distillation', async () => {
    const options = { context: { recall: true, count: 'never' }, mock: { window: 16_000 }, rejects: true };
    const t = forgetful([recall('gate code'), '44Z7.'], options);
    await t.run();
    expect(t.mock.rejected[0].rejection).toContain('too long');
    expect(lastResult(t).match(/44Z7/g)).toHaveLength(1);
  });

  test('an answer that beforeFinish replaced is not', async () => {
    const hooks = { beforeFinish: ({ text }) => ({ replace: text.replace('44Z7', '####') }) };
    const t = forgetful([recall('gate code'), 'No.'], {
      learn: ['The gate code is 44Z7.'],
      hooks,
      store: memoryStore(),
    });
    await t.run('Tell me.', { id: 'chat' });
    await t.run('Read on.', { id: 'chat' });
    expect(lastResult(t)).toContain('The gate code is ####');
    expect(lastResult(t)).not.toContain('44Z7');
  });

  test('words that the guard of a hand-off’s target replaced are not', async () => {
    const hooks = { beforeInput: ({ input }) => ({ replace: JSON.parse(json(input).replace('9911', '####')) }) };
    const t = forgetful([recall('card'), 'No.'], { learn: [call('over'), 'Noted.'], hooks });
    const tools = [handoff({ name: 'over', description: 'Hands over.', to: t.agent })];
    const first = createAgent({ client: t.mock.client(), model: MODEL, tools, store: memoryStore() });
    await first.run('My card is 9911.', { id: 'chat' });
    await first.run('Read on.', { id: 'chat' });
    expect([json(t.sent()).includes('"name":"recall","input"'), json(t.sent()).includes('9911')]).toEqual([
      true,
      false,
    ]);
  });

  test('a branch that an edit abandoned is not', async () => {
    const store = memoryStore();
    await forgetful(['Done.'], { store }).run('Read on.', { id: 'chat', inputId: 'one' });
    const edit = setup([recall('gate code'), 'No.'], { context: { recall: true }, store });
    await edit.run('Start again.', { id: 'chat', replaces: 'one' });
    expect(lastResult(edit)).toContain('nothing to recall');
  });
});

test.each([
  ['replaced', ({ result }) => ({ replace: result.replace('7731', '####') }), 'shard ####'],
  ['withheld', ({ name }) => (name === 'recall' ? undefined : Promise.reject(new Error('No'))), 'nothing to recall'],
])('text that afterTool %s is neither stored nor recalled', async (_, afterTool, expected) => {
  const store = memoryStore();
  const t = setup([call('read_log'), recall('error'), 'Done.'], {
    tools: [readLog()],
    context,
    hooks: { afterTool },
    store,
  });
  await t.run('Go.', { id: 'job' });
  expect(lastResult(t)).toContain(expected);
  expect(json(await store.read('job'))).not.toContain('shard 7731');
});

test('a result that was withdrawn after a refusal is not recalled', async () => {
  const script = [call('read_log'), reply([], { stop: 'refusal' }), recall('error'), 'Done.'];
  const t = setup(script, { tools: [readLog()], context, store: memoryStore() });
  await t.run('Go.', { id: 'chat' });
  await t.run('Try again.', { id: 'chat' });
  expect(lastResult(t)).toContain('nothing to recall');
});

test('a sub-agent recalls its own session, and it and its parent nothing of each other', async () => {
  const child = setup([call('read_log'), 'Read.', recall('error'), 'Found.'], { tools: [readLog()], context });
  const helper = child.agent.asTool({ name: 'helper', description: 'Helps.', session: () => 'one' });
  const delegate = call('helper', { task: 'Look.' });
  const parent = setup([call('read_log'), delegate, delegate, recall('error'), 'Done.'], {
    tools: [helper, readLog(logOf(20_000, 'ERROR of the parent'))],
    context,
  });
  await parent.run();
  const errors = (t) => lastResult(t).match(/ERROR.*/g);
  expect([errors(child), errors(parent)]).toEqual([[NEEDLE], ['ERROR of the parent']]);
});

test('a tool of the same name is refused when the agent is made', () => {
  expect(() => setup([], { tools: [spy('recall')], context })).toThrow('context.recall adds a tool named recall');
});

test('a search that names a source looks in no other', async () => {
  const tool = spy('read_log', { effect: 'read', run: ({ host }) => logOf(20_000, `ERROR on ${host}`) });
  const reads = ['web', 'db'].map((host) => call('read_log', { host }, { id: host }));
  const t = setup([reads, recall('error', { source: 'web' }), 'Found.'], { tools: [tool], context });
  await t.run();
  expect(lastResult(t).match(/ERROR on \w+/g)).toEqual(['ERROR on web']);
});
