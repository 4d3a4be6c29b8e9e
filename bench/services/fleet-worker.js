// One process of the fleet's measurements. It does the job in its argument, and sends back what it found.
import '../../test/support/no-credentials.js';
import Anthropic from '@anthropic-ai/sdk';
import pg from 'pg';
import { sharedBudget } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { postgresStore } from 'stopwise/postgres';
import { chatAgent, chatClient, SCREENSHOT_CHARS_PER_TOKEN } from './chat.js';
import { agentOn, task, timed } from './workload.js';

const { job, where, ...given } = JSON.parse(process.argv[2]);
const pool = where.startsWith('postgres:') ? new pg.Pool({ connectionString: where }) : undefined;
const store = pool ? postgresStore(pool) : fileStore(where);

const jobs = {
  async message({ id }) {
    const agent = chatAgent(chatClient(), store);
    return timed(async () => {
      const { status } = await agent.run('One more question.', { id, inputId: crypto.randomUUID() });
      if (status !== 'completed') throw new Error(`The message ended ${status}.`);
    });
  },

  async heap({ id }) {
    let bytes;
    function beforeFinish() {
      globalThis.gc();
      bytes = process.memoryUsage().heapUsed;
    }
    const agent = chatAgent(chatClient(SCREENSHOT_CHARS_PER_TOKEN), store, { beforeFinish });
    const { messages } = await agent.run('One more question.', { id });
    return { bytes, context: JSON.stringify(messages).length };
  },

  async spend({ baseURL, key, usd, runs }) {
    const client = new Anthropic({ baseURL, apiKey: 'dummy', authToken: null });
    const agent = agentOn(client, { store, budget: sharedBudget(store, key, { usd }) });
    const outcomes = await Promise.all(Array.from({ length: runs }, () => agent.run(task(1000, 20))));
    return outcomes.map(({ status, limit }) => limit ?? status);
  },
};

const found = await jobs[job](given);
await pool?.end();
process.send(found, () => process.disconnect());
