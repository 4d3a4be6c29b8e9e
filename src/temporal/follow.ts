import { setTimeout as sleep } from 'node:timers/promises';
import type { StoredEvent } from '../events.js';
import { notFound } from '../journal/codec.js';
import { Follower, POLL_MS } from '../journal/follow.js';
import type { Store } from '../stores/store.js';

/**
 * `followRun` ends when no process holds the run, which under Temporal also happens before a worker takes it up and
 * while it moves. This goes on through those times, for as long as the run's workflow `isOpen`.
 */
export async function* followWork(
  store: Store,
  id: string,
  isOpen: () => Promise<boolean>,
  signal: AbortSignal | undefined,
): AsyncGenerator<StoredEvent> {
  const follower = new Follower(store, id);
  for (let isLastRead = false; !signal?.aborted; ) {
    const news = await follower.next();
    for (const event of news?.events ?? []) {
      if (signal?.aborted) return;
      yield event;
    }
    if (isLastRead && !news) throw notFound(id);
    if (isLastRead && !news?.held) return;
    // A worker may have done its work between the read and this question, so one more read follows a no.
    isLastRead = !news?.held && !(await isOpen());
    if (!isLastRead) await sleep(POLL_MS);
  }
}
