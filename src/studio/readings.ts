// What the studio has read of journals. Open pages ask again every moment, so a journal is read only as it grows.

import { setImmediate } from 'node:timers/promises';
import type { StopwiseError } from '../errors.js';
import type { ListedRun } from '../journal/list.js';
import { isUnreadable } from '../stores/failures.js';
import type { Store } from '../stores/store.js';
import { type Gist, readGist } from '../view/select.js';
import { readStory } from '../view/story.js';
import { type Story, sum, threadsOf } from '../view/turns.js';

/** A little more than a page of the inbox, and than several of the list of runs. */
const KEPT = { stories: 40, gists: 500 };

const versionOf = ({ updatedAt, status, waiting, total }: ListedRun): string =>
  `${updatedAt} ${status} ${waiting} ${total.turns}`;

/** Makes `key` the latest of at most `most`. */
function keep<Value>(map: Map<string, Value>, key: string, value: Value, most: number): Value {
  map.delete(key);
  map.set(key, value);
  if (map.size > most) map.delete(map.keys().next().value as string);
  return value;
}

export class Readings {
  readonly #store: Store;
  readonly #stories = new Map<string, Promise<Story | undefined>>();
  readonly #gists = new Map<string, { version: string; gist: Partial<Gist> }>();
  readonly #misses = new Map<string, { version: string; usd: number }>();
  /** The runs whose cache misses a page has asked for, and that are still to be read. */
  #wanted: ListedRun[] = [];
  #isCounting = false;
  /** Resolves once those have been read. */
  counted: Promise<void> = Promise.resolve();

  constructor(store: Store) {
    this.#store = store;
  }

  /** The run as it is now, or `undefined` if there is none. The readings of one run take turns. */
  story(id: string): Promise<Story | undefined> {
    const next = async (): Promise<Story | undefined> => {
      const known = await earlier?.catch(() => undefined);
      return known && (await known.update()) ? known : readStory(this.#store, id);
    };
    const earlier = this.#stories.get(id);
    return keep(this.#stories, id, next(), KEPT.stories);
  }

  async gist(run: ListedRun): Promise<Partial<Gist>> {
    const [known, version] = [this.#gists.get(run.id), versionOf(run)];
    if (known?.version === version) return known.gist;
    try {
      const gist = (await readGist(this.#store, run)) ?? {};
      return keep(this.#gists, run.id, { version, gist }, KEPT.gists).gist;
    } catch (error) {
      if (!isUnreadable(error)) throw error;
      return { error: error as StopwiseError };
    }
  }

  /**
   * What each run's cache misses cost, in dollars. Only journals tell that, so those that have not been read give
   * `undefined`, and are read in the background.
   */
  misses(runs: readonly ListedRun[]): (number | undefined)[] {
    const costs = runs.map((run) => {
      const known = this.#misses.get(run.id);
      // A first turn has nothing to miss.
      return run.total.turns < 2 ? 0 : known?.version === versionOf(run) ? known.usd : undefined;
    });
    this.#wanted = runs.filter((_, i) => costs[i] === undefined).reverse();
    if (!this.#isCounting) this.counted = this.#count();
    return costs;
  }

  close(): void {
    this.#wanted = [];
  }

  async #count(): Promise<void> {
    this.#isCounting = true;
    for (let run = this.#wanted.pop(); run; run = this.#wanted.pop()) {
      // A run that cannot be read stays uncounted, and the page says how many are.
      const story = await readStory(this.#store, run.id).catch(() => undefined);
      const turns = story && threadsOf(story).flatMap((thread) => thread.turns);
      if (turns)
        this.#misses.set(run.id, { version: versionOf(run), usd: sum(turns.map(({ miss }) => miss?.usd ?? 0)) });
      // A store in memory never makes this loop wait, and requests must still be answered.
      await setImmediate();
    }
    this.#isCounting = false;
  }
}
