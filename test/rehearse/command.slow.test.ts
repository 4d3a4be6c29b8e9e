import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { fileStore } from 'stopwise/node';
import { expect, test } from 'vitest';
import { exec, ROOT, sandbox } from '../support/programs.js';
import { contentsOf, generous, obeying, payments, record } from './support.js';

const MAIN = `${ROOT}dist/cli/main.js`;
const REHEARSE = [
  MAIN,
  'rehearse',
  '--agent',
  'next.mjs',
  '--baseline',
  'today.mjs',
  '--newer-than',
  '7d',
  '--max-usd',
  '2',
];

const moduleOf = (system, policy = '') => `
  import Anthropic from '@anthropic-ai/sdk';
  import { createAgent, tool } from '${ROOT}dist/index.js';
  const pay = tool({ name: 'pay', description: 'Pays.', input: { type: 'object' }, run: () => process.exit(99), ${policy} });
  export default createAgent({ client: new Anthropic(), model: 'claude-sonnet-5-6', system: '${system}', tools: [pay] });`;

async function project(change = generous, runs = [...payments(8), 'hello']) {
  const box = await sandbox(
    obeying((step, body) => (JSON.stringify(body.system).includes('generous') ? change(step) : step)),
  );
  symlinkSync(`${ROOT}node_modules`, `${box.cwd}/node_modules`);
  writeFileSync(`${box.cwd}/today.mjs`, moduleOf('You run a desk.'));
  writeFileSync(`${box.cwd}/next.mjs`, moduleOf('You are generous.', 'approval: true'));
  const store = await record(runs, {}, fileStore(`${box.cwd}/.stopwise`));
  return { ...box, store, read: (name) => readFileSync(`${box.cwd}/${name}`, 'utf8') };
}

test('it leads with what differs, writes its files with text as text, and has an exit code for its verdict', async () => {
  const { node, read, store, mock } = await project((step) => (step === 'Done.' ? '<img src=x>' : generous(step)));
  const before = await contentsOf(store);
  const { code, stdout, stderr } = await node([...REHEARSE, '--html', 'a.html', '--junit', 'a.xml']);
  expect([code, stdout.split('\n')[0]]).toEqual([7, '8 of 9 tasks now call pay with another amount (the baseline: 0)']);
  expect(stdout).toMatch(/Cost for each task: candidate \$[\d.]+, baseline \$[\d.]+/);
  expect(stderr).toMatch(/^9 tasks in 9 runs cost \$[\d.]+ when they were recorded/);
  expect(read('a.html')).toMatch(/<del>amount: 5.*<ins>amount: 6.*&lt;img src=x&gt;/s);
  expect(read('a.xml')).toContain('tests="10" failures="9"');
  expect(await contentsOf(store)).toEqual(before);

  const asked = mock.requests.length;
  const again = JSON.parse((await node([...REHEARSE, '--json'])).stdout);
  expect([again.verdict, mock.requests.length]).toEqual(['changed', asked]);
  const shown = await node([MAIN, 'show', again.tasks[0].rehearsalId, '--store', '.stopwise-rehearsals']);
  expect(shown.stdout).toContain('<img src=x>');
});

test.each([
  ['SIGINT', 130],
  ['SIGKILL', null],
])('after %s it carries on, and asks again only what was in flight', async (signal, exitCode) => {
  let [turns, child] = [0];
  const { node, mock, cwd, env } = await project((step) => {
    if (++turns !== 7) return generous(step);
    child.kill(signal);
    return once(child, 'exit').then(() => generous(step));
  });
  child = spawn(process.execPath, [...REHEARSE, '--concurrency', '1'], { cwd, env, stdio: 'ignore' });
  expect((await once(child, 'exit'))[0]).toBe(exitCode);
  expect((await node(REHEARSE)).code).toBe(7);
  expect(mock.requests).toHaveLength(2 * (8 * 2 + 1) + 1);
});

test('the other verdicts, --check and misuse have their own exit codes', async () => {
  const { node, mock } = await project(generous, payments(1));
  const run = (...args) => node([MAIN, 'rehearse', '--agent', ...args]);
  expect(await run('next.mjs', '--check')).toMatchObject({
    code: 7,
    stdout: expect.stringContaining('approval_added'),
  });
  expect((await run('today.mjs', '--check')).code).toBe(0);
  expect(await run('next.mjs')).toMatchObject({ code: 2, stderr: expect.stringContaining('--max-usd') });
  expect((await run('next.mjs', '--max-usd', '1', '--into', '.stopwise')).code).toBe(2);
  expect(mock.requests).toEqual([]);
  expect((await run('today.mjs', '--max-usd', '1')).code).toBe(0);
  expect((await run('next.mjs', '--max-usd', '1')).code).toBe(8);
});

test('the example finds the refunds that would differ, with no key', async () => {
  const { cwd } = await sandbox([]);
  const { code, stdout } = await exec(process.execPath, [`${ROOT}examples/rehearse`], {
    env: { ...process.env, TMPDIR: cwd },
  });
  expect([code, stdout]).toEqual([
    0,
    expect.stringMatching(/42 refunds.*13 of 70 tasks.*"changed".*still 42 refunds/s),
  ]);
});
