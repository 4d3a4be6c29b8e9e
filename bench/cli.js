// Whether each command takes time in step with its work, and how long a 1,000-turn report takes to open. Needs Chromium.
import '../test/support/no-credentials.js';
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { cpus, loadavg, tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';
import { createAgent, tool } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { call, mockClaude } from 'stopwise/testing';
import { longRun } from '../test/cli/stored-runs.js';

const BINARY = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));
const SIZES_MB = [2, 8, 32];
const REPEATS = 3;
/** The most that a megabyte of the largest file may cost, against one of the middle file. */
const MOST_GROWTH = 1.5;
const MOST_OPEN_MS = 1000;

const dir = mkdtempSync(join(tmpdir(), 'stopwise-bench-'));
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const REPORT_CPU = `data:text/javascript,import{writeSync}from'node:fs';process.on('exit',()=>writeSync(3,JSON.stringify(process.cpuUsage())))`;

/** CPU time, in milliseconds, which other work on the machine disturbs less than it does the clock. */
function cpuOf(...args) {
  const stdio = ['ignore', 'ignore', 'ignore', 'pipe'];
  const { status, output } = spawnSync(process.execPath, ['--import', REPORT_CPU, BINARY, ...args], {
    cwd: dir,
    stdio,
  });
  // `check` exits 1 when its repairs take the largest history past what a request holds.
  if (status !== 0 && !(status === 1 && args[0] === 'check'))
    throw new Error(`stopwise ${args.join(' ')} exited with ${status}.`);
  const { user, system } = JSON.parse(output[3]);
  return (user + system) / 1000;
}

const user = (content) => ({ role: 'user', content });
const use = (i) => ({ type: 'tool_use', id: `toolu_${i}`, name: 'read', input: { page: i } });
const result = (i, chars) => ({
  type: 'tool_result',
  tool_use_id: `toolu_${i}`,
  content: 'a line\n'.repeat(chars / 8),
});
const range = (n) => Array.from({ length: Math.floor(n) }, (_, i) => i);
const rounds = (n, answer) => range(n).flatMap((i) => [{ role: 'assistant', content: [use(i)] }, user(answer(i))]);

/** Each makes a history of about this many bytes. */
const SHAPES = {
  'sound, 2 KB results': (bytes) => rounds(bytes / 2200, (i) => [result(i, 2000)]),
  'sound, tiny messages': (bytes) => rounds(bytes / 210, (i) => [result(i, 8)]),
  'every result missing': (bytes) => rounds(bytes / 540, () => 'word '.repeat(80)),
  'one round of calls': (bytes) => [
    { role: 'assistant', content: range(bytes / 350).map(use) },
    user(range(bytes / 350).map((i) => result(i, 200))),
  ],
  'one result': (bytes) => rounds(1, (i) => [result(i, bytes)]),
};

function benchCheck() {
  const timeOf = (messages) => {
    writeFileSync(join(dir, 'history.json'), JSON.stringify([user('Go.'), ...messages]));
    const ms = Math.min(...range(REPEATS).map(() => cpuOf('check', 'history.json', '--fix')));
    return { ms, mb: statSync(join(dir, 'history.json')).size / 1e6 };
  };
  const startUp = timeOf([]).ms;
  console.log(`check --fix: CPU seconds, the least of ${REPEATS}, with ${(startUp / 1000).toFixed(2)} of start-up`);
  const rows = Object.entries(SHAPES).map(([shape, make]) => {
    const times = SIZES_MB.map((mb) => timeOf(make(mb * 1e6)));
    const [middle, largest] = times.slice(-2).map(({ ms, mb }) => (ms - startUp) / mb);
    const seconds = times.map(({ ms }, i) => [`${SIZES_MB[i]} MB`, Number((ms / 1000).toFixed(2))]);
    return { shape, ...Object.fromEntries(seconds), growth: Number((largest / middle).toFixed(2)) };
  });
  console.table(rows);
  return rows.every(({ growth }) => growth <= MOST_GROWTH);
}

