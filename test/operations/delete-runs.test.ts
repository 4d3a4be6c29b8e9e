import { readdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { deleteRuns, memoryStore, sharedBudget } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { expect, test } from 'vitest';
import { plantSecrets, SECRET } from '../stores/encryption.js';
import { paths, tempDir, withCode } from '../stores/support.js';
import { desk, idsIn } from './cases.js';

test.each([
  ['metadata', { metadata: { [SECRET]: SECRET } }],
  ['status', { status: ['completed', 'failed'] }],
])('no file is left of the runs that are deleted by %s, nor of a deleted budget', async (_, filter) => {
  const dir = tempDir();
  const store = fileStore(dir);
  await plantSecrets(store);
  expect((await deleteRuns(store, filter)).deleted).toHaveLength(2);
  await sharedBudget(store, SECRET, { usd: 5 }).delete();
  expect(paths(dir)).toEqual([]);
});

test('a delete that a crash cut short is finished by the next', async () => {
  const dir = tempDir();
  await desk(fileStore(dir)).agent.run('Hi.', { metadata: { customer: 'ada' } });
  const folder = join(dir, readdirSync(dir)[0]);
  renameSync(folder, `${folder}.deleted`);
  await deleteRuns(fileStore(dir), { metadata: { customer: 'ada' } });
  expect(paths(dir)).toEqual([]);
});

test('a filter that could match every run by mistake is refused', async () => {
  const store = memoryStore();
  await desk(store).agent.run('Hi.', { id: 'run' });
  const empty = [undefined, {}, { limit: 1 }, { agent: 'desk' }, { status: undefined }, { updatedBefore: Number.NaN }];
  const valueless = [{}, { a: {} }, { customer: undefined }, undefined].map((metadata) => ({ metadata }));
  for (const filter of [...empty, ...valueless])
    await expect(deleteRuns(store, filter)).rejects.toMatchObject(withCode('invalid_option'));
  expect(await idsIn(store)).toEqual(['run']);
});

test('a run that stops matching after it was listed is kept', async () => {
  const inner = memoryStore();
  const { agent } = desk(inner);
  await agent.run('Hi.', { id: 'run' });
  const open = (id, options) => agent.run('refund', { id }).then(() => inner.open(id, options));
  expect(await deleteRuns({ ...inner, open }, { status: 'completed' })).toEqual({ deleted: [], busy: [] });
  expect(await idsIn(inner)).toEqual(['run']);
});
