// Reads the end of a journal, and then what it gains, without owning the run.
import type { Entry } from '../loop/entries.js';
import type { Owner } from '../loop/standing.js';
import type { ReadResult, Store } from '../stores/store.js';
import { decode } from './codec.js';
import { read } from './store-calls.js';

export interface Tail {
  entries: Entry[];
  owner: Owner;
}

export class TailReader {
  readonly #store: Store;
  readonly #id: string;
  #cursor: string | undefined;
  /** How many entries the store has given. One that has no cursors gives them all again each time. */
  #given = 0;

  constructor(store: Store, id: string) {
    this.#store = store;
    this.#id = id;
  }

  /** The latest `count` entries, or all of them. It gives `undefined` if the store has no such run. */
  async last(count = Infinity): Promise<Tail | undefined> {
    // To ask for one more shows whether these are all there are.
    const stored = await read(this.#store, this.#id, { after: '', ...(count < Infinity && { last: count + 1 }) });
    if (!stored) return undefined;
    const { length } = stored.entries;
    this.#given = length;
    return this.#tailOf(stored, stored.entries.slice(-count), Math.max(0, length - count));
  }

  /** The entries that have come since the last read. It gives `undefined` once the run has been deleted. */
  async next(): Promise<Tail | undefined> {
    const stored = await read(this.#store, this.#id, { after: this.#cursor ?? '' });
    if (!stored) return undefined;
    const skipped = this.#given;
    const lines = this.#cursor === undefined ? stored.entries.slice(skipped) : stored.entries;
    this.#given += lines.length;
    return this.#tailOf(stored, lines, skipped);
  }

  #tailOf({ cursor, held, stopRequested }: ReadResult, lines: string[], skipped: number): Tail {
    this.#cursor = cursor;
    return { entries: decode(this.#id, lines, skipped), owner: { held, stopRequested } };
  }
}
