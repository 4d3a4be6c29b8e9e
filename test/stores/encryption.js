import { listRuns, sharedBudget } from 'stopwise';
import { call, httpError } from 'stopwise/testing';
import { expect } from 'vitest';
import { PADDING } from '../fleet/checkpoints.js';
import { all } from '../fleet/support.js';
import { setup, spy } from '../support/agents.js';

export const SECRET = 'marzipan';

/** Stores runs that have the word everywhere that a user's text can go, and checks that they are found by it. */
export async function plantSecrets(store) {
  const tools = [spy(`find_${SECRET}`, { run: () => SECRET })];
  const script = [call(`find_${SECRET}`, { SECRET }), SECRET, httpError(403, { message: `No ${SECRET}.` })];
  const budget = sharedBudget(store, SECRET, { usd: 5 });
  const { run } = setup(script, { store, tools, budget, name: SECRET, system: SECRET });
  const metadata = { [SECRET]: SECRET };
  await run(SECRET, { id: 'completed', metadata: { ...metadata, PADDING } });
  await run(SECRET, { id: 'failed', metadata });
  expect(await all(listRuns(store, { metadata, agent: SECRET, error: true }))).toMatchObject([
    { id: 'failed', agent: SECRET, metadata, error: { message: expect.stringContaining(SECRET) } },
  ]);
}
