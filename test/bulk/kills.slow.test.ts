import { sharedBudget } from 'stopwise';
import { expect, test } from 'vitest';
import { gate, never, sleep } from '../support/agents.js';
import { batching, clientOn, itemsOf, MINUTE, outcomesOf, usdOf } from './support.js';

test('a job that is killed at any step loses no item, repeats no write, and pays for no turn twice', async () => {
  for (let last = 1, wasKilled = true; wasKilled; last++) {
    const { agent, mock, store, pay } = batching();
    let steps = 0;
    const killed = gate();
    /** A process can die before a step has its effect, or after. */
    const step = async (work) => {
      const pass = () => (++steps < last ? undefined : (killed.open(true) ?? never()));
      await pass();
      const result = await work();
      await pass();
      return result;
    };
    const writers = [];
    const doomed = {
      ...store,
      timeoutMs: Infinity,
      writeBudget: (...args) => step(() => store.writeBudget(...args)),
      async open(id) {
        if (steps >= last) await never();
        const writer = await store.open(id);
        writers.push(writer);
        return {
          entries: writer.entries,
          append: (...args) => step(() => writer.append(...args)),
          close: () => writer.close(),
        };
      },
    };
    const client = clientOn(mock, (_, send) => step(send));
    const options = (where) => ({ batch: { pollMs: 20 * MINUTE }, budget: sharedBudget(where, 'job', { usd: 1 }) });
    const first = outcomesOf(agent.with({ client, store: doomed }), itemsOf(2), options(doomed));
    wasKilled = await Promise.race([killed, first.then(() => false)]);
    await sleep(10);
    await Promise.all(writers.map((writer) => writer.close()));

    const outcomes = await outcomesOf(agent, itemsOf(2), options(store));
    const ends = Object.values(outcomes).map(({ status, pending }) => pending?.[0]?.reason ?? status);
    expect(ends, `step ${last}`).toEqual(Array(2).fill(expect.stringMatching(/completed|unknown_outcome/)));
    expect(new Set(pay.calls.map(({ n }) => n)).size, `step ${last}`).toBe(pay.calls.length);
    expect(mock.requests, `step ${last}`).toHaveLength(2 + ends.filter((end) => end === 'completed').length);
    expect(usdOf(outcomes), `step ${last}`).toBeCloseTo(mock.bill.usd, 9);
    expect(await options(store).budget.spent(), `step ${last}`).toBeGreaterThan(mock.bill.usd - 1e-9);
  }
});
