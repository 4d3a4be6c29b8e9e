// Every entry point, bundled by esbuild as a deployment would, and run far from any node_modules.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { build } from 'esbuild';
import { expect, onTestFinished, test } from 'vitest';
import { exec, ROOT } from '../support/programs.js';

const contents = `
  import { createAgent, readRun, tool } from 'stopwise';
  import { connectMcp } from 'stopwise/mcp';
  import { fileStore, skills } from 'stopwise/node';
  import { checkRuns, rehearse } from 'stopwise/rehearse';
  import { schemaSql } from 'stopwise/postgres';
  import { temporalClient, temporalWorker } from 'stopwise/temporal';
  import { stopwiseRun } from 'stopwise/temporal/workflow';
  import { call, mockClaude } from 'stopwise/testing';
  import { uiMessages } from 'stopwise/ui';

  async function main() {
    const mcp = await connectMcp('mcp.json');
    const log = tool({ name: 'log', description: 'A log.', input: { type: 'object' }, run: () => 'word '.repeat(60_000) });
    const store = fileStore('runs');
    const client = mockClaude([call('log', {}), call('recall', { query: 'word' }), call('load_skill', { name: 'a' }), 'Done.', call('log', {}), 'Done.']).client();
    const agent = createAgent({ client, model: 'claude-sonnet-5-6', store, tools: [log, ...mcp.tools, ...skills('.')], context: { recall: true } });
    const { text, messages } = await agent.run('Go.', { id: 'a' });
    await mcp.close();
    const worker = await temporalWorker({ agent, store, taskQueue: 'q' }).catch((error) => error.code);
    console.log(JSON.stringify({
      text,
      failed: messages.flatMap(({ content }) => content).filter((block) => block.is_error),
      status: (await readRun(store, 'a')).status,
      shown: (await uiMessages(store, 'a')).length,
      worker,
      rehearsed: [(await rehearse(agent, { store, usd: 5 })).verdict, await checkRuns(agent, { store })],
      others: [schemaSql, temporalClient, stopwiseRun].map((value) => typeof value),
    }));
  }
  main();`;

// The usual remedy for the CommonJS packages in an ES bundle, which here are the MCP client's and Temporal's.
const REQUIRE =
  "import { createRequire as makeRequire } from 'node:module'; const require = makeRequire(import.meta.url);";

test.each([
  ['cjs', 'handler.cjs', ''],
  ['esm', 'handler.mjs', REQUIRE],
])('every entry point works in a bundle of format %s', async (format, file, js) => {
  const cwd = mkdtempSync(`${tmpdir()}/stopwise-bundle-`);
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  writeFileSync(`${cwd}/mcp.json`, '{ "mcpServers": {} } // none');
  writeFileSync(`${cwd}/SKILL.md`, '---\nname: a\ndescription: A.\n---\nGo.');
  const options = { bundle: true, platform: 'node', format, banner: { js }, logLevel: 'silent' };
  await build({ stdin: { contents, resolveDir: ROOT }, outfile: `${cwd}/${file}`, ...options });
  const { stdout, stderr } = await exec(process.execPath, [file], { cwd });
  expect(stderr).toBe('');
  expect(JSON.parse(stdout)).toEqual({
    text: 'Done.',
    failed: [],
    status: 'completed',
    shown: 2,
    worker: 'missing_peer',
    rehearsed: ['same', []],
    others: ['string', 'function', 'function'],
  });
});

test('the entry points share one copy of each module', async () => {
  const contents = ['', '/node', '/ui', '/mcp', '/postgres', '/temporal', '/testing', '/rehearse']
    .map((entry, n) => `export * as entry${n} from 'stopwise${entry}';`)
    .join('');
  const options = { bundle: true, platform: 'node', format: 'esm', write: false };
  const { outputFiles } = await build({ stdin: { contents, resolveDir: ROOT }, ...options });
  expect(outputFiles[0].text.match(/\bStopwiseError\d* = class/g)).toHaveLength(1);
  expect(outputFiles[0].text.match(/\b(function|var) newState\d*\b/g)).toHaveLength(1);
});
