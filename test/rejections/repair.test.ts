import { content, memoryStore, readRun } from 'stopwise';
import { call, httpError, mockClaude, reply, text, thinking } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { image, json, setup, spy } from '../support/agents.js';

const bad = (message, status = 400) => httpError(status, { message });
const work = (count) => Array.from({ length: count }, (_, n) => [thinking('Hm.'), call('a', { n })]);
const tools = [spy('a', { run: () => 'x'.repeat(8000) })];

describe('a rejection with a repairable cause', () => {
  test.each([
    bad('prompt is too long: 210000 tokens > 200000 maximum'),
    bad('Input is too long for requested model.'),
    bad('too many total text bytes: 9100000 > 9000000'),
    bad(
      'input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000, decrease input length or `max_tokens` and try again',
    ),
    bad('Request exceeds the maximum size', 413),
  ])('of size is distilled, recorded and announced: $message', async (error) => {
    const store = memoryStore();
    const { run, sent, of } = setup([...work(4), error, 'Done.'], { tools, store });
    expect((await run('Go.', { id: 'r' })).status).toBe('completed');
    expect(json(sent(5)).length).toBeLessThan(json(sent(4)).length);
    expect(of('notice').map(({ code }) => code)).toContain('history_repaired');
    expect((await readRun(store, 'r')).events.filter(({ type }) => type === 'distilled')).toHaveLength(1);
  });

  test('of a prompt that no wait lets through is distilled, but only after a wait, and not if it is cached', async () => {
    const limited = bad('This request would exceed the rate limit of 5,000 input tokens per minute.', 429);
    for (const [cache, times, distilled] of [
      [false, 2, 1],
      [false, 1, 0],
      ['5m', 3, 0],
    ]) {
      const { run, of } = setup([...work(5), ...Array(times).fill(limited), 'Done.'], { tools, cache });
      expect([(await run()).status, of('distilled').length]).toEqual(['completed', distilled]);
    }
  });

  test.each([
    [
      { type: 'image', source: { type: 'url', url: 'https://example.invalid/a' } },
      'Unable to download the file. Please verify the URL and try again.',
    ],
    [
      { type: 'search_result', source: 's', title: 't', content: [text('Hi')] },
      'messages.2.content.0.tool_result.content.0.search_result.source: too short',
    ],
  ])('of a block that a tool returned turns it into text: $type', async (block, message) => {
    const { run, sent } = setup([...work(1), bad(message), 'Done.'], {
      tools: [spy('a', { run: () => content([block]) })],
    });
    expect((await run([text('Go.'), image()])).status).toBe('completed');
    expect([json(sent().messages[2]).includes(`"type":"${block.type}"`), sent().messages[0].content[1].type]).toEqual([
      false,
      'image',
    ]);
  });

  test('in the tools is none, and costs the history nothing', async () => {
    const { status, messages } = await setup([
      bad('tools.0.input_schema.properties.image: JSON schema is invalid'),
    ]).run([text('Go.'), image()]);
    expect([status, messages[0].content[1]]).toEqual(['failed', image()]);
  });

  test('teaches the real window, so that it comes once', async () => {
    const { run, mock } = setup([...work(40), 'Done.'], {
      tools: [spy('a', { run: () => 'x'.repeat(9000) })],
      mock: { window: 20_000 },
      rejects: true,
    });
    expect([(await run()).status, mock.rejected.length]).toEqual(['completed', 1]);
  });

  test('of max_tokens lowers it', async () => {
    const first = setup(['Done.'], { model: 'claude-haiku-4-5', params: { max_tokens: 100_000 }, rejects: true });
    expect([(await first.run()).status, first.sent().max_tokens]).toEqual(['completed', 64_000]);
    const second = setup([bad('input length and `max_tokens` exceed context limit: 100 + 128000 > 100000'), 'Done.'], {
      params: { max_tokens: 128_000 },
    });
    expect([(await second.run()).status, second.sent().max_tokens]).toEqual(['completed', 25_000]);
  });

  test('of a foreign signature drops the thinking, and only then', async () => {
    const history = [
      { role: 'user', content: 'Hi' },
      { role: 'assistant', content: [{ type: 'thinking', thinking: '', signature: 'foreign' }, text('Hello')] },
    ];
    const { run, sent, notices } = setup(['Done.'], { rejects: true });
    expect((await run('Go.', { history })).status).toBe('completed');
    expect([0, 1].map((i) => json(sent(i)).includes('foreign'))).toEqual([true, false]);
    expect(notices()).toEqual(['thinking_dropped']);
  });

  test('of one image swaps that one for a note', async () => {
    const shots = spy('a', { run: () => content([image(1), image(2)]) });
    const error = bad('messages.2.content.0.tool_result.content.1.image.source.base64: Could not process image');
    const { run, sent } = setup([...work(2), error, 'Done.'], { tools: [shots] });
    expect((await run()).status).toBe('completed');
    expect([2, 4].flatMap((i) => sent().messages[i].content[0].content.map(({ type }) => type))).toEqual([
      'image',
      'text',
      'image',
      'image',
    ]);
  });

  test('of bytes drops the oldest media before any text', async () => {
    const { run, sent } = setup([...work(2), bad('Request exceeds the maximum size', 413), 'Done.'], {
      tools: [spy('a', { run: () => content([image()]) })],
    });
    await run();
    expect([2, 4].map((i) => sent().messages[i].content[0].content[0].type)).toEqual(['text', 'image']);
  });

  test('of pairing repairs the history', async () => {
    const orphan = { type: 'web_search_tool_result', tool_use_id: 'srvtoolu_lost', content: [] };
    const { run, notices, mock } = setup([[orphan, call('a')], 'Done.'], { tools, rejects: true });
    expect([(await run()).status, notices(), mock.rejected.length]).toEqual(['completed', ['history_repaired'], 1]);
  });

  test.each([
    'prompt is too long',
    'Invalid `signature` in `thinking` block',
    'Could not process image',
    'cache_control: Extra inputs are not permitted',
  ])('is repaired a bounded number of times: %s', async (message) => {
    let n = 0;
    const { run, mock } = setup(() => (n < 4 ? work(4)[n++] : bad(message)), { tools });
    expect((await run([text('Go.'), image()])).status).toBe('failed');
    const tries = mock.requests.filter(({ kind }) => kind === 'turn').slice(4);
    expect(tries.length).toBeLessThanOrEqual(5);
    expect(new Set(tries.map(({ body }) => json(body))).size).toBe(tries.length);
  });
});

