import { content, later, memoryStore, readRun, UnknownOutcome } from 'stopwise';
import { call, thinking } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { gate, image, json, never, results, setup, sleep, spy } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';

const CARD = '4242424242424242';
const mask = (value) => JSON.parse(json(value).replaceAll(CARD, '[card]'));
const hooks = {
  beforeInput: ({ input }) => (json(input).includes('forbidden') ? { reject: 'Not here.' } : { replace: mask(input) }),
  afterTool: ({ result }) => ({ replace: mask(result) }),
};

function guarded(script, options) {
  const store = memoryStore();
  const harness = setup(script, { store, hooks, ...options });
  const everything = async () => json([await store.read('r'), harness.events, harness.mock.requests]);
  return { ...harness, store, everything, say: (input = 'Go.') => harness.run(input, { id: 'r' }) };
}

describe('beforeInput', () => {
  test('replaces inputs and steers before they are stored or sent, and keeps steers in order', async () => {
    const slow = {
      async beforeInput(message) {
        if (message.input.includes?.('One')) await new Promise(setImmediate);
        return hooks.beforeInput(message);
      },
    };
    const { agent, sent, everything } = guarded(['Done.'], { hooks: slow });
    const handle = agent.start([{ type: 'text', text: `My card is ${CARD}.` }], { id: 'r' });
    const steers = [`One ${CARD}.`, 'A forbidden one.', 'Two.'].map((text) => handle.steer(text));
    expect([await Promise.all(steers), (await handle.outcome).status]).toEqual([[true, false, true], 'completed']);
    expect(json(sent().messages)).toMatch(/My card is \[card\].*One \[card\].*Two\./);
    expect(await everything()).not.toMatch(new RegExp(`${CARD}|forbidden`));
  });

  test('rejects an input, and leaves the conversation as it was, with a call still waiting', async () => {
    const pay = spy('pay', { approval: true });
    const { say, resume, store, everything } = guarded([call('pay', {}, { id: 'p' }), 'Paid.'], { tools: [pay] });
    const refusal = { status: 'refused', text: 'Not here.', stopDetails: null, usage: { turns: 0, usd: 0 } };
    expect([await say('A forbidden start.'), await store.read('r')]).toMatchObject([refusal, undefined]);
    const { messages, pending } = await say();
    expect(await say('A forbidden thing.')).toMatchObject({ ...refusal, messages });
    const run = await readRun(store, 'r');
    expect([run, run.events.at(-1)]).toMatchObject([
      { status: 'waiting', messages, pending },
      { type: 'input_rejected', reason: 'Not here.' },
    ]);
    expect([(await resume('r', { decisions: { p: { type: 'approve' } } })).output, pay.calls.length]).toEqual([
      'Paid.',
      1,
    ]);
    expect(await everything()).not.toContain('forbidden');
  });

  test.each([[() => JSON.parse('{')], [() => 'masked'], [() => ({ reject: true })], [() => ({ replace: ' ' })]])(
    'that throws, or answers in another shape, lets nothing through: %#',
    async (beforeInput) => {
      const { say, store, mock } = guarded([], { hooks: { beforeInput } });
      await expect(say()).rejects.toThrow();
      expect([await store.read('r'), mock.requests]).toEqual([undefined, []]);
    },
  );

  test('that hangs does not outlast an abort', async () => {
    const handle = guarded([], { hooks: { beforeInput: () => never(handle.abort()) } }).agent.start('Go.');
    expect((await handle.outcome).status).toBe('aborted');
  });
});

describe('afterTool', () => {
  test.each([
    ['text', () => CARD],
    ['a value', () => ({ card: CARD })],
    ['blocks with data', () => content([{ type: 'text', text: CARD }, image()], { data: { card: CARD } })],
    ['an error', () => Promise.reject(new Error(CARD))],
    ['the part that a cap would cut', () => `${'x'.repeat(69_890)}${CARD.repeat(4000)}`],
  ])('screens %s', async (_, run) => {
    const { say, everything, sent } = guarded([call('a'), 'Done.'], { tools: [spy('a', { run })] });
    await say();
    expect([(await everything()).includes('4242'), json(results(sent()))]).toEqual([
      false,
      expect.stringContaining('[card]'),
    ]);
  });

  test('screens what decisions, recover and late results bring', async () => {
    const tools = [
      spy('ask', { run: () => later() }),
      spy('pay', { run: () => Promise.reject(new UnknownOutcome()), recover: () => ({ type: 'result', value: CARD }) }),
    ];
    const { say, resume, everything, sent } = guarded(
      [[call('pay'), call('ask', {}, { id: 'a' }), call('ask', {}, { id: 'b' })], 'Waiting.', 'Done.'],
      { tools },
    );
    const decide = (id) => resume('r', { decisions: { [id]: { type: 'result', value: CARD } } });
    await say();
    await decide('a');
    await say('News?');
    await decide('b');
    await say('Now?');
    expect([(await everything()).includes(CARD), json(sent()).match(/\[card\]/g).length]).toEqual([false, 3]);
  });

  test('leaves data with a result that it does not change, and a failure a failure', async () => {
    const tools = [
      spy('a', { run: () => content('Fine.', { data: { rows: 3 } }) }),
      spy('b', { run: () => JSON.parse(`${CARD}{`) }),
    ];
    const { say, of, sent, store } = guarded([[call('a'), call('b')], 'Done.'], { tools });
    await say();
    expect(of('tool_result')).toMatchObject([{ content: 'Fine.', data: { rows: 3 } }, { isError: true }]);
    expect((await readRun(store, 'r')).events.find(({ type }) => type === 'tool_result').data).toEqual({ rows: 3 });
    expect(json(sent())).not.toContain('rows');
  });

  test("screens a final tool's value", async () => {
    const { say } = guarded([call('submit')], { tools: [spy('submit', { final: true, run: () => ({ card: CARD }) })] });
    expect((await say()).final.value).toEqual({ card: '[card]' });
  });

  test.each([[({ result }) => Promise.reject(new Error(result))], [({ result }) => result]])(
    'that fails withholds the result, says that the call ran, and keeps its key: %#',
    async (afterTool) => {
      const pay = spy('pay', { key: () => 1, run: () => content(CARD, { data: CARD, pin: 'card' }) });
      const { say, everything, sent, notices } = guarded([call('pay'), call('pay'), 'Done.'], {
        tools: [pay],
        hooks: { afterTool },
      });
      expect([(await say()).status, pay.calls.length, notices()]).toEqual(['completed', 1, ['result_withheld']]);
      expect([(await everything()).includes(CARD), results(sent(1))[0].content]).toEqual([
        false,
        expect.stringMatching(/ran.*withheld/),
      ]);
    },
  );

  test('that is cut off by an abort leaves no write in doubt', async () => {
    const entered = gate();
    const { agent, store } = guarded([call('pay')], {
      tools: [spy('pay', { run: () => CARD })],
      hooks: { afterTool: () => never(entered.open()) },
    });
    const handle = agent.start('Go.', { id: 'r' });
    await entered;
    handle.abort();
    expect(results(await handle.outcome)[0].content).toMatch(/withheld/);
    expect(json(await store.read('r'))).not.toContain(CARD);
  });
});

