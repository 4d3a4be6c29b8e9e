// Rows that use the disk, or go through the command line.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const BINARY = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const REPORT_CPU = `data:text/javascript,import{writeSync}from'node:fs';process.on('exit',()=>writeSync(3,JSON.stringify(process.cpuUsage())))`;

export function folder() {
  const dir = mkdtempSync(join(tmpdir(), 'stopwise-bench-'));
  process.on('exit', () => rmSync(dir, { recursive: true }));
  return dir;
}

/** Runs `stopwise`, checks what it prints, and gives the CPU that it used. */
export function command(args, expected) {
  const options = { stdio: ['ignore', 'pipe', 'pipe', 'pipe'], encoding: 'utf8', maxBuffer: Infinity };
  const { stdout, stderr, output } = spawnSync(process.execPath, ['--import', REPORT_CPU, BINARY, ...args], options);
  assert.match(stdout + stderr, expected);
  const { user, system } = JSON.parse(output[3]);
  return { cpuMs: (user + system) / 1000 };
}
