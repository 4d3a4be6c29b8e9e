/**
 * Ownership of a run's folder. It rests on three rules:
 *
 * 1. The owner is whoever created the newest segment. A hard link creates it, so only one contender can.
 * 2. A new owner creates its segment, then reads its predecessor's. A writer writes, then looks for a successor.
 *    So either the successor sees the write, or the writer sees the successor and does not act on it.
 * 3. The segment that replaced an owner is never removed, except with the whole folder.
 */
import { randomBytes } from 'node:crypto';
import { type FileHandle, link, mkdir, open, rm, rmdir, stat, unlink } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { codeOf } from '../failures.js';
import { type Latest, segmentPath } from './folder.js';
import { makeFolder, unlessMissing, writeAll } from './io.js';
import { describeOwner, startHeartbeat } from './owner.js';
import { encodeHeader, RELEASE } from './segment.js';
import type { OwnerName } from './stops.js';

export interface Claim {
  readonly owner: OwnerName;
  readonly file: FileHandle;
  /** The size of the segment so far. */
  readonly headerBytes: number;
  /** False once the run has been taken over or deleted. */
  isCurrent(): Promise<boolean>;
  /** Gives the run up. A segment with no entries is removed where the rules allow. */
  release(options: { empty: boolean }): Promise<void>;
}

const ATTEMPTS = 100;

/**
 * Creates the run's next segment. `findPrevious` finds the latest one, and throws if it must not be followed.
 * It is called again whenever another process gets in first.
 */
export async function claimFolder<Seen extends Latest>(
  folder: string,
  id: string,
  findPrevious: () => Promise<Seen>,
): Promise<{ claim: Claim; seen: Seen }> {
  await makeFolder(dirname(folder));
  for (let attempt = 1; ; attempt++) {
    try {
      return await tryClaim(folder, id, findPrevious);
    } catch (error) {
      await removeIfEmpty(folder);
      const overtaken = codeOf(error) === 'EEXIST' || codeOf(error) === 'ENOENT';
      if (!overtaken || attempt === ATTEMPTS) throw error;
    }
  }
}

async function tryClaim<Seen extends Latest>(folder: string, id: string, findPrevious: () => Promise<Seen>) {
  const token = randomBytes(6).toString('hex');
  const draft = join(folder, `${token}.tmp`);
  await mkdir(folder, { recursive: true, mode: 0o700 });
  // The draft is made before the folder is read. If the run is then deleted, the draft goes with it and the link
  // fails, so a segment never follows a journal that is gone.
  const file = await open(draft, 'wx', 0o600);
  try {
    const seen = await findPrevious();
    const header = encodeHeader({ id, token, ...(await describeOwner(file)) });
    await writeAll(file, header, 0);
    // Flushed before it has its name, so that not even a power cut leaves a segment without a header.
    await file.datasync();
    const identity = await file.stat({ bigint: true });
    await link(draft, segmentPath(folder, seen.segment + 1));
    await removeDrafts(folder, seen.others);
    const owner = { segment: seen.segment + 1, token };
    const claim = { owner, file, headerBytes: header.length, ...controlsOf(folder, seen, file, identity.ino) };
    return { claim, seen };
  } catch (error) {
    await file.close();
    await rm(draft, { force: true });
    throw error;
  }
}

function controlsOf(
  folder: string,
  previous: Latest,
  file: FileHandle,
  inode: bigint,
): Pick<Claim, 'isCurrent' | 'release'> {
  // The functions below outlive the opening, so they must not refer to `previous`, which may hold the whole journal.
  const { segment, state } = previous;
  const path = segmentPath(folder, segment + 1);
  const successor = segmentPath(folder, segment + 2);
  const stopHeartbeat = startHeartbeat(file);

  // A successor that deletes the run removes both files at once. Looking for the successor first means that such a
  // delete is still noticed by the second check.
  const isCurrent = async (): Promise<boolean> =>
    !(await unlessMissing(stat(successor))) && (await unlessMissing(stat(path, { bigint: true })))?.ino === inode;

  async function release({ empty }: { empty: boolean }): Promise<void> {
    stopHeartbeat();
    const withdraw = empty && state === 'closed';
    try {
      if (withdraw && (await isCurrent())) await unlessMissing(unlink(path));
      else await file.write(RELEASE.text, RELEASE.position);
    } finally {
      await file.close();
    }
    if (withdraw) await removeIfEmpty(folder);
  }

  return { isCurrent, release };
}

/** Removes this owner's draft and any that a crash left. A live contender whose draft is removed tries again. */
async function removeDrafts(folder: string, names: readonly string[]): Promise<void> {
  const drafts = names.filter((name) => name.endsWith('.tmp'));
  await Promise.all(drafts.map((name) => unlessMissing(unlink(join(folder, name)))));
}

// This usually fails, and harmlessly, because the folder has a run or another contender's draft in it.
function removeIfEmpty(folder: string): Promise<void> {
  return rmdir(folder).catch(() => {});
}
