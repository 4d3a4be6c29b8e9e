import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { readRun } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { call } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { README_SCRIPT, ROOT, sandbox } from '../support/programs.js';

test("the README's example runs as it is written", async () => {
  const [, code] = /```ts\n([\s\S]*?)```/.exec(readFileSync(`${ROOT}README.md`, 'utf8'));
  const { node } = await sandbox(README_SCRIPT);
  expect(await node(['--input-type=module', '-e', code], { cwd: ROOT })).toMatchObject({
    code: 0,
    stdout: 'It shipped on 2026-12-01.\n',
  });
});

test("the support agent's refund waits for approval from another process, and is paid once", async () => {
  const refund = call('refund', { orderId: 'A-17', cents: 6400 });
  const { node, cwd } = await sandbox([call('find_order', { orderId: 'A-17' }), refund, refund, 'Refunded $64.']);
  const example = (...args) => node([`${ROOT}examples/support-agent.js`, ...args]);
  const ledger = `${cwd}/.stopwise/refunds.jsonl`;
  expect((await example('ticket', '881', 'The kettle arrived broken.')).stdout).toMatch(/^waiting .*"cents":6400/);
  expect(existsSync(ledger)).toBe(false);
  for (let i = 0; i < 2; i++) expect((await example('approve', '881')).stdout).toBe('completed "Refunded $64."\n');
  expect(readFileSync(ledger, 'utf8').trim().split('\n')).toHaveLength(1);
});

test('the coding agent is killed during its first review, and carries on where it was', async () => {
  const { node, cwd, env, mock } = await sandbox([]);
  const example = [`${ROOT}examples/coding-agent.js`];
  const killed = spawn(process.execPath, example, { cwd, env: { ...env, ANTHROPIC_API_KEY: '' } });
  killed.stdout.on('data', (printed) => String(printed).includes('read_file') && killed.kill('SIGKILL'));
  expect(await once(killed, 'close')).toEqual([null, 'SIGKILL']);

  const { code, stdout } = await node(example);
  expect([code, stdout, mock.requests]).toEqual([0, expect.stringMatching(/Submitted: .*"cafe-open"/), []]);
  expect(stdout).not.toMatch(/load_skill|What should/);
  const folder = `${cwd}/.stopwise/coding-agent`;
  expect(
    (
      await import(`data:text/javascript,${encodeURIComponent(readFileSync(`${folder}/files/slugify.js`, 'utf8'))}`)
    ).slugify('Café, open!'),
  ).toBe('cafe-open');
  const { events, setups } = await readRun(fileStore(`${folder}/runs`), 'slugify');
  const mayWrite = setups.flatMap(({ parentCallId, tools }) =>
    parentCallId ? [] : tools.some(({ name }) => name === 'write_file'),
  );
  expect(mayWrite).toEqual([false, true]);
  expect(events.findLast(({ type }) => type === 'reminder').text).toContain('[ ] Get it approved');
  expect(events.filter(({ type, name }) => type === 'tool_start' && name === 'write_file')).toHaveLength(2);
});

/** Does what the live check asks, as a model would. */
function obedient({ body }) {
  const last = JSON.stringify(body.messages.at(-1));
  if (!body.tools) return 'one two three '.repeat(99);
  if (body.tools[0].name === 'draw')
    return body.messages.length === 1
      ? call('draw')
      : `{"ticket":${/47\d\d/.exec(body.messages[2].content[0].content)}}`;
  return last.includes('teapot')
    ? 'It is teapot.'
    : call('page', { name: /next page is (\w+)/.exec(last)?.[1] ?? 'start' });
}

test('the live check passes on a mock, stays in its budget whatever the model does, and needs a key', async () => {
  const live = `${ROOT}scripts/live.js`;
  const good = await sandbox(obedient);
  expect(await good.node([live])).toMatchObject({ code: 0, stdout: expect.stringMatching(/^(ok .*\n){3}Spent/) });
  const greedy = await sandbox(() => ['word '.repeat(1500), call('draw', { n: Math.random() })]);
  expect((await greedy.node([live])).code).toBe(1);
  expect([greedy.mock.bill.usd > 0.2, greedy.mock.bill.usd <= 0.25]).toEqual([true, true]);
  expect(await good.node([live], { env: { ...good.env, ANTHROPIC_API_KEY: '' } })).toMatchObject({
    code: 2,
    stdout: '',
  });
});
