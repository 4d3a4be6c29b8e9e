// A run in its owner's hands: its state, and the writing of its entries.
// An entry counts at once, and is durable after the next flush.
import type { StopwiseError } from '../errors.js';
import { type Command, onCommand, type Verdict } from '../loop/command.js';
import { type Entry, type Fact, FORMAT } from '../loop/entries.js';
import { apply } from '../loop/fold/apply.js';
import { isWorthListing, listingOf, type Owner } from '../loop/standing.js';
import { newState, type State } from '../loop/state.js';
import type { Store } from '../stores/store.js';
import { type Backlog, checkpointEncoder, isWorthSaving } from './checkpoint.js';
import { decode, encode, replay } from './codec.js';
import { entriesOf, type Loaded } from './look.js';
import { storeFailure, stream, type Writer } from './store-calls.js';

interface Opened extends Partial<Omit<Loaded, 'recent'>> {
  store?: Store;
  writer?: Writer;
  /** An earlier owner was asked to stop, and did not record it. */
  stopRequested?: boolean;
}

/** What a run with no store keeps of its past, for `readEntries`. */
const RECALLED = new Set('input rewind steer reply approve start uncut result late swap rewrite end'.split(' '));

/** `own` gives one. With an id alone, it is the journal of a run that has no store. */
export class Journal {
  readonly id: string;
  readonly store: Store | undefined;
  /** It has no `header` if the run is new. */
  state: State;
  /** Called if an append fails. */
  onBroken: (error: Error) => void = () => {};
  readonly #writer: Writer | undefined;
  readonly #backlog: Backlog;
  readonly #decrypted: number;
  /** How many entries the run has, and how many of them the store has confirmed. */
  #length: number;
  #durable: number;
  #queue: string[] = [];
  /** The latest append. Once it has failed, every later one fails with it, unwritten. */
  #written = Promise.resolve();
  #timer: ReturnType<typeof setTimeout> | undefined;
  #waiters: (() => void)[] = [];
  readonly #watchers = new Set<() => void>();
  #sealed = false;
  #stopRequested: boolean;
  #kept: Entry[] | undefined;
  /** The state holds a change, or part of one, that no entry will record. */
  #diverged = false;
  #released: Promise<StopwiseError[]> | undefined;

  constructor(id: string, opened: Opened = {}) {
    const { state = newState(), length = 0, backlog = { entries: 0, chars: 0 } } = opened;
    this.id = id;
    this.store = opened.store;
    this.state = state;
    this.#length = length;
    this.#durable = length;
    this.#backlog = { ...backlog };
    this.#decrypted = opened.store?.keyring ? backlog.entries : 0;
    this.#writer = opened.writer;
    this.#stopRequested = opened.stopRequested ?? false;
  }

  get stored(): boolean {
    return this.#writer !== undefined;
  }

  get sealed(): boolean {
    return this.#sealed;
  }

  get length(): number {
    return this.#length;
  }

