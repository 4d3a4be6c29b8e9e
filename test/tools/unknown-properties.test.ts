import { call } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { results, setup, spy } from '../support/agents.js';

const line = z.object({ sku: z.string().optional() });
const listed = { type: 'object', properties: { id: { type: 'string' } } };
const either = z.object({
  how: z.union([z.object({ card: z.string() }), z.object({ iban: z.string(), bic: z.string().optional() })]),
});

async function told(input, given, effect) {
  const { run, sent } = setup([call('pay', given), 'Done.'], { tools: [spy('pay', { input, effect })] });
  await run();
  return results(sent())[0].content;
}

test.each([
  ['sk', line, { sk: 'a' }],
  ['lines.0.qty', z.object({ lines: z.array(line) }), { lines: [{ qty: 1 }] }],
  ['by.a.qty', z.object({ by: z.record(z.string(), line) }), { by: { a: { qty: 1 } } }],
  ['how.bic', either, { how: { card: '1', bic: '2' } }],
  ['ID', listed, { ID: '1' }],
  ['to.ID', { type: 'object', properties: { to: { $ref: '#/$defs/to' } }, $defs: { to: listed } }, { to: { ID: '1' } }],
])('a write is refused for the unknown property %s, and a read is not', async (path, input, given) => {
  expect(await told(input, given)).toContain(`- ${path}: This property is unknown`);
  expect(await told(input, given, 'read')).toBe('pay done');
});

test.each([
  [z.looseObject({ id: z.string().optional() }), { more: 1 }],
  [{ ...listed, additionalProperties: true }, { more: 1 }],
  [{ ...listed, patternProperties: { '^x-': {} } }, { 'x-a': 1 }],
  [{ type: 'object' }, { more: { deep: 1 } }],
  [z.object({ any: z.unknown() }), { any: { more: 1 } }],
  [either, { how: { iban: '1', bic: '2' } }],
])('a schema can open an object: %#', async (input, given) => {
  expect(await told(input, given)).toBe('pay done');
});
