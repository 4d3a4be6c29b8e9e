// Prints the table of docs/bulk.md. docs/internals/batches.md gives the method.
import '../test/support/no-credentials.js';
import { mock } from 'node:test';
import { Command } from 'commander';
import { cheapestFixedBill, runJob, SHAPE } from '../test/bulk/workload.js';
import { against, percent, printTable, progress } from './harness/report.js';

const { tasks, turns: lengths } = new Command('npm run bench:bulk --')
  .description("Measures a job's bill against the cheapest fixed way to cache it, and prints Markdown.")
  .option('--tasks <n>', 'tasks in the job', Number, 2000)
  .option('--turns <list>', 'turns in a task', (list) => list.split(',').map(Number), [1, 3, 20])
  .parse()
  .opts();

const HIT_RATES = [undefined, 0.98, 0.3];
const GOALS = { 1: [101, 55, 92], 3: [101, 72, 105], 20: [101, 75, 105] };
/** Sonnet 5.6, in dollars a million tokens. */
const PRICE = { input: 2, output: 10, read: 0.1, '5m': 2.5, '1h': 4 };

/** The least that one task can cost, for someone who knows its length and the hit rate. It shares no code with src/. */
function floorOf(turns, hitRate) {
  const { shared, own, output, result } = SHAPE;
  const lanes = [{ share: 1, hits: 1, ttls: ['5m'] }];
  if (hitRate !== undefined) lanes.push({ share: 0.5, hits: hitRate, ttls: ['5m', '1h'] });
  /** By the lifetime of the entry that the turn before has left. */
  let rest = { none: 0, '5m': 0, '1h': 0 };
  for (let turn = turns - 1; turn >= 0; turn--) {
    const size = shared + own + turn * (output + result);
    const cheapest = (held) =>
      Math.min(
        ...lanes.flatMap(({ share, hits, ttls }) => {
          const cached = held === '1h' || (held === '5m' && share === 1) ? size - output - result : shared;
          const cost = (marked, ttl) => {
            const read = hits * Math.min(marked, cached);
            const usd = read * PRICE.read + (marked - read) * PRICE[ttl] + (size - marked) * PRICE.input;
            const lasts = marked === size && (share === 1 || ttl === '1h');
            return share * (usd + output * PRICE.output) + rest[lasts ? ttl : 'none'];
          };
          return ttls.flatMap((ttl) => [0, shared, cached, size].map((marked) => cost(marked, ttl)));
        }),
      );
    rest = { none: cheapest('none'), '5m': cheapest('5m'), '1h': cheapest('1h') };
  }
  return rest.none;
}

/** The same arithmetic for the fixed ways: to mark only the shared prompt, or everything. */
function fixedOf(turns) {
  const { shared, own, output, result } = SHAPE;
  const sizes = Array.from({ length: turns }, (_, turn) => shared + own + turn * (output + result));
  const total = (input) => sizes.reduce((sum, size, turn) => sum + input(size, turn) + output * PRICE.output, 0);
  const cachedAt = (turn) => sizes[turn - 1] ?? shared;
  return Math.min(
    total((size) => shared * PRICE.read + (size - shared) * PRICE.input),
    total((size, turn) => cachedAt(turn) * PRICE.read + (size - cachedAt(turn)) * PRICE['5m']),
  );
}

/** Time moves only while no task has anything to do. */
async function onVirtualClock(work) {
  mock.timers.enable({ apis: ['setTimeout', 'Date'], now: Date.now() });
  let isDone = false;
  const result = work().finally(() => {
    isDone = true;
  });
  while (!isDone) {
    for (let i = 0; i < 3; i++) await new Promise(setImmediate);
    mock.timers.tick(1000);
  }
  mock.timers.reset();
  return result;
}

const rows = [];
for (const turns of lengths) {
  const fixed = await cheapestFixedBill({ ...SHAPE, tasks, turns });
  const cells = [];
  for (const [column, hitRate] of HIT_RATES.entries()) {
    const { usd, batches, ms } = await onVirtualClock(() => runJob({ ...SHAPE, tasks, turns, hitRate }));
    progress(`${turns} turns, hit rate ${hitRate ?? 'none'}: ${batches} batches, ${Math.round(ms / 60_000)} minutes`);
    const goal = GOALS[turns]?.[column];
    const floor = `floor ${percent(floorOf(turns, hitRate) / fixedOf(turns))}`;
    cells.push(
      `${percent(usd / fixed)} (${floor}${goal ? `; goal ${against(`${goal}%`, usd / fixed <= goal / 100)}` : ''})`,
    );
  }
  rows.push([turns, ...cells]);
}
printTable(`The bill of ${tasks} tasks`, ['Turns', 'No `batch`', '`batch`, 98% hits', '`batch`, 30% hits'], rows);