/** Each fills a store to a size, and names the commands to time on it. */
const STORES = {
  runs: {
    usual: 200,
    async fill(agent, size) {
      for (const n of range(size)) await agent.run('Hello.', { id: `r${n}`, metadata: { customer: n % 100 } });
    },
    commands: ['runs', 'runs -n 20', 'runs --metadata customer=7', 'runs --search goodbye', 'runs r7'],
  },
  messages: {
    usual: 100,
    async fill(agent, size) {
      for (const n of range(size))
        await agent.run(`Message ${n}.`, {
          id: 'r',
          inputId: `m${n}`,
          replaces: n % 10 === 9 ? `m${n - 1}` : undefined,
        });
    },
    commands: ['runs', 'show r', 'show r --html -', 'show r --json', 'show r --script'],
  },
  turns: {
    usual: 200,
    fill: (agent, size) => agent.run(`${size} turns`, { id: 'r', limits: { turns: size + 1 } }),
    commands: ['show r', 'show r --html -', 'show r --script'],
  },
  calls: {
    usual: 200,
    fill: (agent, size) => agent.run(`${size} calls`, { id: 'r' }),
    commands: ['show r', 'show r --html -', 'show r --script'],
  },
};

/** Told "N turns" it looks N times in a row, and told "N calls" it asks to pay N times at once. */
function agentOn(store) {
  const define = (name, options) =>
    tool({ name, description: 'A tool.', input: { type: 'object' }, run: () => 'A line.', ...options });
  let turn = 0;
  const script = ({ body }) => {
    const [, size, unit] = /^(\d+) (turns|calls)$/.exec(body.messages[0].content[0].text) ?? [];
    if (unit === 'calls') return range(size).map((n) => call('pay', { n }));
    return turn++ < size ? call('look', { turn }) : 'Done.';
  };
  const tools = [define('look', { effect: 'read' }), define('pay', { approval: true })];
  return createAgent({
    client: mockClaude(script, { record: false }).client(),
    model: 'claude-sonnet-5-6',
    tools,
    store,
  });
}

async function benchStored() {
  const rows = [];
  for (const [unit, { usual, fill, commands }] of Object.entries(STORES)) {
    const sizes = [usual, usual * 10];
    for (const size of sizes) await fill(agentOn(fileStore(join(dir, unit + size))), size);
    for (const command of commands) {
      const [small, large] = sizes.map((size) =>
        Math.round(Math.min(...range(REPEATS).map(() => cpuOf(...command.split(' '), '--store', unit + size)))),
      );
      rows.push({
        command,
        size: `${usual} ${unit}`,
        ms: small,
        tenTimesMs: large,
        growth: Number((large / small).toFixed(1)),
      });
    }
  }
  console.log(`Commands on a file store: CPU time with start-up, the least of ${REPEATS}`);
  console.table(rows);
  return rows.every(({ growth }) => growth <= 10);
}

async function benchReport() {
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? '/usr/bin/chromium' });
  const rows = [];
  try {
    for (const resultChars of [2000, 16_000]) {
      const [id, file] = [`r${resultChars}`, join(dir, 'report.html')];
      const { usage } = await longRun(fileStore(join(dir, '.stopwise')), id, { turns: 1000, resultChars });
      const writeMs = Math.round(cpuOf('show', id, '--html', file));
      const times = [];
      for (const _ of range(5)) times.push(await open(browser, file));
      const mb = Number((statSync(file).size / 1e6).toFixed(1));
      const [openMs, pageCpuMs] = [0, 1].map((i) => Math.round(median(times.map((time) => time[i]))));
      rows.push({ turns: usage.turns, resultChars, mb, writeMs, openMs, pageCpuMs });
    }
  } finally {
    await browser.close();
  }
  console.log('The report: from navigation to the first frame after loading, the median of 5');
  console.table(rows);
  return rows.every((row) => row.openMs < MOST_OPEN_MS);
}

/** The time on the clock, and the CPU time of the page's main thread. */
async function open(browser, file) {
  const page = await browser.newPage();
  // Starting the tab's processes is no work of the page's, and takes both cores of a small machine.
  await page.waitForTimeout(1000);
  const session = await page.context().newCDPSession(page);
  await session.send('Performance.enable', { timeDomain: 'threadTicks' });
  await page.addInitScript(() => {
    globalThis.opened = new Promise((resolve) => {
      addEventListener('load', () => requestAnimationFrame(() => setTimeout(() => resolve(performance.now()))));
    });
  });
  await page.goto(pathToFileURL(file).href);
  const ms = await page.evaluate(() => globalThis.opened);
  const { metrics } = await session.send('Performance.getMetrics');
  await page.close();
  return [ms, metrics.find(({ name }) => name === 'TaskDuration').value * 1000];
}

try {
  console.log(`Node ${process.version}, ${cpus().length} × ${cpus()[0]?.model}, load ${loadavg()[0].toFixed(1)}`);
  const only = process.argv[2];
  for (const [name, bench] of Object.entries({ check: benchCheck, stored: benchStored, report: benchReport }))
    if ((only ?? name) === name && !(await bench())) process.exitCode = 1;
} finally {
  rmSync(dir, { recursive: true, force: true });
}
