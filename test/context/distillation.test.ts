import { content, memoryStore } from 'stopwise';
import { broken, call, httpError, reply, text, thinking } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { blocks, image, json, results, setup, spy } from '../support/agents.js';
import { page, pages, summaries, TASK } from '../support/pages.js';

const small = { context: { window: 20_000 }, mock: { window: 20_000 } };
const markers = (body) => json(body).match(/"cache_control":\{[^}]*\}/g) ?? [];

describe('the cache', () => {
  test('is read on every later turn, and leaves no marker in the history', async () => {
    const { run, of, notices } = setup([...pages(5), 'Done.'], { tools: [page(8000)], system: 'Be thorough.' });
    const { messages } = await run();
    const usage = of('turn_end').map((event) => event.usage);
    for (let i = 2; i < usage.length; i++)
      expect(usage[i].cacheReadTokens).toBe(usage[i - 1].cacheReadTokens + usage[i - 1].cacheWriteTokens);
    expect([usage[5].cacheReadTokens > 8000, markers(messages), notices()]).toEqual([true, [], []]);
  });

  test('still hits after a round of more than 20 blocks', async () => {
    const wide = Array.from({ length: 30 }, (_, n) => call('page', { n }));
    const { run, of } = setup([...pages(1), wide, 'Done.'], { tools: [page(6000)] });
    await run();
    const [, second, third] = of('turn_end').map(({ usage }) => usage);
    expect([third.cacheReadTokens, third.cacheReadTokens > 0]).toEqual([second.cacheWriteTokens, true]);
  });

  test("takes '1h' and false", async () => {
    for (const [cache, expected] of [
      ['1h', Array(3).fill('"cache_control":{"type":"ephemeral","ttl":"1h"}')],
      [false, []],
    ]) {
      const { run, sent } = setup([...pages(1), 'Done.'], { tools: [page(10)], cache });
      await run();
      expect(markers(sent())).toEqual(expected);
    }
  });

  const marked = (words, ttl) => ({ ...text(words), cache_control: { type: 'ephemeral', ...(ttl && { ttl }) } });
  test.each([
    ['three markers', { system: [marked('a'), marked('b'), marked('c')] }, 'Go.'],
    ['four, and more in the input', { system: [marked('a'), marked('b'), marked('c'), marked('d')] }, [marked('e')]],
    ['a 5m marker before our 1h', { system: [marked('a')], cache: '1h' }, 'Go.'],
    ['a 1h marker after our 5m', { system: 'a' }, [marked('Go.', '1h')]],
    ['a 1h marker after their own 5m', { system: [marked('a')] }, [marked('Go.', '1h')]],
    ['top-level 1h marker alone', { system: 'a', params: { cache_control: { type: 'ephemeral', ttl: '1h' } } }, 'Go.'],
    [
      '5m marker on a tool, before our 1h',
      {
        tools: [page(10), { type: 'web_search_20250305', name: 'web_search', cache_control: { type: 'ephemeral' } }],
        system: 'a',
        cache: '1h',
      },
      'Go.',
    ],
    [
      'a top-level marker',
      { system: [marked('a', '1h'), marked('b', '1h')], params: { cache_control: { type: 'ephemeral', ttl: '1h' } } },
      'Go.',
    ],
  ])("stays legal beside the caller's %s", async (_, options, input) => {
    const { run, sent } = setup([...pages(2), 'Done.'], { tools: [page(10)], ...options });
    expect((await run(input)).status).toBe('completed');
    expect(markers(sent()).length).toBeLessThanOrEqual(4);
  });

  test('that should have hit and did not gives one notice', async () => {
    const beforeRequest = ({ turn }) => ({ output_config: { effort: ['low', 'medium', 'high', 'max'][turn % 4] } });
    const { run, notices } = setup([...pages(4), 'Done.'], { tools: [page(8000)], hooks: { beforeRequest } });
    await run();
    expect(notices()).toEqual(['cache_miss']);
  });
});

