import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { promisify } from 'node:util';
import { Worker } from 'node:worker_threads';
import { fileStore } from 'stopwise/node';
import { describe, expect, onTestFinished, test } from 'vitest';
import { expireOwners, files, reassign, silence, startOwner, tempDir, withCode, write } from './support.js';

const ENTRY = new URL('../../dist/node.js', import.meta.url).href;
const PATIENTLY = { timeout: 30_000 };

/** A program that opens a run, appends to it and never closes it. */
const holding = (dir: string, then = '') => `import(${JSON.stringify(ENTRY)})
  .then(({ fileStore }) => fileStore(${JSON.stringify(dir)}).open('run'))
  .then((writer) => writer.append(['a'])).then(() => { ${then} })`;

async function heldByChild(through?: string[]) {
  const dir = tempDir();
  const owner = await startOwner(dir, {}, through);
  expect([await owner.call('open', 'run'), await owner.call('append', ['a'])]).toEqual(['ok', 'ok']);
  return { dir, owner, store: fileStore(dir) };
}

const sixOwners = (dir: string) => Promise.all(Array.from({ length: 6 }, () => startOwner(dir)));

test('a live owner holds its run, and a killed one is replaced at once', async () => {
  const { owner, store } = await heldByChild();
  await expect(store.open('run')).rejects.toMatchObject(withCode('run_busy'));
  await owner.kill();
  await write(store, 'run', ['b']);
  expect(await store.read('run')).toEqual({ entries: ['a', 'b'], held: false });
});

test('kill -9 in the midst of appends loses nothing that was acknowledged', async () => {
  const dir = tempDir();
  for (let round = 0; round < 12; round++) {
    const owner = await startOwner(dir);
    expect(await owner.call('open', 'run')).toBe('ok');
    let acknowledged = 0;
    owner.child.on('message', (index: number) => {
      acknowledged = index + 1;
    });
    await owner.call('count', round % 2 ? 300_000 : 10);
    await new Promise((resolve) => setTimeout(resolve, round));
    await owner.kill();
    const entries = (await fileStore(dir).read('run'))?.entries ?? [];
    expect(entries.length).toBeGreaterThanOrEqual(Math.max(acknowledged, round + 1));
    expect(entries.map((entry) => Number.parseInt(entry, 10))).toEqual([...entries.keys()]);
  }
});

test('of six processes that open a run at once, one gets it, and then one of the survivors', async () => {
  let owners = await sixOwners(tempDir());
  while (owners.length > 1) {
    const answers = await Promise.all(owners.map((owner) => owner.call('open', 'run')));
    expect(answers.toSorted()).toEqual(['ok', ...Array(owners.length - 1).fill('run_busy')]);
    const winner = owners[answers.indexOf('ok')];
    expect(await winner.call('append', ['mine'])).toBe('ok');
    await winner.kill();
    owners = owners.filter((owner) => owner !== winner);
  }
});

test('six processes that fight over a run never overlap, and never rob a live owner', async () => {
  const dir = tempDir();
  const owners = await sixOwners(dir);
  const answers = await Promise.all(owners.map((owner) => owner.call('takeTurns', { id: 'run', turns: 10 })));
  expect(answers).toEqual(Array(6).fill('ok'));
  expect((await fileStore(dir).read('run'))?.entries).toEqual(Array.from({ length: 30 }, (_, index) => `${index}`));
  expect(files(dir)).toHaveLength(30);
});

test('a frozen owner that was replaced can write nothing when it wakes', async () => {
  const { dir, owner, store } = await heldByChild();
  owner.child.kill('SIGSTOP');
  expireOwners(dir);
  await write(store, 'run', ['b']);
  owner.child.kill('SIGCONT');
  expect([await owner.call('append', ['late']), await owner.call('close')]).toEqual(['run_lost', 'ok']);
  expect((await store.read('run'))?.entries).toEqual(['a', 'b']);
});

test('a write that the system cuts short fails, and the run resumes without it', async () => {
  const { owner, store } = await heldByChild(['sh', '-c', 'ulimit -f 8 && exec "$@"', 'sh']);
  expect(await owner.call('append', ['x'.repeat(20_000)])).toBe('store_failed');
  expect([await owner.call('append', ['small']), await owner.call('close')]).toEqual(['store_failed', 'ok']);
  await write(store, 'run', ['b']);
  expect((await store.read('run'))?.entries).toEqual(['a', 'b']);
});

test('an open writer does not keep its process alive', async () => {
  const dir = tempDir();
  await promisify(execFile)(process.execPath, ['-e', holding(dir)]);
  expect(await fileStore(dir).read('run')).toEqual({ entries: ['a'], held: false });
});

describe.runIf(process.platform === 'linux')('on Linux', () => {
  test('a stopped owner keeps its run, however old its heartbeat', async () => {
    const { dir, owner, store } = await heldByChild();
    owner.child.kill('SIGSTOP');
    silence(files(dir)[0]);
    await expect(store.open('run')).rejects.toMatchObject(withCode('run_busy'));
    owner.child.kill('SIGCONT');
    expect(await owner.call('append', ['b'])).toBe('ok');
  });

  test('a stranger with the pid of a dead owner does not hold its run', async () => {
    const { dir, owner, store } = await heldByChild();
    const stranger = await startOwner(tempDir());
    await stranger.call('open', 'run');
    await owner.kill();
    reassign(files(dir)[0], { pid: stranger.child.pid });
    expect(await store.read('run')).toEqual({ entries: ['a'], held: false });
  });

  test('a zombie does not hold its run', async () => {
    const dir = tempDir();
    // The shell becomes `sleep`, which never reaps the child that it inherits.
    const script = '"$0" -e "$1" & echo $!; exec sleep 600';
    const parent = spawn('sh', ['-c', script, process.execPath, holding(dir)]);
    onTestFinished(() => void parent.kill());
    const pid = Number(await once(parent.stdout, 'data'));
    await expect.poll(() => readFileSync(`/proc/${pid}/status`, 'utf8'), PATIENTLY).toMatch(/State:\s+Z/);
    expect(await fileStore(dir).read('run')).toEqual({ entries: ['a'], held: false });
  });

  test('a worker thread holds its run until it ends', async () => {
    const dir = tempDir();
    const wait = "setInterval(() => {}, 1000); require('node:worker_threads').parentPort.postMessage('held')";
    const worker = new Worker(holding(dir, wait), { eval: true });
    await once(worker, 'message');
    expect((await fileStore(dir).read('run'))?.held).toBe(true);
    await worker.terminate();
    expect((await fileStore(dir).read('run'))?.held).toBe(false);
  });

  test('no descriptor outlives a close or a refusal', async () => {
    const dir = tempDir();
    const store = fileStore(dir);
    const descriptors = () =>
      readdirSync('/proc/self/fd')
        .map((fd) => `/proc/self/fd/${fd}`)
        .filter((path) => existsSync(path) && readlinkSync(path).startsWith(dir));
    const writer = await store.open('run');
    await writer.append(['a']);
    await Promise.allSettled([store.open('run'), store.delete('run'), store.read('run')]);
    expect(descriptors()).toHaveLength(1);
    await writer.close();
    await store.delete('run');
    expect(descriptors()).toEqual([]);
  });
});
