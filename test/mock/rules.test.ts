import { call, reply, text } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { assistant, image, marked, pdf, refusal, result, setUp, tokens, tool, use, user } from './support.js';

const OLD = 'claude-haiku-4-5';
const UNANSWERED = '`tool_use` ids were found without `tool_result` blocks immediately after';
const EXTRA = 'Extra inputs are not permitted';

const talk = (...contents) => ({
  messages: contents.map((content, i) => (i % 2 ? assistant(content) : user(content))),
});
const round = (calls, results) => talk('Hi', calls, results);
const schema = (input_schema, fields = {}) => ({ tools: [tool('look', { input_schema, ...fields })] });
const strict = (properties) => schema({ type: 'object', additionalProperties: false, properties }, { strict: true });
const manual = (params, budget_tokens = 1024) => ({
  model: OLD,
  thinking: { type: 'enabled', budget_tokens },
  ...params,
});
const budget = (total, params = {}) => ({
  betas: ['task-budgets-2026-03-13'],
  output_config: { task_budget: { type: 'tokens', total } },
  ...params,
});
const system = { role: 'system', content: 'Be brief.' };
const search = { type: 'server_tool_use', id: 'srvtoolu_1', name: 'web_search', input: { query: 'tea' } };
const found = { type: 'web_search_tool_result', tool_use_id: 'srvtoolu_1', content: [] };
const fromCode = use('a', { caller: { type: 'code_execution_20260120', tool_id: 'srvtoolu_2' } });
const many = (count, item) => Array(count).fill(item);

