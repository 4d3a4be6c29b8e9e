import { getEventListeners } from 'node:events';
import { checkHistory, memoryStore } from 'stopwise';
import { broken, call, httpError, mockClaude, reply, text, thinking } from 'stopwise/testing';
import { beforeEach, describe, expect, test } from 'vitest';
import { gate, json, never, results, setup, sleep, spy, tokensOf } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';

/** A model that calls `a` for ever, differently each time, and answers when it may not. */
const busy = ({ body }) =>
  body.tool_choice?.type === 'none' ? 'My best answer.' : call('a', { n: body.messages.length });

describe('turns', () => {
  test('stop at 50 by default, with every call answered', async () => {
    const { run, mock } = setup(busy, { tools: [spy('a')] });
    const outcome = await run();
    expect(outcome).toMatchObject({ status: 'limit', limit: 'turns', usage: { turns: 50 } });
    expect([mock.requests.length, results(outcome)[0].content]).toEqual([50, 'a done']);
  });

  test('of zero allow nothing, and of Infinity everything', async () => {
    const none = setup([], { limits: { turns: 0 } });
    expect([(await none.run()).limit, none.mock.requests]).toEqual(['turns', []]);
    const all = setup((request) => (request.body.messages.length > 110 ? 'Done.' : busy(request)), {
      tools: [spy('a')],
      store: memoryStore(),
    });
    expect((await all.run('Go.', { limits: { turns: Infinity } })).status).toBe('completed');
  });

  test('carry over a resume, which goes on only under a higher limit', async () => {
    const { run, resume, mock } = setup([busy, busy, 'Done.'], { tools: [spy('a')], store: memoryStore() });
    await run('Go.', { id: 'r', limits: { turns: 2 } });
    expect([(await resume('r')).limit, mock.requests.length]).toEqual(['turns', 2]);
    expect(await resume('r', { limits: { turns: 3 } })).toMatchObject({
      status: 'completed',
      usage: { turns: 3, ...mock.bill },
    });
  });
});

describe('wrapUp', () => {
  test('that has ended is undone by a higher limit: the model is told to go on, and may call tools', async () => {
    const a = spy('a');
    const { run, resume, sent } = setup([call('a', { n: 1 }), 'My best.', call('a', { n: 2 }), 'Done.'], {
      tools: [a],
      store: memoryStore(),
      limits: { turns: 2, wrapUp: true },
    });
    expect((await run('Go.', { id: 'r' })).status).toBe('limit');
    expect([(await resume('r', { limits: { turns: 9 } })).output, a.calls.length]).toEqual(['Done.', 2]);
    expect(json(sent().messages).match(/There is room to go on/g)).toHaveLength(1);
  });

  test('that was aborted is called off by a higher limit, and the model is told', async () => {
    const { agent, resume, sent } = setup([busy, broken('My best answer.', 'stall'), 'Finished.'], {
      tools: [spy('a')],
      limits: { turns: 2, wrapUp: true },
      store: memoryStore(),
    });
    const handle = agent.start('Go.', { id: 'r', onEvent: ({ type }) => type === 'text' && handle.abort() });
    await handle.outcome;
    expect((await resume('r', { limits: { turns: 9 } })).status).toBe('completed');
    expect(json(sent().messages.at(-1))).toMatch(/last turn.*room to go on/);
  });

  test('spends the last turn on an answer, keeping the tools, and can still be resumed', async () => {
    const { run, resume, sent } = setup([busy, busy, busy, 'Finished.'], {
      tools: [spy('a')],
      limits: { turns: 3, wrapUp: true },
      store: memoryStore(),
    });
    expect(await run('Go.', { id: 'r' })).toMatchObject({
      status: 'limit',
      limit: 'turns',
      text: 'My best answer.',
      usage: { turns: 3 },
    });
    expect(sent()).toMatchObject({ tool_choice: { type: 'none' }, tools: [{ name: 'a' }] });
    expect(await resume('r', { limits: { turns: 9 } })).toMatchObject({ status: 'completed', output: 'Finished.' });
    expect(sent().tool_choice).toBeUndefined();
  });

  test.each([
    ['tokens', 20_000],
    ['usd', 0.05],
    ['taskTokens', 5000],
  ])('leaves room for an answer under %s', async (limit, value) => {
    const { run } = setup(busy, {
      tools: [spy('a', { run: () => 'x'.repeat(800) })],
      limits: { [limit]: value, wrapUp: true },
    });
    expect(await run()).toMatchObject({ status: 'limit', limit, text: 'My best answer.' });
  });
});

