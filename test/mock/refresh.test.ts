import { httpError, mockClaude } from 'stopwise/testing';
import { afterEach, expect, test, vi } from 'vitest';

afterEach(() => vi.useRealTimers());

const MINUTE = 60_000;
const block = (word, ttl) => ({
  type: 'text',
  text: word.repeat(2000),
  ...(ttl && { cache_control: { type: 'ephemeral', ttl } }),
});
const asking = (content, extra = {}) => ({
  model: 'claude-sonnet-4-6',
  max_tokens: 2000,
  messages: [{ role: 'user', content }],
  ...extra,
});
const counts = ({ usage }) => [usage.cache_read_input_tokens, ...Object.values(usage.cache_creation)];

test('a refresh renews the entry, is billed as a read, and uses no step', async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  const mock = mockClaude(['first', 'second']);
  const { messages } = mock.client();
  const request = asking([block('aaaa', '5m')]);
  await messages.create(request);
  const before = mock.bill.usd;
  vi.advanceTimersByTime(4 * MINUTE);
  const refreshed = await messages.create({ ...request, max_tokens: 0 });
  expect(refreshed).toMatchObject({ content: [], stop_reason: 'max_tokens', usage: { output_tokens: 0 } });
  expect(mock.bill.usd - before).toBeCloseTo((2000 * 0.3) / 1e6, 9);
  vi.advanceTimersByTime(4 * MINUTE);
  const next = await messages.create(request);
  expect([next.content[0].text, counts(next)]).toEqual(['second', [2000, 0, 0]]);
  expect([mock.requests.length, mock.refreshes.length]).toEqual([2, 1]);
});

test.each([
  { stream: true },
  { thinking: { type: 'enabled', budget_tokens: 1024 } },
  { output_config: { format: { type: 'json_schema', schema: { type: 'object', additionalProperties: false } } } },
  { tools: [{ name: 'a', input_schema: { type: 'object' } }], tool_choice: { type: 'any' } },
])('max_tokens: 0 is rejected beside %j', async (extra) => {
  const sent = mockClaude([])
    .client()
    .messages.create(asking('Hi', { ...extra, max_tokens: 0 }));
  await expect(sent).rejects.toThrow('max_tokens: 0 cannot be used with');
});

test('refreshes can be made to fail', async () => {
  const { messages } = mockClaude([], { refresh: httpError(400, { message: 'No pings.' }) }).client();
  await expect(messages.create(asking('Hi', { max_tokens: 0 }))).rejects.toThrow('No pings.');
});

test('a 5m entry cannot be upgraded', async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  const { messages } = mockClaude(() => 'ok').client();
  const send = async (...content) => counts(await messages.create(asking(content)));
  expect(await send(block('aaaa', '5m'))).toEqual([0, 2000, 0]);
  expect(await send(block('aaaa', '1h'))).toEqual([2000, 0, 0]);
  vi.advanceTimersByTime(6 * MINUTE);
  expect(await send(block('aaaa', '5m'))).toEqual([0, 2000, 0]);
  expect(await send(block('aaaa'), block('bbbb', '1h'))).toEqual([0, 0, 4000]);
});

test.each([
  [{}, null],
  [{ model: 'claude-sonnet-5' }, 'model_changed'],
  [{ system: 'It is noon.' }, 'system_changed'],
  [{ tools: [{ name: 'a', input_schema: { type: 'object' } }] }, 'tools_changed'],
  [{ messages: [{ role: 'user', content: [block('bbbb', '5m')] }] }, 'messages_changed'],
  [{ output_config: { effort: 'low' } }, 'unavailable'],
  [{ diagnostics: { previous_message_id: 'msg_unknown' } }, 'previous_message_not_found'],
])('diagnostics after a change of %#', async (change, type) => {
  const { messages } = mockClaude(() => 'ok').client();
  const after = (previous_message_id) => asking([block('aaaa', '5m')], { diagnostics: { previous_message_id } });
  const first = await messages.create(after(null));
  const second = await messages.stream({ ...after(first.id), ...change }).finalMessage();
  expect(first.diagnostics).toBeNull();
  expect(second.diagnostics?.cache_miss_reason.type ?? null).toBe(type);
});
