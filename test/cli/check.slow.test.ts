import fc from 'fast-check';
import { checkHistory } from 'stopwise';
import { describe, expect, test } from 'vitest';
import { jsonValues } from '../../src/cli/json-values.js';
import { CONTROL, ESCAPES, jsonLines, lines, workspace } from './support.js';

const use = { type: 'tool_use', id: 'toolu_1', name: 'weather', input: { city: '東京' } };
const poisoned = [
  { role: 'user', content: 'Wetter in Köln? مرحبا 🌦' },
  { role: 'assistant', content: [use] },
  { role: 'user', content: 'Never mind.' },
];
const sound = poisoned.slice(0, 1);
const asLines = (values) => values.map((value) => `${JSON.stringify(value)}\n`).join('');
const check = async (content, ...flags) =>
  (await workspace([], { 'h.json': content })).cli(['check', 'h.json', ...flags]);

test('a sound history exits 0', async () => {
  expect(await check(JSON.stringify(sound))).toEqual({
    code: 0,
    stdout: 'h.json: no problems in 1 message.\n',
    stderr: '',
  });
});

test('a problem is told with its message, block, rule and remedy', async () => {
  const { code, stdout } = await check(JSON.stringify(poisoned));
  expect(code).toBe(1);
  expect(stdout).toMatch(/^messages\.1\.content\.0 {2}missing_result\n.*toolu_1.*\n {2}Remedy: Answer the call/);
  expect(JSON.parse((await check(JSON.stringify(poisoned), '--json')).stdout)).toEqual(checkHistory(poisoned));
});

describe('--fix', () => {
  test.each([
    ['an array', JSON.stringify(poisoned), JSON.parse],
    ['a request body', JSON.stringify({ model: 'm', messages: poisoned }), (text) => JSON.parse(text).messages],
    ['JSON Lines', asLines(poisoned), jsonLines],
    [
      'a log of requests',
      asLines([{ messages: sound }, { messages: poisoned }]),
      (text) => jsonLines(text)[1].messages,
    ],
  ])('gives back %s, sound, and leaves the file alone', async (_, text, messagesOf) => {
    const { cli, read } = await workspace([], { 'h.json': text });
    const fixed = await cli(['check', 'h.json', '--fix']);
    expect(fixed).toMatchObject({ code: 0, stderr: expect.stringContaining('missing_result') });
    expect(checkHistory(messagesOf(fixed.stdout))).toEqual([]);
    for (const word of ['Köln', '東京', 'Never mind.'])
      expect(JSON.stringify(messagesOf(fixed.stdout))).toContain(word);
    expect(read('h.json')).toBe(text);
    expect((await cli(['check'], { input: fixed.stdout })).code).toBe(0);
  });

  test('keeps the other fields, their order and the indentation', async () => {
    const text = `${JSON.stringify({ model: 'm', messages: sound, max_tokens: 5 }, null, '\t')}\n`;
    expect((await check(text, '--fix')).stdout).toBe(text);
  });

  test('keeps every digit of a long number, also where a repair quotes it', async () => {
    const id = '12345678901234567891';
    const text = JSON.stringify([...sound, { role: 'assistant', content: [use], tool_calls: [{ n: '東京' }] }]);
    const { stdout } = await check(text.replaceAll('"東京"', id), '--fix');
    expect(stdout).toContain(`"city":${id}}`);
    expect(stdout).toContain(`{\\"n\\":${id}}`);
  });

  test('exits 1 when nothing is left to send', async () => {
    expect(await check('[{"role":"user","content":" "}]', '--fix')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('no_messages'),
    });
  });
});

test('a byte order mark, CRLF and blank lines change nothing', async () => {
  const clean = await check(asLines(poisoned), '--fix');
  expect(await check(`\ufeff\r\n${asLines(poisoned).replaceAll('\n', '\r\n \r\n')}`, '--fix')).toEqual(clean);
});

