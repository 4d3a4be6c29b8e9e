import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { reply } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { built, eventually, jsonLines, workspace } from '../cli/support.js';
import { ROOT, sandbox } from '../support/programs.js';
import { itemsOf, numberOf } from './support.js';

const AGENT = `import Anthropic from ${JSON.stringify(import.meta.resolve('@anthropic-ai/sdk'))};
import { createAgent } from '${built('index.js')}';
export default createAgent({ client: new Anthropic(), model: 'claude-sonnet-5-6' });`;

const tasks = (count) =>
  itemsOf(count)
    .map((item) => `${JSON.stringify(item)}\n`)
    .join('');
const bulk = (file, ...flags) => ['bulk', file, '--agent', 'agent.mjs', ...flags];
const byId = (stdout) => jsonLines(stdout).sort((a, b) => a.id.localeCompare(b.id));

test('prints each outcome, a count for each status, and a command that retries the failures', async () => {
  let refusals = 1;
  const model = (request) => (numberOf(request) === 1 && refusals-- > 0 ? reply('No.', { stop: 'refusal' }) : 'Done.');
  const { cli, mock } = await workspace(model, { 'agent.mjs': AGENT, 'my tasks.jsonl': tasks(3) });
  const first = await cli(bulk('my tasks.jsonl', '--batch', '--max-usd', '5'));
  expect(byId(first.stdout).map(({ status, output }) => output ?? status)).toEqual(['Done.', 'refused', 'Done.']);
  expect([first.code, first.stderr]).toEqual([6, expect.stringMatching(/3 tasks: 2 completed, 1 refused · <?\$/)]);
  expect(first.stderr).toContain("bulk 'my tasks.jsonl' --agent agent.mjs --batch --max-usd 5 --retry refused");
  const second = await cli(bulk('my tasks.jsonl', '--retry', 'refused'));
  expect([second.code, byId(second.stdout).length, mock.requests.length, mock.batches.length]).toEqual([0, 3, 4, 1]);
});

test('after a kill, the same command collects the batch', async () => {
  const files = { 'agent.mjs': AGENT, 'tasks.jsonl': tasks(5) };
  const { cli, start, mock } = await workspace(() => 'Done.', files, { batch: { delayMs: 500 } });
  const { child, done } = start(bulk('tasks.jsonl', '--batch'));
  await eventually(() => expect(mock.batches).toHaveLength(1));
  child.kill('SIGKILL');
  await done;
  const { code, stdout } = await cli(bulk('tasks.jsonl', '--batch'));
  expect([code, jsonLines(stdout).length, mock.batches.length, mock.requests.length]).toEqual([0, 5, 1, 5]);
});

test('reads CSV as a spreadsheet saves it, with the other columns as metadata', async () => {
  const csv = '\ufeffJanuary;;\r\nID;Vendor; Input\r\n7;Acme;"Task 1; with ""quotes""\r\nand a line"\r\n;;\r\n';
  const { cli, mock, stored } = await workspace(['Done.'], { 'agent.mjs': AGENT, 'tasks.csv': csv });
  expect(jsonLines((await cli(bulk('tasks.csv'))).stdout)).toMatchObject([{ id: '7', status: 'completed' }]);
  expect(mock.requests[0].body.messages[0].content[0].text).toBe('Task 1; with "quotes"\nand a line');
  expect(stored()).toContain('"metadata":{"Vendor":"Acme"}');
});

test.each([
  [
    'tasks.jsonl',
    `${tasks(2)}\n{"id": "x"\n${tasks(1)}{"id": 5}\n`,
    /:4: This is not.*:5: The id "item-0" is also on line 1.*:6: .*no input/s,
  ],
  [
    'tasks.csv',
    'id,input\na,"Two\nlines"\nb,One, two\na,Again\n',
    /:4: This row has a cell under no column.*:5: The id "a"/s,
  ],
])('the bad lines of %s are named before anything is sent', async (name, text, message) => {
  const { cli, mock } = await workspace([], { 'agent.mjs': AGENT, [name]: text });
  expect(await cli(bulk(name))).toMatchObject({ code: 2, stdout: '', stderr: expect.stringMatching(message) });
  expect(mock.requests).toEqual([]);
});

test('the invoices example runs with no key, is killed half way, and books each invoice once', async () => {
  const { node, cwd, env, mock } = await sandbox([]);
  const keyless = { env: { ...env, ANTHROPIC_API_KEY: '' } };
  const booked = () => jsonLines(readFileSync(`${cwd}/.stopwise/invoices/ledger.jsonl`, 'utf8'));
  const killed = spawn(process.execPath, [`${ROOT}examples/invoices`], { cwd, ...keyless });
  await eventually(() => expect(booked().length).toBeGreaterThanOrEqual(30));
  killed.kill('SIGKILL');
  expect(await once(killed, 'close')).toEqual([null, 'SIGKILL']);

  const { code, stdout } = await node([`${ROOT}examples/invoices`], keyless);
  expect([code, stdout, mock.requests]).toEqual([0, expect.stringContaining('60 of 60 completed'), []]);
  expect([booked().length, new Set(booked().map(({ number }) => number)).size]).toEqual([60, 60]);
});
