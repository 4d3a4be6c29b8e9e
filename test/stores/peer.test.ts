import { execFile } from 'node:child_process';
import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { loadPeer } from '../../src/util/peer.js';
import { tempDir } from './support.js';

test('importing stopwise/postgres without pg says what to install', async () => {
  const cwd = tempDir();
  cpSync(new URL('../../dist', import.meta.url), cwd, { recursive: true });
  writeFileSync(join(cwd, 'package.json'), '{ "type": "module" }');
  const program = "import('./postgres.js').catch((error) => console.log(error.code, error.message))";
  const { stdout } = await promisify(execFile)(process.execPath, ['-e', program], { cwd });
  expect(stdout).toMatch(/^missing_peer stopwise\/postgres .* npm install pg\n$/);
});

test('a peer that is installed but broken reports its own error', async () => {
  const message = "Cannot find package 'pg-types' imported from /app/node_modules/pg/index.js";
  const error = Object.assign(new Error(message), { code: 'ERR_MODULE_NOT_FOUND' });
  await expect(loadPeer(() => Promise.reject(error), 'pg', 'stopwise/postgres')).rejects.toBe(error);
});
