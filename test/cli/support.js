// Runs the built binary in a folder of its own, against a mock on a loopback port.
import { spawn, spawnSync } from 'node:child_process';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { fileStore } from 'stopwise/node';
import { mockClaude } from 'stopwise/testing';
import { expect, inject, onTestFinished, vi } from 'vitest';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const BINARY = join(ROOT, 'dist/cli/main.js');
export const KEY = 'sk-ant-dummy-0123456789';
/** Where commands run from. The slow suite has a copy that starts sooner. */
const DIST = join(inject('quickStart') ?? ROOT, 'dist');
/** For a module outside the package, which cannot import it by name. */
export const built = (path) => pathToFileURL(join(DIST, path)).href;

/** Sets a title, clears the screen in two encodings, and rings the bell. */
export const ESCAPES = '\x1b]0;title\x07\x1b[2J\x9b2J\b';
export const CONTROL = /[^\P{Cc}\n\t]/u;

const PTY = 'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))';
export const hasTerminal = spawnSync('python3', ['-c', 'import pty']).status === 0;

export async function workspace(script = [], files = {}, mockOptions = {}) {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), 'stopwise-cli-')));
  const mock = mockClaude(script, mockOptions);
  const server = await mock.listen();
  const children = [];
  onTestFinished(async () => {
    for (const child of children) child.kill('SIGKILL');
    await server.close();
    rmSync(dir, { recursive: true, force: true, maxRetries: 3 });
    expect(mock.rejected.map(({ rejection }) => rejection)).toEqual([]);
  });

  const write = (name, content) => {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), content);
  };
  for (const [name, content] of Object.entries(files)) write(name, content);

  function start(args, { env, terminal, entry = join(DIST, 'cli/main.js'), folder = '.' } = {}) {
    const command = [...(terminal ? ['python3', '-c', PTY] : []), process.execPath, entry, ...args];
    const { PATH, ANTHROPIC_CONFIG_DIR } = process.env;
    const base = { PATH, ANTHROPIC_CONFIG_DIR, HOME: dir, ANTHROPIC_API_KEY: KEY, ANTHROPIC_BASE_URL: server.url };
    const child = spawn(command[0], command.slice(1), { cwd: join(dir, folder), env: { ...base, ...env } });
    children.push(child);
    const seen = { stdout: '', stderr: '' };
    for (const name of ['stdout', 'stderr']) {
      child[name].setEncoding('utf8').on('data', (text) => {
        seen[name] += text;
      });
    }
    child.stdin.on('error', () => {});
    return {
      child,
      seen,
      type: (text) => child.stdin.write(text),
      until: (text, times = 1) =>
        eventually(() => expect(`${seen.stdout}${seen.stderr}`.split(text).length, seen.stdout).toBeGreaterThan(times)),
      done: new Promise((resolve) => child.on('close', (code) => resolve({ code, ...seen }))),
    };
  }

  return {
    dir,
    mock,
    url: server.url,
    store: fileStore(join(dir, '.stopwise')),
    start,
    write,
    has: (name) => existsSync(join(dir, name)),
    read: (name) => readFileSync(join(dir, name), 'utf8'),
    /** All that the default store holds, as text. */
    stored: () =>
      readdirSync(join(dir, '.stopwise'), { recursive: true })
        .filter((name) => name.endsWith('.log'))
        .map((name) => readFileSync(join(dir, '.stopwise', name), 'utf8'))
        .join(''),
    /** The tool results in the latest request. */
    results: () =>
      mock.requests
        .at(-1)
        .body.messages.at(-1)
        .content.filter(({ type }) => type === 'tool_result'),
    cli(args, { input = '', ...options } = {}) {
      const { child, done } = start(args, options);
      child.stdin.end(input);
      return done;
    },
  };
}

export const eventually = (assertion) => vi.waitFor(assertion, { timeout: 40_000, interval: 25 });
export const lines = (text) => text.split('\n').filter(Boolean);
export const jsonLines = (text) => lines(text).map((line) => JSON.parse(line));

export function isAlive(pid) {
  const { stdout } = spawnSync('ps', ['-o', 'stat=', '-p', String(pid)], { encoding: 'utf8' });
  return /^\s*[^\sZ]/.test(stdout);
}
