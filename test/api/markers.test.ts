import { call, reply } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { markCache } from '../../src/claude/cache.js';
import { blocks, setup, spy } from '../support/agents.js';

const text = (words) => ({ type: 'text', text: words });
const said = (role, words, more = {}) => ({ role, content: [text(words)], ...more });
const reminder = said('system', 'To do: nothing.', { clear_at: 'next_user_message' });

/** The lifetime of the marker on each message, or a dash. */
function marks(messages, how) {
  const body = { model: 'm', max_tokens: 1, messages };
  markCache(body, how);
  const ttlOf = (marker) => (marker ? (marker.ttl ?? '5m') : '-');
  return body.messages.map((message) => ttlOf(blocks(message).at(-1).cache_control)).join(' ');
}

test('markers go on the user turns before system messages, even when one is last', () => {
  const messages = [said('user', 'a'), reminder, said('assistant', 'b'), said('user', 'c'), reminder];
  expect(marks(messages, { ttl: '5m' })).toBe('5m - - 5m -');
});

test('the end of a 1h entry keeps its marker behind 5m ones', () => {
  const messages = ['user', 'assistant', 'user', 'assistant', 'user'].map((role) => said(role, 'a'));
  expect(marks(messages, { ttl: '5m', hourMessages: 1 })).toBe('1h - 5m - 5m');
});

test("a caller's marker is removed from a message with clear_at", () => {
  const marked = { ...reminder, content: [{ ...text('a'), cache_control: { type: 'ephemeral' } }] };
  expect(marks([said('user', 'a'), marked])).toBe('- -');
});

test('the marker steps back past a programmatic call and its result', async () => {
  const code = { type: 'server_tool_use', id: 'srvtoolu_1', name: 'code_execution', input: { code: 'look()' } };
  const caller = { type: 'code_execution_20260120', tool_id: code.id };
  const result = {
    type: 'code_execution_tool_result',
    tool_use_id: code.id,
    content: { type: 'code_execution_result', stdout: '', stderr: '', return_code: 0, content: [] },
  };
  const { run, sent } = setup([reply([code, { ...call('look'), caller }], { container: 'box' }), [result, 'Done.']], {
    tools: [spy('look'), { type: 'code_execution_20260120', name: 'code_execution' }],
  });
  expect((await run()).status).toBe('completed');
  const marked = sent()
    .messages.flatMap(blocks)
    .filter(({ cache_control }) => cache_control);
  expect(marked.map(({ type }) => type)).toEqual(['text', 'server_tool_use']);
});
