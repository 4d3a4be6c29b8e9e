import { memoryStore, readRun } from 'stopwise';
import { call, httpError, reply } from 'stopwise/testing';
import { beforeEach, describe, expect, test } from 'vitest';
import { json, spy, tokensOf } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';
import { cached, expectSum, MINUTE, minutes, words, work, worker } from './support.js';

beforeEach(() => skipWaits());

/** The threshold is 30,000 tokens, and each page adds 2,000 to the 5,000 of the prompt. */
const context = { window: 40_000 };
const pages = (count) => Array.from({ length: count }, () => work(0, 2000));
const SUMMARY = 'Done: the pages were read. '.repeat(10).trim();
const answer = { type: 'object', properties: { text: { type: 'string' } } };
const total = { type: 'object', properties: { total: { type: 'number' } } };
const strict = worker({
  strict: true,
  input: {
    type: 'object',
    properties: { takes: { type: 'number' }, tokens: { type: 'number' }, serial: { type: 'number' } },
  },
});
const search = { type: 'web_search_20250305', name: 'web_search' };
const execution = { type: 'code_execution_20260120', name: 'code_execution' };
const forced = { model: 'claude-sonnet-4-6', params: { tool_choice: { type: 'any' } } };
const readShares = ({ of }) =>
  of('summary').map(({ usage }) =>
    Math.round(usage.cacheReadTokens / (usage.cacheReadTokens + usage.inputTokens + usage.cacheWriteTokens)),
  );

describe('a summary', () => {
  test.each([
    ['a server tool', { tools: [worker(), search] }, SUMMARY, 'Done.'],
    ['an output format, as a call', { output: total }, call('work', { summary: SUMMARY }), '{}'],
    ['an output format, as JSON', { output: answer, tools: [strict] }, json({ text: SUMMARY }), '{}'],
    [
      'a forced tool',
      { ...forced, tools: [worker(), spy('end', { final: true })] },
      call('work', { summary: SUMMARY }),
      call('end'),
    ],
  ])('reads the cache beside %s', async (_, options, summary, last) => {
    const made = cached([...pages(14), last], { context, mock: { summary }, ...options });
    expect((await made.run()).status).toBe('completed');
    expect([readShares(made), made.of('distilled'), made.notices()]).toMatchObject([
      [1],
      [{ summary: SUMMARY, by: 'model' }],
      [],
    ]);
    expect(made.of('tool_result').filter(({ name }) => name === 'work')).toHaveLength(14);
  });

  test('is asked for again without the format, if the model only answers its task', async () => {
    const summary = ({ body }) => (body.output_config?.format ? '{"total":3}' : SUMMARY);
    const made = cached([...pages(14), '{}'], { context, output: total, mock: { summary } });
    expectSum([await made.run()], made.mock.bill);
    expect([readShares(made), made.of('distilled')[0].summary]).toEqual([[1, 0], SUMMARY]);
  });

  test('in a call that was cut short is not used', async () => {
    const cut = reply(call('work', { summary: 'Half of it' }), { stop: 'max_tokens' });
    const summary = ({ body }) => (body.output_config?.format ? cut : SUMMARY);
    const made = cached([...pages(14), '{}'], { context, output: total, mock: { summary } });
    await made.run();
    expect(made.of('distilled').map(({ summary }) => summary)).not.toContain('Half of it');
    expect(made.of('distilled')).toHaveLength(1);
  });

  test('that drops the output format keeps the effort', async () => {
    const params = { output_config: { effort: 'low' } };
    const made = cached([...pages(14), '{}'], { context, output: total, tools: [strict], params });
    await made.run();
    expect(made.summaries().map(({ body }) => body.output_config)).toEqual([{ effort: 'low' }]);
  });

  test.each([
    ['no text fits the format', { output: total, tools: [strict] }],
    ['the server could run code', { tools: [worker(), execution] }],
  ])('gives up the cache, and writes none, where %s', async (_, options) => {
    const made = cached([...pages(14), '{}'], { context, ...options });
    await made.run();
    expect(made.of('summary')).toMatchObject([{ usage: { cacheReadTokens: 0, cacheWriteTokens: 0 } }]);
  });
});

describe('a last turn', () => {
  test('reads the cache', async () => {
    const { run, of } = cached([...pages(3), 'My best.'], { limits: { turns: 4, wrapUp: true } });
    expect(await run()).toMatchObject({ limit: 'turns', text: 'My best.' });
    expect(of('turn_end')[3].usage.cacheReadTokens).toBeGreaterThan(9000);
  });

  test.each([
    [{ repeats: 3 }, 'My best.'],
    [{ turns: 2 }, 'One more.'],
  ])('that calls a tool runs none, and is asked again with no tools if %j allows', async (limits, text) => {
    const tool = spy('look', { effect: 'read' });
    const script = ({ body }) => (body.tool_choice ? 'My best.' : ['One more.', call('look')]);
    const { run, of, mock } = cached(script, { tools: [tool], limits: { ...limits, wrapUp: true } });
    expect(await run()).toMatchObject({ status: 'limit', limit: Object.keys(limits)[0], text });
    expect(of('turn_end').filter(({ kept }) => !kept)).toHaveLength(1);
    expect(tool.calls.length).toBe(limits.turns ? 1 : 3);
    expect(mock.requests.length).toBeLessThanOrEqual(limits.turns ?? 6);
  });

  test('whose call is cut short is not sent back to be finished', async () => {
    const cut = reply(call('work'), { stop: 'max_tokens' });
    const { run, of } = cached([work(), cut], { limits: { turns: 2, wrapUp: true } });
    expect((await run()).limit).toBe('turns');
    expect(of('turn_end').map(({ kept }) => kept)).toEqual([true, false]);
  });
});

