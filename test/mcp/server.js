// An MCP server on stdio, written without an SDK so that it can say what an SDK would refuse to.
// Its argument is JSON: `pages` of tools by cursor, a `log` file, and how it should misbehave.
import { spawn } from 'node:child_process';
import { appendFileSync, existsSync } from 'node:fs';
import { createInterface } from 'node:readline';

const { pages, log, stubborn, modern, silent, refuseIf, helper } = JSON.parse(process.argv[2]);
const note = (entry) => appendFileSync(log, `${JSON.stringify(entry)}\n`);
const send = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);

note({ pid: process.pid });
if (refuseIf && existsSync(refuseIf)) {
  console.error(`\x1b[31mCannot sign in\x1b[0m with ${process.env.API_KEY} as ${process.env.ACCOUNT}`);
  process.exit(1);
}
if (helper) {
  const child = spawn(process.execPath, ['-e', 'setTimeout(() => {}, 90_000)'], { stdio: ['ignore', 1, 2] });
  child.unref();
  note({ method: 'helper', helper: child.pid });
}
if (stubborn) {
  process.on('SIGTERM', () => {});
  // Bounded, so that a failing test leaves nothing behind for long.
  setTimeout(() => process.exit(), 60_000);
}

function answer({ method, params }) {
  const capabilities = pages ? { tools: {} } : {};
  if (method === 'initialize' && modern) {
    const data = { supported: ['2026-07-28'], requested: params.protocolVersion };
    if (modern !== true) return { error: { code: modern, message: 'No handshake here' } };
    return { error: { code: -32022, message: 'Unsupported protocol version', data } };
  }
  if (method === 'server/discover' && modern) return { result: { supportedVersions: ['2026-07-28'], capabilities } };
  if (method === 'initialize') {
    return {
      result: { protocolVersion: params.protocolVersion, capabilities, serverInfo: { name: 'fake', version: '1' } },
    };
  }
  if (method === 'tools/list' && pages) return { result: pages[params?.cursor ?? 'first'] };
  if (method !== 'tools/call') return { error: { code: -32601, message: 'Method not found' } };
  const { act, result, error, size } = params.arguments;
  if (act === 'crash') process.exit(1);
  if (act === 'hang') return undefined;
  if (error) return { error };
  const text = size
    ? `start${'x'.repeat(size)}end`
    : act === 'env'
      ? JSON.stringify(process.env)
      : `${params.name} ran`;
  return { result: result ?? { content: [{ type: 'text', text }], isError: params.arguments.isError } };
}

for await (const line of createInterface({ input: process.stdin })) {
  const message = JSON.parse(line);
  note(message);
  const reply = message.id === undefined || silent ? undefined : answer(message);
  if (modern && reply?.result)
    reply.result = { resultType: 'complete', ttlMs: 0, cacheScope: 'private', ...reply.result };
  if (reply) send({ id: message.id, ...reply });
}
