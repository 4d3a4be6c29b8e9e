// System messages, deferred tools, citations, and the rules that differ by model and platform.
import { call, httpError, mockClaude, text, thinking } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { assistant, connect, image, marked, refusal, result, setUp, tokens, tool, use, user } from './support.js';

const EXTRA = 'Extra inputs are not permitted';
const CLEAR = 'mid-conversation-system-clear-at-2026-08-21';
const CHANGES = 'mid-conversation-tool-changes-2026-07-01';
const INLINE = 'inline-tools-2026-09-15';
const EFFORT = 'mid-conversation-output-config-2026-07-01';

const system = (content, fields = {}) => ({ role: 'system', content, ...fields });
const reminder = (content) => system(content, { clear_at: 'next_user_message' });
const effort = system([], { output_config: { effort: 'low' } });
const change = (type, name) => ({ type, tool: { type: 'tool_reference', name } });
const inline = (definition) => ({ type: 'tool_addition', tool: { type: 'tool_definition', definition } });
const reference = (tool_name) => ({ type: 'tool_reference', tool_name });
const tools = [tool('look'), tool('save', { defer_loading: true, description: tokens(500) })];
const afterHi = (betas, ...messages) => ({ betas, tools, messages: [user('Hi'), ...messages] });
const answered = (content, fields = {}) =>
  afterHi([], assistant([use('a')]), user([result('a', { content, ...fields })]));

const search = { type: 'server_tool_use', id: 'srvtoolu_1', name: 'web_search', input: {} };
const page = { type: 'web_search_result', url: 'https://example.com/tea', title: 'Tea', encrypted_content: 'x' };
const found = { type: 'web_search_tool_result', tool_use_id: 'srvtoolu_1', content: [page] };
const citing = (citation) => ({ type: 'text', text: 'Tea is hot.', citations: [citation] });
const citesPage = citing({ type: 'web_search_result_location', url: page.url, encrypted_index: 'x' });
const citesDocument = citing({ type: 'char_location', document_index: 0 });
const document = { type: 'document', source: { type: 'text', media_type: 'text/plain', data: 'Tea is hot.' } };
const hit = { type: 'search_result', source: 'wiki', title: 'Tea', content: [text('Hot')] };
const fromCode = use('a', { caller: { type: 'code_execution_20260120', tool_id: 'srvtoolu_2' } });
const marker = { cache_control: { type: 'ephemeral' } };
const programmatic = (made, ...after) => ({ container: 'c', ...afterHi([], assistant([made]), ...after) });
const compacting = { betas: ['compact-2026-09-04'], compaction: { type: 'summarize' } };
const signedSummary = assistant([{ type: 'compaction', content: 'So far', signature: 'abc' }]);
const searching = { type: 'server_tool_use', id: 'srvtoolu_1', name: 'web_search', input: {} };
const recursive = {
  name: 'tree',
  input_schema: { type: 'object', properties: { child: { $ref: '#' } } },
  allowed_callers: ['code_execution_20260120'],
};

