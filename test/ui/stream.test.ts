import { UI_MESSAGE_STREAM_HEADERS } from 'ai';
import { build } from 'esbuild';
import { content, memoryStore } from 'stopwise';
import { broken, call, cutCall, httpError, reply, text, thinking } from 'stopwise/testing';
import { uiResponse } from 'stopwise/ui';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { gate, image, setup, spy } from '../support/agents.js';
import { Chat, chatWith, chunksOf, until } from './support.js';

const LONG = 'The first answer, which is long enough to arrive in several pieces. '.repeat(4);

describe.each([false, true])('with buffer: %s', (buffer) => {
  test('thinking, text, calls, progress and results arrive in order', async () => {
    const find = spy('find', { effect: 'read', run: (_, { progress }) => progress({ done: 1n }) ?? { price: 7 } });
    const photo = spy('photo', { run: () => content([image()]) });
    const script = [
      [thinking('Hmm.'), text('Looking.'), call('find', { q: 'kettle' }), call('photo')],
      'It costs 7.\n\ndata: [DONE]',
    ];
    const [onFinish, onToolCall] = [vi.fn(), vi.fn()];
    const { chat } = chatWith(script, { tools: [find, photo], ui: { buffer }, init: { onFinish, onToolCall } });
    await chat.sendMessage({ text: 'Price?' });
    expect(chat.shown.filter((part) => part !== 'data-progress')).toEqual([
      '|',
      'reasoning',
      'Looking.',
      'find: output-available',
      'photo: output-available',
      '|',
      'It costs 7.\n\ndata: [DONE]',
    ]);
    expect(chat.part('reasoning')).toMatchObject({ text: 'Hmm.', state: 'done' });
    expect(chat.part('tool-find')).toMatchObject({ input: { q: 'kettle' }, output: { price: 7 } });
    expect(chat.part('tool-photo').output).toEqual([image()]);
    expect(chat.part('data-progress').data).toMatchObject({ name: 'find', progress: { done: '1' } });
    expect([chat.status, onFinish.mock.calls[0][0].finishReason, onToolCall.mock.calls]).toEqual(['ready', 'stop', []]);
  });

  test('a server tool and its sources are shown', async () => {
    const page = { url: 'https://example.com/a', title: 'A' };
    const script = [
      [
        { type: 'server_tool_use', id: 'srvtoolu_1', name: 'web_search', input: { query: 'a' } },
        {
          type: 'web_search_tool_result',
          tool_use_id: 'srvtoolu_1',
          content: [{ type: 'web_search_result', ...page, encrypted_content: 'x' }],
        },
        {
          ...text('Found.'),
          citations: [{ type: 'web_search_result_location', ...page, cited_text: 'a', encrypted_index: 'x' }],
        },
      ],
    ];
    const { chat } = chatWith(script, { tools: [{ type: 'web_search_20250305', name: 'web_search' }], ui: { buffer } });
    await chat.sendMessage({ text: 'Search.' });
    expect(chat.part('tool-web_search')).toMatchObject({
      state: 'output-available',
      input: { query: 'a' },
      output: [page],
    });
    expect(chat.part('source-url')).toMatchObject(page);
  });

  test('a sub-agent is one call, with the names of its own calls as its progress', async () => {
    const child = setup([broken(LONG, 'drop'), call('find', { q: 'secret' }), 'Inner answer.'], {
      tools: [spy('find')],
    }).agent;
    const tools = [child.asTool({ name: 'helper', description: 'Helps.' })];
    const { chat } = chatWith([call('helper', { task: 'Find it.' }), 'Outer answer.'], { tools, ui: { buffer } });
    await chat.sendMessage({ text: 'Go.' });
    expect(chat.shown).toEqual(['|', 'helper: output-available', 'data-progress', '|', 'Outer answer.']);
    const callId = chat.part('tool-helper').toolCallId;
    expect(chat.part('data-progress').data).toEqual({ callId, name: 'helper', progress: { tool: 'find' } });
    expect(JSON.stringify(chat.messages)).not.toMatch(/secret|find done/);
    expect(chat.part('tool-helper').output).toBe('Inner answer.');
  });

  test('a cut call ends as an error, and the next one works', async () => {
    const { chat } = chatWith([cutCall('save', '{"a":"b'), call('save'), 'Saved.'], {
      tools: [spy('save')],
      ui: { buffer },
    });
    await chat.sendMessage({ text: 'Go.' });
    expect(chat.shown).toEqual(['|', 'save: output-error', '|', 'save: output-available', '|', 'Saved.']);
  });
});

