// Owning a run in its store. A store that hangs must not keep a stopped run from returning.
import type { RunWriter } from '../stores/store.js';
import { Scope } from '../util/scope.js';
import { storeFailure } from './journal.js';

const STORE_GRACE_MS = 10_000;

export class Ownership {
  readonly #scope: Scope;
  #opening: Promise<RunWriter> | undefined;
  #writing: Promise<void> | undefined;
  #giveUpAt: number | undefined;

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  /** Takes the run through `open`. */
  take(open: () => Promise<RunWriter>): Promise<RunWriter> {
    this.#opening = open().catch((error) => Promise.reject(storeFailure(error)));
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
