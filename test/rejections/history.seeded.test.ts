import fc from 'fast-check';
import { checkHistory, repairHistory } from 'stopwise';
import { mockClaude, text } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { image, json, MODEL } from '../support/agents.js';
import { trials } from '../support/sample.js';

const user = (content) => ({ role: 'user', content });
const assistant = (content) => ({ role: 'assistant', content });
const use = (id, input = {}) => ({ type: 'tool_use', id, name: 'a', input });
const result = (id, more) => ({ type: 'tool_result', tool_use_id: id, content: 'ok', ...more });
const marked = (ttl) => ({ ...text('Hi'), cache_control: { type: 'ephemeral', ttl } });
const server = { type: 'server_tool_use', id: 'srvtoolu_1', name: 'web_search', input: {} };
const round = (call, answer) => [user('Hi'), assistant([call].flat()), user([answer].flat())];

/** What the mock, whose rules are written apart, has against a history. */
async function objection(messages) {
  const mock = mockClaude(['OK']);
  await mock.fetch('https://mock.invalid/v1/messages', {
    method: 'POST',
    body: json({ model: MODEL, max_tokens: 9, messages }),
  });
  return mock.rejected[0]?.rejection;
}
const answerable = (messages) =>
  messages.length === 0 || messages.at(-1).role === 'assistant' ? [...messages, user('Next.')] : messages;

test.each([
  ['bad_message', 'messages.0', [{ role: 'tool', content: 'Hi' }]],
  ['bad_block', 'messages.0.content.1', [user([text('Hi'), use('x')])]],
  ['extra_field', 'messages.0.content.0', [user([{ ...text('Hi'), parsed: 1 }])]],
  ['empty_content', 'messages.0.content.0', [user([text(''), text('Hi')])]],
  ['lone_surrogate', 'messages.0', [user('Hi \ud83d')]],
  ['bad_call_id', 'messages.1.content.0', round(use('a.b'), result('a.b'))],
  ['duplicate_call_id', 'messages.1.content.1', round([use('x'), use('x')], [result('x'), result('x')])],
  ['bad_call_input', 'messages.1.content.0', round(use('x', '{}'), result('x'))],
  ['missing_result', 'messages.1.content.0', round(use('x'), text('Well?'))],
  ['misplaced_result', 'messages.2.content.1', round(use('x'), [text('Here:'), result('x')])],
  ['orphan_result', 'messages.2.content.0', round(text('Hm'), result('x'))],
  ['duplicate_result', 'messages.2.content.1', round(use('x'), [result('x'), result('x')])],
  ['text_after_call', 'messages.1.content.1', round([use('x'), text('Wait.')], result('x'))],
  ['bad_error_result', 'messages.2.content.0', round(use('x'), result('x', { is_error: true, content: [image()] }))],
  ['open_server_call', 'messages.1.content.1', round([text('Hm'), server], text('Well?'))],
  [
    'bad_thinking',
    'messages.1.content.0',
    round([{ type: 'thinking', thinking: 'Hm', signature: '' }, text('So')], text('Well?')),
  ],
  ['misplaced_system', 'messages.0', [{ role: 'system', content: 'Be brief.' }, user('Hi')]],
  ['bad_media', 'messages.0.content.0', [user([image(8, 8, 64, 'image/gif')])]],
  ['too_much_media', 'messages.0.content.0', [user(Array(601).fill(image()))]],
  ['bad_cache_marker', 'messages.0.content.1', [user([marked('5m'), marked('1h')])]],
])('%s is found at %s, is rejected by the API, and is repaired', async (rule, path, history) => {
  expect(checkHistory(history)).toMatchObject([
    { rule, path, message: expect.any(String), remedy: expect.any(String) },
  ]);
  expect(await objection(history)).toBeDefined();
  expect(await objection(repairHistory(history).messages)).toBeUndefined();
});

test('a role in another case is kept, and a call with no name becomes text', () => {
  const { messages, repairs } = repairHistory([
    user('Hi'),
    { role: 'Assistant ', content: [{ ...use('x'), name: '' }] },
  ]);
  expect([messages[1].role, messages[1].content[0].type, repairs.map(({ rule }) => rule)]).toEqual([
    'assistant',
    'text',
    ['bad_message', 'bad_block'],
  ]);
});

