// Whether the candidate strays from the recordings more than today's agent does by chance.
import { uniformFloat32 } from 'pure-rand/distribution/uniformFloat32';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';
import { mean, quantile, sampleWithReplacement } from 'simple-statistics';
import type { Agreement, Rehearsal } from './options.js';

const RESAMPLES = 2000;
const SEED = 20_270_101;

/** One task. Each figure is the share of that agent's trials that made the recorded writes. */
export interface Pair {
  runId: string;
  candidate: number;
  baseline: number;
}

interface Cluster {
  difference: number;
  tasks: number;
}

export function agreementOf(pairs: readonly Pair[]): Agreement {
  if (pairs.length === 0) return { tasks: 0 };
  return {
    tasks: pairs.length,
    candidate: mean(pairs.map(({ candidate }) => candidate)),
    baseline: mean(pairs.map(({ baseline }) => baseline)),
    interval: intervalOf(pairs),
  };
}

/** A percentile bootstrap. It draws whole runs, since the tasks of one conversation tend to change together. */
function intervalOf(pairs: readonly Pair[]): [number, number] {
  const byRun = new Map<string, Cluster>();
  for (const { runId, candidate, baseline } of pairs) {
    const { difference = 0, tasks = 0 } = byRun.get(runId) ?? {};
    byRun.set(runId, { difference: difference + candidate - baseline, tasks: tasks + 1 });
  }
  // Sorted, so that the order in which a store lists its runs cannot move the interval.
  const runs = [...byRun.values()].sort((a, b) => a.difference - b.difference || a.tasks - b.tasks);
  // Three runs that all agree would otherwise give an interval of no width. So half a task is added on each side, as in
  // Agresti and Min's interval for paired proportions. Each real run is in the pool twice, which makes those halves.
  const pool = [...runs, ...runs, { difference: 1, tasks: 1 }, { difference: -1, tasks: 1 }];
  const generator = xoroshiro128plus(SEED);
  const random = (): number => uniformFloat32(generator);
  const differences = Array.from({ length: RESAMPLES }, () => {
    let [difference, tasks] = [0, 0];
    for (const run of sampleWithReplacement(pool, runs.length + 1, random)) {
      difference += run.difference;
      tasks += run.tasks;
    }
    return difference / tasks;
  });
  return [quantile(differences, 0.025), quantile(differences, 0.975)];
}

export function verdictOf({ interval }: Agreement, margin: number): Rehearsal['verdict'] {
  if (!interval) return 'inconclusive';
  const [low, high] = interval;
  return high < 0 ? 'changed' : low > -margin ? 'same' : 'inconclusive';
}
