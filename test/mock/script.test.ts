import { readdirSync, readFileSync } from 'node:fs';
import {
  broken,
  call,
  cutCall,
  httpError,
  mockClaude,
  rawCall,
  recording,
  reply,
  text,
  thinking,
} from 'stopwise/testing';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { connect, hello, refusal, setUp, tokens, tool, user } from './support.js';

const SUMMARY = { headers: { 'x-stopwise-request': 'summary' } };

afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllEnvs();
});

describe.each(['ask', 'stream'])('a step, by %s', (how) => {
  const play = (step, params?, options?) => setUp([step], options)[how](params);

  test('is text', async () => {
    const message = { role: 'assistant', model: hello.model, content: [text('Hello 🙂')], stop_reason: 'end_turn' };
    expect(await play('Hello 🙂', {}, { deltaChars: 1 })).toMatchObject(message);
  });

  test('is thinking, text and calls', async () => {
    expect(await play([thinking('Hm'), 'Looking', call('look', { at: [1] }), call('wait')])).toMatchObject({
      stop_reason: 'tool_use',
      content: [
        { type: 'thinking', thinking: 'Hm', signature: expect.stringMatching(/./) },
        text('Looking'),
        { type: 'tool_use', id: expect.stringMatching(/^toolu_/), name: 'look', input: { at: [1] } },
        { type: 'tool_use', name: 'wait', input: {} },
      ],
    });
  });

  test('is any other block', async () => {
    const content = [
      { type: 'compaction', content: 'So far', encrypted_content: 'abc' },
      { type: 'redacted_thinking', data: 'abc' },
      { type: 'server_tool_use', id: 'srvtoolu_1', name: 'web_search', input: { query: 'tea' } },
      { type: 'web_search_tool_result', tool_use_id: 'srvtoolu_1', content: [] },
      { ...text('Tea'), citations: [{ type: 'web_search_result_location', cited_text: 'tea' }] },
    ];
    const usage = { server_tool_use: { web_search_requests: 1 } };
    expect(await play(content)).toMatchObject({ content, stop_reason: 'end_turn', usage });
  });

  test('is empty', async () => {
    expect(await play([])).toMatchObject({ content: [], stop_reason: 'end_turn' });
  });

  test.each([
    ...'end_turn tool_use max_tokens stop_sequence pause_turn refusal model_context_window_exceeded'.split(' '),
    ...['schema_enforcement_failed', 'compaction', 'server_timeout', 'something_new', null],
  ])('stops with %s', async (stop) => {
    expect((await play(reply('Hello', { stop }))).stop_reason).toBe(stop);
  });

  test('sets the rest of the message', async () => {
    const stopDetails = { type: 'refusal', category: 'cyber', explanation: null };
    const options = { stopSequence: 'END', stopDetails, container: 'box', model: 'other', usage: { output_tokens: 7 } };
    expect(await play(reply('Hello', options))).toMatchObject({
      stop_reason: 'stop_sequence',
      stop_sequence: 'END',
      stop_details: stopDetails,
      container: { id: 'box' },
      model: 'other',
      usage: { output_tokens: 7 },
    });
  });

  test('is a function of the request', async () => {
    const echo = async ({ body }) => `${body.messages[0].content}!`;
    expect((await play(echo)).content).toMatchObject([text('Hi!')]);
  });

  test('is an HTTP error', async () => {
    const step = httpError(429, { code: 'ramp_limit_exceeded', message: 'Slow', headers: { 'retry-after': '3' } });
    const error = await play(step).catch((error) => error);
    const fields = { status: 429, type: 'rate_limit_error', errorCode: 'ramp_limit_exceeded', apiMessage: 'Slow' };
    expect(error).toMatchObject(fields);
    expect(error.headers.get('retry-after')).toBe('3');
  });

  test('is cut to max_tokens', async () => {
    expect(await play([tokens(10), call('look')], { max_tokens: 3 })).toMatchObject({
      content: [text(tokens(3))],
      stop_reason: 'max_tokens',
      usage: { output_tokens: 3 },
    });
  });

  test('is whole when it fills max_tokens exactly', async () => {
    expect((await play(tokens(3), { max_tokens: 3 })).stop_reason).toBe('end_turn');
  });

  test('keeps its signature when cut inside thinking', async () => {
    const { content } = await play(thinking(tokens(10)), { max_tokens: 3 });
    expect(content).toMatchObject([{ thinking: tokens(3), signature: expect.stringMatching(/./) }]);
  });

  test('is cut where the window ends', async () => {
    expect(await play(tokens(50), { messages: [user(tokens(90))] }, { window: 100 })).toMatchObject({
      content: [text(tokens(10))],
      stop_reason: 'model_context_window_exceeded',
    });
  });
});

