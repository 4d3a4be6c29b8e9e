// The root entry and stopwise/ui on runtimes other than Node, each from its makers' npm package.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { build } from 'esbuild';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { exec, ROOT } from '../support/programs.js';

const RUNTIMES = ['workerd@1.20261217.1', 'bun@1.5.0', 'deno@2.9.6'];
const dir = mkdtempSync(`${tmpdir()}/stopwise-runtimes-`);
const bin = (name) => `${dir}/node_modules/.bin/${name}`;

// A chat with a JSON Schema, a search, a recall and an encrypted store, so that each part that loads late is loaded.
const program = `
  import { createAgent, encrypted, memoryStore, readRun, tool } from 'stopwise';
  import { call, mockClaude } from 'stopwise/testing';
  import { chatResponse, uiMessages } from 'stopwise/ui';

  async function chat() {
    const input = { type: 'object', properties: { day: { type: 'integer' } } };
    const run = () => 'cloud '.repeat(30_000) + 'rainbow ' + 'cloud '.repeat(30_000);
    const weather = tool({ name: 'weather', description: '明日の天気を調べます。', input, effect: 'read', run });
    const mock = mockClaude([call('tool_search', { query: '天気を教えて' }), call('weather', { day: 1 }), call('recall', { query: 'rainbows' }), 'Sunny.']);
    const store = encrypted(memoryStore(), { keys: [btoa('k'.repeat(32))] });
    const context = { toolSearch: true, recall: true };
    const agent = createAgent({ client: mock.client(), model: 'claude-sonnet-5-6', tools: [weather], store, context });
    const messages = [{ id: 'm1', role: 'user', parts: [{ type: 'text', text: 'Tomorrow?' }] }];
    const body = { id: 'a', trigger: 'submit-message', messages };
    const stream = await (await chatResponse(agent, body, { id: 'a', store })).text();
    const sent = JSON.stringify(mock.requests.at(-1).body.messages);
    return JSON.stringify({
      streamed: stream.includes('Sunny.'),
      found: [sent.includes('tool_reference'), sent.includes('rainbow cloud')],
      status: (await readRun(store, 'a')).status,
      shown: (await uiMessages(store, 'a')).length,
    });
  }`;
const EXPECTED = { streamed: true, found: [true, true], status: 'completed', shown: 2 };

beforeAll(async () => {
  writeFileSync(`${dir}/package.json`, '{}');
  const { code, stderr } = await exec('npm', ['install', '--no-audit', '--no-fund', '--prefer-offline', ...RUNTIMES], {
    cwd: dir,
  });
  expect(code, stderr).toBe(0);
});
afterAll(() => rmSync(dir, { recursive: true }));

test.each([
  ['bun', ['run', '--no-install']],
  ['deno', ['run', '--no-lock', '--no-remote', '--node-modules-dir=manual', '--allow-read', '--allow-env']],
])('a chat works on %s, from the package as it is', async (runtime, args) => {
  // Inside the package, so that it is found by its own name.
  const folder = mkdtempSync(`${ROOT}test/package/.runtime-`);
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(`${folder}/chat.js`, `${program}\nconsole.log(await chat());`);
  const env = { ...process.env, HOME: dir, DENO_NO_UPDATE_CHECK: '1', DO_NOT_TRACK: '1', NO_COLOR: '1' };
  const { stdout, stderr } = await exec(bin(runtime), [...args, `${folder}/chat.js`], { cwd: ROOT, env });
  expect(stderr).toBe('');
  expect(JSON.parse(stdout)).toEqual(EXPECTED);
});

test("a chat works on workerd, with none of Node's modules", async () => {
  const contents = `${program}\nexport default { fetch: async () => new Response(await chat().catch((error) => error.stack)) };`;
  const options = {
    bundle: true,
    format: 'esm',
    platform: 'browser',
    conditions: ['workerd', 'worker'],
    external: ['node:*'],
  };
  await build({ stdin: { contents, resolveDir: ROOT }, outfile: `${dir}/worker.js`, ...options });
  writeFileSync(
    `${dir}/config.capnp`,
    `using Workerd = import "/workerd/workerd.capnp";
    const config :Workerd.Config = (
      services = [(name = "chat", worker = (modules = [(name = "worker.js", esModule = embed "worker.js")], compatibilityDate = "2025-01-01"))],
      sockets = [(name = "http", address = "127.0.0.1:0", http = (), service = "chat")]
    );`,
  );
  const server = spawn(bin('workerd'), ['serve', 'config.capnp', '--control-fd=1'], {
    cwd: dir,
    stdio: ['ignore', 'pipe', 'inherit'],
    detached: true,
  });
  onTestFinished(() => void process.kill(-server.pid));
  const { port } = JSON.parse(String((await once(server.stdout, 'data'))[0]));
  expect(await (await fetch(`http://127.0.0.1:${port}`)).text()).toBe(JSON.stringify(EXPECTED));
});
