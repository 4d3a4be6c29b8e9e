// The job that the bill of `runAll` is measured on. The mock counts four characters as a token.
import { createAgent, runAll, tool } from 'stopwise';
import { call, mockClaude, reply } from 'stopwise/testing';

export const SHAPE = { model: 'claude-sonnet-5-6', shared: 3000, own: 2500, output: 300, result: 200 };
export const BATCH_MS = 20 * 60_000;

/** The definition of the tool, and the API's own words about tools, are part of the shared prompt. */
const TOOL_TOKENS = 475;

const text = (tokens, seed = '') => seed.padEnd(4 * tokens, 'word and so ');

function build({ turns, hitRate, model, shared, own, output, result }, options) {
  const mock = mockClaude(
    ({ body }) => {
      // Keeping every request would take gigabytes.
      mock.requests.length = 0;
      const turn = (body.messages.length + 1) / 2;
      return turn < turns ? call('look', { turn, notes: text(output - 15) }) : reply(text(output));
    },
    { batch: { delayMs: BATCH_MS, hitRate } },
  );
  const look = tool({
    name: 'look',
    description: 'Look.',
    input: { type: 'object' },
    effect: 'read',
    run: ({ turn }) => text(result, `${turn} `),
  });
  const system = [{ type: 'text', text: text(shared - TOOL_TOKENS), ...options?.marker }];
  const agent = createAgent({ client: mock.client(), model, system, tools: [look], cache: options?.cache });
  return { mock, agent, item: (n) => ({ id: `task-${n}`, input: text(own, `Document ${n}. `) }) };
}

/** What the job costs with direct requests, one task after another, under the cheapest fixed way to cache. */
export async function cheapestFixedBill(job) {
  const marker = { cache_control: { type: 'ephemeral' } };
  const bills = [];
  for (const way of [{ cache: false }, { cache: false, marker }, { cache: '5m' }, { cache: '1h' }]) {
    const { agent, item } = build(job, way);
    const [first, second] = [await agent.run(item(0).input), await agent.run(item(1).input)];
    bills.push(first.usage.usd + (job.tasks - 1) * second.usage.usd);
  }
  return Math.min(...bills);
}

/** Needs a virtual clock. With no `hitRate` the job has no `batch`. */
export async function runJob(job) {
  const { agent, mock, item } = build(job);
  const items = Array.from({ length: job.tasks }, (_, n) => item(n));
  const since = Date.now();
  let reported = 0;
  for await (const { outcome } of runAll(agent, items, { batch: job.hitRate !== undefined })) {
    if (outcome.status !== 'completed' || outcome.usage.turns !== job.turns)
      throw new Error(`A task was ${outcome.status} after ${outcome.usage.turns} turns.`, { cause: outcome.error });
    reported += outcome.usage.usd;
  }
  return { usd: mock.bill.usd, reported, batches: mock.batches.length, ms: Date.now() - since };
}
