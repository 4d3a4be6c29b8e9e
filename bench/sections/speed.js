// The timed workloads, as ratios to the bare loop.
import { mkdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { CONTENDERS } from '../contenders/index.js';
import { heaviest, readProfile } from '../harness/profile.js';
import { against, failure, figure, median, percent, printTable, progress } from '../harness/report.js';

const MOST_ROUNDS = 7;
/** Without `--rounds`, a contender sits out the rest of a workload once it has spent this long on it. */
const ALLOWANCE_MS = 6000;

export async function speed(bench) {
  if (bench.profile) return profiles(bench);
  const others = bench.contenders.filter((name) => name !== 'bare');
  const names = ['bare', ...others];
  const ratios = [];
  const spreads = [];
  for (const [key, workload] of bench.workloads) {
    const entries = await sample(bench, key, workload, names);
    for (const { title, goal, unit, read } of workload.rows) {
      const values = entries.map(({ samples, failed }) => (failed ? [] : samples.map(read)));
      const base = median(values[0]);
      const ratio = (index) => median(values[index]) / base;
      const cell = (index, show) => entries[index].failed ?? show(values[index]);
      const ours = names.indexOf('stopwise');
      ratios.push([
        title,
        cell(0, () => `${figure(base)} ${unit}`),
        ours < 0 ? goal : against(goal, ratio(ours) <= goal),
        ...others.map((_, index) => cell(index + 1, () => (base ? ratio(index + 1).toFixed(2) : 'no baseline'))),
      ]);
      const spread = (all) => `${figure(Math.min(...all))}–${figure(Math.max(...all))} (${all.length})`;
      spreads.push([`${title} (${unit})`, ...names.map((_, index) => cell(index, spread))]);
    }
  }
  const titles = others.map((name) => CONTENDERS[name].title);
  printTable('Speed: medians, as ratios to bare', ['Workload', 'bare', 'Goal', ...titles], ratios);
  printTable('Spread: least and most (rounds)', ['Workload', 'bare', ...titles], spreads);
}

async function sample(bench, key, { job, patience }, names) {
  const entries = names.map((name) => ({ name, samples: [], spentMs: 0 }));
  const [bare] = entries;
  for (let round = 0; round < (bench.rounds ?? MOST_ROUNDS); round++) {
    const isDue = ({ name, failed, spentMs }) => {
      if (failed || bench.rounds) return !failed;
      // The ratio that has a goal gets three rounds at least, and as many of one side as of the other.
      if (name === 'bare' || name === 'stopwise') return round < 3 || bare.spentMs < ALLOWANCE_MS;
      return spentMs < ALLOWANCE_MS;
    };
    // Each round starts with another contender, so that none always follows the same one.
    const first = round % entries.length;
    const due = [...entries.slice(first), ...entries.slice(0, first)].filter(isDue);
    if (due.length) progress(`${key}, round ${round + 1}: ${due.map(({ name }) => name).join(', ')}`);
    for (const entry of due) {
      const start = performance.now();
      try {
        entry.samples.push(await bench.trial({ contender: entry.name, job }, patience));
      } catch (error) {
        entry.failed = failure(`${key}, ${entry.name}`, error, CONTENDERS[entry.name].peer);
      }
      entry.spentMs += performance.now() - start;
    }
  }
  return entries;
}

async function profiles(bench) {
  mkdirSync(bench.profile, { recursive: true });
  for (const [key, { job, patience }] of bench.workloads) {
    for (const contender of bench.contenders) {
      const profile = resolve(join(bench.profile, `${key}-${contender}.cpuprofile`));
      try {
        await bench.trial({ contender, job, profile }, patience);
      } catch (error) {
        failure(`${key}, ${contender}`, error, CONTENDERS[contender].peer);
        continue;
      }
      const frames = await readProfile(profile);
      const top = (count, keyOf) =>
        heaviest(frames, keyOf)
          .slice(0, count)
          .map(([name, share]) => [percent(share), `\`${name}\``]);
      printTable(`${key}, ${contender}: ${profile}`, ['Own time', 'Package'], top(8, packageOf));
      printTable(`${key}, ${contender}: functions`, ['Own time', 'Function'], top(25, functionOf));
    }
  }
}

const functionOf = ({ name, path, line }) => (path ? `${name} ${path.replace(/.*node_modules\//, '')}:${line}` : name);

function packageOf({ name, path }) {
  if (!path) return name.startsWith('(') ? name : '(native)';
  if (path.startsWith('node:')) return 'node';
  return /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? path.replace(/^dist\/.*/, 'stopwise').split('/')[0];
}