test.each([
  ['clear_at without its beta', afterHi([], reminder('Hurry')), `clear_at: ${EXTRA}`],
  ['clear_at on a user message', { betas: [CLEAR], messages: [{ ...reminder('Hi'), role: 'user' }] }, EXTRA],
  ['a marker under clear_at', afterHi([CLEAR], reminder([marked('Hurry')])), 'cannot have cache_control'],
  ['tools under clear_at', afterHi([CLEAR, CHANGES], reminder([change('tool_removal', 'look')])), 'only contain text'],
  ['a tool change without its beta', afterHi([], system([change('tool_addition', 'save')])), "tag 'tool_addition'"],
  ['a change to no tool', afterHi([CHANGES], system([change('tool_removal', 'gone')])), "'gone' not found"],
  ['a tool change by the user', afterHi([CHANGES], user([change('tool_addition', 'save')])), 'only be in `system`'],
  [
    'a tool change after a paused turn',
    afterHi([CHANGES], assistant([search, found]), system([change('tool_addition', 'save')])),
    'paused',
  ],
  ['an inline tool without its beta', afterHi([CHANGES], system([inline(tool('new'))])), "tag 'tool_definition'"],
  ['a bad inline tool', afterHi([INLINE], system([inline(tool('a b'))])), 'should match pattern'],
  ['an empty system message', afterHi([], system([])), 'non-empty content'],
  ['effort without its beta', afterHi([], effort), EXTRA],
  ['effort on Opus 4.8', { ...afterHi([EFFORT], effort), model: 'claude-opus-4-8' }, 'not supported'],
  [
    'a system message while a server call is open',
    afterHi([], assistant([search, use('a')]), user([result('a')]), system('Hurry')),
    'without a corresponding',
  ],
  [
    'a system message to running code',
    programmatic(fromCode, user([result('a')]), system('Hurry')),
    'only `tool_result`',
  ],
  [
    'a marker on a programmatic call',
    programmatic({ ...fromCode, ...marker }, user([result('a')])),
    'code execution cannot',
  ],
  ['a marker on its result', programmatic(fromCode, user([result('a', marker)])), 'code execution cannot'],
  ['a reference beside text', answered([reference('save'), text('Found')]), 'cannot be mixed with other content'],
  ['a search result beside text', answered([hit, text('Found')]), 'all blocks must be of that type'],
  ['a status on an error', answered('No', { status: 'failed', is_error: true }), 'cannot both be set'],
  ['a running call with no way to wait', answered('Begun', { status: 'running' }), '`wait` tool'],
  [
    'a call name of 201 characters',
    afterHi([], assistant([use('a', { name: 'n'.repeat(201) })]), user([result('a')])),
    'messages.1.content.0.tool_use.name: String should have at most 200 characters',
  ],
  ['a citation of no page', afterHi([], assistant([citesPage]), user('So')), 'Could not find search result'],
  ['a citation of no document', afterHi([], assistant([citesDocument]), user('So')), 'Invalid document index'],
  ['updates without their beta', { thinking: { type: 'adaptive', display: 'updates' } }, 'display'],
  ['compaction with a stop sequence', { ...compacting, stop_sequences: ['x'] }, 'cannot be used with'],
  [
    'compaction with a server call open',
    { ...afterHi([], assistant([searching])), ...compacting },
    'an open tool call',
  ],
  ['a signed summary without its beta', { messages: [signedSummary, user('Go on')] }, `signature: ${EXTRA}`],
  ['a signed summary that is not first', afterHi(compacting.betas, signedSummary, user('Go on')), 'must be the first'],
  ['a recursive schema on a tool that code calls', { tools: [recursive] }, 'Circular reference'],
  ['resumption without its beta', { resumption: { type: 'enabled' } }, EXTRA],
])('the mock rejects %s', async (_, params, words) => {
  await expect(setUp().ask(params)).rejects.toSatisfy(refusal(words));
});

test.each([
  [
    'a tool added and removed',
    afterHi([CHANGES], system([change('tool_addition', 'save'), change('tool_removal', 'look')])),
  ],
  ['an inline tool, later removed', afterHi([INLINE], system([inline(tool('new')), change('tool_removal', 'new')]))],
  ['effort between a call and its result', afterHi([EFFORT], assistant([use('a')]), effort, user([result('a')]))],
  ['top-level caching after a programmatic result', { ...marker, ...programmatic(fromCode, user([result('a')])) }],
  [
    'citations with their sources',
    afterHi([], user([document]), assistant([search, found, citesPage, citesDocument]), user('So')),
  ],
  ['compaction', compacting],
  ['a signed summary', { betas: compacting.betas, messages: [signedSummary, user('Go on')] }],
])('the mock accepts %s', async (_, params) => {
  expect((await setUp().ask(params)).content).toEqual([text('OK')]);
});

