/** Answers `read` and `find` for one run's folder. */
import { statSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { isUnreadable } from '../failures.js';
import type { FoundRun, ReadOptions, ReadResult } from '../store.js';
import { readDerived, saveDerived } from './derived.js';
import { type Mark, readId, type Survey, segmentPath, survey } from './folder.js';
import { isStopRequested } from './stops.js';

export async function readFolder(folder: string, options: ReadOptions = {}): Promise<ReadResult | undefined> {
  if (options.after !== undefined) return readNew(folder, options.after, options.last);
  const checkpoint = options.fromCheckpoint ? await readDerived(folder, 'checkpoint') : undefined;
  const seen = await survey(folder, { after: checkpoint?.mark });
  const { entries, end, partial } = seen.journal;
  return end && { entries, ...ownershipOf(seen), ...(partial && { checkpoint: checkpoint?.text }) };
}

async function readNew(folder: string, cursor: string, last: number | undefined): Promise<ReadResult | undefined> {
  const after: Mark | undefined = cursor ? JSON.parse(cursor) : undefined;
  const seen = await survey(folder, after ? { after, from: after.segment } : { last });
  const { entries, end, partial } = seen.journal;
  if (!end || (after && !partial)) return undefined;
  return { entries, ...ownershipOf(seen), cursor: JSON.stringify(end) };
}

function ownershipOf({ state, others, journal: { end } }: Survey): Pick<ReadResult, 'held' | 'stopRequested'> {
  return { held: state === 'held', ...(end && isStopRequested(others, end) && { stopRequested: true }) };
}

/** Uses the run's listing if no entry has been added since it was saved. Otherwise it is rebuilt, and saved again. */
export async function findIn(
  folder: string,
  rebuild: (id: string) => Promise<FoundRun | undefined>,
): Promise<FoundRun | undefined> {
  // The reads for a finished run are synchronous, so other work gets its turn between them.
  await nextTurn();
  const saved = await readDerived(folder, 'listing');
  const listing: FoundRun | undefined = saved && JSON.parse(saved.text);
  const after = listing?.total && saved?.mark;
  if (after && isUntouched(folder, after) && !mayBeStopped(listing)) return { ...listing, held: false };

  const seen = await survey(folder, { after }).catch((error) => {
    // One run that cannot be read must not hide the others.
    if (!isUnreadable(error)) throw error;
  });
  if (!seen?.journal.end) return undefined;
  const { entries, end, partial } = seen.journal;
  if (listing && partial && entries.length === 0) return { ...listing, ...ownershipOf(seen) };

  const id = await readId(folder);
  const found = id === undefined ? undefined : await rebuild(id);
  if (!found) return undefined;
  const { held, stopRequested: _, ...kept } = found;
  // An owner saves the listing itself when it closes. A reader that may not write rebuilds it each time.
  if (!held) await saveDerived(folder, 'listing', end, JSON.stringify(kept)).catch(() => {});
  return found;
}

/** The journal ends at the mark, and nobody has opened the run since. */
function isUntouched(folder: string, { segment, bytes }: Mark): boolean {
  const sizeOf = (number: number) => statSync(segmentPath(folder, number), { throwIfNoEntry: false })?.size;
  return sizeOf(segment) === bytes && sizeOf(segment + 1) === undefined;
}

/** Only then does it matter whether the folder has a request to stop. */
const mayBeStopped = ({ status, unattended }: FoundRun): boolean =>
  status === 'unfinished' || status === 'stopping' || unattended === true;
