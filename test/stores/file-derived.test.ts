import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { fileStore } from 'stopwise/node';
import { expect, test } from 'vitest';
import { edit, files, tempDir, withCode, write } from './support.js';

const QUICKLY = { fromCheckpoint: true };
const fileIn = (dir, ending) => files(dir).find((path) => path.endsWith(ending));

async function checkpointed() {
  const dir = tempDir();
  const store = fileStore(dir);
  const writer = await store.open('run', QUICKLY);
  await writer.append(['a']);
  const backup = readFileSync(fileIn(dir, '1.log'));
  await writer.append(['b']);
  await writer.saveCheckpoint('a and b');
  await writer.close();
  return { dir, store, backup, checkpoint: fileIn(dir, 'checkpoint') };
}

test.each([
  ['deleted', rmSync],
  ['empty', (path) => writeFileSync(path, '')],
  ['torn', (path) => edit(path, (text) => text.slice(0, -3))],
  ['altered', (path) => edit(path, (text) => text.replace('a and b', 'a and c'))],
  ['from the same entries in another store', async (path) => cpSync((await checkpointed()).checkpoint, path)],
])('a checkpoint that is %s is ignored', async (_, harm) => {
  const { store, checkpoint } = await checkpointed();
  expect((await store.read('run', QUICKLY)).checkpoint).toBe('a and b');
  await harm(checkpoint);
  expect(await store.read('run', QUICKLY)).toEqual({ entries: ['a', 'b'], held: false });
});

test('a checkpoint that is ahead of a journal restored from a backup is ignored, even once that has grown', async () => {
  const { dir, store, backup } = await checkpointed();
  writeFileSync(fileIn(dir, '1.log'), backup);
  expect(await store.read('run', QUICKLY)).toEqual({ entries: ['a'], held: false });
  await write(store, 'run', ['x', 'y']);
  expect(await store.read('run', QUICKLY)).toEqual({ entries: ['a', 'x', 'y'], held: false });
});

test('damage after a checkpoint is reported', async () => {
  const { dir, store } = await checkpointed();
  for (const entry of ['one', 'two']) await write(store, 'run', [entry]);
  rmSync(fileIn(dir, '2.log'));
  await expect(store.open('run', QUICKLY)).rejects.toMatchObject(withCode('journal_damaged'));
});

test('a budget keeps one file, and a damaged one is never taken for an unspent one', async () => {
  const dir = tempDir();
  const store = fileStore(dir);
  for (const version of [1, 2, 3]) await store.writeBudget('team', { version, text: 'spent' });
  const [record, ...others] = files(dir);
  expect(others).toEqual([]);
  edit(record, (text) => text.replace('spent', 'spend'));
  await expect(store.readBudget('team')).rejects.toThrow(`The budget in ${record} is damaged`);
  rmSync(dirname(record), { recursive: true });
  expect(await store.readBudget('team')).toBeUndefined();
});