test.each([
  ['a trailing comma', '[\n  {"role": "user"},\n]', /h\.json:2:19: .*comma cannot come before \]/],
  ['a bad line', `${asLines(sound)}\n{"role": None}\n`, /h\.json:3:10: .*expected a value, but found None/],
  ['a cut file', '[\n{"role": "user", "content": "Hel', /h\.json:2:29: .*cut short/],
  ['a Python literal', "[{'role': 'user'}]", /h\.json:1:3: .*double quotes/],
  ['another encoding', Buffer.from('[\n"K\xf6ln"]', 'latin1'), /h\.json:2:3: .*UTF-8/],
  ['a Markdown fence', '```json\n[]\n```', /h\.json:1:1: .*Markdown fence/],
  ['no history', '{"name": "stopwise"}', /h\.json:1:1: This is not a history/],
  ['a list of something else', '[{"name": "stopwise"}, 2]', /h\.json:1:1: This is not a history/],
  ['mixed lines', asLines([sound[0], sound]), /h\.json:2:1: This is not a message/],
  ['nothing', ' \n', /h\.json is empty/],
  ['deep nesting', '['.repeat(1e6), /h\.json:1:201: .*limit of 200 levels/],
])('%s is refused in one line, with its place and cause', async (_, content, message) => {
  const { code, stdout, stderr } = await check(content, '--fix');
  expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
  expect(lines(stderr)).toEqual([expect.stringMatching(message)]);
});

test('a missing file, a folder and a file past the limit are each named', async () => {
  const { cli } = await workspace();
  expect((await cli(['check', 'nope.json'])).stderr).toMatch(/Cannot read nope\.json: there is no such file/);
  expect((await cli(['check', '.'])).stderr).toMatch(/it is a folder/);
  expect(await cli(['check'], { input: Buffer.alloc(65 * 2 ** 20, ' ') })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('over the limit of 64 MB'),
  });
});

test('a history too large for one request is not sound', async () => {
  const { code, stdout } = await check(JSON.stringify([{ role: 'user', content: 'word '.repeat(7e6) }]));
  expect([code, lines(stdout)[0]]).toEqual([1, 'messages  too_large']);
});

test('a long number is judged as a number, at its own size', async () => {
  const result = { type: 'tool_result', tool_use_id: use.id, content: 0.1 + 0.2 };
  const summed = [...poisoned.slice(0, 2), { role: 'user', content: [result] }];
  const { stdout, stderr } = await check(JSON.stringify(summed), '--fix', '--json');
  expect(JSON.parse(stderr)).toEqual(checkHistory(summed));
  expect(JSON.parse(stdout)[2].content).toEqual([{ ...result, content: '0.30000000000000004' }]);

  const readings = [
    { role: 'user', content: 'x'.repeat(32 * 2 ** 20 - 20_000) },
    { role: 'assistant', content: [{ ...use, input: { at: Array(1000).fill(1798267864209123) } }] },
    { role: 'user', content: [{ ...result, content: 'Saved.' }] },
  ];
  expect((await check(JSON.stringify(readings))).stdout).toBe('h.json: no problems in 3 messages.\n');
});

test('no escape sequence in the file reaches the terminal, and --fix still keeps it', async () => {
  const { stdout, stderr } = await check(JSON.stringify([{ role: 'user', content: ESCAPES, [ESCAPES]: 1 }]), '--fix');
  expect(stderr).toContain('extra_field');
  expect(stdout + stderr).not.toMatch(CONTROL);
  expect(JSON.parse(stdout)).toEqual([{ role: 'user', content: [{ type: 'text', text: ESCAPES }] }]);
});

test('the scanner finds a fault in just the texts that JSON.parse rejects', () => {
  const succeeds = (attempt) => {
    try {
      return attempt();
    } catch {
      return false;
    }
  };
  const junk = fc.constantFrom('', ...'"\\,:[]{}0-.eu \n\t');
  const property = fc.property(fc.json(), fc.nat(), junk, fc.nat(2), (json, at, put, cut) => {
    const i = at % json.length;
    const text = `[${json.slice(0, i)}${put}${json.slice(i + cut)}]`;
    expect(succeeds(() => jsonValues(text, 'f', () => '1').length === 1)).toBe(
      succeeds(() => Array.isArray(JSON.parse(text))),
    );
  });
  fc.assert(property, { seed: 6, numRuns: 3000 });
});