describe('a call', () => {
  test('that is cut streams its input as given, and never closes', async () => {
    const { json, types, events } = await setUp([cutCall('rm', '{"dir":"/x","dry_run":tr')]).watch();
    expect([json, events.at(-2).delta.stop_reason]).toEqual(['{"dir":"/x","dry_run":tr', 'max_tokens']);
    expect(types).not.toContain('content_block_stop');
  });

  test('that is cut has an empty input when it is not streamed', async () => {
    const { content } = await setUp([cutCall('rm', '{"dir":"/x",', { id: 'a' })]).ask();
    expect(content).toEqual([{ type: 'tool_use', id: 'a', name: 'rm', input: {} }]);
  });

  test('is cut by max_tokens too', async () => {
    const { json, types } = await setUp([call('save', { text: tokens(100) })]).watch({ max_tokens: 5 });
    expect(json).toBe('{"text":"xxxxxxx');
    expect(types).not.toContain('content_block_stop');
  });

  test('can close on malformed input', async () => {
    const { json, types, events } = await setUp([rawCall('rm', '{"a":1 "b":2}')]).watch();
    expect([json, types.at(-3)]).toEqual(['{"a":1 "b":2}', 'content_block_stop']);
    expect(events.at(-2).delta.stop_reason).toBe('tool_use');
  });

  test('has a new id each time, in every mock', async () => {
    const step = call('look');
    const asks = [setUp(() => step), setUp(() => step)].flatMap(({ ask }) => [ask(), ask()]);
    const ids = (await Promise.all(asks)).flatMap(({ id, content }) => [id, content[0].id]);
    expect(new Set(ids).size).toBe(8);
  });
});

describe('a script', () => {
  test('answers in order, and says when it has run out', async () => {
    const { ask } = setUp(['One', 'Two']);
    expect([(await ask()).content, (await ask()).content]).toEqual([[text('One')], [text('Two')]]);
    await expect(ask()).rejects.toSatisfy(refusal('the script has run out after 2 steps'));
  });

  test.each([
    ['throws', () => Promise.reject(new Error('No such order')), 'the script failed: No such order'],
    ['returns nothing', () => {}, 'undefined instead of a step'],
    ['is not a step', { answer: 42 }, '{"answer":42} is not a step'],
  ])('gives a 400 when a step %s', async (_, step, fragment) => {
    await expect(setUp([step]).ask()).rejects.toSatisfy(refusal(fragment));
  });

  test('is refused at once when it is no script, or has a bad option', () => {
    expect(() => mockClaude('Hello')).toThrow('takes an array of steps');
    expect(() => mockClaude([], { deltaChars: 0 })).toThrow('deltaChars must be above 0');
  });

  test('is not used up by summaries or counts', async () => {
    const { mock, ask, count } = setUp(['One']);
    expect((await ask({}, SUMMARY)).content[0].text).toMatch(/^Summary/);
    await count();
    expect((await ask()).content).toEqual([text('One')]);
    expect([...mock.requests, ...mock.counts].map(({ kind }) => kind)).toEqual(['summary', 'turn', 'count']);
  });

  test('leaves summaries to the summary option', async () => {
    const { ask } = setUp([], { summary: httpError(529) });
    await expect(ask({}, SUMMARY)).rejects.toMatchObject({ status: 529, type: 'overloaded_error' });
  });
});