test("a call's input streams before it is whole", async () => {
  const input = { body: LONG };
  const { agent } = setup([call('save', input), 'Saved.'], { tools: [spy('save')] });
  const deltas = (await chunksOf(uiResponse(agent.start('Go.')))).filter(({ type }) => type === 'tool-input-delta');
  expect(deltas.length).toBeGreaterThan(1);
  expect(JSON.parse(deltas.map(({ inputTextDelta }) => inputTextDelta).join(''))).toEqual(input);
});

describe('a retry', () => {
  const find = () => spy('find', { effect: 'read' });
  const script = () => [
    broken(reply([text(LONG), call('find', { q: 'a' }), call('find', { q: LONG })], { delayMs: 200 }), 'drop', {
      after: -4,
    }),
    'Second.',
  ];

  test('closes the partial text and calls, and marks their step', async () => {
    const tool = find();
    const { chat } = chatWith(script(), { tools: [tool] });
    await chat.sendMessage({ text: 'Go.' });
    expect(tool.calls).toEqual([{ q: 'a' }]);
    expect(chat.shown).toEqual(['|', LONG, 'find: output-error', 'find: output-error', 'data-retry', '|', 'Second.']);
    expect(chat.lastMessage.parts[1].state).toBe('done');
    expect(chat.part('data-retry').data).toEqual({ attempt: 1, waitMs: expect.any(Number) });
  });

  test('in the middle of a sentence closes it', async () => {
    const { chat } = chatWith([broken(LONG, 'error'), 'Second.']);
    await chat.sendMessage({ text: 'Go.' });
    expect(chat.shown).toEqual(['|', expect.stringMatching(/^The first/), 'data-retry', '|', 'Second.']);
    expect(chat.lastMessage.parts[1]).toMatchObject({ state: 'done', text: expect.not.stringContaining(LONG) });
  });

  test('is invisible with buffer', async () => {
    const { chat } = chatWith(script(), { tools: [find()], ui: { buffer: true } });
    await chat.sendMessage({ text: 'Go.' });
    expect(chat.shown).toEqual(['|', 'Second.']);
  });

  test.each([
    [false, ['|', 'I will', 'data-retry', '|', 'Here.']],
    [true, ['|', 'Here.']],
  ])('on another model, after a refusal, is marked too (buffer: %s)', async (buffer, expected) => {
    const { chat } = chatWith([reply('I will', { stop: 'refusal' }), 'Here.'], {
      failover: [{ model: 'claude-haiku-4-5' }],
      ui: { buffer },
    });
    await chat.sendMessage({ text: 'Go.' });
    expect(chat.shown).toEqual(expected);
  });
});

test.each([
  [[reply('Half', { stop: 'max_tokens' })], 'length', { status: 'truncated' }],
  [[reply('No', { stop: 'refusal' })], 'content-filter', { status: 'refused' }],
  [[call('save')], 'length', { status: 'limit', limit: 'turns' }],
])('an ending short of completion says so: %#', async (script, finishReason, data) => {
  const onFinish = vi.fn();
  const { chat } = chatWith(script, { tools: [spy('save')], ui: { limits: { turns: 1 } }, init: { onFinish } });
  await chat.sendMessage({ text: 'Go.' });
  expect([chat.part('data-outcome').data, onFinish.mock.calls[0][0].finishReason]).toEqual([data, finishReason]);
});

