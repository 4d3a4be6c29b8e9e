import Anthropic from '@anthropic-ai/sdk';
import { memoryStore, runAll } from 'stopwise';
import { call } from 'stopwise/testing';
import { setup, spy } from '../support/agents.js';
import { skipWaits } from '../support/clock.js';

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

export const MINUTE = 60_000;

export function batching(script = payer, options = {}) {
  skipWaits();
  const [store, pay] = [memoryStore(), spy('pay')];
  const mock = { batch: { delayMs: 20 * MINUTE }, ...options.mock };
  return { store, pay, ...setup(script, { store, tools: [pay], ...options, mock }) };
}

/** A client whose requests pass through `intercept(method and path, send)`. */
export function clientOn(mock, intercept) {
  const fetch = (url, init) => intercept(`${init.method} ${new URL(url).pathname}`, () => mock.fetch(url, init));
  return new Anthropic({ apiKey: 'dummy', authToken: null, baseURL: 'https://mock.invalid', fetch });
}
