// What a server may do beyond listing and running tools: change its list, give instructions, and ask for a token.
import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { memoryStore } from 'stopwise';
import { connectMcp } from 'stopwise/mcp';
import { describe, expect, test, vi } from 'vitest';
import { listing, open, saved, site } from './site.js';
import { fake, listed, use } from './support.js';

const argumentsOf = (seen) => seen.findLast(({ method }) => method === 'tools/call').params.arguments;

test("opencode's file is read, with its own variables", async () => {
  const { url, seen } = await site();
  const { command, args } = fake().config;
  const mcp = {
    code: { type: 'local', command: [command, ...args], environment: { A: '{env:A}' }, timeout: 20_000 },
    docs: { type: 'remote', url, headers: { a: '{env:A} {file:./key.txt}' } },
    off: { enabled: false },
  };
  const path = saved('opencode.json', JSON.stringify({ instructions: ['AGENTS.md'], mcp }));
  writeFileSync(join(dirname(path), 'key.txt'), 'swordfish\n');
  const { names, told, tools } = await open(path, { variables: { A: 'one' } });
  expect([names, told, seen[0].headers.a]).toEqual([['code__act', 'docs__act'], [], 'one swordfish']);
  expect((await use(tools, 'docs__act')).content).not.toContain('swordfish');
});

describe('a server that changes its list', () => {
  async function changing(after, options = {}) {
    let list = listing('enable');
    const gate = (_request, response, { id, method, params }) => {
      if (method !== 'tools/call' || params.name !== 'enable') return false;
      list = after;
      const messages = [{ method: 'notifications/tools/list_changed' }, { id, result: { content: [] } }];
      const events = messages.map((message) => `data: ${JSON.stringify({ jsonrpc: '2.0', ...message })}\n\n`);
      return response.writeHead(200, { 'content-type': 'text/event-stream' }).end(events.join(''));
    };
    const { url } = await site({ list: () => list(), gate });
    const opened = await open({ s: { url, disabledTools: ['secret'] } }, options);
    await use(opened.tools, 's__enable');
    return opened;
  }

  test('has its new tools in mcp.tools once the call ends, under the same restrictions', async () => {
    const onToolsChanged = vi.fn();
    const { mcp, tools } = await changing(listing('extra', 'secret'), { onToolsChanged });
    expect(mcp.tools.map(({ name }) => name)).toEqual(['s__extra']);
    expect(onToolsChanged.mock.calls).toEqual([[mcp.tools]]);
    expect(tools.map(({ name }) => name)).toEqual(['s__enable']);
    expect((await use(mcp.tools, 's__extra')).isError).toBe(false);
  });

  test('keeps its old tools if it cannot give the new ones', async () => {
    const { mcp } = await changing(() => ({ error: { code: -32603, message: 'Busy' } }));
    expect(mcp.tools.map(({ name }) => name)).toEqual(['s__enable']);
    expect(mcp.problems).toEqual([{ server: 's', message: expect.stringMatching(/changed its tools.*Busy/) }]);
  });
});

test('instructions are given for the servers whose tools are offered, with no secret', async () => {
  const { url } = await site({ hello: { instructions: 'Resolve first, with swordfish.' } });
  const { instructions } = await open({ s: { url, headers: { 'api-key': 'swordfish' } }, t: { url, tools: [] } });
  expect(instructions).toBe(
    'The MCP server "s" says this of its tools, whose names begin with s__:\nResolve first, with [redacted].',
  );
});

describe('a property whose name the API refuses', () => {
  const text = { type: 'string' };
  const properties = { 'Sent<': text, 'Sent>': text, $filter: text, filter: text, 名前: text, ['x'.repeat(70)]: text };

  test.each([
    ['at the root', { type: 'object', properties, required: ['Sent<'] }],
    ['behind a reference', { $ref: '#/$defs/input', $defs: { input: { type: 'object', properties } } }],
    ['in a union', { anyOf: [{ type: 'object', properties, required: ['Sent<'] }] }],
  ])('%s has another for the model, and its own for the server', async (_, inputSchema) => {
    const { url, seen } = await site({ list: listing(listed('act', { inputSchema })) });
    const { tools } = await open({ s: { url } });
    const { mock } = await use(tools, 's__act', { Sent_lt: 'a' });
    const shown = Object.keys(mock.requests[0].body.tools[0].input_schema.properties);
    await use(tools, 's__act', Object.fromEntries(shown.map((name, i) => [name, `${i}`])));
    expect(argumentsOf(seen)).toEqual(Object.fromEntries(Object.keys(properties).map((name, i) => [name, `${i}`])));
  });

  test("has the server's name in approval", async () => {
    const { url } = await site({ list: listing(listed('act', { inputSchema: { properties } })) });
    const { tools } = await open({ s: { url } }, { approval: (_, input) => 'Sent<' in input });
    expect((await use(tools, 's__act', { Sent_lt: 'a' }, { store: memoryStore() })).outcome.status).toBe('waiting');
  });
});