describe('imported history', () => {
  const use = (id, input = {}) => ({ type: 'tool_use', id, name: 'a', input });
  const result = (id, more) => ({ type: 'tool_result', tool_use_id: id, content: 'kept words', ...more });
  const user = (content) => ({ role: 'user', content });
  const assistant = (content) => ({ role: 'assistant', content });

  test.each([
    ['an unanswered call', [user('Hi'), assistant([use('x')])]],
    ['an orphan result', [user([result('x')]), assistant('Hm')]],
    ['text before a result', [user('Hi'), assistant([use('x')]), user([text('First'), result('x')])]],
    [
      'a doubled call and result',
      [user('Hi'), assistant([use('x'), use('x')]), user([result('x'), result('x'), result('x')])],
    ],
    ['foreign ids', [user('Hi'), assistant([use('a.b'), use('a:b')]), user([result('a.b'), result('a:b')])]],
    [
      'empty content',
      [
        user('Hi'),
        assistant(''),
        user([]),
        assistant([text(''), use('x')]),
        user([result('x', { is_error: true, content: '' })]),
      ],
    ],
    ['input that is a string', [user('Hi'), assistant([use('x', '{"a":')]), user([result('x')])]],
    ['helper fields', [user('Hi \ud83d'), assistant([{ ...text('Yes'), parsed: {} }])]],
    ['a turn of only thinking', [user('Hi'), assistant([{ type: 'thinking', thinking: 'Hm', signature: 's' }])]],
    ['a system message first', [{ role: 'system', content: 'Be brief.' }, user('Hi'), assistant('Yes')]],
    [
      'an open server call',
      [
        user('Hi'),
        assistant([text('Wait'), { type: 'server_tool_use', id: 'srvtoolu_1', name: 'web_search', input: {} }]),
      ],
    ],
    [
      'a tool that is gone',
      [
        user('Hi'),
        assistant([use('x')]),
        user([result('x', { content: [{ type: 'tool_reference', tool_name: 'gone' }] })]),
      ],
    ],
  ])("with %s is repaired on the way in, and the caller's copy is not touched", async (_, history) => {
    const before = structuredClone(history);
    const { run, sent } = setup(['Done.'], { tools });
    expect((await run('Go on.', { history })).status).toBe('completed');
    expect(history).toEqual(before);
    expect(json(sent()).match(/kept words/g)?.length).toBe(json(history).match(/kept words/g)?.length);
  });

  test('keeps its own thinking', async () => {
    const { run, sent } = setup([[thinking('Mine.'), text('One.')], 'Two.']);
    await run('Again.', { history: (await run()).messages });
    expect(json(sent())).toContain('Mine.');
  });

  test('turns manual thinking off in a tool turn that has none', async () => {
    const params = { thinking: { type: 'enabled', budget_tokens: 1024 } };
    const history = [user('Hi'), assistant([use('x')]), user([result('x')])];
    const { run, sent } = setup(['Done.'], { model: 'claude-haiku-4-5', params, tools });
    expect([(await run('Go on.', { history })).status, sent().thinking]).toEqual(['completed', undefined]);
  });
});

