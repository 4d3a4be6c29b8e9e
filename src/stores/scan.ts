// Going through many runs without an index.
import type { FoundRun } from './store.js';

/** Enough to overlap waits for a disk or a database, and few enough to hold that many journals in memory. */
const AT_ONCE = 8;

/** Maps the items a few at a time. After a failure it starts no more, and rejects once those under way have ended. */
export async function inParallel<Item, Result>(
  items: readonly Item[],
  map: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  const failures: unknown[] = [];
  const queue = items.entries();
  async function work(): Promise<void> {
    for (const [index, item] of queue) if (failures.length === 0) results[index] = await map(item);
  }
  await Promise.all(Array.from({ length: AT_ONCE }, () => work().catch((error) => failures.push(error))));
  if (failures.length > 0) throw failures[0];
  return results;
}

/** Looks at every id, and returns the runs that were found, latest first. */
export async function scan<Found extends Pick<FoundRun, 'updatedAt'>, Id>(
  ids: Iterable<Id> | AsyncIterable<Id>,
  look: (id: Id) => Promise<Found | undefined>,
): Promise<Found[]> {
  const all: Id[] = [];
  for await (const id of ids) all.push(id);
  return (await inParallel(all, look)).filter((run) => run !== undefined).sort((a, b) => b.updatedAt - a.updatedAt);
}