  /** How the run would stand if this owner let go now. */
  get owner(): Owner {
    return { held: false, stopRequested: this.#stopRequested };
  }

  /** What a command would mean for the run as it stands. Nothing is recorded. */
  verdictOn(command: Command): Verdict {
    return onCommand(this.state, command);
  }

  /** Adds facts to the root thread, and resolves once they are durable. A task's own go through its `Recorder`. */
  record(...facts: Fact[]): Promise<void> {
    for (const fact of facts) this.add({ ...fact, at: Date.now() });
    return this.flush();
  }

  add(entry: Entry): void {
    // A store forgets a request to stop once a later owner adds an entry, so the stop moves into the journal first.
    if (this.#stopRequested) {
      this.#stopRequested = false;
      if (!['open', 'input', 'stop'].includes(entry.type)) this.add({ type: 'stop', at: entry.at });
    }
    // An earlier release refuses a run from this entry on, so it cannot misread what follows.
    if (this.state.format < FORMAT && entry.type !== 'upgrade')
      this.add({ type: 'upgrade', format: FORMAT, at: entry.at });
    try {
      apply(this.state, entry);
      if (this.#writer && !this.#sealed) this.#enqueue(encode(entry));
    } catch (error) {
      this.#diverged = true;
      throw error;
    }
    if (RECALLED.has(entry.type)) this.#kept?.push(entry);
    this.wake();
    for (const watcher of this.#watchers) watcher();
  }

  #enqueue(line: string): void {
    this.#queue.push(line);
    this.#length++;
    this.#backlog.entries++;
    this.#backlog.chars += line.length;
    // Most entries share a write with a flush that is about to come. This catches the rest.
    this.#timer ??= setTimeout(() => this.flush(), 0);
  }

  flush(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#queue.length === 0) return this.#written;
    this.#written = this.#written.then(() => this.#append(this.#queue.splice(0)));
    this.#written.catch((error) => this.onBroken(error));
    return this.#written;
  }

  /** Every entry so far. The state holds only the context, so this is where to look for the past. */
  async entries(): Promise<Entry[]> {
    await this.flush();
    return this.store ? entriesOf(this.store, this.id) : (this.#kept ?? []);
  }

  /** As `entries`, but one at a time, so that a journal of any size fits in memory. */
  async *readEntries(): AsyncGenerator<Entry> {
    if (!this.store) return yield* this.#kept ?? [];
    await this.flush();
    let index = 0;
    for await (const line of stream(this.store, this.id)) yield* decode(this.id, [line], index++);
  }

  /** For a run with no store, whose entries will be asked for. */
  keepInMemory(): void {
    if (!this.store) this.#kept ??= [];
  }

  /** Replays the run, so that its state has the conversation from before `inputId`, which is about to be replaced. */
  async bookmark(inputId: string): Promise<void> {
    this.state = replay(this.id, newState(), await this.entries(), { replaces: inputId });
  }

  /** Calls `listener` once, when `stopRun` asks this owner to stop. */
  onStop(listener: () => void): void {
    this.store?.onStop?.(this.id, listener);
  }

  /** Nothing that is added from now on is stored. To the next process, this one has crashed here. */
  seal(): void {
    this.#sealed = true;
  }

  /** Calls `watcher` after each entry, until the function returned is called. */
  watch(watcher: () => void): () => void {
    this.#watchers.add(watcher);
    return () => this.#watchers.delete(watcher);
  }

  /** Resolves at the next entry, or the next `wake`. */
  changed(): Promise<void> {
    return new Promise((resolve) => this.#waiters.push(resolve));
  }

  wake(): void {
    if (this.#waiters.length > 0) for (const resolve of this.#waiters.splice(0)) resolve();
  }

  /**
   * Gives the run up, and is safe to repeat. It never rejects: it resolves to the failures that lost nothing, for the
   * caller to report. To hear of a failure that did lose something, `flush` first.
   */
  release(): Promise<StopwiseError[]> {
    this.#released ??= this.#release();
    return this.#released;
  }

  async #release(): Promise<StopwiseError[]> {
    const failures: StopwiseError[] = [];
    const writer = this.#writer;
    if (!writer) return failures;
    const note = (error: unknown): void => void failures.push(storeFailure(error));
    await Promise.allSettled([this.flush()]);
    if (writer.saveCheckpoint && isWorthSaving(this.#backlog, this.#decrypted))
      await this.#checkpoint(writer).catch(note);
    await writer.close().catch(note);
    return failures;
  }

  async #checkpoint(writer: Writer): Promise<void> {
    const encodeCheckpoint = await checkpointEncoder(this.id);
    // The state must be exactly what the stored entries add up to.
    if (this.#sealed || this.#diverged || this.#durable !== this.#length) return;
    await writer.saveCheckpoint?.(encodeCheckpoint({ state: this.state, length: this.#length }));
  }

  async #append(lines: string[]): Promise<void> {
    if (lines.length === 0) return;
    // Once sealed, the state has moved on from these lines, and so cannot describe them.
    const listing = !this.#sealed && isWorthListing(this.state) ? listingOf(this.state) : undefined;
    await this.#writer?.append(lines, listing);
    this.#durable += lines.length;
  }
}