describe('count_tokens', () => {
  test('gives the size that a request then reports, at no charge', async () => {
    const { mock, ask, count } = setUp();
    const params = { system: tokens(100), tools: [tool('look')] };
    const { input_tokens } = await count(params);
    expect([input_tokens > 560, mock.bill.usd]).toEqual([true, 0]);
    expect((await ask(params)).usage.input_tokens).toBe(input_tokens);
  });

  test('counts past the window, at the chosen rate', async () => {
    const { count } = setUp([], { window: 10, charsPerToken: 2.5 });
    expect(await count({ messages: [user('x'.repeat(100))] })).toEqual({ input_tokens: 40 });
  });

  test.each([
    [{ max_tokens: 1 }, 'max_tokens: Extra inputs are not permitted'],
    [{ tools: [{ type: 'web_search_20250305', name: 'web_search' }] }, 'Server tools are not supported'],
    [{ messages: [user('')] }, 'non-empty content'],
  ])('rejects %j', async (params, fragment) => {
    await expect(setUp().count(params)).rejects.toSatisfy(refusal(fragment));
  });

  test('can be made to fail', async () => {
    await expect(setUp([], { count: false }).count()).rejects.toMatchObject({ status: 404 });
    await expect(setUp([], { count: httpError(501) }).count()).rejects.toMatchObject({ status: 501 });
  });
});

describe.each(['fetch', 'server'])('a stream, over %s,', (over) => {
  const watch = async (step, options?) =>
    (await connect(mockClaude([step], { deltaChars: 1 }), { over, ...options })).watch();

  test('breaks with an error event', async () => {
    const { text, error } = await watch(broken('abcdefgh', 'error'));
    expect(text).toBe('abcd');
    expect(error).toMatchObject({ status: undefined, type: 'overloaded_error' });
  });

  test('breaks with a dropped connection', async () => {
    const { text, error } = await watch(broken('abcdefgh', 'drop'));
    expect([text, error.constructor.name]).toEqual(['abcd', 'APIConnectionError']);
  });

  test('stalls', async () => {
    const { text, error } = await watch(broken('abcdefgh', 'stall'), { streamIdleTimeout: 300 });
    expect([text, error.constructor.name]).toEqual(['abcd', 'APIConnectionTimeoutError']);
  });

  test('sends nothing but pings', async () => {
    const { client } = await connect(mockClaude([broken('abcdefgh', 'pings')]), { over });
    const response = await client.messages.create({ ...hello, stream: true }).asResponse();
    let received = '';
    for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) {
      received += chunk;
      if (received.split('event: ping').length > 5) break;
    }
    expect(received).toMatch(/text_delta.*\n\n(event: ping\n.*\n\n){5,}$/);
  });

  test('ends early with no error', async () => {
    const { text, error, types } = await watch(broken('abcdefgh', 'end'));
    expect([text, error, types.at(-1)]).toEqual(['abcd', undefined, 'content_block_delta']);
  });

  test('breaks where it is told to', async () => {
    expect((await watch(broken('a', 'end', { after: -1 }))).types.at(-1)).toBe('message_delta');
    const { types, error } = await watch(broken('a', 'error', { after: 0, type: 'api_error' }));
    expect([types, error.type]).toEqual([[], 'api_error']);
  });

  test.each(['error', 'drop', 'stall', 'pings', 'end'])('fails by %s when it is asked for whole', async (how) => {
    const mock = mockClaude([broken('abcdefgh', how)]);
    const { ask } = await connect(mock, { over });
    const message = { error: /Overloaded/, drop: /failed: UND_ERR_SOCKET/, end: /JSON/ }[how] ?? /timed out/;
    const waits = how === 'stall' || how === 'pings';
    await expect(ask({}, waits ? { timeout: 100 } : {})).rejects.toThrow(message);
  });

  test('can be aborted while it stalls', async () => {
    const { client } = await connect(mockClaude([broken('abcdefgh', 'stall')]), { over });
    const stream = client.messages.stream(hello).on('text', () => setImmediate(() => stream.abort()));
    await expect(stream.finalMessage()).rejects.toThrow('aborted');
  });

  test('carries a large reply whole', async () => {
    const input = { text: '日本語 🙂\n'.repeat(50_000) };
    const { watch } = await connect(mockClaude([call('save', input)]), { over });
    expect(JSON.parse((await watch({ max_tokens: 128_000 })).json)).toEqual(input);
  });
});

