import { readdir, stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { invalidOption } from '../../errors.js';
import { digestOf } from '../digest.js';
import { checkId, codeOf, runBusy } from '../failures.js';
import { type Writing, writerOf } from '../opened.js';
import { scan } from '../scan.js';
import type { Store } from '../store.js';
import { readBudget, writeBudget } from './budgets.js';
import { claimFolder } from './claim.js';
import { findLatest, type Latest, listSegments, readId, streamJournal } from './folder.js';
import { BIN, binOf, diskFailure, onDisk, removeAll, removeAtOnce, unlessMissing } from './io.js';
import { findIn, readFolder } from './reader.js';
import { writeStop } from './stops.js';
import { openFolder, type SegmentWriter } from './writer.js';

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
  const folderOf = (id: string): string => join(root, digestOf(checkId(id)));
  const budgetFolderOf = (key: string): string => join(root, `${digestOf(key)}.budget`);
  const owned = new Map<string, SegmentWriter>();

  async function runFolders(): Promise<string[]> {
    const names = (await onDisk(root, () => unlessMissing(readdir(root)))) ?? [];
    // Finishes any delete that a crash interrupted. A reader that may not write leaves that to one that may.
    await Promise.allSettled(names.filter((name) => BIN.test(name)).map((name) => removeAll(join(root, name))));
    return names.filter((name) => FOLDER_NAME.test(name)).map((name) => join(root, name));
  }

  function writing(id: string, segment: SegmentWriter): Writing {
    return {
      append: (entries, listing) => segment.append(entries, listing),
      saveCheckpoint: (text) => segment.saveCheckpoint(text),
      close() {
        if (owned.get(id) === segment) owned.delete(id);
        return segment.close();
      },
    };
  }

  return {
    async open(id, options) {
      const fromCheckpoint = options?.fromCheckpoint ?? false;
      const { contents, segment } = await onDisk(root, () => openFolder(folderOf(id), id, fromCheckpoint));
      owned.set(id, segment);
      return writerOf(contents, writing(id, segment), options);
    },
    read: (id, options) => onDisk(root, () => readFolder(folderOf(id), options)),
    delete: (id, options) =>
      onDisk(root, () => (options?.asOwner && owned.get(id)?.delete()) || deleteFolder(folderOf(id), id)),
    async *stream(id) {
      try {
        yield* streamJournal(folderOf(id));
      } catch (error) {
        throw diskFailure(root, error);
      }
    },
    async *list() {
      for (const folder of await runFolders()) {
        const id = await onDisk(root, () => readId(folder));
        if (id !== undefined) yield id;
      }
    },
    async *find(_filter, rebuild) {
      yield* await scan(await runFolders(), (folder) => onDisk(root, () => findIn(folder, rebuild)));
    },
    requestStop: (id) => onDisk(root, () => requestStop(folderOf(id))),
    onStop: (id, listener) => owned.get(id)?.onStop(listener),
    readBudget: (key) => onDisk(root, () => readBudget(budgetFolderOf(key))),
    writeBudget: (key, record) => onDisk(root, () => writeBudget(budgetFolderOf(key), record)),
    deleteBudget: (key) => onDisk(root, () => removeAtOnce(budgetFolderOf(key))),
  };
}

async function requestStop(folder: string): Promise<boolean> {
  const { state, segment, token } = await findLatest(folder);
  if (state !== 'held' || !token) return false;
  // The folder is gone if its owner has just left without adding an entry.
  return (await unlessMissing(writeStop(folder, { segment, token }).then(() => true))) ?? false;
}

async function deleteFolder(folder: string, id: string): Promise<void> {
  // Finishes a delete that a crash interrupted.
  await removeAll(binOf(folder));
  if (!(await unlessMissing(stat(folder)))) return;

  const look = (): Promise<Latest> => findUnheld(folder, id);
  const owned = await claimFolder(folder, id, look).catch(async (error) => {
    // Deleting must work on a full disk. It is safe without a claim, since no other process has room for one either.
    if (codeOf(error) !== 'ENOSPC' && codeOf(error) !== 'EDQUOT') throw error;
    await look();
  });
  await removeAtOnce(folder, async () => owned?.claim.release({ empty: true }));
}

async function findUnheld(folder: string, id: string): Promise<Latest> {
  const latest = await findLatest(folder).catch(async (error): Promise<Latest> => {
    // A damaged header names no owner, and must not make its run impossible to delete.
    if (codeOf(error) !== 'journal_damaged') throw error;
    const [segment = 0] = await listSegments(folder);
    return { segment, state: 'abandoned', others: [] };
  });
  if (latest.state === 'held') throw runBusy(id);
  return latest;
}
