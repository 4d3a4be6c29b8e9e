// Measurements of stopwise alone, each called in a fresh process. Those that compare two sizes take turns after a
// warm-up, since the cost of compiling would hide how the work grows.
import assert from 'node:assert/strict';
import { cpSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileStore } from 'stopwise/node';
import { call, mockClaude } from 'stopwise/testing';
import { MAX_TOKENS, MODEL } from './contenders/index.js';
import { agentFor } from './contenders/stopwise.js';
import { scriptOf } from './harness/script.js';
import { inTurn, measure, settle } from './harness/trial.js';
import { ANSWER, prose, REMARK, TASK, workOf } from './workloads.js';

async function checkedRun(job, setup) {
  const work = workOf(job);
  const agent = agentFor({ ...work.setup, ...setup });
  const onEvent = (event) => event.type === 'text' && work.setup.onText(event.text);
  const measured = await measure(() => agent.run(TASK, { onEvent }));
  work.check([{ finished: measured.value.status === 'completed', text: measured.value.text }]);
  return measured;
}

export async function inputCpu({ url, job, rounds }) {
  await settle(url);
  const [cpuMs] = await inTurn(rounds, [async () => (await checkedRun(job, { url })).cpuMs]);
  return { cpuMs };
}

export async function journalBytes({ url, job, dir }) {
  const { value } = await checkedRun(job, { url, store: fileStore(dir) });
  const bytesIn = (paths) =>
    paths.map((path) => statSync(join(dir, path))).reduce((sum, file) => sum + (file.isFile() ? file.size : 0), 0);
  const paths = readdirSync(dir, { recursive: true });
  // A checkpoint is the size of one context, however long the journal grows.
  const checkpoint = bytesIn(paths.filter((path) => path.endsWith('checkpoint')));
  return {
    journal: bytesIn(paths) - checkpoint,
    checkpoint,
    conversation: Buffer.byteLength(JSON.stringify(value.messages)),
  };
}

/** A `fetch` that gives a job's replies without reading the requests, which is most of the time a long run takes. */
function unchecked({ inputChars }) {
  let page = 0;
  const mock = mockClaude(() => [REMARK, call('read_page', { page: ++page, note: prose(inputChars) })]);
  const messages = [{ role: 'user', content: TASK }];
  const body = JSON.stringify({ model: MODEL, max_tokens: MAX_TOKENS, stream: true, messages });
  return (url, init) => mock.fetch(url, { ...init, body });
}

/** The time from `resume` to the next request, for one run as it was stored at each of `sizes` turns. */
export async function resumeTimes({ url, job, dir, sizes, rounds }) {
  const { setup } = workOf(job);
  const agent = agentFor({ ...setup, url, store: fileStore(join(dir, 'live')), fetch: unchecked(job) });
  for (const [index, turns] of sizes.entries()) {
    const limits = { turns };
    const outcome = await (index ? agent.resume('run', { limits }) : agent.run(TASK, { id: 'run', limits }));
    assert.deepEqual([outcome.status, outcome.usage.turns], ['limit', turns]);
    cpSync(join(dir, 'live'), join(dir, `${turns}`), { recursive: true });
  }
  const resume = (turns) => async (round) => {
    const copy = join(dir, `${turns}-${round}`);
    cpSync(join(dir, `${turns}`), copy, { recursive: true });
    let sentAt;
    const timed = (...request) => {
      sentAt ??= performance.now();
      return fetch(...request);
    };
    const resumer = agentFor({ ...setup, url, store: fileStore(copy), fetch: timed });
    const start = performance.now();
    const { usage } = await resumer.resume('run', { limits: { turns: turns + 1 } });
    assert.equal(usage.turns, turns + 1);
    return sentAt - start;
  };
  return { times: await inTurn(rounds, sizes.map(resume)) };
}

/** The live heap once each of `marks` runs have finished, all on one long-lived signal, and every tenth in a store. */
export async function heapAfter({ url, job, dir, marks }) {
  // In process, since sockets would double the wait; and a new mock for each request, so that it holds no memory.
  const fetch = (...request) => mockClaude(scriptOf(job)).fetch(...request);
  const agent = agentFor({ ...workOf(job).setup, url, fetch });
  const stored = agent.with({ store: fileStore(dir) });
  const { signal } = new AbortController();
  const heaps = [];
  let started = 0;
  for (const mark of marks) {
    async function runMore() {
      while (started < mark) {
        // Storing every run would spend minutes on flushes.
        const runner = started++ % 10 ? agent : stored;
        assert.equal((await runner.run(TASK, { signal })).output, ANSWER);
      }
    }
    await Promise.all(Array.from({ length: 8 }, runMore));
    // Finalisers run after one collection, and free more for the next.
    for (let pass = 0; pass < 3; pass++) await sleep(50).then(globalThis.gc);
    heaps.push(process.memoryUsage().heapUsed);
  }
  return { heaps };
}

/** The wall time that `fileStore` adds to a turn, with a read and with a write. */
export async function storeCost({ url, job, dir, rounds }) {
  const way = (effect, store) => async () => (await checkedRun({ ...job, effect }, { url, store })).wallMs / job.turns;
  const store = fileStore(dir);
  const [none, read, write] = await inTurn(rounds, [way('read'), way('read', store), way('write', store)]);
  return { none, read: read - none, write: write - none };
}
