// A run's state, and the writing of its entries. An entry counts at once, and is durable after the next flush.
import { StopwiseError } from '../errors.js';
import { type Entry, FORMAT } from '../loop/entries.js';
import { apply } from '../loop/fold.js';
import { listingOf } from '../loop/standing.js';
import type { State } from '../loop/state.js';
import type { RunWriter } from '../stores/store.js';
import { describe } from '../util/text.js';
import { type Backlog, type Checkpoint, checkpointEncoder, isWorthSaving } from './checkpoint.js';

/** A store of the user's own may throw anything. */
export function storeFailure(cause: unknown): Error {
  if (cause instanceof Error && cause.name === 'StopwiseError') return cause;
  return new StopwiseError('store_failed', `The store failed: ${describe(cause)}. Mend it, then resume the run.`, {
    cause,
  });
}

export class Journal {
  readonly state: State;
  readonly #writer: RunWriter | undefined;
  readonly #onBroken: (error: Error) => void;
  readonly #backlog: Backlog;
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
  #kept: string[] | undefined;

  constructor(
    loaded: Checkpoint & { backlog: Backlog },
    writer: RunWriter | undefined,
    onBroken: (error: Error) => void,
  ) {
    this.state = loaded.state;
    this.#length = loaded.length;
    this.#durable = loaded.length;
    this.#backlog = { ...loaded.backlog };
    this.#writer = writer;
    this.#onBroken = onBroken;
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

  add(entry: Entry): void {
    // An earlier release refuses a run from this entry on, so it cannot misread what follows.
    if (this.state.format < FORMAT && entry.type !== 'upgrade')
      this.add({ type: 'upgrade', format: FORMAT, at: entry.at });
    apply(this.state, entry);
    this.wake();
    for (const watcher of this.#watchers) watcher();
    this.#kept?.push(JSON.stringify(entry));
    if (!this.#writer || this.#sealed) return;
    const line = JSON.stringify(entry);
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
    this.#written.catch(this.#onBroken);
    return this.#written;
  }

  /** The last flush of the run `id`. It also saves a checkpoint, if the next task would have much to replay. */
  async finish(id: string): Promise<void> {
    await this.flush();
    if (!this.#writer?.saveCheckpoint || !isWorthSaving(this.#backlog)) return;
    try {
      const encode = await checkpointEncoder(id);
      // The state must be exactly what the stored entries add up to.
      if (this.#sealed || this.#durable !== this.#length) return;
      await this.#writer.saveCheckpoint(encode({ state: this.state, length: this.#length }));
    } catch {
      // A checkpoint only saves time, so a run never fails for the lack of one.
    }
  }

  /** For a run with no store that must be read back. The list returned gains each entry that is added from now on. */
  keepInMemory(): readonly string[] {
    this.#kept ??= [];
    return this.#kept;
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

  async #append(lines: string[]): Promise<void> {
    try {
      if (lines.length === 0) return;
      // Once sealed, the state has moved on from these lines, and so cannot describe them.
      await this.#writer?.append(lines, this.#sealed ? undefined : listingOf(this.state));
      this.#durable += lines.length;
    } catch (error) {
      throw storeFailure(error);
    }
  }
}
