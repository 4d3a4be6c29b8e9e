// A small check against the real API, for someone with a key. All of it together costs at most BUDGET_USD.
import assert from 'node:assert/strict';
import Anthropic from '@anthropic-ai/sdk';
import { createAgent, memoryStore, tool, unwrap } from 'stopwise';

const BUDGET_USD = 0.25;
const model = process.argv[2] ?? 'claude-sonnet-5-6';

if (!process.env.ANTHROPIC_API_KEY) {
  console.error(`Set ANTHROPIC_API_KEY to run the live check. It spends up to $${BUDGET_USD}.`);
  process.exit(2);
}

const client = new Anthropic();
const object = (properties) => ({ type: 'object', properties, required: Object.keys(properties) });
let spent = 0;

/** Runs one task on what is left of the budget, and sees it through any approval. */
async function task(options, input) {
  const events = [];
  const onEvent = (event) => events.push(event);
  const limits = { turns: 12, usd: Math.max(0, BUDGET_USD - spent) };
  const agent = createAgent({ client, model, store: memoryStore(), limits, params: { max_tokens: 2000 }, ...options });
  let outcome = await agent.run(input, { onEvent });
  while (outcome.status === 'waiting') {
    const decisions = Object.fromEntries(outcome.pending.map(({ callId }) => [callId, { type: 'approve' }]));
    outcome = await agent.resume(outcome.runId, { decisions, onEvent });
  }
  spent += outcome.usage.usd ?? 0;
  return { outcome, events };
}

const checks = {
  async 'an approved write runs once, and the output is typed'() {
    let runs = 0;
    const input = object({});
    const draw = tool({
      name: 'draw',
      description: 'Draws a ticket.',
      input,
      approval: true,
      run: () => 4710 + ++runs,
    });
    const output = object({ ticket: { type: 'number' } });
    const { outcome } = await task({ tools: [draw], output }, 'Draw one ticket, and give its number.');
    assert.deepEqual([unwrap(outcome), runs], [{ ticket: 4711 }, 1]);
  },

  async 'a long run reads the cache and is distilled, with no rejected request'() {
    const page = tool({
      name: 'page',
      description: 'Reads a page. Each page names the next.',
      input: object({ name: { type: 'string' } }),
      effect: 'read',
      run({ name }) {
        const next = { start: 'elm', elm: 'oak', oak: 'ash', ash: 'yew', yew: 'fir' }[name];
        return `${'Nothing of note here. '.repeat(270)}${next ? `The next page is ${next}.` : 'The password is teapot.'}`;
      },
    });
    const options = { tools: [page], context: { window: 12_000, distillAt: 0.6 } };
    const { outcome, events } = await task(options, 'Read from the page named start until you find the password.');
    assert.match(unwrap(outcome), /teapot/i);
    assert.ok(outcome.usage.cacheReadTokens > 0, 'Nothing was read from the cache.');
    assert.equal(events.find(({ type }) => type === 'distilled')?.by, 'model');
    assert.deepEqual(
      events.filter(({ type }) => type === 'notice'),
      [],
    );
  },

  async 'an answer cut by max_tokens is truncated'() {
    const { outcome } = await task({ params: { max_tokens: 30 } }, 'Count from 1 to 500, in words.');
    assert.equal(outcome.status, 'truncated', outcome.error?.message);
  },
};

for (const [name, check] of Object.entries(checks)) {
  try {
    await check();
    console.log(`ok      ${name}`);
  } catch (error) {
    console.log(`FAILED  ${name}\n${error.message}`);
    process.exitCode = 1;
  }
}
console.log(`Spent $${spent.toFixed(4)} on ${model}.`);