test("a parent's guards cover its sub-agents' tasks and results", async () => {
  const child = setup([call('a'), 'Found.'], { tools: [spy('a', { run: () => CARD })] });
  const helper = child.agent.asTool({
    name: 'helper',
    description: 'Helps.',
    input: z.object({ say: z.string() }),
    prompt: ({ say }) => `${say.toLowerCase()} ${CARD}`,
  });
  const { say, everything, sent, of } = guarded(
    [[call('helper', { say: 'Look' }), call('helper', { say: 'FORBIDDEN' }, { id: 'h' })], 'Done.'],
    { tools: [helper] },
  );
  await say();
  expect((await everything()) + json(child.mock.requests)).not.toContain(CARD);
  expect(results(sent())).toMatchObject([
    { content: 'Found.' },
    { is_error: true, content: expect.stringContaining('Not here.') },
  ]);
  expect(of('input_rejected')).toMatchObject([{ callId: 'h' }]);
});

describe('beforeFinish', () => {
  test('replaces the answer in the outcome, in the history and for good', async () => {
    const beforeFinish = ({ text }) => (text.includes(CARD) ? { replace: mask(text) } : undefined);
    const { say, resume, sent, store, of } = guarded([[thinking('Hm.'), `It is ${CARD}.`], 'Next.'], {
      hooks: { beforeFinish },
    });
    const outcome = await say();
    expect([outcome.text, outcome.output, (await readRun(store, 'r')).text, of('answer_replaced')[0].text]).toEqual(
      Array(4).fill('It is [card].'),
    );
    expect(await resume('r')).toEqual(outcome);
    await say('More.');
    expect(json([outcome, sent()])).not.toContain(CARD);
  });

  test('must replace structured output with something that passes the schema', async () => {
    const replacing = (replace) =>
      guarded(['{"n":1}'], { output: z.object({ n: z.number() }), hooks: { beforeFinish: () => ({ replace }) } });
    const { say, resume } = replacing('{"n":2}');
    expect([(await say()).output, (await resume('r')).output]).toEqual([{ n: 2 }, { n: 2 }]);
    await expect(replacing('No.').say()).rejects.toThrow(/fails the output schema/);
  });
});

test('a rejected input gives back the history that came with it', async () => {
  const hooks = { beforeInput: ({ input }) => (input === 'Bad.' ? { reject: 'No.' } : undefined) };
  const { run } = setup(['Hello.'], { hooks });
  const { messages } = await run('Hi.');
  expect(await run('Bad.', { history: messages })).toMatchObject({ status: 'refused', messages });
});

describe('a slow beforeInput', () => {
  test('does not make a steer miss its turn', async () => {
    skipWaits();
    const steers = [];
    const work = spy('work', { run: () => steers.push(handle.steer('Be brief.')) });
    const { agent, sent } = setup([call('work'), 'Done.'], { tools: [work], hooks: { beforeInput: () => sleep(500) } });
    const handle = agent.start('Go.');
    await handle.outcome;
    expect(await Promise.all(steers)).toEqual([true]);
    expect(json(sent(1))).toContain('Be brief.');
  });

  test.each([
    ['never answers', never],
    ['leaves too little time', () => sleep(700)],
  ])('counts against timeMs when it %s', async (_, beforeInput) => {
    skipWaits();
    const work = spy('work', { effect: 'read', run: () => sleep(700) });
    const { run } = setup([call('work'), 'Done.'], { tools: [work], hooks: { beforeInput }, limits: { timeMs: 1000 } });
    const since = Date.now();
    expect(await run()).toMatchObject({ status: 'limit', limit: 'timeMs' });
    expect(Date.now() - since).toBe(1000);
  });
});

test('beforeFinish can take the whole answer away, and the conversation goes on', async () => {
  const hooks = { beforeFinish: () => ({ replace: '' }), remind: () => 'Be kind.' };
  const { run, sent } = setup([[thinking('Hm.'), 'A secret.'], 'Another.'], { hooks, store: memoryStore() });
  expect(await run('One.', { id: 'r' })).toMatchObject({ status: 'completed', text: '' });
  expect((await run('Two.', { id: 'r' })).status).toBe('completed');
  expect(json(sent())).not.toContain('secret');
});
