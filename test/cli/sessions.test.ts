import { checkHistory } from 'stopwise';
import { describe, expect, test } from 'vitest';
import { parseHistoryFile } from '../../src/cli/history-file.js';

const asLines = (values) => values.map((value) => `${JSON.stringify(value)}\n`).join('');
const read = (lines) => parseHistoryFile(asLines(lines), 's.jsonl');
const text = (words) => ({ type: 'text', text: words });
const use = (id) => ({ type: 'tool_use', id, name: 'read', input: {} });
const result = (id) => ({ type: 'tool_result', tool_use_id: id, content: `of ${id}` });
const gist = (lines) =>
  read(lines).histories[0].map(
    ({ role, content }) => `${role}: ${content.map((b) => b.text ?? b.id ?? b.tool_use_id ?? b.type).join(', ')}`,
  );

describe('a session of Claude Code', () => {
  const user = (uuid, parentUuid, content, more = {}) => ({
    type: 'user',
    uuid,
    parentUuid,
    message: { role: 'user', content },
    ...more,
  });
  const said = (uuid, parentUuid, id, block, more = {}) => ({
    type: 'assistant',
    uuid,
    parentUuid,
    message: { id, type: 'message', role: 'assistant', content: [block], usage: {} },
    ...more,
  });

  test('gives whole rounds, without its bookkeeping, side chains or abandoned branches', () => {
    const lines = [
      { type: 'summary', summary: 'A title', leafUuid: 'x' },
      { type: 'queue-operation', operation: 'enqueue', content: 'Look.' },
      user('u1', null, 'Look.'),
      said('old', 'u1', 'm0', text('Abandoned.')),
      said('a1', 'u1', 'm1', text('Reading.')),
      said('a2', 'a1', 'm1', use('t1')),
      user('r1', 'a2', [result('t1')]),
      said('a3', 'a2', 'm1', use('t2')),
      user('s1', null, 'A sub-task.', { isSidechain: true }),
      user('r2', 'a3', [result('t2')]),
      { type: 'system', uuid: 'hook', parentUuid: 'r1', content: 'A hook ran.' },
      { type: 'attachment', uuid: 'q', parentUuid: 'hook', attachment: { type: 'queued_command', prompt: 'Hurry.' } },
      said('e', 'q', 'm2', text('API Error: 529'), { isApiErrorMessage: true }),
      said('a4', 'e', 'm3', text('Two files.')),
      user('u1', null, 'Look.'),
      said('s2', 's1', 'm4', text('Sub-answer.'), { isSidechain: true }),
    ];
    expect(gist(lines)).toEqual([
      'user: Look.',
      'assistant: Reading., t1, t2',
      'user: t1, t2, Hurry.',
      'assistant: Two files.',
    ]);
    const file = read(lines);
    expect([checkHistory(file.histories[0]), file.session.placeOf(1)]).toEqual([[], 's.jsonl:5:1']);
    expect(file.session.leftOut).toBe(5);
    expect(gist(lines.map((line) => (line.uuid === 'u1' ? { ...line, type: 'User' } : line)))).toEqual(gist(lines));
    expect(gist(lines.filter((line) => line.isSidechain))).toEqual(['user: A sub-task.', 'assistant: Sub-answer.']);
    expect(parseHistoryFile(JSON.stringify(lines), 'a.json').histories).toEqual(file.histories);
  });

  test('starts at its latest summary, followed by the stretch that was kept', () => {
    const compactMetadata = { preservedSegment: { headUuid: 'a2', tailUuid: 'a2', anchorUuid: 'sum' } };
    const lines = (more) => [
      user('u1', null, 'Old.'),
      said('a2', 'u1', 'm1', text('Kept.')),
      { type: 'system', subtype: 'compact_boundary', uuid: 'b', parentUuid: null, ...more },
      user('sum', 'b', 'Summary.', { isCompactSummary: true }),
      user('u2', 'sum', 'Next.'),
    ];
    expect(gist(lines({}))).toEqual(['user: Summary., Next.']);
    expect(gist(lines({ compactMetadata }))).toEqual(['user: Summary.', 'assistant: Kept.', 'user: Next.']);
  });

  test('loses nothing to a missing parent or a loop, and reads the printed stream too', () => {
    const whole = ['user: Hi.', 'assistant: Hello.'];
    expect(gist([user('u', null, 'Hi.'), said('a', 'gone', 'm', text('Hello.'))])).toEqual(whole);
    expect(gist([user('u', 'a', 'Hi.'), said('a', 'u', 'm', text('Hello.'))])).toEqual(whole);
    const stream = [
      { type: 'system', subtype: 'init' },
      user('u', undefined, 'Hi.'),
      user('s', undefined, 'Inner.', { parent_tool_use_id: 't' }),
      said('a', undefined, 'm', text('Hello.')),
      { type: 'result', result: 'Hello.' },
    ];
    expect(gist(stream)).toEqual(whole);
  });
});

