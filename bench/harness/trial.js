// One contender does one job, in a process of its own.
import { setTimeout as sleep } from 'node:timers/promises';
import { load } from '../contenders/index.js';
import { TASK, workOf } from '../workloads.js';
import { median } from './report.js';

export async function measure(work) {
  const cpu = process.cpuUsage();
  const start = performance.now();
  const value = await work();
  const wallMs = performance.now() - start;
  const { user, system } = process.cpuUsage(cpu);
  return { value, wallMs, cpuMs: (user + system) / 1000 };
}

/** The median of each way's figures, over `rounds` in turn, with one round before them thrown away. */
export async function inTurn(rounds, ways) {
  const figures = ways.map(() => []);
  for (let round = 0; round <= rounds; round++) {
    for (const [index, way] of ways.entries()) {
      globalThis.gc();
      figures[index].push(await way(round));
    }
  }
  return figures.map((all) => median(all.slice(1)));
}

/** Node loads and compiles its HTTP client on first use. That is no loop's work, and would pull every ratio to 1. */
export async function settle(url) {
  await (await fetch(url)).text();
  for (let tries = 0; tries < 50; tries++) if ((await measure(() => sleep(20))).cpuMs < 2) return;
}

export async function trial({ contender, job, url, options, profile }) {
  const { define } = await load(contender);
  const { setup, check } = workOf(job);
  const converse = define({ url, ...setup, ...options });
  await settle(url);
  const stop = profile && (await (await import('./profile.js')).startProfile(profile));
  const { value, ...times } = await measure(() =>
    Promise.all(Array.from({ length: job.runs }, () => converse().send(TASK))),
  );
  const peakMb = process.resourceUsage().maxRSS / 1024;
  if (stop) await stop();
  check(value);
  return { ...times, peakMb };
}
