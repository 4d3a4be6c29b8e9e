// Worker processes on Temporal and PostgreSQL, with the mock API in this process on a loopback port.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import Anthropic from '@anthropic-ai/sdk';
import { readRun } from 'stopwise';
import { temporalClient } from 'stopwise/temporal';
import { agentOn, completed, median, model, TURNS, table, task, timed } from './workload.js';

const SLOTS = 25;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const times = (count, make) => Promise.all(Array.from({ length: count }, make));

/** Gives `measure` a task queue of its own, with so many workers. */
async function withWorkers({ client, store, database, address }, count, measure) {
  const mock = model();
  const api = await mock.listen();
  const taskQueue = crypto.randomUUID();
  const settings = JSON.stringify({ database, address, baseURL: api.url, taskQueue, slots: SLOTS });
  const workers = [];
  async function hire() {
    const worker = fork(new URL('worker.js', import.meta.url), [settings]);
    workers.push(worker);
    const [first] = await Promise.race([once(worker, 'message'), once(worker, 'exit')]);
    if (first !== 'ready') throw new Error(`A worker exited with ${first}.`);
  }
  const agent = agentOn(new Anthropic({ baseURL: api.url, apiKey: 'dummy' }), { store });
  const runs = temporalClient({ agent, client, store, taskQueue });
  async function run(turns = TURNS, replyMs = 0) {
    const { id } = await runs.start(task(turns, replyMs));
    return completed(await runs.outcome(id), turns);
  }
  const cpuMs = async () =>
    sum(await Promise.all(workers.map(async (worker) => worker.send('cpu') && (await once(worker, 'message'))[0])));
  const describe = (id) => client.workflow.getHandle(`${taskQueue}/${id}`).describe();
  try {
    await times(count, hire);
    await times(20 * count, () => run());
    return await measure({ agent, runs, run, mock, workers, hire, cpuMs, describe });
  } finally {
    for (const worker of workers) worker.kill('SIGKILL');
    await api.close();
  }
}

export async function throughput(services) {
  const [RUNS, ROUNDS] = [100, 3];
  async function batch({ run, cpuMs }, replyMs) {
    const before = await cpuMs();
    const ms = await timed(() => times(RUNS, () => run(TURNS, replyMs)));
    return { rate: (RUNS * TURNS * 1000) / ms, cpu: ((await cpuMs()) - before) / (RUNS * TURNS) };
  }
  // The fleets take turns, so that a change in the machine's load falls on both alike.
  async function compare(fleets, replyMs, rounds) {
    const samples = fleets.map(() => []);
    for (let round = 0; round < rounds; round++) {
      for (const [index, fleet] of fleets.entries()) samples[index].push(await batch(fleet, replyMs));
    }
    return samples.map((each, index) => [
      replyMs === 0 ? `At once, median of ${rounds}` : `After ${replyMs} ms`,
      fleets[index].workers.length,
      median(each.map(({ rate }) => rate)).toFixed(0),
      median(each.map(({ cpu }) => cpu)).toFixed(1),
    ]);
  }
  const rows = await withWorkers(services, 1, (one) =>
    withWorkers(services, 2, async (two) => [
      ...(await compare([one, two], 0, ROUNDS)),
      ...(await compare([one, two], 1000, 1)),
    ]),
  );
  table(
    `Temporal and PostgreSQL, ${RUNS} runs started at once, ${SLOTS} slots a worker`,
    ['The model answers', 'Workers', 'Turns a second', 'Worker CPU, ms a turn'],
    rows,
  );
}

export function overheads(services) {
  const until = async (holds) => {
    while (!(await holds())) await sleep(5);
  };
  return withWorkers(services, 1, async ({ agent, runs, run, mock, workers, hire, describe }) => {
    const added = [];
    for (let round = 0; round < 21; round++) {
      added.push((await timed(run)) - (await timed(() => agent.run(task()).then(completed))));
    }
    const short = await describe((await run()).runId);
    const long = await describe((await run(1000)).runId);

    const asked = mock.requests.length;
    const { id } = await runs.start(task(1, 600_000));
    await until(() => mock.requests.length > asked);
    const steering = [];
    const inputs = async () => (await readRun(services.store, id)).events.filter(({ type }) => type === 'input');
    for (let sent = 1; sent <= 21; sent++) {
      const stored = () => until(async () => (await inputs()).length > sent);
      steering.push(await timed(() => runs.steer(id, 'Hurry.').then(stored)));
    }

    const failover = [];
    for (let killed = 0; killed < 5; killed++) {
      await hire();
      workers[killed].kill('SIGKILL');
      const before = mock.requests.length;
      failover.push(await timed(() => until(() => mock.requests.length > before)));
    }

    const history = ({ historyLength, historySize }) => `${historyLength} events, ${historySize} bytes`;
    const seconds = (ms) => (ms / 1000).toFixed(1);
    table(
      'Temporal, one run at a time',
      ['', 'Measured'],
      [
        [`Added to a ${TURNS}-turn task, median of 21`, `${median(added).toFixed(0)} ms`],
        [`Workflow history, ${TURNS} turns`, history(short)],
        ['Workflow history, 1,000 turns', history(long)],
        ['From `steer` to the journal, median of 21', `${median(steering).toFixed(0)} ms`],
        [
          'From `kill -9` to the next request, 5 kills',
          `${seconds(Math.min(...failover))} to ${seconds(Math.max(...failover))} s`,
        ],
      ],
    );
  });
}
