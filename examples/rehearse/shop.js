// A support agent, and a scripted stand-in for Claude, so that the example needs no key.
import { createAgent, tool } from 'stopwise';
import { call, mockClaude } from 'stopwise/testing';

/** The refunds that were really paid. A rehearsal adds none. */
export const paid = [];

const orderOf = (id) => ({ id, price: 20 + ((id * 7) % 60), shipping: id % 3 === 0 ? 5 : 0 });

const findOrder = tool({
  name: 'find_order',
  description: 'Finds an order, with its price and shipping in dollars.',
  input: { type: 'object', properties: { id: { type: 'integer' } }, required: ['id'] },
  effect: 'read',
  run: ({ id }) => orderOf(id),
});

const refund = tool({
  name: 'refund',
  description: 'Refunds an order, in dollars.',
  input: {
    type: 'object',
    properties: { order: { type: 'integer' }, amount: { type: 'number' } },
    required: ['order', 'amount'],
  },
  key: ({ order }) => order,
  run(input) {
    paid.push(input);
    return 'Refunded.';
  },
});

/** It refunds a broken item, and keeps the shipping only if its prompt says so. */
function model({ body: { system, messages } }) {
  const request = JSON.stringify(messages[0].content);
  const id = Number(/order (\d+)/i.exec(request)[1]);
  if (messages.length === 1) return call('find_order', { id });
  if (!request.includes('broken')) return `Order ${id} is on its way.`;
  if (messages.length > 3) return `I am sorry about that. I have refunded order ${id}.`;
  const { price, shipping } = orderOf(id);
  return call('refund', { order: id, amount: JSON.stringify(system).includes('the item') ? price : price + shipping });
}

// With a key, this would be `new Anthropic()`.
const client = mockClaude(model).client();

export const supportAgent = (system) =>
  createAgent({ name: 'support', client, model: 'claude-sonnet-5-6', system, tools: [findOrder, refund] });
