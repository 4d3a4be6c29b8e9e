import { dirname } from 'node:path';
import { codeOf, runBusy, runLost } from '../failures.js';
import type { Contents, Writing } from '../opened.js';
import { serialQueue } from '../serial-queue.js';
import { STOP_POLL_MS, StopSignal } from '../stop-signal.js';
import type { Listing } from '../store.js';
import { type Claim, claimFolder } from './claim.js';
import { readDerived, saveDerived } from './derived.js';
import { type Latest, type Mark, readJournal, segmentPath, survey } from './folder.js';
import { flushFile, flushFolder, onDisk, removeAtOnce, writeAll } from './io.js';
import { encodeRecords, type Seal } from './segment.js';
import { hasStop, type OwnerName, removeStops, stopsIn } from './stops.js';

export async function openFolder(
  folder: string,
  id: string,
  fromCheckpoint: boolean,
): Promise<{ contents: Contents; segment: SegmentWriter }> {
  const checkpoint = fromCheckpoint ? await readDerived(folder, 'checkpoint') : undefined;
  const after = checkpoint?.mark;
  const check = ({ state }: Latest): void => {
    if (state === 'held') throw runBusy(id);
  };
  // Read before the claim, so that a damaged run is left as it is.
  const { claim, seen } = await claimFolder(folder, id, () => survey(folder, { after, check }));
  try {
    // An owner that only seemed dead may have written more before the claim shut it out.
    const journal = seen.state === 'closed' ? seen.journal : await readJournal(folder, seen.segment, after);
    const { entries, end, partial } = journal;
    // A killed owner may not have flushed its last write. The seal will count those bytes, so they are flushed first.
    await (end ? flushFile(segmentPath(folder, end.segment)) : flushFolder(dirname(folder)));
    await flushFolder(folder);
    const segment = new SegmentWriter(folder, id, claim, end, stopsIn(seen.others));
    await segment.seal();
    return { contents: { entries, checkpoint: partial ? checkpoint?.text : undefined }, segment };
  } catch (error) {
    await claim.release({ empty: true }).catch(() => {});
    throw codeOf(error) === 'run_lost' ? runBusy(id) : error;
  }
}

/** Writes the segment of one owner. */
export class SegmentWriter implements Writing {
  readonly #folder: string;
  readonly #id: string;
  readonly #claim: Claim;
  /** Earlier owners that were asked to stop. This owner's first entry outdates those requests. */
  readonly #earlierStops: OwnerName[];
  readonly #queue = serialQueue();
  readonly #stop = new StopSignal();
  #stopTimer: ReturnType<typeof setInterval> | undefined;
  /** The size of the segment, and the end of the journal. They differ until this owner has added an entry. */
  #size: number;
  #end: Mark | undefined;
  #listing: Listing | undefined;
  #empty = true;
  #closed = false;
  #failure: unknown;

  constructor(folder: string, id: string, claim: Claim, end: Mark | undefined, earlierStops: OwnerName[]) {
    this.#folder = folder;
    this.#id = id;
    this.#claim = claim;
    this.#earlierStops = earlierStops;
    this.#size = claim.headerBytes;
    this.#end = end;
  }

  seal(): Promise<void> {
    const seal: Seal = this.#end ? { segment: this.#end.segment, bytes: this.#end.bytes } : null;
    return this.#write([JSON.stringify(seal)]);
  }

  append(entries: readonly string[], listing?: Listing): Promise<void> {
    return this.#queue(async () => {
      if (this.#closed) throw runLost(this.#id);
      // After a failed write or flush nobody knows what the file ends with. The next owner finds out, and seals it.
      if (this.#failure) throw this.#failure;
      if (entries.length > 0) this.#empty = false;
      try {
        await onDisk(this.#folder, () => this.#write(entries).then(() => this.#lookForStop()));
      } catch (error) {
        this.#failure = error;
        throw error;
      }
      if (entries.length === 0) return;
      this.#end = { ...this.#claim.owner, bytes: this.#size };
      this.#listing = listing;
      await removeStops(this.#folder, this.#earlierStops.splice(0));
    });
  }

  saveCheckpoint(text: string): Promise<void> {
    return this.#queue(async () => {
      if (!this.#closed) await onDisk(this.#folder, () => this.#save('checkpoint', text));
    });
  }

  close(): Promise<void> {
    return this.#queue(async () => {
      if (this.#closed) return;
      // A listing that cannot be saved is rebuilt from the journal when it is next needed.
      if (this.#listing)
        await this.#save('listing', JSON.stringify({ id: this.#id, ...this.#listing })).catch(() => {});
      await onDisk(this.#folder, () => this.#release());
    });
  }

  delete(): Promise<void> {
    return this.#queue(async () => {
      if (this.#closed || !(await this.#claim.isCurrent())) throw runLost(this.#id);
      await removeAtOnce(this.#folder, () => this.#release());
    });
  }

  #release(): Promise<void> {
    this.#closed = true;
    clearInterval(this.#stopTimer);
    return this.#claim.release({ empty: this.#empty });
  }

  onStop(listener: () => void): void {
    this.#stop.listen(listener);
    // If the disk fails here, the next append fails too, and reports it.
    this.#stopTimer ??= setInterval(() => this.#lookForStop().catch(() => {}), STOP_POLL_MS).unref();
  }

  async #lookForStop(): Promise<void> {
    if (this.#stop.awaited && (await hasStop(this.#folder, this.#claim.owner))) this.#stop.raise();
  }

  /** Adds records with one write and one flush. */
  async #write(records: readonly string[]): Promise<void> {
    const bytes = encodeRecords(records, this.#size);
    await writeAll(this.#claim.file, bytes, this.#size);
    await this.#claim.file.datasync();
    this.#size += bytes.length;
    if (!(await this.#claim.isCurrent())) throw runLost(this.#id);
  }

  async #save(name: 'checkpoint' | 'listing', text: string): Promise<void> {
    if (this.#end && !this.#failure) await saveDerived(this.#folder, name, this.#end, text);
  }
}
