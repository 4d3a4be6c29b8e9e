import { createHash } from 'node:crypto';
import { readdir, rename, rm, stat } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { invalidOption } from '../errors.js';
import { checkId, codeOf, runBusy } from './failures.js';
import { claimFolder } from './file-claim.js';
import { findLatest, type Latest, listSegments, readFolder, readId } from './file-folder.js';
import { flushFolder, guard, unlessMissing } from './file-io.js';
import { openFolder } from './file-writer.js';
import { toLine } from './line.js';
import type { Store } from './store.js';

const FOLDER_NAME = /^[0-9a-f]{32}$/;

/**
 * Keeps runs in files under `dir`, which is created when first needed. Any number of processes may share it.
 * A run is owned until its writer closes or its process dies. An owner that cannot be seen, such as one in another
 * container, is taken for dead after 10 seconds without a heartbeat.
 */
export function fileStore(dir: string): Store {
  if (typeof dir !== 'string' || dir === '') {
    throw invalidOption("fileStore needs the path of a folder, such as fileStore('.stopwise').");
  }
  const root = resolve(dir);
  // A digest has no separator, case or length for a file system to interpret.
  const folderOf = (id: string): string =>
    join(
      root,
      createHash('sha256')
        .update(toLine(checkId(id)))
        .digest('hex')
        .slice(0, 32),
    );

  return {
    open: (id) => guard(root, () => openFolder(folderOf(id), id)),
    read: (id) => guard(root, () => readFolder(folderOf(id))),
    delete: (id) => guard(root, () => deleteFolder(folderOf(id), id)),
    async *list() {
      const names = (await guard(root, () => unlessMissing(readdir(root)))) ?? [];
      for (const name of names.filter((name) => FOLDER_NAME.test(name))) {
        const id = await guard(root, () => readId(join(root, name)));
        if (id !== undefined) yield id;
      }
    },
  };
}

async function deleteFolder(folder: string, id: string): Promise<void> {
  const bin = `${folder}.deleted`;
  const emptyBin = (): Promise<void> => rm(bin, { recursive: true, force: true, maxRetries: 3 });
  // Finishes a delete that a crash interrupted.
  await emptyBin();
  if (!(await unlessMissing(stat(folder)))) return;

  const look = (): Promise<Latest> => findUnheld(folder, id);
  const owned = await claimFolder(folder, id, look).catch(async (error) => {
    // Deleting is how a full disk gets room. While it has none for this claim, it has none for a rival's.
    if (codeOf(error) !== 'ENOSPC' && codeOf(error) !== 'EDQUOT') throw error;
    await look();
  });
  // Another delete may have filled the bin before this claim. None can while it is held.
  const move = (): Promise<void> => emptyBin().then(() => unlessMissing(rename(folder, bin)));
  const release = async (): Promise<void> => owned?.claim.release({ empty: true });
  // One rename, so that no crash leaves half a run. Windows refuses it while anyone has a file in the folder open.
  await (process.platform === 'win32' ? release().then(move) : move().finally(release));
  await flushFolder(dirname(folder));
  await emptyBin();
}

async function findUnheld(folder: string, id: string): Promise<Latest> {
  const latest = await findLatest(folder).catch(async (error): Promise<Latest> => {
    // A damaged header names no owner, and must not make its run impossible to delete.
    if (codeOf(error) !== 'journal_damaged') throw error;
    const [segment = 0] = await listSegments(folder);
    return { segment, state: 'abandoned' };
  });
  if (latest.state === 'held') throw runBusy(id);
  return latest;
}
