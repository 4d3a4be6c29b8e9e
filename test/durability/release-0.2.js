import { readFileSync } from 'node:fs';
import { listRuns, sharedBudget } from 'stopwise';
import { expect } from 'vitest';
import { all } from '../fleet/support.js';
import { carryOn } from '../support/stored-runs.js';

/**
 * Where the model is now told more than 0.2 told it, always in a message that it has not yet answered. Each gives the
 * digest of that message, and a pattern for what stands in its place.
 */
const TOLD_MORE = {
  // A write that a refusal had withdrawn.
  '2-shop-refusal': ['36f198', '(?!36f198)\\w+'],
  // The offer of `recall`, beside a new prompt.
  '2-troubled': ['40bd07', '(?!40bd07)\\w+'],
  // The offer of `recall`, in a system message.
  '2-shop-summary': ['36f198', '36f198 \\w+'],
};

/** By journal, what `carryOn` gave with release 0.2. A request is the digests of its prompt and of each message. */
export const CARRIED_ON = JSON.parse(readFileSync(new URL('../fixtures/carried-on/by-0.2.json', import.meta.url)));
for (const [name, [was, is]] of Object.entries(TOLD_MORE)) {
  const carried = CARRIED_ON[name];
  carried.requests = carried.requests.map((digests) => expect.stringMatching(`^${digests.replace(was, is)}$`));
}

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
