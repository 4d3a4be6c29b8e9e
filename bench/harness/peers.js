import { spawnSync } from 'node:child_process';
import { readFileSync, statSync } from 'node:fs';

const dir = new URL('../peers/', import.meta.url);
const changed = (path) => statSync(new URL(path, dir), { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** Installs the other projects' loops if they are missing or stale, and says whether they are there. */
export function installPeers() {
  if (changed('node_modules/.package-lock.json') >= changed('package-lock.json')) return true;
  console.error('Installing the peers in bench/peers...');
  const command = 'npm ci --ignore-scripts --no-audit --no-fund --loglevel=error';
  return spawnSync(command, { cwd: dir, shell: true, stdio: ['ignore', 2, 2], timeout: 300_000 }).status === 0;
}

export function peerVersions() {
  const { dependencies } = JSON.parse(readFileSync(new URL('package.json', dir), 'utf8'));
  return ['ai', 'langchain', '@earendil-works/pi-agent-core'].map((name) => `\`${name}\` ${dependencies[name]}`);
}
