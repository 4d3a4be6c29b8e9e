// Shared budgets, stops, listing and reopening, on files and on PostgreSQL. Each function prints one table.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { createAgent, listRuns, memoryStore, readRun, sharedBudget, stopRun, tool } from 'stopwise';
import { call, mockClaude } from 'stopwise/testing';
import { chatAgent, chatClient, SCREENSHOT_CHARS_PER_TOKEN, screenshot } from './chat.js';
import { agentOn, median, model, table, task, timed } from './workload.js';

/** @typedef {{ name: string, store: import('stopwise').Store, where: string }} Place */

function startWorker(job, { where }, given) {
  const args = [JSON.stringify({ job, where, ...given })];
  const child = fork(new URL('fleet-worker.js', import.meta.url), args, { execArgv: ['--expose-gc'] });
  let found;
  child.on('message', (message) => {
    found = message;
  });
  const done = once(child, 'close').then(([code]) => {
    if (code) throw new Error(`The job ${job} exited with ${code}.`);
    return found;
  });
  return { done, kill: () => child.kill('SIGKILL') };
}

/** 50 endless runs in 3 processes share one budget, and one process is killed once a third of it has been billed. */
export async function spendTogether(place, usd) {
  const mock = model();
  const server = await mock.listen();
  const key = crypto.randomUUID();
  const workers = [17, 17, 16].map((runs) => startWorker('spend', place, { baseURL: server.url, key, usd, runs }));
  const all = Promise.all(workers.map(({ done }) => done));
  try {
    for (let over = false; !over && mock.bill.usd < usd / 3; ) over = await Promise.race([all, sleep(5)]);
    workers[0].kill();
    const endings = (await all).flatMap((found) => found ?? []);
    return { billed: mock.bill.usd, spent: await sharedBudget(place.store, key, { usd }).spent(), endings };
  } finally {
    for (const { kill } of workers) kill();
    await server.close();
  }
}

export async function budgets(places) {
  const rows = [];
  for (const place of places) {
    for (const usd of [0.5, 2]) {
      const { billed, spent, endings } = await spendTogether(place, usd);
      const atLimit = endings.filter((ending) => ending === 'usd').length;
      const percent = (part) => `${((100 * part) / usd).toFixed(0)}%`;
      rows.push([place.name, `$${usd.toFixed(2)}`, percent(billed), percent(spent), `${atLimit} of ${endings.length}`]);
    }
  }
  table('One budget, 50 runs, 3 processes, 1 killed', ['Store', 'Ceiling', 'Billed', 'spent()', 'Ended at it'], rows);
}

export async function reopening(places) {
  const [lengths, samples] = [[1_000, 10_000], 9];
  const rows = [];
  for (const place of places) {
    const agent = chatAgent(chatClient(), place.store);
    const chats = lengths.map((turns) => ({ turns, id: `chat-${turns}`, ms: [] }));
    for (const { id, turns } of chats)
      for (let turn = 0; turn < turns; turn++) await agent.run(`Question ${turn}.`, { id, inputId: `message-${turn}` });
    // The chats take turns, so that a change in the machine's load falls on both alike.
    for (let sample = 0; sample < samples; sample++)
      for (const { id, ms } of chats) ms.push(await startWorker('message', place, { id }).done);
    const [short, long] = chats.map(({ ms }) => median(ms));
    const whole = await timed(() => readRun(place.store, chats[1].id));
    rows.push([place.name, short.toFixed(0), long.toFixed(0), (long / short).toFixed(2), whole.toFixed(0)]);
    for (const { id } of chats) await place.store.delete(id);
  }
  const head = ['Store', 'ms at 1,000 turns', 'ms at 10,000', 'Ratio', 'ms to read all 10,000'];
  table(`One more message, in a fresh process, median of ${samples}`, head, rows);
}

export async function memory(places) {
  const megabytes = (bytes) => (bytes / 1e6).toFixed(1);
  const rows = [];
  for (const place of places) {
    const agent = chatAgent(chatClient(SCREENSHOT_CHARS_PER_TOKEN), place.store);
    for (let turn = 0; turn < 200; turn++) await agent.run([screenshot()], { id: 'screenshots' });
    const fresh = await startWorker('heap', place, { id: 'fresh' }).done;
    const old = await startWorker('heap', place, { id: 'screenshots' }).done;
    const journal = (await place.store.read('screenshots')).entries.reduce((sum, entry) => sum + entry.length, 0);
    rows.push([place.name, ...[journal, old.context, old.bytes - fresh.bytes].map(megabytes)]);
    for (const id of ['fresh', 'screenshots']) await place.store.delete(id);
  }
  const head = ['Store', 'MB of journal', 'MB of context', 'MB of heap, above a new chat'];
  table('A chat of 200 screenshots, reopened in a fresh process', head, rows);
}

