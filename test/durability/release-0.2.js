import { readFileSync } from 'node:fs';
import { listRuns, sharedBudget } from 'stopwise';
import { expect } from 'vitest';
import { all } from '../fleet/support.js';
import { carryOn } from '../support/stored-runs.js';

/** By journal, what `carryOn` gave with release 0.2. A request is the digests of its prompt and of each message. */
export const CARRIED_ON = JSON.parse(readFileSync(new URL('../fixtures/carried-on/by-0.2.json', import.meta.url)));

/** For a store in which release 0.2 left three of the shop's runs, and their budget. */
export async function expectShopToOpen(store) {
  const statuses = Object.fromEntries((await all(listRuns(store))).map(({ id, status }) => [id, status]));
  expect(statuses).toEqual({ approval: 'waiting', session: 'waiting', crash: 'interrupted' });
  expect(await all(listRuns(store, { metadata: { customer: 'ada' } }))).toMatchObject([{ id: 'approval' }]);
  expect(await sharedBudget(store, 'shop', { usd: 10 }).spent()).toBe(0.0078687);
  for (const id of Object.keys(statuses)) {
    const name = `2-shop-${id}`;
    expect(await carryOn(name, store, id)).toEqual(CARRIED_ON[name]);
  }
}
