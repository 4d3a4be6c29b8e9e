import { memoryStore, readRun } from 'stopwise';
import { call, cutCall, rawCall, reply } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { results, setup, spy } from '../support/agents.js';
import { addJson, answer, close, end, onStreams, openCall, start, stopFor } from '../support/streams.js';

const input = {
  type: 'object',
  additionalProperties: true,
  properties: {
    text: { type: 'string' },
    tags: {},
    id: {},
    rows: { items: { additionalProperties: true, properties: { note: {}, due: {} } } },
  },
};

/** What ran, and what the model was told, after one reply. */
async function after(step, options = {}, effect = 'write') {
  const save = spy('save', { input, effect });
  const { run, sent } = setup([step, 'Done.'], { tools: [save], ...options });
  expect((await run()).status).toBe('completed');
  return { ran: save.calls, told: results(sent())[0], echoed: sent().messages[1].content[0].input };
}

describe('a number', () => {
  test.each([
    '7310948226510437123',
    '-9007199254740993',
    '9223372036854775808',
    '7310948226510437123.0',
    '7.310948226510437123e18',
    '1.000000000000000001',
    '1e999',
    '1e-999',
  ])('that reading would change, %s, stops its call', async (number) => {
    const { ran, told, echoed } = await after(rawCall('save', `{"rows":[{"due":${number}}]}`));
    expect([ran, told.is_error, echoed]).toEqual([[], true, { rows: [{ due: number }] }]);
    expect(told.content).toMatch(/number/);
  });

  test.each([
    '9007199254740991',
    '9007199254740994',
    '0.1',
    '19.990000000000000000',
    '3.14159265358979323846',
    '6.02214076e23',
    '1e300',
    '1000000000000000000000',
    '-0.0000000000000000',
    '"7310948226510437123"',
    '"\\"7310948226510437123"',
  ])('such as %s is fine', async (number) =>
    expect((await after(rawCall('save', `{"id":${number}}`))).ran).toHaveLength(1),
  );

  test('in a structured answer is never rounded', async () => {
    const { run } = setup(['{"id":7310948226510437123}', '{"id":"7310948226510437123"}'], { output: input });
    expect(await run()).toMatchObject({ status: 'completed', output: { id: '7310948226510437123' } });
  });

  test('stops a read that would have started early', async () => {
    const step = reply([rawCall('save', '{"id":7310948226510437123}'), call('save', { id: 1 })], { delayMs: 2 });
    expect((await after(step, {}, 'read')).ran).toEqual([{ id: 1 }]);
  });

  test("stops a cut call under onCutCall: 'run', unless it is in the part that was lost", async () => {
    const ranWith = async (json) => (await after(cutCall('save', json), { onCutCall: 'run' })).ran;
    expect(await ranWith('{"id":7310948226510437123,"text":"a')).toEqual([]);
    expect(await ranWith('{"text":"a","id":7310948226510437123')).toEqual([{ text: 'a' }]);
  });

  test('stops a call whose input came whole, inside an event', async () => {
    const save = spy('save');
    const opening = JSON.stringify(openCall(0, 'save', { input: { id: 1 } })).replace(
      '"id":1',
      '"id":7310948226510437123',
    );
    const { run, bodies } = onStreams([[start(), opening, close(0), stopFor('tool_use'), end], answer('Done.')], {
      tools: [save],
    });
    await run();
    expect([save.calls, results(bodies[1])[0].is_error]).toEqual([[], true]);
  });
});

test.each([
  ['{"id":1,"id":2}', 0],
  ['{"rows":[{"due":1,"note":"a","d\\u0075e":2}]}', 0],
  ['{"id":1,"rows":[{"id":2},{"id":3}],"text":"\\"id\\":4, a: \\\\"}', 1],
  ['{"__proto__":{"id":1}}', 1],
])('%s runs %i times, since a property that is named twice has no one value', async (json, runs) => {
  expect((await after(rawCall('save', json))).ran).toHaveLength(runs);
});

