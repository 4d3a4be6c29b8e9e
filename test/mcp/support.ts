import { randomUUID } from 'node:crypto';
import { existsSync, mkdtempSync, readFileSync, realpathSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { SSEServerTransport } from '@modelcontextprotocol/sdk/server/sse.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { connectMcp } from 'stopwise/mcp';
import { call } from 'stopwise/testing';
import { onTestFinished } from 'vitest';
import { results, setup } from '../support/agents.js';

const script = (name) => createRequire(import.meta.url).resolve(`@modelcontextprotocol/${name}/dist/index.js`);

export const everything = { command: process.execPath, args: [script('server-everything')] };
export const filesystem = (dir) => ({ command: process.execPath, args: [script('server-filesystem'), dir] });

export function folder() {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), 'stopwise-mcp-')));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

export const listed = (name, more = {}) => ({ name, inputSchema: { type: 'object' }, ...more });

/** The configuration of ./server.js, and what that server has seen. */
export function fake(tools = [listed('act')], options = {}) {
  const log = join(folder(), 'log');
  const argument = JSON.stringify({ pages: { first: { tools } }, log, ...options });
  const seen = () =>
    existsSync(log)
      ? readFileSync(log, 'utf8')
          .split('\n')
          .slice(0, -1)
          .map((line) => JSON.parse(line))
      : [];
  return {
    config: { command: process.execPath, args: [fileURLToPath(new URL('server.js', import.meta.url)), argument] },
    pids: () => seen().flatMap(({ pid }) => pid ?? []),
    got: (method) => seen().filter((message) => message.method === method),
  };
}

export async function connect(mcpServers, options = {}) {
  const mcp = await connectMcp({ mcpServers }, { onProblem() {}, ...options });
  onTestFinished(mcp.close);
  return { ...mcp, names: mcp.tools.map(({ name }) => name) };
}

/** Has the model make one call, and gives the result that it was sent. */
export async function use(tools, name, input = {}, options = {}) {
  const test = setup([call(name, input), 'Done.'], { tools, ...options });
  const outcome = await test.run();
  const [result] = outcome.status === 'completed' ? results(test.sent()) : [];
  return { ...test, outcome, content: result?.content, isError: result?.is_error ?? false };
}

/** A process that has ended but that nobody has reaped counts as gone. */
export function isRunning(pid) {
  try {
    process.kill(pid, 0);
    return process.platform !== 'linux' || !/\) Z/.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

/**
 * Serves a stdio server on a loopback port, through the SDK's own HTTP transports, with a process for each session.
 * `intercept` may answer a request in its place, by returning true.
 */
export async function overHttp(config) {
  const sessions = new Map();
  const children = [];
  const site = { url: '', requests: [], intercept: (_request, _response, _body) => false, sessions };

  async function bridge(outer) {
    const inner = new StdioClientTransport({ ...config, stderr: 'ignore' });
    children.push(inner);
    outer.onmessage = (message) => inner.send(message);
    inner.onmessage = (message) =>
      outer.send(message, { relatedRequestId: message.params?.progressToken }).catch(() => {});
    await Promise.all([inner.start(), outer.start()]);
    return outer;
  }

  const server = createServer(async (request, response) => {
    const body = request.method === 'POST' ? await json(request) : undefined;
    site.requests.push({ verb: request.method, headers: request.headers, ...body });
    if (site.intercept(request, response, body)) return;
    const { pathname, searchParams } = new URL(request.url, site.url);
    if (pathname === '/sse') {
      const transport = new SSEServerTransport('/messages', response);
      sessions.set(transport.sessionId, transport);
      return bridge(transport);
    }
    if (pathname === '/messages')
      return sessions.get(searchParams.get('sessionId')).handlePostMessage(request, response, body);
    if (body?.method === 'initialize') {
      const id = randomUUID();
      sessions.set(id, await bridge(new StreamableHTTPServerTransport({ sessionIdGenerator: () => id })));
      return sessions.get(id).handleRequest(request, response, body);
    }
    const session = sessions.get(request.headers['mcp-session-id']);
    return session ? session.handleRequest(request, response, body) : response.writeHead(404).end('No such session');
  });
  const listen = (port) => new Promise((resolve) => server.listen(port, '127.0.0.1', resolve));
  const stop = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  await listen(0);
  const { port } = server.address();
  onTestFinished(() => Promise.all([stop(), ...children.map((child) => child.close())]));
  return Object.assign(site, {
    url: `http://127.0.0.1:${port}/mcp`,
    got: (method) => site.requests.filter((request) => request.method === method),
    drop: () => server.closeAllConnections(),
    stop,
    restart: () => listen(port),
  });
}
