import { describe, expect, test } from 'vitest';
import {
  addJson,
  addText,
  answer,
  close,
  end,
  onStreams,
  open,
  openText,
  says,
  start,
  stopFor,
} from '../support/streams.js';

test("a server tool's call and result are events while the reply streams", async () => {
  const content = [{ type: 'web_search_result', url: 'https://example.com', title: 'Kettles', encrypted_content: 'x' }];
  const stream = [
    start(),
    open(0, { type: 'server_tool_use', id: 'srvtoolu_1', name: 'web_search', input: {} }),
    addJson(0, '{"query":"kettles"}'),
    close(0),
    open(1, { type: 'web_search_tool_result', tool_use_id: 'srvtoolu_1', content }),
    close(1),
    ...says(2, 'Done.'),
    stopFor('end_turn'),
    end,
  ];
  const paused = [
    [...stream.slice(0, 4), stopFor('pause_turn'), end],
    [start(), ...stream.slice(4)],
  ];
  for (const answers of [[stream], paused]) {
    const { run, events } = onStreams(answers, { tools: [{ type: 'web_search_20250305', name: 'web_search' }] });
    await run();
    expect(events.filter(({ type }) => /^(server_|text|tool_)/.test(type))).toMatchObject([
      { type: 'server_tool_call', callId: 'srvtoolu_1', name: 'web_search', input: { query: 'kettles' } },
      { type: 'server_tool_result', callId: 'srvtoolu_1', name: 'web_search', content },
      { type: 'text' },
    ]);
  }
});

describe('partial output', () => {
  const output = { type: 'object' };
  async function valuesFor(pieces, options = { output }) {
    const stream = [
      start(),
      openText(0),
      ...pieces.map((piece) => addText(0, piece)),
      close(0),
      stopFor('end_turn'),
      end,
    ];
    const { run, events } = onStreams([stream, answer('{}')], options);
    await run();
    return events.flatMap(({ type, value }) => (type === 'partial_output' ? [value] : []));
  }

  test('shows strings as they grow, and numbers only once they are whole', async () => {
    expect(await valuesFor(['{"ti', 'tle":"Ke', 'ttle \\ud83e', '\\uded6","n":1', '2,"tags":["a', '"]}'])).toEqual([
      { title: 'Ke' },
      { title: 'Kettle ' },
      { title: 'Kettle 🫖' },
      { title: 'Kettle 🫖', n: 12, tags: ['a'] },
    ]);
  });

  test('is read inside a code fence', async () => {
    expect(await valuesFor(['```json\n', '{"a":1}', '\n```'])).toEqual([{ a: 1 }]);
  });

  test('needs an output schema', async () => expect(await valuesFor(['{"a":1}'], {})).toEqual([]));

  test('comes less often as it grows, so that all of it adds up to a multiple of its size', async () => {
    const values = await valuesFor(['{"rows":[0', ...Array(5000).fill(',1'), ']}']);
    expect(values.at(-1).rows).toHaveLength(5001);
    expect(values.reduce((sum, { rows = [] }) => sum + rows.length, 0)).toBeLessThan(5001 * 35);
  });
});
