/** The few file operations that need more than one call to be right. */
import { type FileHandle, mkdir, open, rename, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { StopwiseError } from '../../errors.js';
import { codeOf, messageOf } from '../failures.js';

/** Runs `work` on the files at `path`, and reports any I/O error as `store_failed`. */
export async function onDisk<Result>(path: string, work: () => Promise<Result>): Promise<Result> {
  try {
    return await work();
  } catch (cause) {
    throw diskFailure(path, cause);
  }
}

export function diskFailure(path: string, cause: unknown): StopwiseError {
  if (cause instanceof StopwiseError) return cause;
  const remedy = 'Check its free space and permissions, then resume the run.';
  return new StopwiseError('store_failed', `Could not use ${path}: ${messageOf(cause)}. ${remedy}`, { cause });
}

/** The result of `work`, or undefined if its file is not there. */
export function unlessMissing<Result>(work: Promise<Result>): Promise<Result | undefined> {
  return work.catch((error) => (codeOf(error) === 'ENOENT' ? undefined : Promise.reject(error)));
}

/** On a disk that is nearly full, a write stores some bytes and reports no error. The next write then reports it. */
export async function writeAll(file: FileHandle, bytes: Buffer, position: number): Promise<void> {
  for (let done = 0; done < bytes.length; ) {
    done += (await file.write(bytes, done, bytes.length - done, position + done)).bytesWritten;
  }
}

/** Reads at least the first `count` lines of a file, or all of a shorter one. */
export async function readLines(path: string, count: number): Promise<Buffer> {
  const file = await open(path, 'r');
  try {
    for (let size = 4096; ; size *= 8) {
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(size), 0, size, 0);
      const bytes = buffer.subarray(0, bytesRead);
      if (bytesRead < size || bytes.toString('latin1').split('\n', count + 1).length > count) return bytes;
    }
  } finally {
    await file.close();
  }
}

/** Reads from byte `start` to byte `end`, or to the file's end. Undefined if the file ends before `start`. */
export async function readRange(path: string, start: number, end = Infinity): Promise<Buffer | undefined> {
  const file = await open(path, 'r');
  try {
    const length = Math.min(end, (await file.stat()).size) - start;
    if (length < 0) return undefined;
    const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, start);
    return buffer.subarray(0, bytesRead);
  } finally {
    await file.close();
  }
}

export async function flushFile(path: string): Promise<void> {
  const file = await open(path, 'r+');
  await file.datasync().finally(() => file.close());
}

/** Makes the names in a folder durable. Windows has no way to ask for that. */
export async function flushFolder(path: string): Promise<void> {
  if (process.platform === 'win32') return;
  const folder = await open(path, 'r');
  await folder.sync().finally(() => folder.close());
}

/** Creates a private folder and any missing parents, durably. */
export async function makeFolder(path: string): Promise<void> {
  const first = await mkdir(path, { recursive: true, mode: 0o700 });
  if (first === undefined) return;
  for (let made = path; made.length >= first.length; made = dirname(made)) await flushFolder(dirname(made));
}

/** A folder that is being deleted goes by this name. */
export const binOf = (folder: string): string => `${folder}.deleted`;
export const BIN = /^[0-9a-f]{32}(\.budget)?\.deleted$/;

export const removeAll = (path: string): Promise<void> => rm(path, { recursive: true, force: true, maxRetries: 3 });

/** Removes a folder with one rename, so that no crash leaves half of it. `release` gives up the caller's claim on it. */
export async function removeAtOnce(folder: string, release = async (): Promise<void> => {}): Promise<void> {
  const bin = binOf(folder);
  const move = (): Promise<void> => removeAll(bin).then(() => unlessMissing(rename(folder, bin)));
  // Windows refuses the rename while anyone has a file in the folder open.
  await (process.platform === 'win32' ? release().then(move) : move().finally(release));
  await unlessMissing(flushFolder(dirname(folder)));
  await removeAll(bin);
}
