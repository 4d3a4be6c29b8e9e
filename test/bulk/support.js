import { runAll } from 'stopwise';
import { call } from 'stopwise/testing';

export const itemsOf = (count) => Array.from({ length: count }, (_, n) => ({ id: `item-${n}`, input: `Task ${n}.` }));

/** The number of the item that a request is for. */
export const numberOf = ({ body }) => Number(/Task (\d+)/.exec(JSON.stringify(body.messages[0]))[1]);

/** A model that calls `pay` once for each item, and then answers. */
export const payer = (request) =>
  JSON.stringify(request.body.messages).includes('tool_result') ? 'Paid.' : call('pay', { n: numberOf(request) });

/** The outcomes of a job, by id. */
export async function outcomesOf(agent, items, options) {
  const outcomes = {};
  for await (const { id, outcome } of runAll(agent, items, options)) outcomes[id] = outcome;
  return outcomes;
}

export const statusesOf = (outcomes) => [...new Set(Object.values(outcomes).map(({ status }) => status))].sort();
export const usdOf = (outcomes) => Object.values(outcomes).reduce((sum, { usage }) => sum + usage.usd, 0);
