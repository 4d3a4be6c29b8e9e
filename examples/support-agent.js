// A support agent whose larger refunds wait for a person, who may answer days later from another process.
//
//   node examples/support-agent.js ticket 881 "The kettle of order A-17 arrived broken."
//   node examples/support-agent.js approve 881      (or: deny 881)
//
// It needs ANTHROPIC_API_KEY, and keeps its runs and its ledger in .stopwise/ under the current folder.
import { appendFile, readFile } from 'node:fs/promises';
import Anthropic from '@anthropic-ai/sdk';
import { createAgent, readRun, tool } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { z } from 'zod';

const LEDGER = '.stopwise/refunds.jsonl';
const ORDERS = [{ orderId: 'A-17', item: 'kettle', cents: 6400 }];

const findOrder = tool({
  name: 'find_order',
  description: 'Look up an order.',
  input: z.object({ orderId: z.string() }),
  effect: 'read',
  run: ({ orderId }) => ORDERS.find((order) => order.orderId === orderId) ?? 'There is no such order.',
});

const refund = tool({
  name: 'refund',
  description: 'Refund an order.',
  input: z.object({ orderId: z.string(), cents: z.number().int().positive() }),
  approval: ({ cents }) => cents > 5000,
  // However often the model asks, a ticket refunds an order once.
  key: ({ orderId }) => orderId,
  async run(input, { callId }) {
    await appendFile(LEDGER, `${JSON.stringify({ callId, ...input })}\n`);
    return 'Refunded.';
  },
  // After a crash in mid-call, the ledger says whether the money moved. If it does not, a person decides.
  async recover(_, { callId }) {
    const paid = (await readFile(LEDGER, 'utf8')).includes(JSON.stringify(callId));
    return paid ? { type: 'result', value: 'Refunded.' } : undefined;
  },
});

const store = fileStore('.stopwise');
const agent = createAgent({
  name: 'support',
  client: new Anthropic(),
  model: 'claude-sonnet-5-6',
  system: 'You settle support tickets. Refund what arrived broken.',
  tools: [findOrder, refund],
  limits: { turns: 10, usd: 0.5 },
  store,
});

const [command, id, text] = process.argv.slice(2);
if (!id || !['ticket', 'approve', 'deny'].includes(command)) {
  console.error('Usage: support-agent.js ticket ID TEXT | approve ID | deny ID');
  process.exit(2);
}

async function decide() {
  const { pending } = await readRun(store, id);
  return agent.resume(id, { decisions: Object.fromEntries(pending.map(({ callId }) => [callId, { type: command }])) });
}

const outcome = command === 'ticket' ? await agent.run(text, { id }) : await decide();
// JSON keeps a model's text from reaching the terminal as control codes.
console.log(outcome.status, JSON.stringify(outcome.pending ?? outcome.error?.message ?? outcome.text));
