import { expect, test } from 'vitest';
import { skipWaits } from '../support/clock.js';
import { cheapestFixedBill, runJob, SHAPE } from './workload.js';

const OTHER = { model: 'claude-sonnet-4-6', shared: 8000, own: 300, output: 1200, result: 1500 };
// Estimates put this prompt above the model's minimum for the cache, and it is below.
const UNCACHEABLE = { model: 'claude-haiku-4-5', shared: 3500, own: 800 };
const MOSTLY_SHARED = { shared: 20_000, own: 1000 };

test.each([
  ['one turn, sent directly', { turns: 1 }, 1.01],
  ['three turns, sent directly', { turns: 3 }, 1.01],
  ['one turn, in batches that hit', { turns: 1, hitRate: 0.98 }, 0.55],
  ['one turn, in batches that miss', { turns: 1, hitRate: 0.3 }, 0.92],
  ['three turns, in batches that hit', { turns: 3, hitRate: 0.98 }, 0.72],
  ['three turns, in batches that miss', { turns: 3, hitRate: 0.3 }, 1.05],
  ['two turns of another shape, in batches that half hit', { ...OTHER, turns: 2, hitRate: 0.6 }, 0.95],
  ['four turns after a prompt that is just too short to cache', { ...UNCACHEABLE, turns: 4 }, 1.01],
  ['four turns after a long prompt', { ...MOSTLY_SHARED, turns: 4 }, 1.01],
  ['four turns after a long prompt, in batches that miss', { ...MOSTLY_SHARED, turns: 4, hitRate: 0.3 }, 1.1],
  ['two turns of a size that estimates overstate, in batches', { shared: 490, turns: 2, hitRate: 0.98 }, 0.7],
])('the bill for tasks of %s, against the cheapest fixed way to cache', async (_, shape, most) => {
  skipWaits();
  const job = { ...SHAPE, tasks: 200, ...shape };
  const { usd, reported } = await runJob(job);
  expect(reported).toBeCloseTo(usd, 8);
  expect(usd / (await cheapestFixedBill(job))).toBeLessThan(most);
});
