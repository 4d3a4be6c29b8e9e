import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Store } from 'stopwise';
import { onTestFinished } from 'vitest';
import { encodeHeader, encodeRecords, parseBody, parseHeader } from '../../src/stores/file/segment.js';

const OWNER_SCRIPT = fileURLToPath(new URL('owner.js', import.meta.url));

export const KEYS = [1, 2].map((byte) => Buffer.alloc(32, byte).toString('base64'));

export const withCode = (code: string) => ({ name: 'StopwiseError', code });

export function tempDir(): string {
  const dir = mkdtempSync(join(tmpdir(), 'stopwise-store-'));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

/** Opens a run, appends each batch, and closes it. */
export async function write(store: Store, id: string, ...batches: string[][]): Promise<void> {
  const writer = await store.open(id);
  for (const batch of batches) await writer.append(batch);
  await writer.close();
}

export async function listed(store: Store): Promise<string[]> {
  const ids: string[] = [];
  for await (const id of store.list()) ids.push(id);
  return ids.sort();
}

/** Every file and folder under `dir`, sorted. */
export function paths(dir: string): string[] {
  return readdirSync(dir, { recursive: true, encoding: 'utf8' })
    .map((name) => join(dir, name))
    .sort();
}

export const files = (dir: string): string[] => paths(dir).filter((path) => statSync(path).isFile());

export const snapshot = (dir: string) => files(dir).map((path) => [path, readFileSync(path, 'latin1')]);

export function edit(path: string, change: (text: string) => string): void {
  writeFileSync(path, change(readFileSync(path, 'latin1')), 'latin1');
}

/** Rewrites a segment as if another process had written it. */
export function reassign(path: string, change: { place?: string; pid?: number }): void {
  const bytes = readFileSync(path);
  const { held: _, ...header } = parseHeader(bytes, path);
  const { seal, entries } = parseBody(bytes, path);
  const top = encodeHeader({ ...header, ...change });
  writeFileSync(path, Buffer.concat([top, encodeRecords([JSON.stringify(seal), ...entries], top.length)]));
}

// As long as a real place, so that a live writer's position in its file stays right.
export const ELSEWHERE = { place: 'another-host' };

export function silence(path: string): void {
  const lastBeat = new Date(Date.now() - 60_000);
  utimesSync(path, lastBeat, lastBeat);
}

/** Makes every owner under `dir` look like one on another host that has gone quiet. */
export function expireOwners(dir: string): void {
  for (const path of files(dir).filter((path) => parseHeader(readFileSync(path), path).held)) {
    reassign(path, ELSEWHERE);
    silence(path);
  }
}

export interface Owner {
  readonly child: ChildProcess;
  /** Resolves with 'ok' or an error's code. */
  call(command: 'open' | 'append' | 'close' | 'count' | 'takeTurns', argument?: unknown): Promise<string>;
  kill(): Promise<void>;
}

/** Starts a real process with a store of its own, on a folder or a PostgreSQL URL. */
export async function startOwner(target: string, options = {}, through: string[] = []): Promise<Owner> {
  const [execPath, ...execArgv] = [...through, process.execPath];
  const child = fork(OWNER_SCRIPT, [target, JSON.stringify(options)], { execPath, execArgv });
  const exited = once(child, 'exit');
  const answer = async (): Promise<string> => (await Promise.race([once(child, 'message'), exited]))[0];
  async function kill(): Promise<void> {
    child.kill('SIGKILL');
    await exited;
  }
  onTestFinished(kill);
  await answer();
  return {
    child,
    kill,
    call(command, argument) {
      child.send({ command, argument });
      return answer();
    },
  };
}
