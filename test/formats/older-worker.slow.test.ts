// While a deployment rolls out, workers of the last release share a store with today's.
import { cpSync } from 'node:fs';
import { listRuns, readRun, sharedBudget } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { call, mockClaude } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { PADDING } from '../fleet/checkpoints.js';
import { all } from '../fleet/support.js';
import { tempDir } from '../stores/support.js';
import { MODEL, setup, spy } from '../support/agents.js';
import { carryOn } from '../support/stored-runs.js';
import { lastRelease } from './last-release.js';

const old = await lastRelease();

async function expectRefusal(dir, id) {
  const [store, mock] = [old.fileStore(dir), mockClaude([])];
  const agent = old.createAgent({ client: mock.client(), model: MODEL, store });
  const before = await readRun(fileStore(dir), id);
  const attempts = [() => old.readRun(store, id), () => agent.resume(id), () => agent.run('Hello.', { id })];
  for (const attempt of attempts) await expect(attempt()).rejects.toMatchObject({ code: 'journal_too_new' });
  expect([await readRun(fileStore(dir), id), mock.requests]).toEqual([before, []]);
}

describe.skipIf(!old)('a worker of the last release', () => {
  test.each([
    ['a short', undefined],
    ['a long', { padding: PADDING }],
  ])('refuses %s run that today began, and leaves it whole', async (_, metadata) => {
    const dir = tempDir();
    const { run } = setup([call('pay')], { tools: [spy('pay', { approval: true })], store: fileStore(dir) });
    await run('Pay.', { id: 'r', metadata });
    await expectRefusal(dir, 'r');
  });

  test('refuses a run of its own once today has carried it on, and still reads the others', async () => {
    const dir = tempDir();
    cpSync(new URL('../fixtures/stores/files-0.2', import.meta.url), dir, { recursive: true });
    await carryOn('2-shop-approval', fileStore(dir), 'approval');
    await expectRefusal(dir, 'approval');
    expect((await old.readRun(old.fileStore(dir), 'session')).status).toBe('waiting');
  });

  test('does not go on from a checkpoint of its own, past entries that today added', async () => {
    const dir = tempDir();
    const agent = old.createAgent({ client: mockClaude(['Hi.']).client(), model: MODEL, store: old.fileStore(dir) });
    await agent.run('Hi.', { id: 'r', metadata: { padding: PADDING } });
    expect((await old.fileStore(dir).read('r', { fromCheckpoint: true })).checkpoint).toBeDefined();
    await setup(['Done.'], { store: fileStore(dir) }).run('Go on.', { id: 'r' });
    await expectRefusal(dir, 'r');
  });

  test("shares a budget and a list of runs with today's workers", async () => {
    const [dir, mock] = [tempDir(), mockClaude(() => 'Done.')];
    const releases = [old, { ...(await import('stopwise')), fileStore }];
    for (const [index, { createAgent, sharedBudget, fileStore }] of [...releases, ...releases].entries()) {
      const store = fileStore(dir);
      const budget = sharedBudget(store, 'team', { usd: 10 });
      await createAgent({ client: mock.client(), model: MODEL, store, budget }).run('Go.', { id: `r${index}` });
    }
    const spent = [
      old.sharedBudget(old.fileStore(dir), 'team', { usd: 10 }),
      sharedBudget(fileStore(dir), 'team', { usd: 10 }),
    ];
    for (const budget of spent) expect(await budget.spent()).toBeCloseTo(mock.bill.usd, 9);
    for (const runs of [old.listRuns(old.fileStore(dir)), listRuns(fileStore(dir))])
      expect((await all(runs)).map(({ status }) => status)).toEqual(Array(4).fill('completed'));
  });
});