test('a session of pi is translated, along its latest branch and from its latest summary', () => {
  const line = (id, parentId, message) => ({ type: 'message', id, parentId, message });
  const image = { type: 'image', mimeType: 'image/png', data: 'AAAA' };
  const thinking = { type: 'thinking', thinking: 'Hmm.', thinkingSignature: 'sig' };
  const toolCall = { type: 'toolCall', id: 't1', name: 'read', arguments: { path: 'a' } };
  const lines = [
    { type: 'session', version: 3, id: 'S' },
    line('1', null, { role: 'user', content: 'Old.' }),
    line('2', '1', { role: 'assistant', api: 'anthropic-messages', content: [thinking, toolCall] }),
    line('3', '2', { role: 'toolResult', toolCallId: 't1', content: [text('No.'), image], isError: true }),
    line('x', '3', { role: 'assistant', content: [text('Abandoned.')] }),
    { type: 'compaction', id: '4', parentId: '3', summary: 'Summary.', firstKeptEntryId: '2' },
    line('5', '4', { role: 'assistant', content: [text('Bro')], stopReason: 'aborted' }),
    line('6', '5', { role: 'bashExecution', command: 'ls', output: 'a' }),
    { type: 'model_change', id: '7', parentId: '6' },
  ];
  const picture = { type: 'image', source: { type: 'base64', media_type: 'image/png', data: 'AAAA' } };
  expect(read(lines).histories[0]).toEqual([
    { role: 'user', content: [text('Summary.')] },
    {
      role: 'assistant',
      content: [
        { type: 'thinking', thinking: 'Hmm.', signature: 'sig' },
        { ...use('t1'), input: { path: 'a' } },
      ],
    },
    {
      role: 'user',
      content: [{ ...result('t1'), content: [text('No.'), picture], is_error: true }, text('I ran: ls\na')],
    },
  ]);
});

test.each([
  ['Gemini', [{ role: 'user', parts: [{ text: 'Hi.' }] }], /words in "parts"/],
  ['LangChain', [{ type: 'human', content: 'Hi.' }], /marked "human"/],
  ['another name for the assistant', [{ role: 'model', content: 'Hi.' }], /marked "model"/],
  [
    'wrappers among messages',
    [
      { role: 'user', content: 'Hi.' },
      { type: 'response_item', payload: {} },
    ],
    /messages\.1 is marked/,
  ],
])('a file that a repair would ruin is known as one: %s', (_, lines, cause) => {
  expect(read(lines).unfixable).toMatch(cause);
});

test('every number is written back as it was read', () => {
  const json = '[{"role":"user","content":"Hi.","n":[1.0,-0,1e999,1E3,12345678901234567891,2]}]\n';
  const file = parseHistoryFile(json, 'h.json');
  expect(file.write(file.histories)).toBe(json);
});