describe('counting', () => {
  test.each([
    ['always', 4],
    ['auto', 0],
    ['never', 0],
  ])('%s asks %i times in a short run', async (count, times) => {
    const { run, mock } = setup([...pages(3), 'Done.'], {
      tools: [page(100), { type: 'web_search_20250305', name: 'web_search' }],
      context: { count },
    });
    await run();
    expect(mock.counts).toHaveLength(times);
  });

  test('spares a large prompt a distillation that it does not need', async () => {
    const history = [
      { role: 'user', content: 'x'.repeat(50_000) },
      { role: 'assistant', content: 'Read.' },
    ];
    const { run, of, mock } = setup(['Done.'], small);
    await run('Go.', { history });
    expect([mock.counts.length, of('distilled')]).toEqual([1, []]);
  });

  test.each([false, httpError(403), httpError(500)])(
    'that fails is never fatal, and is not tried again: %#',
    async (count) => {
      const { run, mock, notices } = setup([...pages(20), 'Done.'], {
        tools: [page(6000)],
        ...small,
        mock: { ...small.mock, count },
      });
      expect((await run()).status).toBe('completed');
      expect([mock.counts.length, notices()]).toEqual([1, ['count_failed']]);
    },
  );
});

describe('distillation', () => {
  test('leaves the system prompt, the task and its steering, a summary with the writes, then whole rounds', async () => {
    const tools = [page(6000), spy('pay', { run: () => void handle.steer('Skip page 99.') || 'receipt R-17' })];
    const options = { tools, system: 'Be thorough.', ...small, mock: { ...small.mock, summary: 'Pages were read.' } };
    const { agent, sent } = setup([call('pay', { order: 881 }), ...pages(12), 'Done.'], options);
    const handle = agent.start(TASK);
    await handle.outcome;
    const { system, messages } = sent();
    expect(system[0].text).toBe('Be thorough.');
    expect(messages[0].content.map((block) => block.text)).toEqual([
      TASK,
      'Skip page 99.',
      expect.stringMatching(/Pages were read\.[\s\S]*pay \{"order":881\} -> receipt R-17/),
    ]);
    expect(messages.slice(1, 3).map(({ content }) => content[0].type)).toEqual(['tool_addition', 'tool_use']);
  });

  test('keeps the thinking of kept rounds on a model that requires it', async () => {
    const params = { thinking: { type: 'enabled', budget_tokens: 1024 } };
    const { run, sent, of } = setup([...pages(12), [thinking('So.'), text('Done.')]], {
      model: 'claude-haiku-4-5',
      params,
      tools: [page(6000)],
      ...small,
    });
    await run();
    expect([of('distilled').length, sent().messages[1].content[0].type, sent().thinking.type]).toEqual([
      1,
      'thinking',
      'enabled',
    ]);
  });

  test('keeps the task in progress verbatim, after the earlier one that it may only correct', async () => {
    const { run, sent } = setup([...pages(3), 'First done.', ...pages(12, 3), 'Done.'], {
      tools: [page(6000)],
      store: memoryStore(),
      ...small,
    });
    await run('The first task.', { id: 'r' });
    await run(TASK, { id: 'r' });
    expect(sent().messages[0].content.map(({ text }) => text)).toEqual([
      expect.stringMatching(/Earlier messages/),
      'The first task.',
      expect.stringMatching(/end here/),
      TASK,
      expect.stringMatching(/replaced by this summary/),
    ]);
  });

  test('asks with the usual request and one instruction, which reads the cache and writes none', async () => {
    const params = { stop_sequences: ['END'], tool_choice: { type: 'auto' } };
    const output = { type: 'object', properties: {} };
    let billed;
    const summary = () => {
      billed = { ...mock.bill };
      return 'Read.';
    };
    const after = () => {
      expect(mock.bill.cacheWriteTokens).toBe(billed.cacheWriteTokens);
      expect(mock.bill.cacheReadTokens - billed.cacheReadTokens).toBeGreaterThan(12_000);
      return '{}';
    };
    let n = 0;
    const { run, mock } = setup(() => (billed ? after() : pages(1, n++)[0]), {
      tools: [page(6000)],
      params,
      output,
      ...small,
      mock: { ...small.mock, summary },
    });
    expect((await run()).status).toBe('completed');
    const [{ body }] = summaries(mock);
    expect([body.tools, body.tool_choice]).toEqual([mock.requests[0].body.tools, { type: 'auto' }]);
    expect([body.stop_sequences, body.output_config]).toEqual([undefined, mock.requests[0].body.output_config]);
    expect(body.messages.at(-1).content.at(-1).text).toMatch(/Done:[\s\S]*Remaining:/);
  });

  test.each([
    ['is empty', reply([])],
    ['is cut', reply('Half', { stop: 'max_tokens' })],
    ['calls a tool', [text('Half'), call('page', { n: -1 })]],
    ['is refused', reply([], { stop: 'refusal' })],
    ['fails at every attempt', httpError(529), 5],
    ['breaks at every attempt', broken('Half of a summary, and more.', 'drop'), 5],
  ])('falls back to a list of steps when the summary %s', async (_, summary, tries = 1) => {
    const tool = page(6000);
    const { run, of, sent, notices, mock } = setup([...pages(12), 'Done.'], {
      tools: [tool],
      ...small,
      mock: { ...small.mock, summary },
    });
    expect((await run(TASK)).status).toBe('completed');
    expect([of('distilled').map(({ by }) => by), notices(), summaries(mock).length, tool.calls.length]).toEqual([
      ['digest'],
      ['summary_failed'],
      tries,
      12,
    ]);
    expect(json(sent().messages[0])).toMatch(/Audit every page.*<page 0>/);
  });

  test.each([
    ['summarize', (messages) => `${messages.length} messages.`],
    ['digest', () => Promise.reject(new Error('down'))],
  ])("uses the user's summarize in place of a request: by %s", async (by, summarize) => {
    const { run, of, mock } = setup([...pages(12), 'Done.'], {
      tools: [page(6000)],
      ...small,
      context: { window: 20_000, summarize },
    });
    await run();
    expect([of('distilled')[0].by, summaries(mock)]).toEqual([by, []]);
  });

  test('asks with the parameters that beforeRequest gave the last turn', async () => {
    const hooks = { beforeRequest: () => ({ inference_geo: 'us' }) };
    const { run, mock } = setup([...pages(12), 'Done.'], { tools: [page(6000)], hooks, ...small });
    await run();
    expect(summaries(mock).map(({ body }) => body.inference_geo)).toEqual(['us']);
  });

  test('never parts a server call from its result', async () => {
    const script = Array.from({ length: 25 }, (_, n) => [
      ...(n ? [{ type: 'web_search_tool_result', tool_use_id: `srvtoolu_${n - 1}`, content: [] }] : []),
      ...(n % 3 < 2 ? [{ type: 'server_tool_use', id: `srvtoolu_${n}`, name: 'web_search', input: {} }] : []),
      call('page', { n }),
    ]).map((turn, n) => (n % 3 === 0 ? turn.filter(({ type }) => type !== 'web_search_tool_result') : turn));
    const { run, of, mock } = setup([...script.slice(0, 24), 'Done.'], {
      tools: [page(6000), { type: 'web_search_20250305', name: 'web_search' }],
      ...small,
    });
    expect((await run()).status).toBe('completed');
    expect(of('distilled').length).toBeGreaterThan(1);
    for (const { body } of summaries(mock)) expect(body.tool_choice).toEqual({ type: 'none' });
  });

  test('does not thrash when the task alone is past the threshold', async () => {
    const { run, of } = setup([...pages(30), 'Done.'], { tools: [page(400)], ...small });
    expect((await run('word '.repeat(12_400))).status).toBe('completed');
    expect(of('distilled').length).toBeLessThanOrEqual(3);
  });

  test('gets an imported history of twice the window to a completed task', async () => {
    const history = Array.from({ length: 40 }, (_, n) => ({
      role: n % 2 ? 'assistant' : 'user',
      content: `Message ${n}. `.padEnd(4000, 'x'),
    }));
    const { run, sent } = setup(['Done.'], small);
    expect((await run(TASK, { history })).status).toBe('completed');
    expect(blocks(sent().messages.at(-1))[0].text).toBe(TASK);
  });

  test('uses 200,000 tokens of a larger window, unless the task needs more', async () => {
    const { run, of } = setup(['One.', 'Two.']);
    await run('Short.');
    await run('word '.repeat(200_000));
    expect(of('turn_start').map(({ window }) => Math.round(window / 1000))).toEqual([200, 800]);
  });
});

