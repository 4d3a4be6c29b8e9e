// The bill on the shapes of real runs, pauses included.
import { existsSync, readdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import { CONTENDERS } from '../contenders/index.js';
import { inFreshProcess } from '../harness/processes.js';
import { failure, percent, printTable, progress } from '../harness/report.js';

const TIMEOUT_MS = 1_800_000;
const STOPWISE = { default: 'auto', '`keepWarmMs` of 8 hours': { keepWarmMs: 8 * 3_600_000 } };
const PEERS = { default: undefined, '5m markers': '5m', '1h markers': '1h' };
const FIVE_MINUTES = { system: '5m', end: '5m' };

const run = (name, input) => inFreshProcess('traces/play.js', name, input, TIMEOUT_MS);
const sum = (runs, field) => runs.reduce((total, each) => total + each[field], 0);

export async function traces({ contenders, traces: folder }) {
  const names = existsSync(folder) ? readdirSync(folder).filter((name) => name.endsWith('.jsonl')) : [];
  if (names.length === 0) return console.log(`There are no traces in ${folder}, so their bill is skipped.\n`);
  const files = names.sort().map((name) => join(folder, name));
  const columnOf = (file) => basename(file, '.jsonl').replace(/-(coding|interactive|support)$/, '');
  const columns = [...new Set(files.map(columnOf))];
  const baseline = await run('play', { files, markers: FIVE_MINUTES });

  function cellsOf(bills) {
    const cells = columns.map((column) => {
      const [ours, base] = [bills, baseline].map((all) => all.filter((_, i) => columnOf(files[i]) === column).flat());
      return `$${sum(ours, 'usd').toFixed(2)} (${percent(sum(ours, 'usd') / sum(base, 'usd'))})`;
    });
    const [ours, base] = [bills.flat(), baseline.flat()];
    const worst = Math.max(...ours.map(({ usd }, i) => usd / base[i].usd));
    return [...cells, `${worst.toFixed(2)}×`, percent(sum(ours, 'seen') / sum(base, 'seen'))];
  }

  const rows = [];
  for (const contender of contenders.filter((name) => name !== 'bare')) {
    const { title, peer } = CONTENDERS[contender];
    for (const [setting, cache] of Object.entries(contender === 'stopwise' ? STOPWISE : PEERS)) {
      progress(`traces: ${contender}, ${setting}`);
      try {
        const loop = contender === 'stopwise' ? { cache } : { markers: await run('markersOf', { contender, cache }) };
        rows.push([title, setting, ...cellsOf(await run('play', { files, ...loop }))]);
      } catch (error) {
        rows.push([title, setting, failure(`traces, ${contender}`, error, peer)]);
      }
    }
  }
  const floor = await run('play', { files, markers: FIVE_MINUTES, timeless: true });
  printTable(
    'Traces: the bill, and its share of the bill with 5m markers',
    ['Loop', 'Caching', ...columns, 'Worst run', 'Tokens seen'],
    [...rows, ['The floor', 'nothing expires', ...cellsOf(floor)]],
  );
}
