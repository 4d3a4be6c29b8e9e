import { expect, test } from 'vitest';
import { skipWaits } from '../support/clock.js';
import { cheapestFixedBill, runJob, SHAPE } from './workload.js';

const OTHER = { model: 'claude-sonnet-4-6', shared: 8000, own: 300, output: 1200, result: 1500 };

test.each([
  ['one turn, sent directly', { turns: 1 }, 1.01],
  ['three turns, sent directly', { turns: 3 }, 1.01],
  ['one turn, in batches that hit', { turns: 1, hitRate: 0.98 }, 0.55],
  ['one turn, in batches that miss', { turns: 1, hitRate: 0.3 }, 0.92],
  ['three turns, in batches that hit', { turns: 3, hitRate: 0.98 }, 0.72],
  ['three turns, in batches that miss', { turns: 3, hitRate: 0.3 }, 1.05],
  ['two turns of another shape, in batches that half hit', { ...OTHER, turns: 2, hitRate: 0.6 }, 0.95],
])('the bill for tasks of %s, against the cheapest fixed way to cache', async (_, shape, most) => {
  skipWaits();
  const job = { ...SHAPE, tasks: 200, ...shape };
  const { usd, reported } = await runJob(job);
  expect(reported).toBeCloseTo(usd, 8);
  expect(usd / (await cheapestFixedBill(job))).toBeLessThan(most);
});
