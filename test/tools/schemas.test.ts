import { betaTool } from '@anthropic-ai/sdk/helpers/beta/json-schema';
import { call } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { setup, spy } from '../support/agents.js';

const withField = (field) => ({ type: 'object', properties: { v: field } });
async function accepted(input, values) {
  const t = spy('t', { input });
  await setup([values.map((v) => call('t', { v })), 'Done.'], { tools: [t] }).run();
  return t.calls.map(({ v }) => v);
}

test.each([
  ['^shop\\:[a-z]+$', 'shop:kettle', 'shop-kettle'],
  ['^\\d{3}\\-\\d{2,}$', '123-45', '12-345'],
  ['^[\\w-.]+\\@[a\\_z]$', 'a-b.c@_', 'a,b@a'],
  ['^[+-\\d]+$', '+1-2', '1,2'],
  ['^{\\w+}]$', '{name}]', 'name'],
  ['^\\p{L}+\\ \\.$', 'é .', 'é x'],
])('the pattern %s is enforced', async (pattern, good, bad) => {
  expect(await accepted(withField({ type: 'string', pattern }), [good, bad])).toEqual([good]);
});

test('patterns are read in property names and definitions, and not in sample values', async () => {
  const map = { type: 'object', patternProperties: { '^x\\-': { $ref: '#/$defs/tag' } }, additionalProperties: false };
  const input = { ...withField({ ...map, default: { pattern: '(' } }), $defs: { tag: { pattern: '^\\#' } } };
  expect(await accepted(input, [{ 'x-a': '#1' }, { 'x-a': '1' }, { y: '#1' }])).toEqual([{ 'x-a': '#1' }]);
});

test.each([
  [{ pattern: '(?P<id>\\d+)' }, /pattern \/\(\?P<id>/],
  [{ pattern: '\\Aid' }, /pattern/],
  [{ $ref: '#/$defs/missing' }, /does not hold/],
  [{ $ref: 'https://example.com/schema.json' }, /does not hold/],
])('%o, which no call could pass, is refused when the tool is defined', (field, words) => {
  expect(() => spy('t', { input: withField(field) })).toThrow(words);
});

test("an unusable pattern in one of the SDK's tools is skipped", async () => {
  const inputSchema = withField({ type: 'string', pattern: '(?P<id>\\d+)' });
  const ran = [];
  const t = betaTool({ name: 't', description: 'T.', inputSchema, run: ({ v }) => String(ran.push(v)) });
  await setup([[call('t', { v: '1' }), call('t', { v: 2 })], 'Done.'], { tools: [t] }).run();
  expect(ran).toEqual(['1']);
});
