import { memoryStore } from 'stopwise';
import { call } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { image, setup } from '../support/agents.js';
import { connect, fake, listed, use } from './support.js';

const base64 = (text) => Buffer.from(text).toString('base64');
const text = (text) => ({ type: 'text', text });
const png = { type: 'image', mimeType: 'image/png', data: image().source.data };
const resource = (fields) => ({ type: 'resource', resource: { uri: 'file:///a', ...fields } });

async function resultsOf(tools) {
  const mcp = await connect({ s: fake(tools).config });
  return (result) => use(mcp.tools, 's__act', { result });
}

test('each kind of content becomes something that the API takes', async () => {
  const get = await resultsOf();
  const pdf = base64('%PDF-1.4\n/Type /Page\n');
  const cases = [
    [[text('a'), text('b')], 'a\nb'],
    [[], '(The tool finished, with no output.)'],
    [[text(''), png], [image()]],
    [[{ ...png, mimeType: 'image/jpeg' }], [image()]],
    [
      [{ ...png, mimeType: 'image/svg+xml', data: base64('<svg/>') }],
      [text(expect.stringContaining('An image was left out'))],
    ],
    [
      [{ type: 'audio', mimeType: 'audio/wav', data: 'AAAA' }],
      expect.stringContaining('Audio (audio/wav) was left out'),
    ],
    [[resource({ text: 'words' })], '[The resource file:///a]\nwords'],
    [[resource({ mimeType: 'application/json', blob: base64('{"é":1}') })], '[The resource file:///a]\n{"é":1}'],
    [[resource({ mimeType: 'image/png', blob: png.data })], [image()]],
    [
      [resource({ mimeType: 'application/pdf', blob: pdf })],
      [{ type: 'document', source: { type: 'base64', media_type: 'application/pdf', data: pdf } }],
    ],
    [
      [resource({ mimeType: 'application/zip', blob: 'AAAA' })],
      expect.stringContaining('file:///a (application/zip) was left out'),
    ],
    [[{ type: 'resource_link', uri: 'file:///a', name: 'a' }], '[A link to the resource file:///a: a]'],
    [[{ type: 'hologram', depth: 3 }], '{"type":"hologram","depth":3}'],
  ];
  for (const [content, expected] of cases) {
    const used = await get({ content });
    expect([used.content, used.isError]).toEqual([expected, false]);
  }
});

test('structured content is sent when it adds to the text, and only then', async () => {
  const get = await resultsOf();
  const structuredContent = { rows: [{ id: 7, note: 'a "b"' }] };
  const json = JSON.stringify(structuredContent);
  const pretty = JSON.stringify(structuredContent, null, 1);
  expect((await get({ structuredContent })).content).toBe(json);
  expect((await get({ content: [text(pretty)], structuredContent })).content).toBe(pretty);
  expect((await get({ content: [text('Found a row.')], structuredContent })).content).toBe(`Found a row.\n${json}`);
});

test('a write that breaks its own output schema is still a success', async () => {
  const get = await resultsOf([listed('act', { outputSchema: { type: 'object', required: ['id'] } })]);
  expect(await get({ content: [text('Paid.')] })).toMatchObject({ content: 'Paid.', isError: false });
});

test('an error result is always text, and never empty', async () => {
  const get = await resultsOf();
  const cases = [
    [{ content: [text('No such page'), png] }, /No such page\n\[An image was left out/],
    [{ content: [], structuredContent: { code: 'E42' } }, /\{"code":"E42"\}/],
    [{ content: [text(' ')] }, /The server gave no reason/],
    [{}, /The server gave no reason/],
  ];
  for (const [result, expected] of cases) {
    expect(await get({ ...result, isError: true })).toMatchObject({
      isError: true,
      content: expect.stringMatching(expected),
    });
  }
});

test.each([false, true])('a result of 12 MB is cut to its head and tail (isError: %s)', async (isError) => {
  const server = fake();
  const { tools } = await connect({ s: server.config });
  const { run, of } = setup([call('s__act', { size: 12e6, isError }), call('s__act'), 'Done.'], {
    tools,
    store: memoryStore(),
  });
  expect((await run()).status).toBe('completed');
  const [huge, next] = of('tool_result');
  expect(huge.isError).toBe(isError);
  expect(huge.content.length).toBeLessThanOrEqual(100_000);
  expect(huge.content).toMatch(/startx.*characters were cut here.*xend/s);
  expect([next.content, server.pids().length]).toEqual(['act ran', 1]);
});
