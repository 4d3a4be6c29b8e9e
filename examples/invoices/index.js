// Books 60 invoices in batches, under a ceiling of $2. Kill it at any point and run it again: it carries on, and books
// no invoice twice.
//
//   node examples/invoices
//
// It needs no key, and keeps its runs and its ledger in .stopwise/invoices under the current folder.
import { runAll, sharedBudget } from 'stopwise';
import { fileStore } from 'stopwise/node';
import agent, { FOLDER } from './agent.js';

const VENDORS = ['Acme Paper', 'Birch Freight', 'Cobalt Print'];

function* invoices() {
  for (let n = 1; n <= 60; n++)
    yield { id: `invoice-${n}`, input: `Invoice N-${n} from ${VENDORS[n % 3]}. Total: $${(n * 17.5).toFixed(2)}` };
}

const store = fileStore(`${FOLDER}/runs`);
const stop = new AbortController();
process.once('SIGINT', () => stop.abort());

let progress;
const job = runAll(agent.with({ store }), invoices(), {
  batch: true,
  budget: sharedBudget(store, 'invoices', { usd: 2 }),
  signal: stop.signal,
  onProgress(latest) {
    progress = latest;
  },
});
for await (const { id, outcome } of job)
  console.log(id, outcome.status, JSON.stringify(outcome.output ?? outcome.text));
console.log(`${progress.counts.completed} of ${progress.done} completed, for $${progress.usd.toFixed(3)}.`);
