// CPU profiles of the measured part of a trial.
import { readFile, writeFile } from 'node:fs/promises';
import { Session } from 'node:inspector/promises';

const ROOT = new URL('../..', import.meta.url).href;

/** Resolves to a function that stops the profiler and writes `file`. */
export async function startProfile(file) {
  const session = new Session();
  session.connect();
  await session.post('Profiler.enable');
  await session.post('Profiler.setSamplingInterval', { interval: 250 });
  await session.post('Profiler.start');
  return async () => writeFile(file, JSON.stringify((await session.post('Profiler.stop')).profile));
}

/** Each function's own share of the samples in which the main thread was busy. */
export async function readProfile(file) {
  const { nodes } = JSON.parse(await readFile(file, 'utf8'));
  const busy = nodes.filter(({ callFrame, hitCount }) => hitCount && callFrame.functionName !== '(idle)');
  const total = busy.reduce((sum, { hitCount }) => sum + hitCount, 0);
  return busy.map(({ callFrame: { functionName, url, lineNumber }, hitCount }) => ({
    name: functionName || '(anonymous)',
    path: url.replace(ROOT, ''),
    line: lineNumber + 1,
    share: hitCount / total,
  }));
}

/** The shares summed by `keyOf`, largest first. */
export function heaviest(frames, keyOf) {
  const shares = new Map();
  for (const frame of frames) shares.set(keyOf(frame), (shares.get(keyOf(frame)) ?? 0) + frame.share);
  return [...shares].sort((a, b) => b[1] - a[1]);
}