describe('failover', () => {
  test('follows spent retries, fits the parameters to the new model, and holds for the rest of the task', async () => {
    const params = { max_tokens: 100_000, thinking: { type: 'adaptive' }, output_config: { effort: 'xhigh' } };
    const script = [...work(1), httpError(529), httpError(529), call('a', { n: 9 }), 'Done.', 'Next.'];
    const { run, mock, of } = setup(script, {
      tools,
      params,
      retry: { attempts: 2 },
      failover: [{ model: 'claude-haiku-4-5' }],
      store: memoryStore(),
    });
    expect(await run('Go.', { id: 'r' })).toMatchObject({ status: 'completed', usage: mock.bill });
    await run('More.', { id: 'r' });
    expect(mock.requests.map(({ body }) => body.model.split('-')[1]).join(' ')).toBe(
      'sonnet sonnet sonnet haiku haiku sonnet',
    );
    expect(mock.requests[3].body.max_tokens).toBe(64_000);
    expect(json({ ...mock.requests[3].body, messages: [] })).not.toMatch(/thinking|effort/);
    expect(of('notice')[0].code).toBe('failover');
  });

  test('follows a refusal, to another client, with the input intact', async () => {
    const other = mockClaude([reply([], { stop: 'refusal' }), 'Done.']);
    const failover = [
      { model: 'claude-opus-5-6', client: other.client() },
      { model: 'claude-opus-5', client: other.client(), params: { max_tokens: 77 } },
    ];
    expect((await setup([reply([], { stop: 'refusal' })], { failover }).run('The task.')).status).toBe('completed');
    expect(other.requests[1].body).toMatchObject({ max_tokens: 77, messages: [{ content: [{ text: 'The task.' }] }] });
  });

  test("distils for the new model's smaller window", async () => {
    const other = mockClaude(['Done.'], { window: 8000 });
    const failover = [{ model: 'small', client: other.client(), modelInfo: { window: 8000 } }];
    expect((await setup([...work(6), httpError(529)], { tools, failover, retry: { attempts: 1 } }).run()).status).toBe(
      'completed',
    );
    expect(other.rejected).toEqual([]);
  });

  test('does not follow a bad request', async () => {
    const { run, mock } = setup([bad('metadata: no')], { failover: [{ model: 'claude-opus-5-6' }] });
    expect([(await run()).status, mock.requests.length]).toEqual(['failed', 1]);
  });
});
