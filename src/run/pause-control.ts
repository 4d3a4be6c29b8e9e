// Stops a run at the next point where no write is in flight, so that no outcome is left unknown.

import type { Journal } from '../journal/journal.js';
import type { AbortCause } from '../loop/entries.js';
import { hasCallsUnderWay, hasWriteInFlight } from '../loop/views.js';
import type { Scope } from '../util/scope.js';

export class PauseControl {
  /** What a hook threw. The run is going to reject, so nothing more begins, and what is under way finishes. */
  failure: { error: unknown } | undefined;
  /** Why this stopped the run, if it did. */
  cause: AbortCause | undefined;
  readonly #scope: Scope;
  #journal: Journal | undefined;
  #wanted: 'pause' | 'leave' | undefined;
  #why: AbortCause | undefined;
  #pauseAfterCalls = false;

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  /** The run is waiting for its writes in flight, so no other step may begin. */
  get isPausing(): boolean {
    return this.#wanted !== undefined;
  }

  /** `pause` ends the task as `aborted`. `leave` records no ending, so that another process can take the task up. */
  request(how: 'pause' | 'leave', why: AbortCause = 'pause'): void {
    // A person's Stop must be recorded, even by a process that is on its way out.
    if (this.#wanted !== 'pause') this.#wanted = how;
    if (this.#why !== 'abort') this.#why = why;
    this.#stopIfSafe();
  }

  pauseAfterCalls(): void {
    this.#pauseAfterCalls = true;
    this.#stopIfSafe();
  }

  attach(journal: Journal): void {
    this.#journal = journal;
    // The entries of one step are added together, so the state is looked at only after them all.
    journal.watch(() => (this.isPausing || this.#pauseAfterCalls) && queueMicrotask(() => this.#stopIfSafe()));
    this.#stopIfSafe();
  }

  /** Once a pause is wanted, waits for the run to stop, and throws why it did. */
  async hold(scope: Scope): Promise<void> {
    if (this.isPausing) await scope.race(new Promise(() => {}));
  }

  #stopIfSafe(): void {
    const journal = this.#journal;
    if (journal && this.#pauseAfterCalls && !hasCallsUnderWay(journal.state)) this.#wanted ??= 'pause';
    if (!journal || !this.isPausing || hasWriteInFlight(journal.state.root)) return;
    if (this.#wanted === 'leave' && !this.#scope.reason) journal.seal();
    if (!this.#scope.reason) this.cause = journal.state.root.task.course.stopped ? 'stop' : (this.#why ?? 'disconnect');
    this.#scope.stop();
  }
}
