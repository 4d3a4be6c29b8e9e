import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { chmodSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { buildCommonJs } from './commonjs.js';

const root = fileURLToPath(new URL('..', import.meta.url));
// Compiler output goes to standard error, because `npm pack --json` and `npm start` own standard output.
const { status } = spawnSync(process.execPath, ['node_modules/typescript/bin/tsc'], { cwd: root, stdio: [0, 2, 2] });
if (status !== 0) process.exit(status ?? 1);
chmodSync(`${root}dist/cli/main.js`, 0o755);

// The report carries its script and its styles inside itself.
await build({
  absWorkingDir: root,
  entryPoints: ['src/cli/report/browser/page.ts', 'src/cli/report/styles/page.css'],
  outdir: 'dist/cli/report/assets',
  entryNames: '[name]',
  bundle: true,
});

// A checkpoint is read only by the code that wrote it, which this names.
const sources = readdirSync(`${root}src`, { recursive: true }).filter((path) => path.endsWith('.ts'));
const digest = createHash('sha256');
for (const path of sources.sort()) digest.update(readFileSync(`${root}src/${path}`));
const buildId = `export const BUILD_ID = '${digest.digest('hex').slice(0, 16)}';\n`;
writeFileSync(`${root}dist/run/build-id.js`, buildId);
const namedBuild = {
  name: 'named-build',
  setup: ({ onLoad }) => onLoad({ filter: /build-id\.ts$/ }, () => ({ contents: buildId })),
};

await buildCommonJs(root, [namedBuild]);

// Node spends longer finding and opening the root entry's many files than running them, so they become one.
// The error classes stay apart, since every entry point must share them.
const sharedErrors = {
  name: 'shared-errors',
  setup: ({ onResolve }) =>
    onResolve({ filter: /\/errors\.js$/ }, ({ path, resolveDir }) =>
      resolve(resolveDir, path) === resolve(root, 'src/errors.js')
        ? { path: './errors.js', external: true }
        : undefined,
    ),
};
await build({
  absWorkingDir: root,
  entryPoints: ['src/index.ts'],
  outfile: 'dist/index.js',
  bundle: true,
  packages: 'external',
  format: 'esm',
  target: 'es2023',
  plugins: [sharedErrors, namedBuild],
});
