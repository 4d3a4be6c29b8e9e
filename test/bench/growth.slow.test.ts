import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { ROWS } from '../../bench/growth/rows.js';

test.each(Object.keys(ROWS))('the row %s passes its own checks, twice', async (name) => {
  const work = await ROWS[name].prepare(4);
  await expect((async () => [await work(), await work()])()).resolves.toHaveLength(2);
});

test('the command prints a ratio, and a profile', async () => {
  const { stdout } = await promisify(execFile)(process.execPath, ['bench/growth.js', '--tiny', '-pr', '1', 'calls']);
  expect(stdout).toMatch(/Own time.*2 to 20 \| [\d.]+×/s);
});
