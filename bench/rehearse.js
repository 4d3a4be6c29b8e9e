// What must hold of rehearsals: few false alarms, enough power, an exact bill, and a quick `checkRuns`.
//
//   node bench/rehearse.js [--quick] [TRAJECTORIES.jsonl]
//
// docs/internals/rehearsals.md gives the method. It exits with 1 if a goal is missed.
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { uniformFloat32 } from 'pure-rand/distribution/uniformFloat32';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';
import { sample } from 'simple-statistics';
import { createAgent, memoryStore, tool } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { checkRuns, rehearse } from 'stopwise/rehearse';
import { call, mockClaude } from 'stopwise/testing';
import { agreementOf, verdictOf } from '../dist/rehearse/agreement.js';

const {
  values: { quick },
  positionals,
} = parseArgs({ options: { quick: { type: 'boolean' } }, allowPositionals: true });
const [TRAJECTORIES = new URL('../../shared/trajectories/tau-airline.jsonl', import.meta.url)] = positionals;
const DRAWS = quick ? 50 : 1000;

const generator = xoroshiro128plus(7);
const random = () => uniformFloat32(generator);
const share = (part, whole) => `${part} of ${whole} (${((100 * part) / whole).toFixed(1)}%)`;
const turnOf = ({ messages }) => messages.filter(({ role }) => role === 'assistant').length;
const numberIn = (message) => Number(/task (\d+)/.exec(JSON.stringify(message.content))?.[1]);
const anyTool = (name, effect, run = () => 'Done.') =>
  tool({ name, description: name, input: { type: 'object' }, effect, run });

function agentOn(script, tools, options) {
  const mock = mockClaude(script);
  return { mock, agent: createAgent({ client: mock.client(), model: 'claude-sonnet-5-6', tools, ...options }) };
}

function row(name, result, goal, holds) {
  console.log(`| ${name} | ${result} | ${goal} | ${holds ? 'holds' : 'MISSED'} |`);
  if (!holds) process.exitCode = 1;
}

const timesChanged = (draw) =>
  Array.from({ length: DRAWS }, () => verdictOf(agreementOf(draw()), 0.1)).filter((verdict) => verdict === 'changed')
    .length;

