import { content } from 'stopwise';
import { call, text } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { image, json, results, setup, spy, unmarked } from '../support/agents.js';

async function sentFor(value) {
  const { run, sent } = setup([call('t'), 'Done.'], { tools: [spy('t', { run: () => value })] });
  await run();
  return results(sent())[0].content;
}

const NOTE = '[10000000 bytes of binary data, which cannot be shown]';

test.each([
  ['a Buffer', () => Buffer.alloc(1e7), `"${NOTE}"`],
  ['an ArrayBuffer', () => new ArrayBuffer(1e7), `"${NOTE}"`],
  ['bytes in an object', () => ({ name: 'a', files: [new Uint8Array(1e7)] }), `{"name":"a","files":["${NOTE}"]}`],
  ['bytes in a Map', () => new Map([['a', Buffer.alloc(1e7)]]), `{"a":"${NOTE}"}`],
  ['bytes from toJSON', () => ({ toJSON: () => Buffer.alloc(1e7) }), `"${NOTE}"`],
  ['a few bytes', () => Buffer.of(1, 2), '{"type":"Buffer","data":[1,2]}'],
])('%s is not written out number by number when it is long', async (_, make, expected) => {
  expect(await sentFor(make())).toBe(expected);
});

test('an image whose data is a Buffer becomes a note', async () => {
  const block = { type: 'image', source: { type: 'base64', media_type: 'image/png', data: Buffer.alloc(1e7) } };
  expect((await sentFor(content([block])))[0].text).toContain('must be a base64 string');
});

test('a text block whose text is a Buffer becomes a note', async () => {
  expect(await sentFor(content([{ type: 'text', text: Buffer.alloc(1e7) }]))).toEqual([text(NOTE)]);
});

test('a huge list is not written out to its end, and what follows it is kept', async () => {
  expect(await sentFor({ rows: new Array(2e6).fill(0), next: 'b' })).toMatch(/ more items left out\]"\],"next":"b"\}$/);
});

const found = {
  type: 'search_result',
  source: 'kb/1',
  title: 'Kettles',
  content: [text('They boil.')],
  citations: { enabled: true },
};

test('text beside search results becomes one, so that they can still be cited', async () => {
  expect(await sentFor(content([text('One match.'), found]))).toMatchObject([
    { type: 'search_result', content: [text('One match.')], citations: { enabled: true } },
    found,
  ]);
});

test('search results beside an image become text', async () => {
  expect(await sentFor(content([found, image()]))).toEqual([text('Kettles (kb/1)\nThey boil.'), image()]);
});

const reference = { type: 'tool_reference', tool_name: 'api' };
async function messageAfter(blocks, options) {
  const tools = [spy('t', { run: () => content(blocks), approval: true }), spy('api', { defer_loading: true })];
  const { run, sent } = setup([[call('t'), call('t', { n: 2 })], 'Done.'], { tools, approve: () => true, ...options });
  expect((await run()).status).toBe('completed');
  return unmarked(sent().messages.at(-1).content);
}

test('what stands beside tool references follows the results, under a heading', async () => {
  const [result, heading] = [{ content: [reference] }, text(expect.stringContaining("not the user's words"))];
  const rest = [heading, text('One tool fits.'), image()];
  expect(await messageAfter([text('One tool fits.'), reference, image()])).toMatchObject([
    result,
    result,
    ...rest,
    ...rest,
  ]);
});

test.each([[found], [reference]])("the loop's own note does not make a mix of %o", async (block) => {
  const message = await messageAfter([block], { approve: () => ({ type: 'approve', input: { n: 3 } }) });
  expect([message[0].content.at(-1), json(message)]).toEqual([block, expect.stringContaining('edited the input')]);
});