describe('repeats', () => {
  test('warn the model, then stop', async () => {
    const a = spy('a');
    const { run, sent, notices } = setup(() => call('a', { n: 1 }), { tools: [a] });
    expect(await run()).toMatchObject({ status: 'limit', limit: 'repeats' });
    expect([a.calls.length, notices()]).toEqual([5, ['repeating']]);
    expect(sent().messages.at(-1).content.at(-1).text).toMatch(/same calls/);
  });

  test.each([
    ['a changing result', { run: () => Math.random() }],
    ['a tool that polls', { polls: true }],
  ])('do not count %s', async (_, options) => {
    expect((await setup(() => call('a'), { tools: [spy('a', options)], limits: { turns: 12 } }).run()).limit).toBe(
      'turns',
    );
  });

  test('end in an answer with wrapUp', async () => {
    const script = ({ body }) => (body.tool_choice ? 'Stuck.' : call('nothing'));
    expect(await setup(script, { tools: [spy('a')], limits: { wrapUp: true } }).run()).toMatchObject({
      limit: 'repeats',
      text: 'Stuck.',
    });
  });
});

describe('an abort', () => {
  test('returns though a tool ignores it, and answers each call truthfully', async () => {
    const started = gate();
    const tools = [spy('done'), spy('hangs', { run: () => never(started.open()) }), spy('later')];
    const { agent, run, mock } = setup([[call('done'), call('hangs'), call('later')], 'Next.'], { tools });
    const handle = agent.start('Go.');
    await started;
    handle.abort();
    const outcome = await handle.outcome;
    expect(outcome).toMatchObject({ status: 'aborted', usage: mock.bill });
    expect(results(outcome).map(({ content }) => content)).toEqual([
      'done done',
      expect.stringMatching(/unknown.*may have happened/),
      expect.stringMatching(/not started/),
    ]);
    expect(checkHistory(outcome.messages)).toEqual([]);
    expect((await run('And now?', { history: outcome.messages })).status).toBe('completed');
    expect(tools[2].calls).toEqual([]);
  });

  test('in mid-stream keeps the usage, and nothing of the turn', async () => {
    const handle = setup([broken(text('word '.repeat(200)), 'stall')]).agent.start('Go.');
    for await (const { type } of handle) if (type === 'text') handle.abort();
    const { status, usage, messages } = await handle.outcome;
    expect([status, messages.length]).toEqual(['aborted', 1]);
    expect(Math.min(usage.inputTokens, usage.outputTokens, usage.usd)).toBeGreaterThan(0);
  });

  test('before the start sends nothing', async () => {
    const { run, mock } = setup([]);
    expect(await run('Go.', { signal: AbortSignal.abort() })).toMatchObject({
      status: 'aborted',
      usage: { turns: 0, usd: 0 },
    });
    expect(mock.requests).toEqual([]);
  });

  test('listener is not left on a signal that outlives many runs', async () => {
    const { signal } = new AbortController();
    let most = 0;
    const a = spy('a', { run: () => (most = Math.max(most, getEventListeners(signal, 'abort').length)) });
    const { run } = setup(busy, { tools: [a], limits: { turns: 15 } });
    for (let i = 0; i < 3; i++) await run('Go.', { signal });
    expect([most, getEventListeners(signal, 'abort')]).toEqual([1, []]);
  });
});

