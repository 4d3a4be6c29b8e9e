// `node --expose-gc bench/bulk-memory.js`: the heap of a long job, as its items go by.
import '../test/support/no-credentials.js';
import Anthropic from '@anthropic-ai/sdk';
import { Command } from 'commander';
import { createAgent, memoryStore, runAll, sharedBudget } from 'stopwise';
import { mockClaude } from 'stopwise/testing';
import { figure, printTable } from './harness/report.js';

const { items, chars, batch, budget } = new Command('node --expose-gc bench/bulk-memory.js')
  .option('--items <n>', 'items in the job', Number, 100_000)
  .option('--chars <n>', 'characters in an input', Number, 1000)
  .option('--batch', 'send turns in batches')
  .option('--budget', 'hold the job to a shared budget')
  .parse()
  .opts();

const model = 'claude-sonnet-5-6';
const request = { model, max_tokens: 100, messages: [{ role: 'user', content: 'Go.' }] };
const sample = mockClaude(() => 'Done.').client().messages;
const message = await sample.create(request);
const stream = await (await sample.create({ ...request, stream: true }).asResponse()).text();

// The mock keeps all that it is sent, so this stands in for it, and repeats one of its replies.
const open = new Map();
const sizes = [];
async function fetch(url, { body }) {
  const [, isBatch, id, results] = /messages(\/batches)?(?:\/(\d+))?(\/results)?$/.exec(new URL(url).pathname) ?? [];
  if (String(url).includes('count_tokens')) return Response.json({ input_tokens: Math.ceil(chars / 4) });
  if (!isBatch) return new Response(stream, { headers: { 'content-type': 'text/event-stream' } });
  if (!id) {
    open.set(
      String(sizes.push(body.length)),
      JSON.parse(body).requests.map(({ custom_id }) => custom_id),
    );
    return Response.json({ id: String(sizes.length) });
  }
  if (!results) return Response.json({ id, processing_status: 'ended' });
  const lines = open.get(id).map((custom_id) => JSON.stringify({ custom_id, result: { type: 'succeeded', message } }));
  open.delete(id);
  return new Response(lines.join('\n'));
}

function* inputs() {
  for (let n = 0; n < items; n++) yield { id: `item-${n}`, input: `${n} `.padEnd(chars, 'word ') };
}

const client = new Anthropic({ apiKey: 'dummy', authToken: null, baseURL: 'https://mock.invalid', fetch });
const agent = createAgent({ client, model, context: { window: 1e6, count: 'never' } });
const options = { batch, budget: budget && sharedBudget(memoryStore(), 'job', { usd: 1e5 }) };
const rows = [];
let done = 0;
for await (const { outcome } of runAll(agent, inputs(), options)) {
  if (outcome.status !== 'completed') throw new Error(`An item was ${outcome.status}.`, { cause: outcome.error });
  if (++done % (items / 10) !== items / 20) continue;
  globalThis.gc();
  rows.push([done, process.memoryUsage().heapUsed / 1e6, process.cpuUsage().user / 1e6].map(figure));
}
printTable('Memory', ['Items done', 'Heap, in MB', 'CPU so far, in s'], rows);
if (batch) console.log(`${sizes.length} batches, of at most ${figure(Math.max(...sizes) / 1e6)} MB.`);
