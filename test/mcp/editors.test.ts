// MCP files as editors save them, and servers of each revision of the protocol. The servers run in this process.
// biome-ignore-all lint/suspicious/noTemplateCurlyInString: configuration files use this syntax
import { homedir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { connectMcp } from 'stopwise/mcp';
import { describe, expect, test } from 'vitest';
import { open, saved, site } from './site.js';
import { fake, listed, use } from './support.js';

describe('a file', () => {
  test.each([
    '{ "mcpServers": { "s": { "url": "URL" } } }',
    '\ufeff// Ours\r\n{ "servers": { /* one */ "s": { "type": "http", "url": "URL", }, }, "inputs": [], }',
    '{ "$schema": "mcp", "s": { "url": "URL" } }',
    '{ "editor.tabSize": 2, "mcp": { "servers": { "s": { "url": "URL" } } } }',
    '{ "context_servers": { "s": { "url": "URL" }, "off": { "url": "URL", "enabled": false } } }',
    '{ "mcpServers": { "s": { "serverUrl": "URL" } } }',
    '{ "mcpServers": {}, "servers": { "s": { "httpUrl": "URL" } } }',
  ])('is read as %s', async (text) => {
    const { names, told } = await open(saved('mcp.json', text.replaceAll('URL', (await site()).url)));
    expect([names, told]).toEqual([['s__act'], []]);
  });

  test('with no wrapper may name a server as an option or a wrapper is named', async () => {
    const { url } = await site();
    expect((await open({ signal: { url }, servers: { url } })).names).toEqual(['signal__act', 'servers__act']);
  });

  test.each([
    ['{ "servers": {\n  "a": { "command": "hunter2" "args": [] } } }', /mcp\.json:2:31: .*comma expected/],
    ['{ "servers": {} } {}', /mcp\.json:1:19: /],
    ['{ "command": "hunter2", "env": {} }', /has no "mcpServers" or "servers"/],
    [' \n', /is empty/],
  ])('%j is refused with its cause', async (text, cause) => {
    const { code, message } = await connectMcp(saved('mcp.json', text)).catch((error) => error);
    expect([code, message]).toEqual(['invalid_option', expect.stringMatching(cause)]);
    expect(message).not.toContain('hunter2');
  });

  test("has its editor's variables filled, and those that are secret kept out of results", async () => {
    const { url, seen } = await site();
    const headers = {
      a: '${workspaceFolder}${/}${workspaceFolderBasename} ${userHome}',
      b: '${env:ONE} ${UNSET:-${env:ONE}} ${input:region}',
      c: '${input:the-word}',
    };
    const inputs = [
      { id: 'region', default: 'eu' },
      { id: 'the-word', password: true },
    ];
    const path = saved('.vscode/mcp.json', JSON.stringify({ inputs, servers: { s: { url, headers } } }));
    const { tools } = await open(path, { variables: { ONE: '${two}', INPUT_THE_WORD: 'swordfish' } });
    const project = dirname(dirname(path));
    expect(seen[0].headers).toMatchObject({
      a: `${join(project, basename(project))} ${homedir()}`,
      b: '${two} ${two} eu',
      c: 'swordfish',
    });
    expect(JSON.parse((await use(tools, 's__act')).content).c).toBe('[redacted]');
  });

  test.each([
    ['${env:NOPE}', 'env:NOPE, which is not set'],
    ['${A:-${NOPE}}', 'NOPE, which is not set'],
    ['${input:api-key}', 'input:api-key, which an editor would ask you for. Set INPUT_API_KEY'],
    ['${config:python.path}', 'config:python.path, which only an editor can fill'],
    ['${{ secrets.KEY }}', 'secrets.KEY'],
  ])('never passes on %s', async (value, cause) => {
    const { url, seen } = await site();
    const { told } = await open({ s: { url, headers: { a: value } } }, { variables: {} });
    expect([told, seen]).toEqual([[expect.stringContaining(cause)], []]);
  });

  test("gives a server its envFile, and leaves a shell's own syntax in its arguments", async () => {
    const { config } = fake();
    const envFile = saved('.env', '# Local\nA=filed\nB="filed too"\nAPI_KEY=hunter2hunter\n');
    const { tools } = await open({ s: { ...config, args: [...config.args, '${1%.txt}'], envFile, env: { A: 'own' } } });
    const seen = JSON.parse((await use(tools, 's__act', { act: 'env' })).content);
    expect(seen).toMatchObject({ A: 'own', B: 'filed too', API_KEY: '[redacted]' });
  });
});

describe('a server', () => {
  const rpcError = (code) => JSON.stringify({ jsonrpc: '2.0', id: null, error: { code, message: 'No' } });
  const refusing = (matches, status, text) => (request, response, body) =>
    matches(request, body) && Boolean(response.writeHead(status).end(text));

  test.each([
    [400, rpcError(-32022)],
    [400, 'Bad Request'],
    [404, rpcError(-32601)],
  ])('of the newest revision, which answers the handshake with %i %s, works', async (status, text) => {
    const gate = refusing((_, { method }) => method === 'initialize', status, text);
    const { tools } = await open({ s: { url: (await site({ gate, modern: true })).url } });
    expect(JSON.parse((await use(tools, 's__act')).content)['mcp-protocol-version']).toBe('2026-07-28');
  });

  test('of the newest revision may refuse the handshake on stdio with any code', async () => {
    expect((await open({ s: fake([listed('act')], { modern: -32000 }).config })).names).toEqual(['s__act']);
  });

  test.each([
    [400, 'Bad Request', true],
    [404, 'Not Found', true],
    [405, rpcError(-32000), true],
    [400, rpcError(-32020), false],
    [401, 'Who?', false],
    [500, 'Oops', false],
  ])('that answers a POST with %i %s is tried over SSE: %s', async (status, text, tried) => {
    const { url, seen } = await site({
      gate: refusing(({ method, url }) => `${method} ${url}` === 'POST /sse', status, text),
    });
    const { names } = await open({ s: { url: `${url}/sse`, headers: { a: 'b' } } });
    expect(names).toEqual(tried ? ['s__act'] : []);
    expect(seen.filter(({ verb }) => verb === 'GET').map(({ headers }) => headers.a)).toEqual(tried ? ['b'] : []);
  });

  test('that has no SSE either is reported by its answer to the POST', async () => {
    const { url } = await site({ gate: refusing(() => true, 404, 'No such tenant') });
    expect((await open({ s: { url } })).told).toEqual([expect.stringContaining('No such tenant')]);
  });

  const page = (name, nextCursor) => ({ result: { tools: [listed(name)], nextCursor } });
  test.each([
    ['has more behind', (cursor) => (cursor === '' ? page('b') : page('a', ''))],
    ['starts again at', (cursor) => (cursor ? page('b', '') : page('a', 'two'))],
    [
      'refuses',
      (cursor) =>
        cursor === '' ? { error: { code: -32602, message: 'No' } } : cursor ? page('b', '') : page('a', 'two'),
    ],
  ])('that %s an empty cursor is listed whole', async (_, list) => {
    const { names, told } = await open({ s: { url: (await site({ list })).url } });
    expect([names, told]).toEqual([['s__a', 's__b'], []]);
  });
});
