import { Readable } from 'node:stream';
import { call } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { results, setup, spy } from '../support/agents.js';

async function resultOf(run, effect) {
  const harness = setup([call('get'), 'Done.'], { tools: [spy('get', { run, effect })] });
  await harness.run();
  return results(harness.sent())[0];
}

test.each([
  ['a Response', () => Response.json({ id: 17 }), '{"id":17}'],
  ['a Response that is no success', () => new Response('No.', { status: 404 }), 'HTTP status 404. No.'],
  ['a web stream', () => new Response('Café').body, 'Café'],
  ['a Node stream', () => Readable.from(['a', 'b']), 'ab'],
  ['a Blob', () => new Blob(['text']), 'text'],
  ['an iterator', () => [1, 2].values(), '[1,2]'],
  ['a promise inside a value', () => ({ total: Promise.resolve(3) }), '{"total":3}'],
  ['a Map', () => new Map([['a', 1]]), '{"a":1}'],
])('%s is read', async (_, run, content) => {
  expect((await resultOf(run)).content).toBe(content);
});

test("so is a decision's value", async () => {
  const approve = () => ({ type: 'result', value: Response.json({ id: 17 }) });
  const { run, sent } = setup([call('get'), 'Done.'], { tools: [spy('get', { approval: true })], approve });
  await run();
  expect(results(sent())[0].content).toBe('{"id":17}');
});

test('one that cannot be read fails a read, and leaves a write a success', async () => {
  const broken = () => new Response(new ReadableStream({ pull: (stream) => stream.error(new Error('Cut.')) }));
  expect(await resultOf(broken, 'read')).toMatchObject({ is_error: true, content: expect.stringContaining('Cut.') });
  const { is_error, content } = await resultOf(broken, 'write');
  expect([is_error, content]).toEqual([undefined, expect.stringContaining('could not be read')]);
});
