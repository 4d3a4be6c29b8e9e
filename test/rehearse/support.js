// A desk whose model does what each message says: "look 1, pay 1 5" makes those calls, one a turn.
import { createAgent, memoryStore } from 'stopwise';
import { call, mockClaude } from 'stopwise/testing';
import { blocks, MODEL, spy } from '../support/agents.js';

const textIn = (message) => blocks(message).flatMap(({ text }) => text ?? []);
const ORDERS = /^[a-z_]+( \d+)*(, [a-z_]+( \d+)*)*$/;

/** `change(step, body)` may give another step, or a list of calls for that turn. */
export const obeying =
  (change = (step) => step) =>
  ({ body }) => {
    const from = body.messages.findLastIndex(
      (each) => each.role === 'user' && textIn(each).some((text) => ORDERS.test(text)),
    );
    const orders = textIn(body.messages[from]).findLast((text) => ORDERS.test(text));
    const turn = body.messages.slice(from).filter(({ role }) => role === 'assistant').length;
    const [name, order, amount] = orders.split(', ')[turn]?.split(' ') ?? [];
    const input = { ...(order && { order: Number(order) }), ...(amount && { amount: Number(amount) }) };
    return change(name && name !== 'hello' ? call(name, input) : 'Done.', body);
  };

/** Pays one more than it is told to. */
export const generous = (step) =>
  step.name === 'pay' ? call('pay', { ...step.input, amount: step.input.amount + 1 }) : step;

export function desk({ change, pay: policy, tools = [], mock: mockOptions, ...options } = {}) {
  const mock = mockClaude(obeying(change), mockOptions);
  const pay = spy('pay', { run: ({ order }) => `Paid ${order}.`, ...policy });
  const look = spy('look', { effect: 'read', run: ({ order }) => `Order ${order} is late.` });
  const common = { client: mock.client(), model: MODEL, system: 'You run a desk.', retry: { attempts: 1 } };
  return { mock, pay, look, agent: createAgent({ ...common, tools: [pay, look, ...tools], ...options }) };
}

/** Each run is a message, or a list of them. */
export async function record(runs, options = {}, store = memoryStore()) {
  const { agent } = desk({ ...options, store });
  for (const [i, messages] of runs.entries())
    for (const [n, message] of [messages].flat().entries()) await agent.run(message, { id: `r${i}`, inputId: `m${n}` });
  return store;
}

export async function contentsOf(store) {
  const runs = {};
  for await (const id of store.list()) runs[id] = (await store.read(id)).entries;
  return runs;
}

/** Every result in the last request. */
export const toldBy = (mock) =>
  mock.requests
    .at(-1)
    .body.messages.flatMap(blocks)
    .flatMap(({ type, content }) => (type === 'tool_result' ? content : []));

export const payments = (n) => Array.from({ length: n }, (_, i) => `pay ${i + 1} 5`);
