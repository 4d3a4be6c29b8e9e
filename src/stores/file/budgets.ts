/**
 * A budget is a folder that holds its latest version as a file: `1.record`, then `2.record` and so on.
 * A hard link creates each version, so only one contender can. There is no lock for a killed process to leave behind.
 */
import { link, open, readdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { StopwiseError } from '../../errors.js';
import { codeOf } from '../failures.js';
import type { BudgetRecord } from '../store.js';
import { flushFolder, makeFolder, unlessMissing, writeAll } from './io.js';
import { encodeRecords, parseRecords } from './segment.js';

const VERSION_FILE = /^\d+\.record$/;

const pathOf = (folder: string, version: number): string => join(folder, `${version}.record`);

async function namesIn(folder: string): Promise<string[]> {
  return (await unlessMissing(readdir(folder))) ?? [];
}

function latestOf(names: readonly string[]): number {
  return Math.max(0, ...names.filter((name) => VERSION_FILE.test(name)).map((name) => Number.parseInt(name, 10)));
}

export async function readBudget(folder: string): Promise<BudgetRecord | undefined> {
  for (let missing = 0; ; ) {
    const version = latestOf(await namesIn(folder));
    if (version === 0) return undefined;
    const path = pathOf(folder, version);
    // A version is removed once the next is written, so it may be gone by now. If the same one is listed and missing
    // twice, it is a broken symbolic link, and that error is thrown.
    const bytes = await (version === missing ? readFile(path) : unlessMissing(readFile(path)));
    // A slow writer can reuse the name of a removed version for a moment, so check that this is still the latest.
    if (bytes && version === latestOf(await namesIn(folder))) return { version, text: textOf(bytes, path) };
    if (!bytes) missing = version;
  }
}

function textOf(bytes: Buffer, path: string): string {
  let text: string | undefined;
  try {
    [text] = parseRecords(bytes, 0, path).texts;
  } catch {
    // The parser's message is about a run, so the one below takes its place.
  }
  if (text !== undefined) return text;
  const remedy = 'Restore it from a backup, or delete its folder to start the budget again from nothing.';
  throw new StopwiseError('store_failed', `The budget in ${path} is damaged. ${remedy}`);
}

export async function writeBudget(folder: string, { version, text }: BudgetRecord): Promise<boolean> {
  if (latestOf(await namesIn(folder)) !== version - 1) return false;
  if (version === 1) await makeFolder(folder);
  const draft = join(folder, `${version}-${crypto.randomUUID()}.tmp`);
  try {
    await writeDraft(draft, text);
    await link(draft, pathOf(folder, version));
  } catch (error) {
    await rm(draft, { force: true });
    // Another process made this version first, and may have removed the draft.
    if (codeOf(error) === 'EEXIST' || codeOf(error) === 'ENOENT') return false;
    throw error;
  }
  const names = await namesIn(folder);
  await flushFolder(folder);
  // A later version exists. It may build on this one, or this one may have reused the name of a removed version.
  // There is no telling which, so the caller must read again.
  if (latestOf(names) !== version) return false;
  const outdated = names.filter((name) => Number.parseInt(name, 10) <= version && name !== `${version}.record`);
  await Promise.all(outdated.map((name) => rm(join(folder, name), { force: true })));
  return true;
}

async function writeDraft(path: string, text: string): Promise<void> {
  const file = await open(path, 'wx', 0o600);
  try {
    await writeAll(file, encodeRecords([text], 0), 0);
    await file.datasync();
  } finally {
    await file.close();
  }
}
