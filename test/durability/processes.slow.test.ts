import { fork } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import fc from 'fast-check';
import { readRun } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { mockClaude } from 'stopwise/testing';
import { afterAll, afterEach, expect, inject, test } from 'vitest';
import { sleep } from '../support/agents.js';
import { decisionsFor, richAgent, richModel, WINDOW, WRITES } from '../support/rich-run.js';

const dir = mkdtempSync(`${tmpdir()}/stopwise-processes-`);
const store = fileStore(`${dir}/runs`);
const mock = mockClaude(richModel, { window: WINDOW, record: false });
const { url, close } = await mock.listen();
const children = [];
const ledger = (id) =>
  readFileSync(`${dir}/${id}.ledger`, { encoding: 'utf8', flag: 'a+' }).split('\n').filter(Boolean);

afterEach(() => {
  for (const child of children.splice(0)) child.kill('SIGKILL');
  expect(mock.rejected).toEqual([]);
});
afterAll(async () => {
  await close();
  rmSync(dir, { recursive: true });
});

async function worker() {
  const child = fork(`${inject('quickStart')}/test/durability/worker.js`, { execArgv: [] });
  children.push(child);
  const says = (key) =>
    new Promise((resolve) => child.on('message', (message) => key in message && resolve(message[key])));
  const [ended, writing, exited] = [says('ended'), says('writing'), once(child, 'exit')];
  await says('ready');
  return { child, ended, writing, exited, go: (job) => child.send({ url, dir, ...job }) };
}

test('100 kills at random moments double no effect', async () => {
  const delays = fc.sample(fc.noBias(fc.integer({ min: 0, max: 250 })), { seed: 9, numRuns: 1000 });
  let [run, kills, next] = [0, 0, worker()];
  while (kills < 100) {
    const { child, go, ended, writing, exited } = await next;
    next = worker();
    go({ id: `kill-${run}` });
    // Every third kill is aimed at a write, since few would land in one by chance.
    const delay = delays.pop();
    const status = await Promise.race([ended, kills % 3 ? sleep(delay) : writing.then(() => sleep(delay % 6))]);
    child.kill('SIGKILL');
    await exited;
    if (status === undefined) kills++;
    else expect([status, run++]).toEqual(['completed', run - 1]);
  }
  const last = await next;
  last.go({ id: `kill-${run}` });
  expect(await last.ended).toBe('completed');
  let unknown = 0;
  for (let i = 0; i <= run; i++) {
    expect(ledger(`kill-${i}`).toSorted()).toEqual(WRITES.toSorted());
    unknown += (await readRun(store, `kill-${i}`)).events.filter(({ reason }) => reason === 'unknown_outcome').length;
  }
  expect(unknown).toBeGreaterThan(0);
}, 600_000);

test('six processes that approve one call at once give one effect', async () => {
  const agent = richAgent({
    client: mock.client(),
    store,
    effect: (name) => appendFileSync(`${dir}/six.ledger`, `${name}\n`),
  });
  const { pending } = await agent.run('Do all the steps.', { id: 'six' });
  const six = await Promise.all(Array.from({ length: 6 }, worker));
  for (const { go } of six) go({ id: 'six', decisions: decisionsFor(pending, []) });
  const endings = await Promise.all(six.map(({ ended }) => ended));
  expect(endings).toContain('completed');
  expect(endings.filter((ending) => ending !== 'completed' && ending !== 'run_busy')).toEqual([]);
  expect(ledger('six')).toEqual(WRITES);
});

test('an owner that is stopped in a write and continued doubles no effect', async () => {
  const [owner, rival] = await Promise.all([worker(), worker()]);
  owner.go({ id: 'frozen', pauseMs: 100 });
  await owner.writing;
  owner.child.kill('SIGSTOP');
  rival.go({ id: 'frozen' });
  expect(await rival.ended).toBe('run_busy');
  owner.child.kill('SIGCONT');
  expect([await owner.ended, ledger('frozen')]).toEqual(['completed', WRITES]);
});
