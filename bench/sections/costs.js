// How stopwise's own costs grow. Each section resolves to one row: what, the result, the goal and what it came from.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inFreshProcess } from '../harness/processes.js';
import { readProfile } from '../harness/profile.js';
import { against, failure, figure, median, percent, printTable, progress } from '../harness/report.js';
import { job, size } from '../workloads.js';

const count = (value) => value.toLocaleString('en-US');
const ratioRow = (title, [large, small], unit, goal) => [
  title,
  `${(large / small).toFixed(2)}×`,
  against(`${goal}×`, large / small <= goal),
  `${figure(large)} and ${figure(small)} ${unit}`,
];

export const COSTS = {
  async scaling({ tiny, probe, rounds = 5 }) {
    const sizes = tiny ? [20_000, 2000] : [2e6, 2e5];
    const times = [];
    for (const inputChars of sizes) {
      times.push((await probe('inputCpu', { job: job({ turns: 2, inputChars }), rounds })).cpuMs);
    }
    return ratioRow(`CPU, a ${size(sizes[0])} tool input against a ${size(sizes[1])} one`, times, 'ms', 12);
  },

  async journal({ tiny, probe }) {
    const turns = tiny ? 5 : 100;
    const { journal, checkpoint, conversation } = await probe('journalBytes', { job: job({ turns, effect: 'write' }) });
    const title = `Journal against conversation, in bytes, ${turns} turns, beside a checkpoint of ${count(Math.round(checkpoint / 1000))} KB`;
    return ratioRow(title, [journal / 1000, conversation / 1000], 'KB', 1.5);
  },

  async resume({ tiny, probe, rounds = 9 }) {
    const sizes = tiny ? [2, 20] : [100, 1000];
    // Short results keep the longer run inside the window, so that no summary shortens what is resumed.
    const { times } = await probe('resumeTimes', { job: job({ turns: 2000, resultChars: 100 }), sizes, rounds });
    return ratioRow(`Resuming a ${count(sizes[1])}-turn run against a ${sizes[0]}-turn one`, times.reverse(), 'ms', 12);
  },

  async memory({ tiny, probe }) {
    const marks = tiny ? [4, 20] : [2000, 10_000];
    const { heaps } = await probe('heapAfter', { job: job({ turns: 2 }), marks });
    const each = (heaps[1] - heaps[0]) / (marks[1] - marks[0]);
    return [
      `Heap kept for each finished run, over ${count(marks[1])}`,
      `${count(Math.round(each))} bytes`,
      // With no trend over 18,000 runs, the heap still wanders by most of a megabyte: 100 bytes a run here.
      against('250 bytes', each <= 250),
      heaps.map((heap, index) => `${figure(heap / 2 ** 20)} MB after ${count(marks[index])}`).join(', '),
    ];
  },

  async store({ tiny, probe, rounds = 7 }) {
    const { none, read, write } = await probe('storeCost', { job: job({ turns: tiny ? 3 : 20 }), rounds });
    const result = `${read.toFixed(1)} ms with a read, ${write.toFixed(1)} ms with a write`;
    return ['Wall time that `fileStore` adds to a turn', result, '', `${figure(none)} ms a turn without`];
  },

  async import({ timeoutMs, rounds = 9 }) {
    const samples = [];
    while (samples.length < rounds) {
      samples.push(await inFreshProcess('harness/import-time.js', 'importTimes', {}, timeoutMs));
    }
    const [added, sdk] = ['addedMs', 'sdkMs'].map((field) => median(samples.map((sample) => sample[field])));
    const title = 'What importing `stopwise` adds to importing the SDK';
    return [title, `${figure(added)} ms`, against('30 ms', added < 30), `the SDK takes ${figure(sdk)} ms`];
  },

  // The cost is below the noise between two timings, so it is read from a profile instead.
  async tracing({ tiny, trial, dir }) {
    const profile = join(dir, 'tracing.cpuprofile');
    await trial({ contender: 'stopwise', job: job({ turns: 10, runs: tiny ? 1 : 50 }), profile }, 3);
    const frames = await readProfile(profile);
    const shareOf = (pattern) => frames.reduce((sum, { path, share }) => sum + (pattern.test(path) ? share : 0), 0);
    const ours = shareOf(/^dist\/.*trac|@opentelemetry\//);
    const title = 'Share of CPU in tracing, with no provider registered';
    const sdk = percent(shareOf(/@anthropic-ai\/sdk\/.*trac/));
    return [title, percent(ours), against('1%', ours <= 0.01), `the SDK's own tracing takes ${sdk}`];
  },
};

export async function costs(bench, names) {
  const rows = [];
  for (const name of names) {
    progress(name);
    const dir = mkdtempSync(join(tmpdir(), 'stopwise-bench-'));
    const probe = (exported, input) => bench.served('probes.js', exported, { ...input, dir }, 10);
    try {
      rows.push(await COSTS[name]({ ...bench, dir, probe }));
    } catch (error) {
      rows.push([name, failure(name, error), '', '']);
    } finally {
      rmSync(dir, { recursive: true, force: true });
    }
  }
  printTable('Costs of stopwise', ['Measure', 'Result', 'Goal (at most)', 'From'], rows);
}
