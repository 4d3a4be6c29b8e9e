// Histories that other programs saved.
import { checkHistory, repairHistory } from 'stopwise';
import { expect, test } from 'vitest';
import { image, setup } from '../support/agents.js';

const text = (words) => ({ type: 'text', text: words });
const use = (id, name, input = {}) => ({ type: 'tool_use', id, name, input });
const result = (id, content, more) => ({ type: 'tool_result', tool_use_id: id, content, ...more });

test('a useChat conversation is carried on, step by step', async () => {
  const { source } = image();
  const history = [
    {
      id: 'u1',
      role: 'user',
      metadata: { at: 1 },
      parts: [
        { type: 'file', mediaType: 'image/png', url: `data:image/png;base64,${source.data}` },
        { type: 'file', mediaType: 'text/csv', filename: 'towns.csv', url: 'data:text/csv,Ly%C3%B3n' },
        text('How warm?'),
      ],
    },
    {
      id: 'a1',
      role: 'assistant',
      parts: [
        { type: 'step-start' },
        { type: 'reasoning', text: 'Hm.' },
        { type: 'tool-weather', toolCallId: 'c1', state: 'output-available', input: { n: 1 }, output: { degrees: 18 } },
        {
          type: 'dynamic-tool',
          toolName: 'map',
          toolCallId: 'c2',
          state: 'output-error',
          input: {},
          errorText: 'Down.',
        },
        { type: 'tool-pay', toolCallId: 'c3', state: 'output-denied', input: {} },
        { type: 'tool-mail', toolCallId: 'c4', state: 'input-available', input: {} },
        { type: 'step-start' },
        { type: 'data-chart', data: {} },
        { ...text('It is 18 degrees.'), state: 'done' },
      ],
    },
  ];
  const { run, sent, notices } = setup(['Fine.'], { cache: false });
  await run('And Nice?', { history });
  const towns = {
    type: 'document',
    title: 'towns.csv',
    source: { type: 'text', media_type: 'text/plain', data: 'Lyón' },
  };
  expect(sent().messages.map(({ content }) => content)).toEqual([
    [image(), towns, text('How warm?')],
    [use('c1', 'weather', { n: 1 }), use('c2', 'map'), use('c3', 'pay'), use('c4', 'mail')],
    [
      result('c1', '{"degrees":18}'),
      result('c2', 'Down.', { is_error: true }),
      result('c3', expect.stringContaining('did not run'), { is_error: true }),
      result('c4', expect.stringContaining('may or may not'), { is_error: true }),
    ],
    [text('It is 18 degrees.')],
    [text('And Nice?')],
  ]);
  expect(notices()).toEqual(['history_repaired']);
});

test('one from version 4 of the AI SDK gives its words once', () => {
  const toolInvocation = { state: 'result', toolCallId: 'c1', toolName: 'weather', args: {}, result: 'Warm.' };
  const parts = [{ type: 'tool-invocation', toolInvocation }, text('It is warm.')];
  const { messages } = repairHistory([
    { id: 'u1', role: 'user', content: 'How warm?' },
    { id: 'a1', role: 'assistant', content: 'It is warm.', parts },
  ]);
  expect(messages.map(({ content }) => content)).toEqual([
    [text('How warm?')],
    [use('c1', 'weather')],
    [result('c1', 'Warm.')],
    [text('It is warm.')],
  ]);
});

test.each([{ type: 'text' }, { type: 'text', text: null }])('a part with no words, %j, adds none', (part) => {
  const { messages } = repairHistory([{ id: 'u1', role: 'user', parts: [part, text('Hi.')] }]);
  expect(messages).toEqual([{ role: 'user', content: [text('Hi.')] }]);
});

test('a file in it that cannot be sent is reported', () => {
  const parts = [
    { type: 'file', mediaType: 'application/zip', url: 'data:application/zip;base64,/w==' },
    text('Look.'),
  ];
  expect(checkHistory([{ id: 'u1', role: 'user', parts }]).map(({ rule }) => rule)).toContain('bad_media');
});

test('a server call with another provider’s id gets one of the API’s form, and keeps its result', () => {
  const content = [
    { type: 'server_tool_use', id: 'call_7-f', name: 'web_search', input: {} },
    { type: 'web_search_tool_result', tool_use_id: 'call_7-f', content: [] },
    text('High tide.'),
  ];
  const { messages, repairs } = repairHistory([
    { role: 'user', content: 'Tides?' },
    { role: 'assistant', content },
  ]);
  expect(messages[1].content).toMatchObject([{ id: 'srvtoolu_call_7f' }, { tool_use_id: 'srvtoolu_call_7f' }, {}]);
  expect([repairs.map(({ rule }) => rule), checkHistory(messages)]).toEqual([['bad_call_id'], []]);
});