describe('the mock rejects', () => {
  test.each([
    ['a call with no result', round([use('a')], 'Go on'), `messages.1: ${UNANSWERED}: a.`],
    ['one of two calls with no result', round([use('a'), use('b')], [result('a')]), `${UNANSWERED}: b.`],
    ['text before a result', round([use('a')], [text('Here'), result('a')]), UNANSWERED],
    ['text after the last call', round([use('a'), text('Looking')], [result('a')]), UNANSWERED],
    ['a result with no call', round('Hello', [result('a')]), 'unexpected `tool_use_id` found in `tool_result` blocks'],
    ['two results for a call', round([use('a')], many(2, result('a'))), 'each tool_use must have a single result'],
    [
      'a call id used in two turns',
      talk('Hi', [use('a')], [result('a')], [use('a')], [result('a')]),
      '`tool_use` ids must be unique',
    ],
    ['a dot in a call id', round([use('a.1')], [result('a.1')]), "String should match pattern '^[a-zA-Z0-9_-]+$'"],
    ['input as text', round([use('a', { input: '{}' })], [result('a')]), 'tool_use.input: Input should be an object'],
    [
      'text while a server call is open',
      round([search, use('a')], [result('a'), text('Also')]),
      'was found without a corresponding `web_search_tool_result` block',
    ],
    ['half of a server pair', round([found], 'Go on'), 'must have a corresponding `server_tool_use` block before it'],
    ['a programmatic result with no container', round([fromCode], [result('a')]), 'container_id is required'],
    [
      'text beside a programmatic result',
      { container: 'c', ...round([fromCode], [result('a'), text('Also')]) },
      'only `tool_result` blocks are allowed',
    ],
    ['a result that omits its toolset', round([use('a', { toolset_name: 'browser' })], [result('a')]), 'toolset_name'],

    ['a space in a tool name', { tools: [tool('a b')] }, "String should match pattern '^[a-zA-Z0-9_-]{1,128}$'"],
    ['two tools of one name', { tools: many(2, tool('a')) }, 'Tool names must be unique'],
    ['a root union', schema({ anyOf: [] }), 'input_schema does not support oneOf, allOf, or anyOf at the top level'],
    ['a root that is no object', schema({ type: 'string' }), "input_schema.type: Input should be 'object'"],
    [
      'a bad property name',
      schema({ type: 'object', properties: { $top: {} } }),
      "Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'",
    ],
    ['only deferred tools', { tools: [tool('a', { defer_loading: true })] }, 'All tools cannot be deferred'],
    [
      'a reference to a tool that is gone',
      round([use('a')], [result('a', { content: [{ type: 'tool_reference', tool_name: 'gone' }] })]),
      "Tool reference 'gone' not found in available tools",
    ],
    ['an open strict schema', schema({ type: 'object' }, { strict: true }), "'additionalProperties' must be"],
    ['a bound in a strict schema', strict({ n: { type: 'number', minimum: 1 } }), "'minimum' is not supported"],
    ['a recursive strict schema', strict({ next: { $ref: '#' } }), 'Circular reference'],

    ['an empty text block', talk([text(''), text('Hi')]), 'text content blocks must be non-empty'],
    ['a blank message', talk(' \n'), 'text content blocks must contain non-whitespace text'],
    ['a blank system prompt', { system: ' ' }, 'text content blocks must contain non-whitespace text'],
    ['a user message with no blocks', talk([]), 'user messages must have non-empty content'],
    ['a user message with no text', talk(''), 'user messages must have non-empty content'],
    [
      'an empty error result',
      round([use('a')], [result('a', { is_error: true, content: '' })]),
      'content cannot be empty if `is_error` is true',
    ],
    [
      'an image in an error result',
      round([use('a')], [result('a', { is_error: true, content: [image()] })]),
      'all content must be type `text` if `is_error` is true',
    ],
    ['half an emoji', talk('🙂'.slice(0, 1)), 'The request body is not valid JSON: no low surrogate in string'],
    ['an unknown field on a block', round([{ ...text('Hello'), parsed: {} }], 'Go on'), `text.parsed: ${EXTRA}`],
    ['a document from the assistant', round([pdf(1)], 'Go on'), '`document` blocks can only be in `user` messages'],

    [
      'a prefill',
      talk('Hi', 'Well,'),
      'This model does not support assistant message prefill. The conversation must end with a user message.',
    ],
    [
      'a prefill that ends in a space',
      { model: OLD, ...talk('Hi', 'Well, ') },
      'final assistant content cannot end with trailing whitespace',
    ],
    [
      'a system message on a model without them',
      { model: 'claude-sonnet-5', messages: [user('Hi'), system] },
      "role 'system' is not supported on this model",
    ],
    ['a system message that comes first', { messages: [system, user('Hi')] }, "role 'system' must follow"],
    ['a system message before a user', { messages: [user('Hi'), system, user('So')] }, "role 'system' must precede"],

    [
      'a made-up signature',
      round([{ type: 'thinking', thinking: 'Hm', signature: 'abc' }, text('Hello')], 'Go on'),
      'messages.1.content.0: Invalid `signature` in `thinking` block',
    ],
    [
      'made-up redacted thinking',
      round([{ type: 'redacted_thinking', data: 'abc' }, text('Hello')], 'Go on'),
      'Invalid `data` in `redacted_thinking` block',
    ],
    [
      'a turn that ends in thinking',
      round([{ type: 'thinking', thinking: 'Hm', signature: 'abc' }], 'Go on'),
      'The final block in an assistant message cannot be `thinking`',
    ],
    [
      'manual thinking on an adaptive model',
      manual({ model: 'claude-opus-5-6' }),
      '"thinking.type.enabled" is not supported for this model',
    ],
    [
      'manual thinking with a forced tool',
      manual({ tools: [tool('a')], tool_choice: { type: 'any' } }),
      'Thinking may not be enabled when tool_choice forces tool use',
    ],
    ['a thinking budget that is too small', manual({}, 1023), 'greater than or equal to 1024'],
    ['a thinking budget that fills max_tokens', manual({}, 2000), 'must be greater than `thinking.budget_tokens`'],
    [
      'manual thinking missing from an open round',
      manual(round([use('a')], [result('a')])),
      'Expected `thinking` or `redacted_thinking`, but found `tool_use`',
    ],
    ...['fable-5-1', 'opus-5-5', 'opus-5-6', 'sonnet-5-5'].map((name) => [
      `a forced tool on ${name}`,
      { model: `claude-${name}`, tools: [tool('a')], tool_choice: { type: 'tool', name: 'a' } },
      'tool_choice: type "tool" and "any" are not supported for this model',
    ]),

    ['five cache markers', talk(many(5, marked('a'))), 'A maximum of 4 blocks with cache_control may be provided'],
    [
      'four cache markers and a top-level one',
      { cache_control: { type: 'ephemeral' }, ...talk([...many(4, marked('a')), text('b')]) },
      'A maximum of 4 blocks',
    ],
    [
      'a long-lived marker after a short one',
      { system: [marked('a')], ...talk([marked('b', '1h')]) },
      "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block",
    ],
    [
      'a marker inside a result',
      round([use('a')], [result('a', { content: [marked('ok')] })]),
      'cache_control may not be specified within `tool_result.content`',
    ],
    [
      'a marker on thinking',
      round([{ type: 'thinking', thinking: '', signature: 'a', cache_control: { type: 'ephemeral' } }], 'Go on'),
      `thinking.cache_control: ${EXTRA}`,
    ],

    [
      'a prompt past the window',
      { model: OLD, ...talk(tokens(210_000)) },
      'prompt is too long: 210000 tokens > 200000 maximum',
    ],
    [
      'max_tokens past the cap',
      { max_tokens: 200_000 },
      'max_tokens: 200000 > 128000, which is the maximum allowed number of output tokens',
    ],
    ['a negative max_tokens', { max_tokens: -1 }, 'max_tokens: Input should be greater than or equal to 0'],
    ['a temperature', { temperature: 0 }, '`temperature` is deprecated for this model'],
    ['an unknown parameter', { colour: 'red' }, `colour: ${EXTRA}`],
    ['a small task budget', budget(19_999), 'greater than or equal to 20000'],
    ['a task budget without its beta', budget(20_000, { betas: undefined }), `task_budget: ${EXTRA}`],
    ['a task budget on a model without them', budget(20_000, { model: OLD }), 'does not support'],

    ['an image over 8000 pixels', talk([image(1, 8001)]), 'max allowed size: 8000 pixels'],
    ['a large image among many', talk([image(2001), ...many(20, image())]), 'many-image requests: 2000 pixels'],
    ['an image over 10 MB', talk([image(1, 1, 8_000_000)]), 'image exceeds 10 MB maximum'],
    ['a mislabelled image', talk([image(1, 1, 33, 'image/gif')]), 'Image does not match the provided media type'],
    [
      'a bad image in a result',
      round([use('a')], [result('a', { content: [image(8001)] })]),
      'messages.2.content.0.tool_result.content.0.image.source.base64',
    ],
    ['601 images', talk(many(601, image())), 'A maximum of 600 images'],
    ['101 images in a small window', { model: OLD, ...talk(many(101, image())) }, 'A maximum of 100 images'],
    ['601 pages', talk([pdf(300), pdf(301)]), 'A maximum of 600 PDF pages may be provided'],
    ['101 pages in a small window', { model: OLD, ...talk([pdf(101)]) }, 'A maximum of 100 PDF pages'],
    ['100,001 messages', talk(...many(100_001, 'a')), 'at most 100000 items'],
  ])('%s', async (_, params, fragment) => {
    const { mock, ask } = setUp();
    await expect(ask(params)).rejects.toMatchObject({ status: 400, type: 'invalid_request_error' });
    expect(mock.rejected.map(({ rejection }) => rejection)).toEqual([expect.stringContaining(fragment)]);
  });

  test('more than 128 MB, with a 413', async () => {
    const failure = setUp().ask(talk('語'.repeat(42_700_000)));
    await expect(failure).rejects.toMatchObject({ status: 413, type: 'request_too_large' });
  });

  test('text after a call, even when the script served it', async () => {
    const { ask } = setUp([[call('look', {}, { id: 'a' }), 'Looking'], 'Done']);
    const { content } = await ask();
    await expect(ask(round(content, [result('a')]))).rejects.toSatisfy(refusal(UNANSWERED));
  });

  test('an empty text block that the script served', async () => {
    const { ask } = setUp([['', call('look', {}, { id: 'a' })], 'Done']);
    const { content } = await ask();
    await expect(ask(round(content, [result('a')]))).rejects.toSatisfy(refusal('must be non-empty'));
  });

  test('without using up a step', async () => {
    const { mock, ask } = setUp(['First']);
    await expect(ask(talk(''))).rejects.toSatisfy(refusal('non-empty content'));
    expect((await ask()).content).toEqual([text('First')]);
    expect([mock.requests.length, mock.rejected]).toEqual([2, [mock.requests[0]]]);
  });
});

