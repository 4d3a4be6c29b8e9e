// The bill on the shapes of real runs, pauses included.
import { existsSync, readdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import { CONTENDERS } from '../contenders/index.js';
import { inFreshProcess } from '../harness/processes.js';
import { failure, percent, printTable, progress } from '../harness/report.js';

const TIMEOUT_MS = 3_600_000;
const STOPWISE = { default: { cache: 'auto' }, '`keepWarmMs` of 8 hours': { cache: { keepWarmMs: 8 * 3_600_000 } } };
const PEERS = { default: {}, '5m markers': { cache: '5m' }, '1h markers': { cache: '1h' } };
const WARMING = { '5m markers, kept warm': { warm: true }, '1h markers, kept warm': { cache: '1h', warm: true } };
/** Two bills within this share of each other are taken as equal. */
const ROUNDING = 0.001;
const FIVE_MINUTES = { system: '5m', end: '5m' };

const run = (name, input) => inFreshProcess('traces/play.js', name, input, TIMEOUT_MS);
const sum = (runs, field) => runs.reduce((total, each) => total + each[field], 0);

export async function traces({ contenders, traces: folder }) {
  const names = existsSync(folder) ? readdirSync(folder).filter((name) => name.endsWith('.jsonl')) : [];
  if (names.length === 0) return console.log(`There are no traces in ${folder}, so their bill is skipped.\n`);
  const files = names.sort().map((name) => join(folder, name));
  const columnOf = (file) => basename(file, '.jsonl').replace(/-(coding|interactive|support)$/, '');
  const columns = [...new Set(files.map(columnOf))];
  // Peers that place the same markers have the same bill, so each placing is played once.
  const played = new Map();
  const playMarkers = (markers, warmer) => {
    const key = JSON.stringify([markers, warmer]);
    if (!played.has(key)) played.set(key, run('play', { files, markers, warmer }));
    return played.get(key);
  };
  const baseline = await playMarkers(FIVE_MINUTES);
  const usdIn = (bills, column) => sum(bills.filter((_, i) => columnOf(files[i]) === column).flat(), 'usd');

  /** `ours` is the bill of stopwise's default. A peer's is in bold where it is the lower. */
  function cellsOf(bills, ours) {
    const cells = columns.map((column) => {
      const usd = usdIn(bills, column);
      const cell = `$${usd.toFixed(2)} (${percent(usd / usdIn(baseline, column))})`;
      return ours && usd < usdIn(ours, column) * (1 - ROUNDING) ? `**${cell}**` : cell;
    });
    const [runs, base] = [bills.flat(), baseline.flat()];
    const worst = Math.max(...runs.map(({ usd }, i) => usd / base[i].usd));
    const defaults = ours?.flat();
    const cheaper = defaults && runs.filter(({ usd }, i) => usd < defaults[i].usd * (1 - ROUNDING)).length;
    const seen = percent(sum(runs, 'seen') / sum(base, 'seen'));
    return [...cells, `${worst.toFixed(2)}×`, seen, defaults ? `${cheaper} of ${runs.length}` : ''];
  }

  const rows = [];
  let ours;
  for (const contender of contenders.filter((name) => name !== 'bare')) {
    const { title, peer, warms } = CONTENDERS[contender];
    const settings = contender === 'stopwise' ? STOPWISE : { ...PEERS, ...(warms && WARMING) };
    for (const [setting, { cache, warm }] of Object.entries(settings)) {
      progress(`traces: ${contender}, ${setting}`);
      try {
        const bills = await (contender === 'stopwise'
          ? run('play', { files, cache })
          : playMarkers(await run('markersOf', { contender, cache }), warm && contender));
        rows.push([title, setting, ...cellsOf(bills, contender === 'stopwise' ? undefined : ours)]);
        if (cache === 'auto') ours = bills;
      } catch (error) {
        rows.push([title, setting, failure(`traces, ${contender}`, error, peer)]);
      }
    }
  }
  const floor = await run('play', { files, markers: FIVE_MINUTES, timeless: true });
  printTable(
    "Traces: the bill, and its share of the bill with 5m markers. Bold is lower than stopwise's default",
    ['Loop', 'Caching', ...columns, 'Worst run', 'Tokens seen', 'Runs cheaper than stopwise'],
    [...rows, ['The floor', 'nothing expires', ...cellsOf(floor)]],
  );
}