/** Stops 50 runs, each while a write is under way, and resumes them. A run that then waits has an unknown outcome. */
async function unknownOutcomes({ store, again }, stop) {
  const other = again();
  const runs = new Map();
  const input = { type: 'object' };
  async function run({ turn }, { runId }) {
    if (turn === 1) await stop(runs.get(runId), other);
    return sleep(50, 'Saved.');
  }
  const agent = agentOn(model().client(), { store, tools: [tool({ name: 'save', description: 'Save.', input, run })] });
  async function stopAndResume(_, number) {
    const id = `deployed-${number}`;
    runs.set(id, agent.start(task(3), { id }));
    const { status } = await runs.get(id).outcome;
    if (status !== 'aborted') throw new Error(`A run that was stopped ended ${status}.`);
    const resumed = await agent.resume(id);
    await store.delete(id);
    return resumed.status;
  }
  const statuses = await Promise.all(Array.from({ length: 50 }, stopAndResume));
  return statuses.filter((status) => status !== 'completed').length;
}

export async function deploying(places) {
  const ways = [(run) => run.abort(), (run) => run.pause(), (run, store) => stopRun(store, run.id)];
  const rows = [];
  for (const place of places) {
    const row = [place.name];
    for (const stop of ways) row.push(await unknownOutcomes(place, stop));
    rows.push(row);
  }
  table('Unknown outcomes, in 50 runs stopped during a write', ['Store', 'abort', 'pause', 'stopRun'], rows);
}

export async function stopping(places) {
  const rows = [];
  for (const { name, store, again } of places) {
    const ms = [];
    for (let sample = 0; sample < 21; sample++) {
      const run = agentOn(model().client(), { store }).start(task(2, 60_000));
      // Anywhere between two of the owner's looks.
      await sleep(100 + Math.random() * 200);
      ms.push(await timed(() => Promise.all([stopRun(again(), run.id), run.outcome])));
      await store.delete(run.id);
    }
    rows.push([name, median(ms).toFixed(0), Math.max(...ms).toFixed(0)]);
  }
  table('From stopRun to the outcome, during a reply, 21 stops', ['Store', 'Median ms', 'Most ms'], rows);
}

/** The journals of a finished run and of one that waits. */
async function sampleJournals() {
  const store = memoryStore();
  const pay = tool({ name: 'pay', description: 'Pay.', input: { type: 'object' }, approval: true, run: () => 'Paid.' });
  const client = mockClaude(['Done.', call('pay', {})]).client();
  const agent = createAgent({ client, model: 'claude-sonnet-5-6', tools: [pay], store });
  for (const id of ['completed', 'waiting']) await agent.run('Go.', { id, metadata: { customer: 'CUSTOMER' } });
  return { completed: (await store.read('completed')).entries, waiting: (await store.read('waiting')).entries };
}

/** One run in a hundred waits. They are stored without listings, as release 0.1 stored them. */
async function fill(store, count) {
  const journals = await sampleJournals();
  const numbers = Array(count).keys();
  async function work() {
    for (const number of numbers) {
      const entries = journals[number % 100 === 0 ? 'waiting' : 'completed'].map((line) =>
        JSON.stringify({ ...JSON.parse(line.replace('CUSTOMER', `customer-${number % 1000}`)), at: 1.8e12 + number }),
      );
      const writer = await store.open(`run-${number}`);
      await writer.append(entries);
      await writer.close();
    }
  }
  await Promise.all(Array.from({ length: 10 }, work));
}

export async function listing(places) {
  const rows = [];
  for (const { name, store, runs, settle, indexesFor } of places) {
    await fill(store, runs);
    const list = (options) =>
      timed(async () => {
        let count = 0;
        for await (const _ of listRuns(store, options)) count++;
        if (count === 0) throw new Error(`Nothing was listed for ${JSON.stringify(options)}.`);
      });
    const first = await list({ waiting: true, limit: 1 });
    await settle?.();
    const times = [];
    for (const options of [{ waiting: true, limit: 50 }, { metadata: { customer: 'customer-7' } }, {}]) {
      const ms = [];
      for (let sample = 0; sample < 5; sample++) ms.push(await list(options));
      times.push(median(ms).toFixed(0));
    }
    const indexes = (await indexesFor?.({ waiting: true, limit: 50 })) ?? ['none'];
    rows.push([name, runs.toLocaleString('en'), ...times, (first / 1000).toFixed(1), indexes.join(', ')]);
  }
  const head = [
    'Store',
    'Runs',
    'ms for the latest 50 that wait',
    "ms for one customer's",
    'ms for all',
    's to list old runs once',
    'Indexes',
  ];
  table('listRuns, median of 5', head, rows);
}
