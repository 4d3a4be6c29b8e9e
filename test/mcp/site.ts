// An MCP server in this process, for the quick tests.
import { mkdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import { json } from 'node:stream/consumers';
import { connectMcp } from 'stopwise/mcp';
import { onTestFinished } from 'vitest';
import { folder, listed } from './support.js';

const capabilities = { tools: {} };
const HANDSHAKE = { protocolVersion: '2025-06-18', capabilities, serverInfo: { name: 'site', version: '1' } };
const onePage = () => ({ result: { tools: [listed('act')] } });

/** An HTTP server. `gate` may answer a request in its place, by returning true. */
export async function site({ list = onePage, gate = () => false, modern = false, hello = {} } = {}) {
  const seen = [];
  let stream;
  const server = createServer(async (request, response) => {
    const body = request.headers['content-type'] === 'application/json' ? await json(request) : {};
    seen.push({ verb: request.method, headers: request.headers, ...body });
    if (gate(request, response, body)) return;
    if (request.method === 'GET' && request.url === '/sse') {
      stream = response.writeHead(200, { 'content-type': 'text/event-stream' });
      return stream.write('event: endpoint\ndata: /messages\n\n');
    }
    if (request.method !== 'POST') return response.writeHead(405).end();
    const answer = {
      initialize: () => ({ result: { ...HANDSHAKE, ...hello } }),
      'server/discover': () => modern && { result: { supportedVersions: ['2026-07-28'], capabilities } },
      'tools/list': () => list(body.params.cursor),
      'tools/call': () => ({ result: { content: [{ type: 'text', text: JSON.stringify(request.headers) }] } }),
    }[body.method]?.();
    if (!answer) return response.writeHead(202).end();
    if (modern) Object.assign(answer.result, { resultType: 'complete', ttlMs: 0, cacheScope: 'private' });
    const message = JSON.stringify({ jsonrpc: '2.0', id: body.id, ...answer });
    if (!stream) return response.writeHead(200, { 'content-type': 'application/json' }).end(message);
    response.writeHead(202).end();
    stream.write(`event: message\ndata: ${message}\n\n`);
  });
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  onTestFinished(() => new Promise((resolve) => server.close(resolve).closeAllConnections()));
  return { url: `http://127.0.0.1:${server.address().port}`, seen };
}

export async function open(config, options = {}) {
  const mcp = await connectMcp(config, { onProblem() {}, ...options });
  onTestFinished(mcp.close);
  return { ...mcp, mcp, names: mcp.tools.map(({ name }) => name), told: mcp.problems.map(({ message }) => message) };
}

export function saved(name, text) {
  const path = join(folder(), name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
  return path;
}

export const listing =
  (...tools) =>
  () => ({ result: { tools: tools.map((tool) => (typeof tool === 'string' ? listed(tool) : tool)) } });
