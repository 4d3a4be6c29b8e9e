// The last release, built from the repository's history, so that today's code can be run beside it.
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { afterAll } from 'vitest';

const COMMIT = 'b5180ed';
const root = fileURLToPath(new URL('../..', import.meta.url));

/** What its root entry and `stopwise/node` export, or `undefined` in a shallow clone. */
export async function lastRelease() {
  if (spawnSync('git', ['cat-file', '-e', COMMIT], { cwd: root }).status !== 0) return undefined;
  const dir = mkdtempSync(join(tmpdir(), 'stopwise-release-'));
  afterAll(() => rmSync(dir, { recursive: true }));
  execFileSync('git', ['archive', '-o', join(dir, 'src.tar'), COMMIT, 'src'], { cwd: root });
  execFileSync('tar', ['-xf', 'src.tar'], { cwd: dir });
  symlinkSync(join(root, 'node_modules'), join(dir, 'node_modules'));
  const outfile = join(dir, 'release.mjs');
  const contents = "export * from './src/index.ts'; export * from './src/node.ts';";
  await build({ stdin: { contents, resolveDir: dir }, outfile, bundle: true, packages: 'external', format: 'esm' });
  return import(outfile);
}
