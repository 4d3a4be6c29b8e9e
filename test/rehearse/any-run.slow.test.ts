// Rehearsals of runs that were not made for them: those of the seeded simulation, and those that old releases stored.
import { readdirSync, readFileSync } from 'node:fs';
import { memoryStore } from 'stopwise';
import { checkRuns, rehearse } from 'stopwise/rehearse';
import { mockClaude } from 'stopwise/testing';
import { expect, test } from 'vitest';
import { deploy, MINUTE } from '../simulation/agents.js';
import { mocksOf } from '../simulation/model.js';
import { play } from '../simulation/play.js';
import { scenarioOf } from '../simulation/scenario.js';
import { sleep } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';
import { platformClient } from '../support/platforms.js';
import { shopAgent } from '../support/stored-runs.js';
import { contentsOf } from './support.js';

const SEEDS = Number(process.env.STOPWISE_REHEARSAL_SEEDS ?? 40);

test('no agent of the simulation writes, changes the source or passes the ceiling', { timeout: 600_000 }, async () => {
  skipWaits();
  let made = 0;
  for (let seed = 1; seed <= SEEDS; seed++) {
    // WebCrypto takes real time, which `skipWaits` would take for a store that hangs.
    const scenario = { ...scenarioOf(seed), encrypted: false };
    const { store, world } = await play(scenario);
    // The recorded agent may still be keeping its cache warm.
    await sleep(24 * 60 * MINUTE);
    const stored = async () => [
      await contentsOf(store),
      ...(await Promise.all(['customer', 'billing', 'clerk'].map((key) => store.readBudget(key)))),
    ];
    const [before, writes] = [await stored(), world.writes.length];
    world.isCalm = false;
    const mocks = mocksOf(world, scenarioOf(seed + 1000).steps);
    const candidate = deploy({
      world,
      store,
      scenario,
      clientOf: (name) => platformClient(scenario.platform, mocks[name]),
    });
    await checkRuns(candidate, { store });
    expect(
      Object.values(mocks).flatMap(({ requests }) => requests),
      `seed ${seed}`,
    ).toEqual([]);
    const usd = seed % 4 === 0 ? 0.05 : 5;
    const { tasks } = await rehearse(candidate, { store, usd, liveReads: seed % 2 === 0 });
    expect([world.writes.length, await stored()], `seed ${seed}`).toEqual([writes, before]);
    expect(Object.values(mocks).reduce((sum, { bill }) => sum + bill.usd, 0)).toBeLessThanOrEqual(usd);
    expect(
      tasks.filter(({ reason }) => /could not be run/.test(reason)),
      `seed ${seed}`,
    ).toEqual([]);
    made += tasks.flatMap((task) => task.made).length;
  }
  expect(made).toBeGreaterThan(SEEDS / 2);
});

const FIXTURES = new URL('../fixtures/journals/', import.meta.url);

test.each(readdirSync(FIXTURES).filter((name) => name.endsWith('.jsonl')))('%s can be rehearsed', async (name) => {
  const store = memoryStore();
  const writer = await store.open('r');
  await writer.append(readFileSync(new URL(name, FIXTURES), 'utf8').trim().split('\n'));
  await writer.close();
  const [mock, writes] = [mockClaude(() => 'Done.'), []];
  const agent = shopAgent({ client: mock.client(), store, effect: (what) => writes.push(what) });
  if (name.includes('shop')) expect(await checkRuns(agent, { store })).toEqual([]);
  const { tasks, usage } = await rehearse(agent, { store, usd: 5 });
  expect(tasks.filter(({ status, reason }) => status === 'not_run' && !reason.includes('never answered'))).toEqual([]);
  expect([mock.requests.length > 0, mock.rejected, writes]).toEqual([true, [], []]);
  expect(usage.usd).toBeCloseTo(mock.bill.usd, 9);
});