describe('a large result', () => {
  test('is cut to its head and tail, between characters, with what is missing and how to see it', async () => {
    const { run, sent, notices } = setup([call('a'), 'Done.'], {
      tools: [spy('a', { run: () => `START${'🫖'.repeat(2_500_000)}END` })],
    });
    expect((await run()).status).toBe('completed');
    const { content } = results(sent())[0];
    const [marker, missing] = /\n\n\[([\d,]+) of 5,000,008 characters were cut.*use recall.*\]\n\n/.exec(content);
    expect([content.slice(0, 5), content.slice(-3), content.length <= 100_000, notices()]).toEqual([
      'START',
      'END',
      true,
      ['result_cut'],
    ]);
    expect(content.length - marker.length + Number(missing.replaceAll(',', ''))).toBe(5_000_008);
  });

  test.each([
    ['text', () => 'x'.repeat(500_000)],
    ['an error', () => Promise.reject(new Error('x'.repeat(500_000)))],
    ['many blocks', () => content(Array(5000).fill(text('x'.repeat(100))))],
    [
      'a document',
      () =>
        content([{ type: 'document', source: { type: 'text', media_type: 'text/plain', data: 'x'.repeat(500_000) } }]),
    ],
  ])('of %s is capped, as is a round of them', async (_, run) => {
    const calls = Array.from({ length: 12 }, (_, n) => call('a', { n }));
    const harness = setup([calls, 'Done.'], { tools: [spy('a', { effect: 'read', run })], ...small });
    expect((await harness.run()).status).toBe('completed');
    expect(results(harness.sent())).toHaveLength(12);
    expect(json(results(harness.sent())).length).toBeLessThan(23_000);
  });
});