test('a scripted citation needs a source only if it once had one', async () => {
  const echo = afterHi([], assistant([citesPage]), user('So'));
  expect((await setUp(['OK', citesPage]).ask(echo)).content).toEqual([text('OK')]);
  await expect(setUp([[search, found, citesPage]]).ask(echo)).rejects.toSatisfy(refusal('Could not find'));
});

test.each([
  ['tool search', { tools: [{ type: 'tool_search_tool_bm25_20251119', name: 'tool_search_tool_bm25' }] }],
  ['the MCP connector', { mcp_servers: [{ type: 'url', name: 'a', url: 'https://example.com' }] }],
  [
    'an image by its URL',
    { messages: [user([{ type: 'image', source: { type: 'url', url: 'https://example.com' } }])] },
  ],
])('count_tokens rejects %s, which a turn takes', async (_, params) => {
  const { ask, count } = setUp();
  await ask(params);
  await expect(count(params)).rejects.toMatchObject({ status: 400 });
});

describe('the cache and the thinking', () => {
  const BOUND = 'bound to a different conversation';
  const base = { ...marker, betas: [CLEAR, CHANGES], tools, system: tokens(1000) };
  const promptOf = ({ usage }) =>
    usage.input_tokens + usage.cache_creation_input_tokens + usage.cache_read_input_tokens;

  /** Plays one tool round after these messages, and gives the history that follows it. */
  async function afterRound(...opening) {
    const { ask } = setUp([[thinking('Hm'), call('save', {}, { id: 'a' })], 'OK', 'OK']);
    const first = await ask({ ...base, messages: opening });
    const rest = [assistant(first.content), user([result('a')])];
    return { first, rest, ask: (params) => ask({ ...base, messages: [...opening, ...rest], ...params }) };
  }

  test('a reminder is paid for once, and must be sent again', async () => {
    const { first, rest, ask } = await afterRound(user('Hi'), reminder(tokens(300)));
    const second = await ask();
    expect(first.usage.input_tokens).toBe(300);
    expect(second.usage.cache_read_input_tokens).toBe(first.usage.cache_creation_input_tokens);
    expect(promptOf(second)).toBeLessThan(promptOf(first));
    await expect(ask({ messages: [user('Hi'), ...rest] })).rejects.toSatisfy(refusal(BOUND));
  });

  test('deferred tools may change until they are referenced', async () => {
    const changed = [tools[0], tool('save', { defer_loading: true }), tool('more', { defer_loading: true })];
    const unused = await afterRound(user('Hi'));
    expect((await unused.ask({ tools: changed })).usage.cache_read_input_tokens).toBe(promptOf(unused.first));

    const added = await afterRound(user('Hi'), system([change('tool_addition', 'save')]));
    expect(promptOf(added.first) - promptOf(unused.first)).toBeGreaterThan(500);
    await expect(added.ask({ tools: changed })).rejects.toSatisfy(refusal(BOUND));
  });

  test('a reference in a result costs its definition', async () => {
    const { count } = setUp();
    const size = async (name) => (await count(answered([reference(name)]))).input_tokens;
    expect((await size('save')) - (await size('look'))).toBeGreaterThan(500);
  });

  const format = { type: 'json_schema', schema: { type: 'object', additionalProperties: false } };
  test.each([
    ['an output format', { output_config: { format } }, false],
    ['speed', { speed: 'fast' }, false],
    ['a first image', { messages: [user([text('Hi'), image()])] }, false],
    ['the default effort', { output_config: { effort: 'high' } }, true],
  ])('with %s, whether the messages stay cached', async (_, params, kept) => {
    const { ask } = setUp();
    await ask(base);
    expect((await ask({ ...base, ...params })).usage.cache_read_input_tokens > 0).toBe(kept);
  });
});

