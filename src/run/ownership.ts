// Owning a run in its store. A store that hangs must not keep a stopped run from returning.
import type { RunWriter } from '../stores/store.js';
import { Scope } from '../util/scope.js';
import { storeFailure } from './journal.js';
import { STARTING } from './peek.js';

const STORE_GRACE_MS = 10_000;

/** The runs that this process is opening, by id. Several store objects can stand for one store, so they are no part of the key. */
const openings = new Map<string, Promise<unknown>>();

/**
 * A task that was started a moment ago does not hold its run yet, and the store still shows how the task before it ended.
 * Whoever would stop or follow the new task waits here first.
 */
export async function untilOpened(id: string, parent?: Scope): Promise<void> {
  const opening = openings.get(id);
  if (!opening) return;
  const scope = new Scope(parent).expireIn(STARTING.ms);
  await scope.race(opening).catch(() => undefined);
  scope.close();
}

export class Ownership {
  readonly #scope: Scope;
  #opening: Promise<RunWriter> | undefined;
  #writing: Promise<void> | undefined;
  #giveUpAt: number | undefined;

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  /** Takes the run through `open`. */
  take(id: string, open: () => Promise<RunWriter>): Promise<RunWriter> {
    this.#opening = open().catch((error) => Promise.reject(storeFailure(error)));
    const settled: Promise<unknown> = Promise.allSettled([this.#opening]).then(
      () => openings.get(id) === settled && openings.delete(id),
    );
    openings.set(id, settled);
    return this.patiently(this.#opening);
  }

  /** Waits for the run's last write. */
  async finish(writing: Promise<void>): Promise<void> {
    this.#writing = writing;
    if (this.#opening) await this.patiently(writing);
  }

  async release(): Promise<void> {
    const opening = this.#opening;
    if (!opening) return;
    const closing = Promise.allSettled([this.#writing]).then(async () => (await opening).close());
    // A failure to close loses nothing, and ownership lapses by itself.
    await this.patiently(closing).catch(() => undefined);
  }

  /** Waits for the store; but once the run has been stopped, for no more than a moment longer. */
  async patiently<T>(work: Promise<T>): Promise<T> {
    await this.#scope.race(work).catch(() => undefined);
    if (!this.#scope.reason) return work;
    this.#giveUpAt ??= Date.now() + STORE_GRACE_MS;
    const grace = new Scope().expireIn(this.#giveUpAt - Date.now());
    try {
      return await grace.race(work);
    } catch (error) {
      throw error === grace.reason
        ? storeFailure(`it did not answer within ${STORE_GRACE_MS} ms of the run being stopped`)
        : error;
    } finally {
      grace.close();
    }
  }
}