describe('time', () => {
  test('need not pass for a reply with no delay', async () => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'setInterval', 'setImmediate'] });
    const { ask, stream } = setUp(() => [thinking('Hm'), tokens(1000), call('look')]);
    expect([(await ask()).stop_reason, (await stream()).stop_reason]).toEqual(['tool_use', 'tool_use']);
  });

  test('passes before each block, with pings, and an abort leaves no timer', async () => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    const mock = mockClaude([reply(['a', 'b'], { delayMs: 1000, pingMs: 400 })]);
    const controller = new AbortController();
    const init = { method: 'POST', body: JSON.stringify({ ...hello, stream: true }), signal: controller.signal };
    const { body } = await mock.fetch('https://mock-claude.invalid/v1/messages', init);
    let received = '';
    const reading = (async () => {
      for await (const chunk of body) received += Buffer.from(chunk);
    })();
    await vi.advanceTimersByTimeAsync(999);
    expect(received.match(/(?<=event: )\w+/g)).toEqual(['message_start', 'ping', 'ping']);
    await vi.advanceTimersByTimeAsync(1);
    expect([received.match(/text_delta/g).length, vi.getTimerCount()]).toEqual([1, 1]);
    controller.abort();
    await expect(reading).rejects.toThrow('aborted');
    expect(vi.getTimerCount()).toBe(0);
  });
});

describe('a recording', () => {
  const exchange = (response, path = '/v1/messages') => ({ request: { path, body: null }, response });
  const message = (content, stop_reason) => ({
    status: 200,
    json: { type: 'message', role: 'assistant', content, stop_reason, usage: { input_tokens: 5, output_tokens: 9 } },
  });
  const file = {
    exchanges: [
      exchange({ status: 200, json: { input_tokens: 5 } }, '/v1/messages/count_tokens'),
      exchange(message([text('Hello')], 'end_turn')),
      exchange(message([call('look', { a: 1 }, { id: 'a' }), call('save', { b: 2 }, { id: 'b' })], 'max_tokens')),
    ],
  };

  test('streams replies that were recorded whole, and skips counts', async () => {
    const { stream } = setUp(recording(JSON.stringify(file)));
    expect(await stream()).toMatchObject(file.exchanges[1].response.json);
    expect((await stream()).stop_reason).toBe('max_tokens');
  });

  test('leaves a cut call unclosed', async () => {
    const { events, json } = await setUp(recording(file, { exchange: 2 })).watch();
    const closed = events.filter(({ type }) => type === 'content_block_stop').map(({ index }) => index);
    expect([closed, json]).toEqual([[0], '{"a":1}{"b":2']);
  });

  test('says when it lacks an exchange', () => {
    expect(() => recording(file, { exchange: 3 })).toThrow('no exchange 3: it holds 3');
  });
});

describe('the mock', () => {
  test('records requests without their credentials, and takes nothing from the environment', async () => {
    vi.stubEnv('ANTHROPIC_BASE_URL', 'https://elsewhere.invalid/prefix');
    vi.stubEnv('ANTHROPIC_CUSTOM_HEADERS', 'X-Team: from-the-environment');
    const { mock, ask } = setUp();
    await ask({ betas: ['compact-2026-09-04'] });
    expect(mock.requests).toMatchObject([{ path: '/v1/messages', betas: ['compact-2026-09-04'], body: hello }]);
    expect(JSON.stringify(mock.requests)).not.toMatch(/mock-key|from-the-environment/);
  });

  test('can keep no messages', async () => {
    const { mock, ask } = setUp([({ body }) => body.messages[0].content], { record: false });
    expect((await ask()).content).toEqual([text('Hi')]);
    expect(mock.requests[0].body).toEqual({ ...hello, messages: [] });
  });

  test('drops open streams when its server closes', async () => {
    const mock = mockClaude([broken('abcdefgh', 'stall')]);
    const server = await mock.listen();
    const client = mock.client().withOptions({ fetch, baseURL: server.url });
    const stream = client.messages.stream(hello);
    await stream.emitted('text');
    await Promise.all([server.close(), expect(stream.finalMessage()).rejects.toThrow(/connection/i)]);
  });

  test('shares no code with the loop, and loads nothing from Node', () => {
    const folder = new URL('../../src/testing/', import.meta.url);
    const imports = readdirSync(folder, { recursive: true })
      .filter((name) => name.endsWith('.ts') && !name.startsWith('store-'))
      .map((name) => new URL(name, folder))
      .flatMap((url) =>
        [...readFileSync(url, 'utf8').matchAll(/^(?:import|export) (?!type )[^;]*? from '(.+)';/gm)].map(([, path]) =>
          path.startsWith('.') ? new URL(path, url).href : path,
        ),
      );
    const outside = new Set(imports.filter((path) => !path.startsWith(folder.href)));
    expect([...outside].sort()).toEqual(['@anthropic-ai/sdk', 'image-meta']);
  });
});