describe('timeMs', () => {
  beforeEach(skipWaits);

  test.each([
    ['a tool', { tools: [spy('a', { run: never })] }],
    ['beforeRequest', { hooks: { beforeRequest: never } }],
    ['aroundTool', { hooks: { aroundTool: never } }],
    ['beforeFinish', { hooks: { beforeFinish: never } }],
    ['an approval predicate', { tools: [spy('a', { approval: never })], store: memoryStore() }],
  ])('holds while %s hangs', async (_, options) => {
    const outcome = await setup([call('a'), 'Done.'], { tools: [spy('a')], limits: { timeMs: 100 }, ...options }).run();
    expect(outcome).toMatchObject({ status: 'limit', limit: 'timeMs' });
    expect(checkHistory(outcome.messages)).toEqual([]);
  });

  test('counts neither a wait in the store nor one on approve', async () => {
    const approve = async ({ input }) => (input.n === 2 ? sleep(700).then(() => true) : undefined);
    const script = [call('a', { n: 1 }, { id: 'c' }), call('a', { n: 2 }), 'Done.'];
    const { run, resume } = setup(script, {
      tools: [spy('a', { approval: true })],
      approve,
      limits: { timeMs: 600 },
      store: memoryStore(),
    });
    expect((await run('Go.', { id: 'r' })).status).toBe('waiting');
    await sleep(700);
    expect((await resume('r', { decisions: { c: { type: 'approve' } } })).status).toBe('completed');
  });

  test('stays spent across a resume', async () => {
    const { run, resume, mock } = setup([broken('Hi', 'stall'), 'Done.'], {
      limits: { timeMs: 200 },
      store: memoryStore(),
    });
    await run('Go.', { id: 'r' });
    expect([(await resume('r')).limit, mock.requests.length]).toEqual(['timeMs', 1]);
    expect((await resume('r', { limits: { timeMs: 60_000 } })).status).toBe('completed');
  });
});

describe('tokens and dollars', () => {
  test('lower max_tokens, and an answer cut by that is a limit that a resume completes', async () => {
    const { run, resume, mock } = setup(['word '.repeat(2000), 'In full.'], {
      limits: { tokens: 500 },
      store: memoryStore(),
    });
    expect(await run('Go.', { id: 'r' })).toMatchObject({
      status: 'limit',
      limit: 'tokens',
      text: expect.stringMatching(/^word /),
    });
    expect(tokensOf(mock.bill)).toBeLessThanOrEqual(500);
    expect(await resume('r', { limits: { tokens: 9000 } })).toMatchObject({ status: 'completed', output: 'In full.' });
  });

  test('send no request that has no room above its thinking budget', async () => {
    const params = { thinking: { type: 'enabled', budget_tokens: 2000 } };
    const { run, mock } = setup([[thinking('Hm'), text('Hi')]], {
      model: 'claude-haiku-4-5',
      params,
      limits: { tokens: 2000 },
    });
    expect([(await run()).limit, mock.requests]).toEqual(['tokens', []]);
  });

  test.each([
    ['tokens', 60_000, tokensOf],
    ['usd', 0.05, ({ usd }) => usd],
  ])('let a run of small turns use most of its %s', async (limit, value, measure) => {
    const { run, mock } = setup(busy, {
      tools: [spy('a', { run: () => 'x'.repeat(200) })],
      limits: { [limit]: value, turns: 1000 },
    });
    expect((await run()).limit).toBe(limit);
    expect(measure(mock.bill) / value).toBeGreaterThan(0.7);
    expect(measure(mock.bill) / value).toBeLessThanOrEqual(1);
  });

  test('are not ended by one count that found the API busy', async () => {
    const mock = mockClaude(['Done.']);
    let counts = 0;
    const fetch = (url, init) =>
      String(url).includes('count') && counts++ === 0 ? Response.json({}, { status: 529 }) : mock.fetch(url, init);
    const { run } = setup([], { client: mock.client().withOptions({ fetch }), limits: { tokens: 12_000 } });
    expect((await run('word '.repeat(8000))).status).toBe('completed');
  });

  test('count a large prompt rather than refuse one that fits', async () => {
    const { run, mock } = setup(['Done.'], { limits: { tokens: 12_000 } });
    expect([(await run('word '.repeat(8000))).status, mock.counts.length]).toEqual(['completed', 1]);
  });

  test.each([
    [
      'cache reads and both lifetimes',
      {},
      {
        input_tokens: 1000,
        output_tokens: 100,
        cache_read_input_tokens: 10_000,
        cache_creation_input_tokens: 3000,
        cache_creation: { ephemeral_5m_input_tokens: 1000, ephemeral_1h_input_tokens: 2000 },
      },
      0.0145,
    ],
    ['web searches', {}, { input_tokens: 0, output_tokens: 0, server_tool_use: { web_search_requests: 3 } }, 0.03],
    [
      'iterations, each at its model',
      {},
      {
        input_tokens: 1000,
        output_tokens: 0,
        iterations: [
          { type: 'compaction', input_tokens: 50_000, output_tokens: 1000 },
          { type: 'advisor_message', model: 'claude-opus-5-6', input_tokens: 1000, output_tokens: 0 },
          { type: 'message', input_tokens: 1000, output_tokens: 0 },
        ],
      },
      0.116,
    ],
    ['a long prompt on Haiku 5.5', { model: 'claude-haiku-5-5' }, { input_tokens: 120_000, output_tokens: 0 }, 0.06],
    ['US-only inference', { params: { inference_geo: 'us' } }, { input_tokens: 1000, output_tokens: 0 }, 0.0022],
    [
      'modelInfo',
      { model: 'mine', modelInfo: { prices: { input: 7, output: 1, cacheRead: 2 } } },
      { input_tokens: 1000, output_tokens: 1000, cache_read_input_tokens: 1000 },
      0.01,
    ],
  ])('price %s', async (_, options, usage, usd) => {
    expect((await setup([reply('Hi', { usage })], options).run()).usage.usd).toBeCloseTo(usd, 9);
  });

  test('an unknown price is left out, never zero', async () => {
    const { run, notices } = setup(['Hi'], { model: 'my-deployment' });
    expect([Object.keys((await run()).usage).includes('usd'), notices()]).toEqual([false, ['unknown_model']]);
    await expect(run('Hi', { limits: { usd: 1 } })).rejects.toMatchObject({ code: 'unknown_price' });
  });
});