describe('errors', () => {
  const INTERNAL = 'db-7.internal refused';
  const fail = () => {
    throw new Error(INTERNAL);
  };
  const body = { id: 'chat', messages: [{ id: '1', role: 'user', parts: [text('Go.')] }] };
  const reconnect = { id: 'chat', trigger: 'resume-stream' };

  test.each([
    ['the API', [httpError(500, { message: INTERNAL }), httpError(403, { message: INTERNAL })], {}],
    ['a hook', ['Done.'], { hooks: { beforeFinish: fail } }],
    ['a tool', [call('save'), 'Sorry.'], { tools: [spy('save', { run: fail })] }],
    ['a store that cannot be written', [], { store: { ...memoryStore(), open: async () => fail() } }],
    ['a store that cannot be read', [], { store: { ...memoryStore(), read: async () => fail() }, asked: reconnect }],
  ])('from %s reach onError, and not the browser', async (_, script, { asked = body, ...options }) => {
    const { post, errors } = chatWith(script, options);
    const sent = await (await post(asked)).text();
    expect(sent).toMatch(/Something went wrong|The call did not succeed/);
    expect(sent).not.toContain('db-7');
    expect(errors.map((error) => `${error.message} ${error.cause}`)).toEqual([expect.stringContaining(INTERNAL)]);
  });

  test('put the chat in its error state, in words that onError may choose', async () => {
    const onError = (error, call) => (call ? `${call.name} is down.` : `Code ${error.code}.`);
    const { chat } = chatWith([call('save'), httpError(403)], { tools: [spy('save', { run: fail })], ui: { onError } });
    await chat.sendMessage({ text: 'Go.' });
    expect([chat.status, chat.error.message, chat.part('tool-save').errorText]).toEqual([
      'error',
      'Code permission.',
      'save is down.',
    ]);
  });

  test.each([
    ['there is no onError', undefined],
    ['onError throws', fail],
  ])('are logged when %s', async (_, onError) => {
    const log = vi.spyOn(console, 'error').mockImplementation(() => {});
    onTestFinished(() => log.mockRestore());
    const { chat } = chatWith([httpError(403)], { ui: { onError } });
    await chat.sendMessage({ text: 'Go.' });
    expect([chat.error.message, log.mock.calls.length]).toEqual(['Something went wrong. Please try again.', 1]);
  });
});

describe('uiResponse', () => {
  test("streams a run that has no store, with the protocol's headers", async () => {
    const { agent } = setup(['Hello.']);
    const response = uiResponse(agent.start('Hi.'), { headers: { 'x-own': '1' } });
    const { connection, 'cache-control': _, ...expected } = UI_MESSAGE_STREAM_HEADERS;
    expect(Object.fromEntries(response.headers)).toMatchObject({ ...expected, 'x-own': '1' });
    const chat = new Chat({ fetch: async () => response });
    await chat.sendMessage({ text: 'Hi.' });
    expect(chat.shown).toEqual(['|', 'Hello.']);
  });

  test('gives the answer of a task that had already ended', async () => {
    const { agent } = setup(['Hello.'], { store: memoryStore() });
    const chat = new Chat({ fetch: async () => uiResponse(agent.start('Hi.', { id: 'a', inputId: 'b' })) });
    await chat.sendMessage({ text: 'Hi.' });
    await chat.regenerate();
    expect(chat.shown).toEqual(['|', 'Hello.']);
  });

  test.each([
    ['approve', 'output-available'],
    ['deny', 'output-error'],
  ])('carries on a message when you %s a call yourself', async (type, state) => {
    const { agent } = setup([call('pay', {}, { id: 'toolu_1' }), 'Done.'], {
      store: memoryStore(),
      tools: [spy('pay', { approval: true })],
    });
    const starts = [
      () => agent.start('Pay.', { id: 'a' }),
      () => agent.start({ resume: 'a' }, { decisions: { toolu_1: { type } } }),
    ];
    const chat = new Chat({ fetch: async () => uiResponse(starts.shift()(), { canApprove: () => true }) });
    await chat.sendMessage({ text: 'Pay.' });
    await chat.decide('pay', type === 'approve');
    expect(chat.shown).toEqual(['|', `pay: ${state}`, '|', 'Done.']);
  });

  test('keeps a silent response alive', async () => {
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
    onTestFinished(() => void vi.useRealTimers());
    const done = gate();
    const slow = spy('slow', { run: () => done });
    const response = uiResponse(setup([call('slow'), 'Done.'], { tools: [slow] }).agent.start('Go.'));
    await until(() => expect(slow.calls).toHaveLength(1));
    vi.advanceTimersByTime(15_000);
    done.open();
    expect(await response.text()).toMatch(/\n: keep-alive\n.*\ndata: \[DONE\]\n\n$/s);
    expect(vi.getTimerCount()).toBe(0);
  });

  test('refuses a promise of an outcome in place of a run', () => {
    expect(() => uiResponse(Promise.resolve())).toThrow('what agent.start() returns');
  });
});

test('the entry point bundles for a browser, with neither Node nor the AI SDK', async () => {
  const { metafile } = await build({
    entryPoints: ['src/ui/index.ts'],
    bundle: true,
    platform: 'browser',
    format: 'esm',
    write: false,
    metafile: true,
  });
  expect(Object.keys(metafile.inputs).filter((path) => /node_modules\/(ai|@ai-sdk)\//.test(path))).toEqual([]);
});
