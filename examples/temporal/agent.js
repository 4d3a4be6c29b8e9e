// What the worker and the client share: the agent, its store and its task queue.
import Anthropic from '@anthropic-ai/sdk';
import pg from 'pg';
import { createAgent, tool } from 'stopwise';
import { postgresStore } from 'stopwise/postgres';
import { z } from 'zod';

const findOrder = tool({
  name: 'find_order',
  description: 'Look up an order.',
  input: z.object({ orderId: z.string() }),
  effect: 'read',
  run: ({ orderId }) => ({ orderId, item: 'Kettle', cents: 7900 }),
});

const refund = tool({
  name: 'refund',
  description: 'Refund an order.',
  input: z.object({ orderId: z.string(), cents: z.number().int() }),
  approval: ({ cents }) => cents > 5000,
  run({ orderId, cents }) {
    console.log(`Refunded ${cents} cents on order ${JSON.stringify(orderId)}.`);
    return 'Refunded.';
  },
});

export const agent = createAgent({
  client: new Anthropic(),
  model: 'claude-sonnet-5-6',
  system: 'You are a support agent. Look the order up, and refund it in full if it arrived broken.',
  tools: [findOrder, refund],
  limits: { turns: 10, usd: 1 },
});

export const pool = new pg.Pool({
  connectionString: process.env.DATABASE_URL ?? 'postgres://stopwise@127.0.0.1:5433/postgres',
});
export const store = postgresStore(pool);
export const address = process.env.TEMPORAL_ADDRESS ?? '127.0.0.1:7233';
export const taskQueue = 'support';
