import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { Client as OldClient } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport as OldTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { memoryStore } from 'stopwise';
import { mcpTools } from 'stopwise/mcp';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { image } from '../support/agents.js';
import { connect, everything, fake, filesystem, folder, listed, overHttp, use } from './support.js';

describe.each([
  ['stdio', async (config) => config],
  ['streamable HTTP', async (config) => ({ type: 'http', url: (await overHttp(config)).url })],
  ['SSE', async (config) => ({ type: 'sse', url: (await overHttp(config)).url.replace('/mcp', '/sse') })],
])('over %s', (_, reach) => {
  test('the filesystem server reads freely when trusted, and writes once approved', async () => {
    const dir = folder();
    const path = join(dir, 'note.txt');
    const approval = ({ effect }) => effect !== 'read';
    const { tools, problems } = await connect({ files: await reach(filesystem(dir)) }, { trust: ['files'], approval });
    expect(problems).toEqual([]);
    const store = memoryStore();

    const { outcome, resume, sent } = await use(tools, 'files__write_file', { path, content: 'héllo\n' }, { store });
    expect(outcome).toMatchObject({ status: 'waiting', pending: [{ name: 'files__write_file', reason: 'approval' }] });
    expect(existsSync(path)).toBe(false);
    await resume(outcome.runId, { decisions: { [outcome.pending[0].callId]: { type: 'approve' } } });
    expect(readFileSync(path, 'utf8')).toBe('héllo\n');
    const ajv = new Ajv2020();
    expect(sent().tools.filter(({ input_schema }) => !ajv.validateSchema(input_schema))).toEqual([]);

    expect(await use(tools, 'files__read_text_file', { path }, { store })).toMatchObject({ content: 'héllo\n' });
    const missing = await use(tools, 'files__read_text_file', { path: join(dir, 'none') }, { store });
    expect(missing).toMatchObject({ isError: true, content: expect.stringContaining('ENOENT') });
    writeFileSync(join(dir, 'a.png'), image().source.data, 'base64');
    expect((await use(tools, 'files__read_media_file', { path: join(dir, 'a.png') }, { store })).content).toEqual([
      image(),
    ]);
  });

  test('the everything server gives every kind of content, and progress', async () => {
    const { tools, problems } = await connect({ all: await reach(everything) });
    expect(problems).toMatchObject([{ server: 'all', tool: 'simulate-research-query' }]);
    const contentOf = async (name, input) => (await use(tools, `all__${name}`, input)).content;

    expect(await contentOf('get-sum', { a: 2, b: 3 })).toBe('The sum of 2 and 3 is 5.');
    expect(await contentOf('get-sum', { a: 'two' })).toContain('The input is not valid');
    expect((await contentOf('get-tiny-image')).map(({ type }) => type)).toEqual(['text', 'image', 'text']);
    expect(await contentOf('get-resource-links', { count: 1 })).toMatch(/\[A link to the resource demo:\/\/\S+: /);
    expect(await contentOf('get-resource-reference', { resourceType: 'Text' })).toMatch(
      /\[The resource demo:.*\]\nResource 1/,
    );
    expect(await contentOf('get-resource-reference', { resourceType: 'Blob' })).toContain('This is a base64 blob');
    expect(JSON.parse(await contentOf('get-structured-content', { location: 'Chicago' }))).toHaveProperty('humidity');

    const { of } = await use(tools, 'all__trigger-long-running-operation', { duration: 0.6, steps: 3 });
    expect(of('tool_progress')[0].data).toEqual({ progress: 1, total: 3 });
  });
});

describe.each([
  ['2', Client, StdioClientTransport],
  ['1', OldClient, OldTransport],
])('a client of version %s', (_, Client, Transport) => {
  async function clientOf(config) {
    const client = new Client({ name: 'test', version: '1' });
    await client.connect(new Transport({ ...config, stderr: 'ignore' }));
    onTestFinished(() => client.close());
    return client;
  }

  test('calls a real server, and passes on progress', async () => {
    const tools = await mcpTools(await clientOf(everything), { name: '', onProblem() {} });
    expect((await use(tools, 'echo', { message: 'hi' })).content).toBe('Echo: hi');
    const { of } = await use(tools, 'trigger-long-running-operation', { duration: 0.6, steps: 3 });
    expect(of('tool_progress')[0].data).toEqual({ progress: 1, total: 3 });
  });

  test('reads every page, though the client itself would refuse one for a single schema', async () => {
    const odd = { name: 'odd', inputSchema: { anyOf: [{ type: 'object' }] } };
    const pages = { first: { tools: [listed('a')], nextCursor: 'two' }, two: { tools: [odd] } };
    const tools = await mcpTools(await clientOf(fake([], { pages }).config));
    expect(tools.map(({ name }) => name)).toEqual(['fake__a', 'fake__odd']);
  });

  test("waits out a slow write, past the client's own minute", async () => {
    const server = fake();
    const tools = await mcpTools(await clientOf(server.config));
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    let settled = false;
    const used = use(tools, 'fake__act', { act: 'hang' }, { store: memoryStore() }).finally(() => {
      settled = true;
    });
    await vi.waitFor(() => expect(server.got('tools/call')).toHaveLength(1), 20_000);
    await vi.advanceTimersByTimeAsync(500_000);
    expect(settled).toBe(false);
    await vi.advanceTimersByTimeAsync(100_000);
    expect((await used).outcome).toMatchObject({ status: 'waiting', pending: [{ reason: 'unknown_outcome' }] });
    await vi.waitFor(() => expect(server.got('notifications/cancelled')).toHaveLength(1), 20_000);
    vi.useRealTimers();
  });

  test('tells a refusal, a lost write and a call that was never sent apart', async () => {
    const tools = await mcpTools(await clientOf(fake().config));
    const store = memoryStore();
    const refused = await use(tools, 'fake__act', { error: { code: -32000, message: 'Over quota' } }, { store });
    expect(refused).toMatchObject({ isError: true, content: expect.stringContaining('Over quota') });
    const lost = await use(tools, 'fake__act', { act: 'crash' }, { store });
    expect(lost.outcome).toMatchObject({ status: 'waiting', pending: [{ reason: 'unknown_outcome' }] });
    expect((await use(tools, 'fake__act', {}, { store })).content).toContain('it did not run');
  });
});
