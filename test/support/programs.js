import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { fileURLToPath } from 'node:url';
import { mockClaude } from 'stopwise/testing';
import { onTestFinished } from 'vitest';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

export function exec(file, args, options) {
  return new Promise((resolve) => {
    execFile(file, args, { maxBuffer: 1e8, ...options }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
  });
}

/** A mock on loopback, a folder of its own, and a way to run a Node program against the two. */
export async function sandbox(script) {
  const mock = mockClaude(script);
  const { url, close } = await mock.listen();
  const cwd = mkdtempSync(`${tmpdir()}/stopwise-program-`);
  onTestFinished(() => close().then(() => rmSync(cwd, { recursive: true })));
  const env = { ...process.env, ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: 'dummy' };
  return { mock, cwd, env, node: (args, more) => exec(process.execPath, args, { cwd, env, ...more }) };
}

export const README_SCRIPT = [
  { type: 'tool_use', name: 'find_order', input: { id: '881' } },
  ({ body }) => `It shipped on ${JSON.parse(body.messages[2].content[0].content).shipped}.`,
];