describe('markup in a string', () => {
  test.each([
    { text: 'May.</text>\n<parameter name="tags">["a"]' },
    { text: 'May.</parameter>\n<parameter name="tags">["a"]</parameter>\n</invoke>' },
    { text: "<b>May</b>.</note><ns:parameter name='tags'>a" },
    { text: 'May.</text>\n<tags>["a"]</tags>' },
    { text: 'May.\n<parameter name="tags">["a"]' },
    { text: 'May.</text>\n</invoke>\n', tags: [] },
    { text: 'May.<parameter name="tags">["a"]' },
    { text: '<p>May.<br/></p>\n<parameter name="tags">["a"]' },
    { text: '<text>a</text> May.</text>\n<parameter name="tags">["a"]' },
    { text: 'May.</text>\n<parameter name=\\"tags\\">["a"]' },
    { rows: [{ note: 'May.</note><parameter name="due">3' }] },
  ])('stops the call when a parameter was swallowed: %o', async (given) => {
    const { ran, told } = await after(call('save', given));
    expect([ran, told.is_error, told.content]).toEqual([[], true, expect.stringMatching(/markup/)]);
  });

  test.each([
    { text: '<p>Hi</p>\n<tags>a</tags>' },
    { text: '</div>\n<tags>a</tags>' },
    {
      text: '<invoke name="save">\n<parameter name="text">a</parameter>\n<parameter name="tags">b</parameter>\n</invoke>',
    },
    { text: '30</parameter>\n<parameter name="retries">2' },
    { text: 'a</text>\n<parameter name="tags">b', tags: [] },
    { text: 'Write <parameter name="tags"> to set them.' },
    { text: 'The tag (<parameter name="tags">) sets them.' },
    { text: 'A call has\n<parameter name="tags">a</parameter>\nand no more.' },
    { text: '<config>\n<parameter name="tags">a</parameter>\n</config>' },
    { text: '<parameter name="tags">a</parameter>\n<parameter name="id">b</parameter>' },
    { text: 'The bug:\n```\na</text>\n<parameter name="tags">b\n```' },
    { text: `${'<'.repeat(30_000)}${'`'.repeat(30_001)}` },
  ])('is honest in case %#', async (given) => expect((await after(call('save', given))).ran).toEqual([given]));

  test("stops a cut call under onCutCall: 'run'", async () => {
    const step = cutCall('save', '{"text":"a</text><parameter name=\\"tags\\">b","id":');
    expect((await after(step, { onCutCall: 'run' })).ran).toEqual([]);
  });
});

test.each([
  [500, 1],
  [502, 0],
])('an input %i levels deep either works everywhere or is refused', async (depth, runs) => {
  const [store, save] = [memoryStore(), spy('save')];
  const json = `${'{"a":'.repeat(depth)}1${'}'.repeat(depth)}`;
  const hooks = { beforeRequest: ({ messages }) => void messages.length };
  const { run } = setup([rawCall('save', json), 'Done.', 'Again.'], { tools: [save], store, hooks });
  await run('Go.', { id: 'r' });
  expect([(await run('Next.', { id: 'r' })).status, (await readRun(store, 'r')).status]).toEqual([
    'completed',
    'completed',
  ]);
  expect(save.calls).toHaveLength(runs);
});

describe("a call from the model's code that was cut", () => {
  const caller = { type: 'code_execution_20260120', tool_id: 'srvtoolu_1' };
  const code = { type: 'server_tool_use', id: 'srvtoolu_1', name: 'code_execution', input: { code: 'save()' } };
  const first = [{ type: 'content_block_start', index: 0, content_block: code }, close(0)];

  test.each([
    ['as it streamed', [openCall(1, 'save', { caller }), addJson(1, '{"id":1,"text":"a')]],
    ['before it was sent whole', [openCall(1, 'save', { caller, input: { id: 1 } }), close(1)]],
  ])('%s never runs, and is answered with text alone', async (_, events) => {
    const save = spy('save');
    const cut = [start(), ...first, ...events, stopFor('max_tokens'), end];
    const { run, bodies } = onStreams([cut, answer('Done.')], { tools: [save], onCutCall: 'run' });
    await run();
    expect([save.calls, bodies[1].messages.at(-1).content]).toMatchObject([
      [],
      [{ is_error: true, content: expect.any(String) }],
    ]);
  });
});
