import { dirname } from 'node:path';
import { codeOf, runBusy, runLost } from './failures.js';
import { type Claim, claimFolder } from './file-claim.js';
import { readJournal, segmentPath, survey } from './file-folder.js';
import { flushFile, flushFolder, guard, writeAll } from './file-io.js';
import { encodeRecords } from './file-segment.js';
import { inTurn } from './in-turn.js';
import type { RunWriter } from './store.js';

export async function openFolder(folder: string, id: string): Promise<RunWriter> {
  // Read before the claim, so that a damaged run is left as it is.
  const { claim, seen } = await claimFolder(folder, id, () =>
    survey(folder, ({ state }) => {
      if (state === 'held') throw runBusy(id);
    }),
  );
  try {
    // An owner that only seemed dead may have written more before the claim shut it out.
    const { entries, seal } = seen.state === 'closed' ? seen.journal : await readJournal(folder, seen.segment);
    // What a seal names must be durable before it is, and a killed owner may not have flushed its last write.
    await (seal ? flushFile(segmentPath(folder, seal.segment)) : flushFolder(dirname(folder)));
    await flushFolder(folder);
    const write = recorder(claim, id);
    await write([JSON.stringify(seal)]);
    return writer(folder, id, claim, entries, write);
  } catch (error) {
    await claim.release({ empty: true }).catch(() => {});
    throw codeOf(error) === 'run_lost' ? runBusy(id) : error;
  }
}

type Write = (records: readonly string[]) => Promise<void>;

/** Adds records to the claimed segment with one write and one flush. */
function recorder(claim: Claim, id: string): Write {
  let position = claim.headerBytes;
  return async (records) => {
    const bytes = encodeRecords(records, position);
    await writeAll(claim.file, bytes, position);
    await claim.file.datasync();
    position += bytes.length;
    if (!(await claim.isCurrent())) throw runLost(id);
  };
}

function writer(folder: string, id: string, claim: Claim, entries: string[], write: Write): RunWriter {
  const queue = inTurn();
  let empty = true;
  let closed = false;
  let failure: unknown;

  return {
    entries,
    append: (added) =>
      queue(async () => {
        if (closed) throw runLost(id);
        // After a failed write or flush nobody knows what the file ends with. The next owner finds out, and seals it.
        if (failure) throw failure;
        if (added.length > 0) empty = false;
        try {
          await guard(folder, () => write(added));
        } catch (error) {
          failure = error;
          throw error;
        }
      }),
    close: () =>
      queue(async () => {
        if (closed) return;
        closed = true;
        await guard(folder, () => claim.release({ empty }));
      }),
  };
}