test.each([
  [{ text: 'Hi' }, 'Hi'],
  [{ type: 'input_text', text: 'Hi' }, 'Hi'],
  [{ type: 'tool-call', toolName: 'a' }, '{"type":"tool-call","toolName":"a"}'],
  [{ type: 'toolCall', name: 'a' }, '{"type":"toolCall","name":"a"}'],
  [
    { type: 'image_url', image_url: { url: 'data:image/png;base64,iVBORw0K' } },
    '{"type":"image_url","image_url":{"url":"data:image/png;base64,…"}}',
  ],
])("another provider's block, %j, becomes text", (block, words) => {
  expect(repairHistory([user([block])])).toMatchObject({
    messages: [user([text(words)])],
    repairs: [{ rule: 'bad_block', path: 'messages.0.content.0' }],
  });
});

test('a kind of block that the API may have gained passes', () => {
  expect(checkHistory([user([{ type: 'spreadsheet_upload', file_id: 'file_1' }])])).toEqual([]);
});

test('a sound history comes back as it was', () => {
  const history = [
    user('Hi'),
    user('Two'),
    assistant([text(' '), use('x'), use('y')]),
    user([result('y')]),
    user([result('x'), text('And?')]),
  ];
  expect(repairHistory(history)).toEqual({ messages: history, repairs: [] });
});

test('any history at all is repaired to one that is accepted, for good, with its words kept', async () => {
  const id = fc.constantFrom('x', 'y', 'a.b');
  const block = fc.oneof(
    id.map((value) => use(value)),
    id.map((value) => result(value, { content: 'WORD' })),
    fc.constantFrom(text('WORD'), text(''), text(' '), image(), marked('5m'), marked('1h'), server, null, 'WORD', {
      type: 'thinking',
      thinking: 'Hm',
      signature: '',
    }),
    fc.constant({ type: 'web_search_tool_result', tool_use_id: 'srvtoolu_1', content: [] }),
  );
  const message = fc.record({
    role: fc.constantFrom('user', 'user', 'assistant', 'assistant', 'system', 'tool'),
    content: fc.oneof(fc.array(block, { maxLength: 4 }), fc.constantFrom('WORD', '', null)),
  });
  const holds = async (history) => {
    const { messages } = repairHistory(answerable(repairHistory(history).messages));
    expect([checkHistory(repairHistory(history).messages), await objection(answerable(messages))]).toEqual([
      [],
      undefined,
    ]);
    expect(json(messages).split('WORD').length).toBe(json(history).split('WORD').length);
  };
  await fc.assert(fc.asyncProperty(fc.array(message, { maxLength: 7 }), holds), {
    seed: Number(process.env.SEED ?? 7),
    numRuns: trials(2000),
  });
});

test('no JSON, in any field of any kind of block, makes the check throw or a repair need another', () => {
  const fields = ['text', 'id', 'name', 'input', 'tool_use_id', 'is_error', 'caller', 'cache_control', 'citations'];
  const types = ['text', 'image', 'document', 'thinking', 'tool_use', 'tool_result', server.type, 'mcp_tool_result'];
  const odd = fc.oneof(fc.jsonValue({ maxDepth: 1 }), fc.constantFrom('x', true, { toString: 1 }));
  const record = (model) => fc.record(model, { requiredKeys: [] });
  const { block } = fc.letrec((tie) => ({
    block: record({
      ...Object.fromEntries(fields.map((name) => [name, odd])),
      type: fc.oneof({ arbitrary: fc.constantFrom(...types), weight: 9 }, odd),
      source: fc.oneof(odd, record({ type: fc.constantFrom('base64', 'text', 'content'), data: odd, content: odd })),
      content: fc.oneof({ maxDepth: 1 }, odd, fc.array(tie('block'), { maxLength: 2 })),
    }),
  }));
  const message = record({
    role: fc.oneof({ arbitrary: fc.constantFrom('user', 'assistant', 'system'), weight: 9 }, odd),
    content: fc.oneof({ arbitrary: fc.array(block, { maxLength: 3 }), weight: 9 }, odd),
  });
  const holds = (history) => {
    expect(checkHistory(repairHistory(JSON.parse(json(history))).messages)).toEqual([]);
  };
  fc.assert(fc.property(fc.array(fc.oneof(message, message, odd), { maxLength: 4 }), holds), {
    seed: Number(process.env.SEED ?? 7),
    numRuns: trials(2000),
  });
});
