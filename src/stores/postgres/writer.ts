import { StopwiseError } from '../../errors.js';
import { quote, runLost } from '../failures.js';
import { toLine } from '../line.js';
import type { Writing } from '../opened.js';
import { serialQueue } from '../serial-queue.js';
import type { Listing } from '../store.js';
import type { Lease } from './leases.js';
import { columnsOf, tagsOf } from './listings.js';
import type { Query } from './query.js';
import { checkpointDigest } from './reader.js';
import { APPEND, SAVE_CHECKPOINT } from './sql.js';

/** `lastLine` is the run's last entry as it is stored. */
export function writing(query: Query, lease: Lease, lastLine: string | undefined): Writing {
  const { id, run, owner } = lease;
  const queue = serialQueue();
  let length = lease.length;
  let closed = false;
  // An append that failed may have been stored all the same. The statement would take different entries at the same
  // position for a repeat and drop them, so only the same entries may be sent next.
  let inDoubt: string[] | undefined;
  // Metadata seldom changes, and its tags are costly to make and to index, so it is sent only when it has.
  let sentMetadata: string | undefined;

  async function send(lines: string[], listing: Listing | undefined): Promise<{ stop: boolean | null }[]> {
    const values = [run, owner, lease.ms, length, lines];
    if (!listing) return query(APPEND.unlisted, values);
    const { status, updated_at, usage, agent, waits, due_at, details, metadata } = columnsOf(listing);
    const changes = metadata && metadata !== sentMetadata ? [metadata, tagsOf(listing.metadata)] : [null, null];
    const columns = [status, updated_at, usage, agent, waits, due_at, details, ...changes];
    const rows = await query<{ stop: boolean }>(APPEND.listed, [...values, ...columns]);
    sentMetadata = metadata ?? undefined;
    return rows;
  }

  return {
    append: (entries, listing) =>
      queue(async () => {
        if (closed) throw runLost(id);
        const lines = entries.map(toLine);
        if (inDoubt && inDoubt.join('\n') !== lines.join('\n')) {
          const message = `An earlier append to run ${quote(id)} failed, and may have been stored. Resume the run.`;
          throw new StopwiseError('store_failed', message);
        }
        inDoubt = lines;
        const [fenced] = await send(lines, listing);
        inDoubt = undefined;
        if (!fenced) throw runLost(id);
        length += lines.length;
        lastLine = lines.at(-1) ?? lastLine;
        if (fenced.stop) lease.stop.raise();
      }),
    saveCheckpoint: (text) =>
      queue(async () => {
        if (closed || lastLine === undefined) return;
        const checkpoint = toLine(text);
        const digest = checkpointDigest({ run, length }, lastLine, checkpoint);
        // A checkpoint only saves time, so it is not worth a retry.
        await query(SAVE_CHECKPOINT, [run, owner, length, digest, checkpoint], 0);
      }),
    close: () =>
      queue(async () => {
        if (closed) return;
        closed = true;
        await lease.release();
      }),
  };
}