describe('media', () => {
  const pdf = (pages) => ({
    type: 'document',
    source: {
      type: 'base64',
      media_type: 'application/pdf',
      data: btoa(`%PDF-1.4\n${'<< /Type /Page >>\n'.repeat(pages)}`),
    },
  });

  test.each([
    ['a wrong label', image(8, 8, 64, 'image/jpeg'), /image\/png/],
    [
      'no image in it',
      { type: 'image', source: { type: 'base64', media_type: 'image/png', data: btoa('<svg/>') } },
      /not a valid JPEG/,
    ],
    ['too many pixels', image(9000, 10), /9000 pixels/],
    ['too many bytes', image(8, 8, 8_000_000), /bytes encoded/],
    ['too many pages', pdf(601), /601 pages/],
  ])('with %s is mended or becomes a note, in a result and in a history', async (_, block, pattern) => {
    const { run, sent, notices } = setup([call('a'), 'Done.'], { tools: [spy('a', { run: () => content([block]) })] });
    const history = [{ role: 'user', content: [block] }];
    expect((await run('Look.', { history })).status).toBe('completed');
    for (const index of [0, 2]) expect(json(sent().messages[index])).toMatch(pattern);
    expect(notices()).toEqual(['history_repaired', 'media_dropped']);
  });
});
