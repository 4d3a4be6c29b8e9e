import { execFile } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { call, mockClaude } from 'stopwise/testing';
import { expect, onTestFinished, test } from 'vitest';
import { results } from '../support/agents.js';
import { fake, folder } from './support.js';

async function example(script, cwd, args, typed) {
  const mock = mockClaude(script);
  const { url, close } = await mock.listen();
  onTestFinished(close);
  const env = { ...process.env, ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: 'dummy' };
  const path = fileURLToPath(new URL('../../examples/mcp-agent.js', import.meta.url));
  const running = promisify(execFile)(process.execPath, [path, ...args], { cwd, env, timeout: 50_000 });
  running.child.stdin.end(typed);
  return { mock, ...(await running) };
}

test('the MCP example reads without asking, and writes only on a yes', async () => {
  const dir = folder();
  writeFileSync(join(dir, 'a.txt'), 'alpha');
  const write = (name) => call('files__write_file', { path: join(dir, name), content: 'beta' });
  const script = [
    call('files__read_text_file', { path: join(dir, 'a.txt') }),
    [write('yes.txt'), write('no.txt')],
    'Copied.',
  ];
  const { mock, stdout, stderr } = await example(script, dir, ['Copy it.'], 'y\nn\n');
  expect(stdout).toBe('Copied.\n');
  expect(stderr.match(/Run \w+/g)).toEqual(['Run files__write_file', 'Run files__write_file']);
  expect(results(mock.requests[1].body)[0].content).toBe('alpha');
  expect([readFileSync(join(dir, 'yes.txt'), 'utf8'), existsSync(join(dir, 'no.txt'))]).toEqual(['beta', false]);
});

test('the MCP example takes its servers from a file', async () => {
  const [dir, server] = [folder(), fake()];
  writeFileSync(join(dir, '.mcp.json'), JSON.stringify({ mcpServers: { s: server.config } }));
  const { stdout } = await example([call('s__act'), 'Acted.'], dir, ['Act.', '.mcp.json'], 'y\n');
  expect([stdout, server.got('tools/call').length]).toEqual(['Acted.\n', 1]);
});
