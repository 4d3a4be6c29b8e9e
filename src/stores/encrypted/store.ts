import { invalidOption } from '../../errors.js';
import { isObject } from '../../util/json.js';
import { anything, check } from '../../util/rules.js';
import { type Contents, type Writing, writerOf } from '../opened.js';
import { isSealedEntry } from '../sealed.js';
import { serialQueue } from '../serial-queue.js';
import type { FoundRun, OpenOptions, ReadOptions, ReadResult, RunFilter, RunWriter, Store } from '../store.js';
import { hashedBudgets } from './budgets.js';
import { type Place, SealedJournal } from './journal.js';
import { type Keyring, keyringOf } from './keyring.js';
import { SealedListings } from './listings.js';

export interface EncryptedOptions {
  /** Each is 32 bytes in base64. The first encrypts, and any decrypts. */
  keys: readonly string[];
}

/** How many listings are unsealed side by side. */
const AT_ONCE = 100;

/**
 * The same store, holding only ciphertext for entries, checkpoints, metadata, agents' names and errors. Ids, times,
 * statuses and usage stay readable. A run that was stored in the clear opens through it, and goes on encrypted.
 */
export function encrypted(store: Store, options: EncryptedOptions): Store {
  if (typeof store?.open !== 'function')
    throw invalidOption("encrypted() takes a store first, such as encrypted(fileStore('.stopwise'), { keys }).");
  // Anything else here is likely a key, so the message does not quote it.
  if (!isObject(options)) throw invalidOption('encrypted() takes its keys as { keys: [key] }.');
  check(options, { keys: anything }, 'encrypted()');
  return sealing(store, keyringOf(options.keys));
}

export const isEncrypted = (store: Store): boolean => store.keyring !== undefined;

/** `other` under the keys of `source`, so that a copy of a run is as safe as the run. */
export const sealedLike = (source: Store, other: Store): Store =>
  source.keyring && !other.keyring ? sealing(other, source.keyring) : other;

function sealing(store: Store, keyring: Keyring): Store {
  const listings = new SealedListings(keyring);
  const linesOf = async (id: string): Promise<string[]> => (await store.read(id))?.entries ?? [];

  async function unseal(
    id: string,
    journal: SealedJournal,
    stored: Pick<RunWriter, keyof Contents>,
  ): Promise<Contents> {
    if (stored.checkpoint === undefined) return { entries: await journal.readAll(stored.entries) };
    const checkpoint = await journal.readCheckpoint(stored.checkpoint);
    if (checkpoint === undefined) return { entries: await journal.readAll(await linesOf(id)) };
    return { checkpoint, entries: await journal.readNext(stored.entries) };
  }

  async function open(id: string, options?: OpenOptions): Promise<RunWriter> {
    const writer = await store.open(id, options);
    const journal = new SealedJournal(keyring, id);
    const contents = await unseal(id, journal, writer).catch(async (error) => {
      // The first failure is the one to report, and ownership lapses by itself.
      await Promise.allSettled([writer.close()]);
      throw error;
    });
    writer.forget?.();
    const writing = sealingWriter(writer, journal, listings.sealerFor(id));
    return writerOf(contents, writing, writer.saveCheckpoint && options);
  }

  async function read(id: string, options: ReadOptions = {}): Promise<ReadResult | undefined> {
    const [after, place]: [string?, Place?] = options.after ? JSON.parse(options.after) : [options.after];
    const stored = await store.read(id, { ...options, after });
    if (!stored) return undefined;
    const { entries: lines, checkpoint: _sealed, cursor, ...ownership } = stored;
    const journal = new SealedJournal(keyring, id, place);
    if (cursor === undefined) return { ...ownership, ...(await unseal(id, journal, stored)) };

    const isTail = !place && lines.length >= (options.last ?? Infinity);
    let entries: string[];
    if (place?.origin || (place && lines.length === 0) || (isTail && journal.moveTo(lines[0] ?? ''))) {
      entries = await journal.readNext(lines);
    } else if (!place && !isTail) {
      entries = await journal.readAll(lines);
    } else {
      // Entries in the clear can be checked only all together.
      const whole = await read(id, { after: '' });
      return whole && { ...whole, entries: whole.entries.slice(place?.length) };
    }
    return { ...ownership, entries, cursor: JSON.stringify([cursor, journal.place]) };
  }

  async function* stream(id: string, lines: AsyncIterable<string>): AsyncGenerator<string> {
    const journal = new SealedJournal(keyring, id);
    const start: string[] = [];
    for await (const line of lines) {
      if (journal.place.origin) yield* await journal.readNext([line]);
      else if (start.push(line) && isSealedEntry(line)) yield* await journal.readAll(start.splice(0));
    }
    yield* start;
  }

  async function* find(filter: RunFilter, rebuild: (id: string) => Promise<FoundRun | undefined>) {
    // The store keeps what this gives. A run that is all in the clear must stay listed for those who have no key.
    async function rebuildSealed(id: string): Promise<FoundRun | undefined> {
      const found = await rebuild(id);
      const latest = found && (await store.read(id, { after: '', last: 1 }))?.entries.at(-1);
      return latest && isSealedEntry(latest) ? listings.sealerFor(id)(found) : found;
    }
    const batch: FoundRun[] = [];
    async function unsealBatch(): Promise<FoundRun[]> {
      const runs = batch.splice(0).map(async (run) => (await listings.unseal(run)) ?? rebuild(run.id));
      return (await Promise.all(runs)).filter((run) => run !== undefined);
    }
    for await (const run of store.find?.(await listings.filterFor(filter), rebuildSealed) ?? [])
      if (batch.push(run) === AT_ONCE) yield* await unsealBatch();
    yield* await unsealBatch();
  }

  const streamLines = store.stream?.bind(store);
  return {
    open,
    read,
    list: () => store.list(),
    delete: (id, options) => store.delete(id, options),
    keyring,
    stream: streamLines && ((id: string) => stream(id, streamLines(id))),
    find: store.find && find,
    requestStop: store.requestStop?.bind(store),
    onStop: store.onStop?.bind(store),
    timeoutMs: store.timeoutMs,
    ...hashedBudgets(store, keyring),
  };
}

function sealingWriter(
  writer: RunWriter,
  journal: SealedJournal,
  sealListing: ReturnType<SealedListings['sealerFor']>,
): Writing {
  const queue = serialQueue();
  return {
    append: (entries, listing) =>
      queue(async () => {
        const sealing = listing && sealListing(listing);
        await Promise.all([sealing, journal.append(entries, async (lines) => writer.append(lines, await sealing))]);
      }),
    saveCheckpoint: (text) =>
      queue(async () => {
        const sealed = await journal.sealCheckpoint(text);
        if (sealed) await writer.saveCheckpoint?.(sealed);
      }),
    close: () => queue(() => writer.close()),
  };
}
