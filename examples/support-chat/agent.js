// The support agent: its tools, and who may decide what.
import { content, createAgent, later, tool } from 'stopwise';
import { z } from 'zod';
import { PICKUP_SLOTS, RETURNS_POLICY } from './shop.js';

const SELF_SERVICE_CENTS = 5000;
const CARD_NUMBER = /\b\d(?:[ -]?\d){12,18}\b/g;

const listOrders = tool({
  name: 'list_orders',
  description: "List the customer's orders. The page shows them as cards, so do not repeat them.",
  input: z.object({}),
  effect: 'read',
  async run(_, { deps }) {
    const orders = await deps.shop.ordersOf(deps.customerId);
    const lines = orders.map(({ id, item, cents, status }) => `${id}: ${item}, ${cents} cents, ${status}`);
    // The model reads the lines, and the page gets `data`.
    return content([{ type: 'text', text: lines.join('\n') }], { data: orders });
  },
});

const readPolicy = tool({
  name: 'read_policy',
  description: 'Read the returns policy.',
  input: z.object({}),
  effect: 'read',
  run: () =>
    content([
      {
        type: 'search_result',
        source: 'returns-policy',
        title: 'Returns policy',
        content: RETURNS_POLICY.map((text) => ({ type: 'text', text })),
        citations: { enabled: true },
      },
    ]),
});

const refundWithin = (expiresMs) =>
  tool({
    name: 'refund',
    description: 'Refund an order. The page asks whoever has to confirm it, so do not ask first.',
    input: z.object({ orderId: z.string(), cents: z.number().int().positive() }),
    approval: true,
    // A request that nobody has decided by then is denied, and `tend` has the model tell the customer.
    expiresMs,
    // The shop knows a repeat by its `callId`, so a refund that a crash cut off is simply made again.
    effect: 'idempotent',
    // An answer that is edited or regenerated gets the first refund's result, and pays nothing.
    key: ({ orderId }) => orderId,
    async run(input, { deps, callId }) {
      await deps.shop.payRefund(deps.customerId, input, callId);
      return { refundedCents: input.cents };
    },
  });

const choosePickup = tool({
  name: 'choose_pickup',
  description: 'Ask the customer when a return should be collected.',
  input: z.object({}),
  effect: 'read',
  run: () => later({ slots: PICKUP_SLOTS }),
});

/** A customer picks their own time, and confirms a small refund. Anything else waits for staff. */
export function customerMayDecide({ name, input }) {
  return name === 'choose_pickup' || (name === 'refund' && input.cents <= SELF_SERVICE_CENTS);
}

function hideCardNumbers({ input }) {
  const hide = (text) => text.replace(CARD_NUMBER, '[card number]');
  if (typeof input === 'string') return { replace: hide(input) };
  function hideIn(block) {
    if (block.source?.type === 'text') return { ...block, source: { ...block.source, data: hide(block.source.data) } };
    return block.type === 'text' ? { ...block, text: hide(block.text) } : block;
  }
  return { replace: input.map(hideIn) };
}

export function supportAgent({ client, store, expiresMs }) {
  return createAgent({
    name: 'support',
    client,
    model: 'claude-sonnet-5-6',
    system:
      'You answer the customers of Copperpot, a kitchen shop. Be brief and warm, and write plain text with no ' +
      'Markdown. Look an order up before you refund it, and read the policy before you quote it.',
    tools: [listOrders, readPolicy, refundWithin(expiresMs), choosePickup],
    hooks: { beforeInput: hideCardNumbers },
    params: { max_tokens: 1024 },
    limits: { turns: 10 },
    store,
  });
}