describe('the mock accepts', () => {
  test.each([
    ['results in any order', round([use('a'), use('b')], [result('b'), result('a')])],
    ['an empty result', round([use('a'), use('b')], [result('a', { content: '' }), result('b', { content: [] })])],
    ['an assistant turn with no blocks', round([], 'Go on')],
    ['blank text beside other blocks', round([text('\n\n'), use('a')], [result('a')])],
    [
      'consecutive messages of one role',
      { messages: [user('a'), user('b'), assistant('c'), assistant('d'), user('e')] },
    ],
    [
      'results split over messages',
      { messages: [user('Hi'), assistant([use('a'), use('b')]), user([result('a')]), user([result('b')])] },
    ],
    ['text after results', round([use('a')], [result('a'), text('Also')])],
    ['a call to a tool that is no longer declared', { tools: [tool('other')], ...round([use('a')], [result('a')]) }],
    [
      'an echoed caller and null citations',
      round([{ ...text('Hello'), citations: null }, use('a', { caller: { type: 'direct' } })], [result('a')]),
    ],
    ['a server pair that spans two turns', talk('Hi', [search, use('a')], [result('a')], [found, text('Tea')], 'So')],
    ['a programmatic result with its container', { container: 'c', ...round([fromCode], [result('a')]) }],
    ['a turn paused on a server call', talk('Hi', [search])],
    ['a prefill on an older model', { model: OLD, ...talk('Hi', 'Well,') }],
    ['a system message after a user', { messages: [user('Hi'), system] }],
    ['a block of a type that it has never seen', round([{ type: 'hologram', depth: 3 }], 'Go on')],
    ['four markers, the long-lived first', talk([marked('a', '1h'), ...many(3, marked('b'))])],
    ['whole emoji, and the escape of half of one', talk('🙂 \\ud83d')],
    ['media at the limits', talk([image(8000, 8000), ...many(19, image()), pdf(100)])],
    ['a task budget', budget(20_000)],
    ['a model that it has never heard of', { model: 'my-deployment' }],
  ])('%s', async (_, params) => {
    expect((await setUp().ask(params)).content).toEqual([text('OK')]);
  });

  test('a field that the script itself served', async () => {
    const { ask } = setUp([{ ...text('Hello'), tone: 'warm' }, 'Done']);
    expect((await ask(round((await ask()).content, 'Go on'))).content).toEqual([text('Done')]);
  });

  test('a paused turn of its script that another mock served', async () => {
    const { ask } = setUp(['Done', reply('Still looking.', { stop: 'pause_turn' })]);
    expect((await ask(talk('Hi', 'Still looking.'))).content).toEqual([text('Done')]);
  });

  test('a paused turn that ends in text', async () => {
    const { ask } = setUp([reply([search, found, 'Still looking.'], { stop: 'pause_turn' }), 'Done']);
    expect((await ask(talk('Hi', (await ask()).content))).content).toEqual([text('Done')]);
  });
});
