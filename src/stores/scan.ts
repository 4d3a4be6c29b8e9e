// Finding runs without an index.
import type { FoundRun } from './store.js';

/** Enough to overlap waits for a disk or a database, and few enough to hold that many journals in memory. */
const AT_ONCE = 8;

/** Looks at every id, a few at a time, and returns the runs that were found, latest first. */
export async function scan<Found extends Pick<FoundRun, 'updatedAt'>, Id>(
  ids: Iterable<Id> | AsyncIterable<Id>,
  look: (id: Id) => Promise<Found | undefined>,
): Promise<Found[]> {
  const all: Id[] = [];
  for await (const id of ids) all.push(id);
  const found: (Found | undefined)[] = [];
  const queue = all.entries();
  async function work(): Promise<void> {
    for (const [index, id] of queue) found[index] = await look(id);
  }
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  return found.filter((run) => run !== undefined).sort((a, b) => b.updatedAt - a.updatedAt);
}