describe('a distillation that is nearly due', () => {
  test('is written from the cache during a long tool, in the place of refreshes', async () => {
    const script = () => [...pages(12), work(180), 'Done.'];
    const [auto, fixed] = [cached(script(), { context }), cached(script(), { context, cache: '5m' })];
    const outcome = await auto.run();
    await fixed.run();
    expect([readShares(auto), auto.of('distilled').length, fixed.of('distilled').length]).toEqual([[1], 1, 0]);
    expect(auto.mock.refreshes.length).toBeLessThan(3);
    expect(json(outcome.messages)).toMatch(/replaced by this summary/);
    expectSum(auto.events, auto.mock.bill);
  });

  test('and one that is not, waits', async () => {
    const { run, summaries } = cached([...pages(8), work(180), 'Done.'], { context });
    await run();
    expect(summaries()).toEqual([]);
  });

  test('puts the summary in the history, and keeps the result that came after it', async () => {
    const slow = spy('slow', { timeoutMs: Infinity, run: () => minutes(180).then(() => `Built. ${words(6000)}`) });
    const { run, of, sent } = cached([...pages(12), call('slow'), 'Done.'], {
      context,
      tools: [worker(), slow],
      mock: { summary: SUMMARY },
    });
    await run();
    expect(of('distilled')).toMatchObject([{ summary: SUMMARY, by: 'model' }]);
    expect(json(sent().messages)).toMatch(/the pages were read.*Built\./);
  });

  test('is not written ahead in the second half of a limit on tokens', async () => {
    const script = () => [...pages(12), work(180), 'Done.'];
    const free = cached(script(), { context, cache: '5m' });
    const { usage } = await free.run();
    const tokens = 1.5 * tokensOf(usage);
    const { run, of } = cached(script(), { context, limits: { tokens: Math.round(tokens) } });
    expect([(await run()).status, of('refresh')]).toEqual(['completed', []]);
  });

  test('whose summary fails is put off, and the refreshes go on', async () => {
    const { run, of, hits, summaries } = cached([...pages(12), work(30), 'Done.'], {
      context,
      mock: { summary: httpError(529) },
    });
    await run();
    expect([summaries().length, of('distilled'), hits().at(-1)]).toEqual([1, [], true]);
  });

  async function afterLunch(options) {
    const store = memoryStore();
    const made = cached([...pages(12), 'One.', 'Two.'], { context, store, ...options });
    const first = await made.run('Read.', { id: 'chat' });
    await minutes(90);
    expect((await readRun(store, 'chat')).messages).toEqual(first.messages);
    const second = await made.run('And now?', { id: 'chat' });
    expect([second.text, json(second.messages)]).toEqual(['Two.', expect.stringContaining('And now?')]);
    expectSum([first, second], made.mock.bill);
    return made;
  }

  test('comes before an expired cache is written again', async () => {
    const { of } = await afterLunch();
    expect([of('distilled').length, of('summary')[0].usage.cacheWriteTokens]).toEqual([1, 0]);
    expect(of('turn_end').at(-1).usage.cacheWriteTokens).toBeLessThan(13_000);
  });

  test('loses nothing to a list of steps if that summary fails', async () => {
    const { of, notices } = await afterLunch({ mock: { summary: httpError(404) } });
    expect([of('distilled'), notices()]).toEqual([[], ['summary_failed']]);
  });

  test('is written between tasks under keepWarmMs, and changes nothing until the next', async () => {
    const { of, summaries, mock } = await afterLunch({ cache: { keepWarmMs: 60 * MINUTE } });
    expect([of('distilled').length, summaries().length]).toEqual([1, 1]);
    expect(mock.bill.inputTokens).toBeLessThan(1000);
  });
});

test("on Haiku 5.5 no request passes the price step, unless the window is the user's", async () => {
  const largest = async (options) => {
    const script = [...Array.from({ length: 7 }, () => work(0, 19_000)), 'Done.'];
    const { run, events } = cached(script, { model: 'claude-haiku-5-5', system: words(1000), ...options });
    await run();
    return Math.max(
      ...events.map(({ usage }) => (usage ? usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens : 0)),
    );
  };
  expect(await largest()).toBeLessThan(100_000);
  expect(await largest({ context: { window: 200_000 } })).toBeGreaterThan(100_000);
});