/** Every trial is rehearsed on every other, through the loop. Each draw then picks among those grades. */
async function falseAlarms() {
  if (!existsSync(TRAJECTORIES)) return console.log('| False alarms | not measured: name a file of trajectories | | |');
  const conversations = readFileSync(TRAJECTORIES, 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  const callsOf = (task, trial) =>
    conversations.find((each) => each.task === task && each.trial === trial).steps.flatMap((step) => step.call ?? []);
  const [tasks, trials] = ['task', 'trial'].map((key) => [...new Set(conversations.map((each) => each[key]))]);
  const names = new Set(conversations.flatMap(({ steps }) => steps.flatMap((step) => step.call?.name ?? [])));
  let result;
  const answer = () => (result.startsWith('Error') ? Promise.reject(new Error(result)) : result);
  const tools = [...names].map((name) =>
    anyTool(name, /^(book_|cancel_|send_|update_)/.test(name) ? 'write' : 'read', answer),
  );
  const agentFor = (trial, store) => {
    const script = ({ body }) => {
      const next = callsOf(numberIn(body.messages[0]), trial)[turnOf(body)];
      result = next?.result;
      return next ? call(next.name, next.input) : 'Goodbye.';
    };
    return agentOn(script, tools, { store, limits: { turns: 200, repeats: Infinity } }).agent;
  };
  const grades = new Map();
  for (const recorded of trials) {
    const store = memoryStore();
    const agent = agentFor(recorded, store);
    for (const task of tasks) await agent.run(`Serve task ${task}.`, { id: `${task}` });
    for (const trial of trials.filter((each) => each !== recorded))
      for (const each of (await rehearse(agentFor(trial), { store, usd: 1000 })).tasks)
        grades.set(`${each.runId} ${recorded} ${trial}`, each);
  }
  const alarms = timesChanged(() =>
    tasks.flatMap((task) => {
      const [recorded, ...others] = sample(trials, 3, random);
      const both = others.map((trial) => grades.get(`${task} ${recorded} ${trial}`));
      const [baseline, candidate] = both.map(({ status }) => Number(status === 'same'));
      return both.some((each) => each.recorded.length + each.made.length > 0)
        ? { runId: `${task}`, baseline, candidate }
        : [];
    }),
  );
  row('False alarms', `changed in ${share(alarms, DRAWS)}`, 'at most 5%', alarms <= DRAWS * 0.05);
}

/** Pays 5 for its task, or something else with the chance given. */
function payer(chance, store) {
  const script = ({ body }) =>
    turnOf(body) > 0 ? 'Paid.' : call('pay', { task: numberIn(body.messages[0]), amount: random() < chance ? 6 : 5 });
  return agentOn(script, [anyTool('pay', 'write')], { store }).agent;
}

async function power() {
  const [NOISE, FAULTY] = [0.1, 1 - 0.9 * 0.85];
  const ids = Array.from({ length: 200 }, (_, i) => `${i}`);
  const agrees = (chance) => Number(random() >= chance);
  const found = timesChanged(() => ids.map((runId) => ({ runId, baseline: agrees(NOISE), candidate: agrees(FAULTY) })));
  row('Power, of the statistics', `changed in ${share(found, DRAWS)}`, 'at least 90%', found >= DRAWS * 0.9);

  const store = memoryStore();
  const recorder = payer(0, store);
  for (const id of ids) await recorder.run(`Do task ${id}.`, { id });
  // Fewer rounds could not tell a power of 95% from one below the goal.
  const rounds = quick ? 1 : 200;
  let changed = 0;
  for (let round = 0; round < rounds; round++) {
    const { verdict } = await rehearse(payer(FAULTY), { store, baseline: payer(NOISE), usd: 100, concurrency: 1 });
    changed += Number(verdict === 'changed');
  }
  row('Power, through the loop', `changed in ${share(changed, rounds)}`, 'at least 90%', changed >= rounds * 0.9);
}

async function money() {
  const script = ({ body }) => (numberIn(body.messages.at(-1)) >= 0 ? call('pay', { task: turnOf(body) }) : 'Paid.');
  const tools = [anyTool('pay', 'write', () => 'A receipt. '.repeat(400))];
  const store = memoryStore();
  const { agent: recorder } = agentOn(script, tools, { store });
  for (let run = 0; run < 10; run++)
    for (let task = 0; task < 10; task++) await recorder.run(`Do task ${task} of ${run}.`, { id: `${run}` });
  for (const usd of [0.05, 0.5, 100]) {
    const { agent, mock } = agentOn(script, tools, { system: 'Be brief.' });
    const { usage, tasks } = await rehearse(agent, { store, usd });
    const ran = tasks.filter(({ status }) => status !== 'not_run').length;
    const holds = mock.bill.usd <= usd && Math.abs(mock.bill.usd - usage.usd) < 1e-9;
    row(
      `Money, at $${usd}`,
      `billed $${mock.bill.usd.toFixed(4)}, usage $${usage.usd.toFixed(4)}, ${ran} tasks`,
      'equal, and within the ceiling',
      holds,
    );
    if (ran < tasks.length) continue;
    const written = (number) => tasks.find((task) => task.number === number).usage.cacheWriteTokens;
    row(
      'Cache',
      `a tenth task writes ${written(10)} tokens, and a third ${written(3)}`,
      'no growth',
      written(10) < written(3) * 1.2,
    );
  }
}

async function checking() {
  setFlagsFromString('--expose-gc');
  const collect = runInNewContext('gc');
  const runs = quick ? 200 : 10_000;
  const input = { type: 'object', properties: { order: { type: 'integer' } } };
  const policy = { input, key: ({ order }) => order, approval: ({ order }) => order > 100 };
  const pay = tool({ name: 'pay', description: 'Pays.', ...policy, run: () => 'A receipt. '.repeat(40) });
  const memory = memoryStore();
  const { agent } = agentOn(({ body }) => (turnOf(body) < 9 ? call('pay', { order: turnOf(body) }) : 'Paid.'), [pay], {
    store: memory,
  });
  await agent.run('Pay.', { id: 'one' });
  const { entries } = await memory.read('one');
  const folder = mkdtempSync(join(tmpdir(), 'stopwise-bench-'));
  try {
    const store = fileStore(folder);
    for (let run = 0; run < runs; run++) {
      const writer = await store.open(`${run}`);
      await writer.append(entries);
      await writer.close();
    }
    const heaps = [];
    let seen = 0;
    const deps = () => {
      if (++seen % (runs / 10) > 0) return;
      collect();
      heaps.push(process.memoryUsage().heapUsed / 1e6);
    };
    const [since, cpu] = [performance.now(), process.cpuUsage()];
    const findings = await checkRuns(agent, { store, deps });
    const [seconds, { user, system }] = [(performance.now() - since) / 1000, process.cpuUsage(cpu)];
    const growth = heaps.at(-1) - heaps[0];
    const result = `${seen} runs of 10 turns, on files: ${seconds.toFixed(1)} s (${((user + system) / 1e6).toFixed(1)} s of CPU), and the heap grew by ${growth.toFixed(1)} MB`;
    row('checkRuns', result, 'under a minute, in flat memory', findings.length === 0 && seconds < 60 && growth < 5);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

console.log('| | Result | Goal | |\n|---|---|---|---|');
for (const measure of [falseAlarms, power, money, checking]) await measure();
