import { spawnSync } from 'node:child_process';
import { chmodSync, existsSync } from 'node:fs';

const root = new URL('..', import.meta.url);
// Compiler output goes to standard error, because `npm pack --json` and `npm start` own standard output.
const { status } = spawnSync(process.execPath, ['node_modules/typescript/bin/tsc'], { cwd: root, stdio: [0, 2, 2] });
const binary = new URL('dist/cli/main.js', root);
if (existsSync(binary)) chmodSync(binary, 0o755);
if (status !== 0) process.exit(status ?? 1);