describe('taskTokens', () => {
  const tools = [spy('a', { run: () => 'x'.repeat(8000) })];

  test('count output and results, not resent history, and are sent with remaining only after a distillation', async () => {
    const { run, mock, of } = setup(busy, { tools, limits: { taskTokens: 40_000 }, context: { window: 30_000 } });
    const { limit, usage } = await run();
    expect([limit, of('distilled').length > 0]).toEqual(['taskTokens', true]);
    expect(usage.turns).toBeGreaterThanOrEqual(18);
    expect(usage.turns).toBeLessThanOrEqual(20);
    const first = mock.requests.findIndex(({ kind }) => kind === 'summary');
    const budgets = mock.requests.map(({ body }) => body.output_config.task_budget);
    expect(new Set(budgets.slice(0, first + 1).map(json))).toEqual(new Set(['{"type":"tokens","total":40000}']));
    expect(budgets[first + 1].remaining).toBeLessThan(20_000);
    expect(budgets[first + 2]).toEqual(budgets[first + 1]);
  });

  test.each([
    ['under the minimum', 'claude-sonnet-5-6', 5000],
    ['on a model without the feature', 'claude-sonnet-5', 20_000],
  ])('hold %s, unsent', async (_, model, taskTokens) => {
    const { run, mock } = setup(busy, { model, tools, limits: { taskTokens } });
    expect((await run()).limit).toBe('taskTokens');
    expect([mock.requests[0].body.output_config, mock.requests[0].betas]).toEqual([undefined, []]);
  });

  test('are left unsent once the API rejects them', async () => {
    const { run, sent } = setup([httpError(400, { message: 'This model does not support task budgets.' }), 'Done.'], {
      limits: { taskTokens: 50_000 },
    });
    expect([(await run()).status, sent().output_config]).toEqual(['completed', undefined]);
  });
});