test('over HTTP in the newest revision, a tool with an invalid x-mcp-header is set aside', async () => {
  const header = (name, type = 'string') => ({ type, 'x-mcp-header': name });
  const tools = Object.entries({
    good: { a: header('A'), b: { type: 'object', properties: { c: header('C', 'integer') } } },
    spaced: { a: header('Not a token') },
    twice: { a: header('A'), b: header('a') },
    float: { a: header('A', 'number') },
    inside: { a: { type: 'array', items: header('A') } },
  }).map(([name, properties]) => listed(name, { inputSchema: { type: 'object', properties } }));
  const gate = (_request, response, { method }) => method === 'initialize' && response.writeHead(400).end();
  const modern = await open({ s: { url: (await site({ list: listing(...tools), gate, modern: true })).url } });
  expect([modern.names, modern.problems.length]).toEqual([['s__good'], 4]);
  expect((await open({ s: { url: (await site({ list: listing(...tools) })).url } })).names).toHaveLength(5);
});

describe('authProvider', () => {
  /** A server that is its own authorisation server, and takes only the token that it gave last. */
  async function guarded() {
    const state = { token: 'token-number-1' };
    const gate = (request, response) => {
      const origin = `http://${request.headers.host}`;
      const answer = {
        '/.well-known/oauth-protected-resource': { resource: origin, authorization_servers: [origin] },
        '/.well-known/oauth-authorization-server': {
          issuer: origin,
          authorization_endpoint: `${origin}/authorize`,
          token_endpoint: `${origin}/token`,
          response_types_supported: ['code'],
        },
        '/token': { access_token: state.token, token_type: 'Bearer' },
      }[request.url];
      if (answer) return response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(answer));
      return request.headers.authorization !== `Bearer ${state.token}` && response.writeHead(401).end();
    };
    return Object.assign(state, await site({ gate }));
  }

  test('signs in to its own server, renews its token, and keeps that out of results', async () => {
    const { ClientCredentialsProvider } = await import('@modelcontextprotocol/client');
    const [server, other] = [await guarded(), await site()];
    const provider = new ClientCredentialsProvider({ clientId: 'me', clientSecret: 'x', expectedIssuer: server.url });
    const { tools, told } = await open(
      { s: { url: server.url }, t: { url: other.url } },
      { authProvider: { s: provider } },
    );
    server.token = 'token-number-2';
    const { content } = await use(tools, 's__act');
    expect([told, JSON.parse(content).authorization]).toEqual([[], '[redacted]']);
    expect(other.seen.filter(({ headers }) => headers.authorization)).toEqual([]);
  });

  test('that fails leaves a write plainly failed, and not in doubt', async () => {
    const server = await guarded();
    const token = vi.fn(async () => server.token);
    const { tools } = await open({ s: { url: server.url } }, { authProvider: { token } });
    token.mockRejectedValue(Object.assign(new Error('The vault is down'), { code: 'ECONNRESET' }));
    const { content, isError } = await use(tools, 's__act', {}, { store: memoryStore() });
    expect([isError, content]).toEqual([true, expect.stringContaining('did not run')]);
  });

  test('is named by the problem of a server that needs one', async () => {
    expect((await open({ s: { url: (await guarded()).url } })).told).toEqual([expect.stringContaining('authProvider')]);
  });

  test('is refused where its token could reach the wrong server', async () => {
    const { url } = await site();
    const provider = { token: async () => 'x' };
    await expect(connectMcp({ s: { url }, t: { url } }, { authProvider: provider })).rejects.toThrow(/by name/);
    await expect(connectMcp({ s: { url } }, { authProvider: { z: provider } })).rejects.toThrow(/names "z"/);
  });
});
