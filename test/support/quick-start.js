// Half of a child process's time goes on opening the SDK's hundreds of files, and the slow suite starts hundreds of
// processes. So they run from a copy of the built package, unchanged, that has the SDK beside it in a few files.
import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const root = fileURLToPath(new URL('../..', import.meta.url));
const SDK = '@anthropic-ai/sdk';
/** Every part of the SDK that the package imports. */
const PARTS = ['index', 'lib/transform-json-schema', 'tools/agent-toolset/node'];

export async function setup({ provide }) {
  // Inside the repository, so that every other package is still found.
  mkdirSync(join(root, '.stopwise'), { recursive: true });
  const copy = mkdtempSync(join(root, '.stopwise/quick-start-'));
  for (const path of ['package.json', 'dist', 'test']) cpSync(join(root, path), join(copy, path), { recursive: true });

  const outdir = join(copy, 'node_modules', SDK);
  await build({
    entryPoints: Object.fromEntries(PARTS.map((part) => [part, join(root, 'node_modules', SDK, `${part}.mjs`)])),
    outdir,
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    external: ['@opentelemetry/api', 'standardwebhooks'],
    minifyWhitespace: true,
  });
  const exports = { '.': './index.js', './*': './*.js' };
  writeFileSync(join(outdir, 'package.json'), JSON.stringify({ type: 'module', exports }));

  provide('quickStart', copy);
  return () => rmSync(copy, { recursive: true });
}