const strict = {
  tools: [tool('look', { strict: true, input_schema: { type: 'object', additionalProperties: false } })],
};

test.each([
  ['a system message', 'opus-5-6', afterHi([], system('Hurry')), ''],
  ['effort in a message', 'opus-5', afterHi([EFFORT], effort), 'bedrock mantle'],
  ['an inline tool', 'opus-5-6', afterHi([INLINE], system([inline(tool('new'))])), 'bedrock mantle vertex'],
  ['diagnostics', 'opus-5-6', { diagnostics: { previous_message_id: null } }, 'aws bedrock mantle vertex foundry'],
  [
    'fallbacks',
    'opus-5-6',
    { fallbacks: 'default', betas: ['server-side-fallback-2026-07-01'] },
    'aws bedrock mantle vertex foundry',
  ],
  ['speed', 'opus-5-5', { speed: 'fast' }, 'bedrock mantle foundry'],
  ['the new API version', 'sonnet-4-6', {}, 'bedrock'],
  ['a strict tool', 'opus-4-8', strict, 'bedrock mantle'],
  ['the advisor', 'opus-5-6', { tools: [{ type: 'advisor_20260301', name: 'advisor' }] }, 'bedrock mantle vertex'],
  [
    'the newer web search',
    'opus-5-6',
    { tools: [{ type: 'web_search_20260209', name: 'web_search' }] },
    'bedrock mantle vertex',
  ],
  ['compaction', 'opus-5-5', compacting, 'bedrock'],
])('%s on %s is rejected only where it is missing', async (_, model, params, expected) => {
  const rejecting = [];
  for (const platform of ['anthropic', 'aws', 'bedrock', 'mantle', 'vertex', 'google', 'foundry']) {
    const mock = mockClaude(['OK'], { platform });
    const { ask } = await connect(mock, {
      platform: platform.replace('google', 'anthropic'),
      model: `claude-${model}`,
    });
    await ask(params).catch(() => rejecting.push(platform));
    expect(mock.rejected).toHaveLength(rejecting.includes(platform) ? 1 : 0);
  }
  expect(rejecting.join(' ')).toBe(expected);
});

test.each([
  [undefined, {}, ['Hm', 'Looking']],
  [undefined, { omitThinking: true }, ['', '']],
  ['summarized', { omitThinking: true }, ['Hm', 'Looking']],
  ['omitted', {}, ['', '']],
  ['updates', {}, ['', 'Looking']],
])('thinking.display %s, with %o, shows %o and bills all of it', async (display, options, shown) => {
  const { ask, stream } = setUp([[thinking('Hm'), thinking('Looking', { note: true }), 'Hi'], 'OK'], options);
  const params = { betas: ['thinking-display-updates-2026-08-18'], thinking: { type: 'adaptive', display } };
  const { content, usage } = await stream(params);
  expect(content.slice(0, 2).map((block) => block.thinking)).toEqual(shown);
  expect(usage.output_tokens).toBe(4);
  await ask({ ...params, messages: [user('Hi'), assistant(content), user('So')] });
});

test('errors carry their details', async () => {
  const paths = ['messages.0.content.0'];
  const { ask } = setUp([httpError(400, { code: 'media_download_failed', details: { paths } })]);
  const detailsOf = (params) => ask(params).catch((error) => error.error.error.details);
  expect(await detailsOf({})).toEqual({ error_code: 'media_download_failed', paths });
  expect(await detailsOf(answered([text('Look'), image(9000)]))).toEqual({
    error_code: 'image_dimensions_too_large',
    paths: ['messages.2.content.0.content.1'],
    max_side_length_pixels: 8000,
  });
});

test.each(['claude-opus-5-10', 'claude-opus-50', 'claude-fable-5-3'])('%s has no price yet', async (model) => {
  const { mock, ask } = setUp();
  await ask({ model });
  expect(mock.bill.usd).toBeNaN();
});
