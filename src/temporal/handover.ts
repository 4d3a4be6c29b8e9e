// Gives a run up without ending its task, so that another worker can resume it. The journal then looks as it would
// after a crash, so the run picks a moment when no write is in flight.
import type { Journal } from '../journal/journal.js';
import type { Status } from '../outcome.js';
import type { Handle } from '../run/launch.js';

export class Handover {
  readonly #gone = new AbortController();
  #work: { run: Handle; journal: Journal } | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;

  /** Aborts once the run is given up by force, or before it has started. */
  readonly signal: AbortSignal = this.#gone.signal;

  follow(run: Handle, journal: Journal): void {
    this.#work = { run, journal };
  }

  /** Gives the run up as soon as no write is in flight, since an interrupted one may have to wait for a person. */
  begin(withinMs?: number): void {
    if (withinMs !== undefined) this.#timer ??= setTimeout(() => this.#force(), withinMs).unref();
    if (this.#work) this.#work.run.handOver();
    else this.#gone.abort();
  }

  /** A run that is given up ends in this process as `aborted`. Unlike a stop or a cancel, it does not store that. */
  hasMoved(status: Status): boolean {
    return status === 'aborted' && this.#work?.journal.sealed === true;
  }

  end(): void {
    clearTimeout(this.#timer);
  }

  #force(): void {
    // The abort must stay out of the journal, where it would be a cancel.
    this.#work?.journal.seal();
    this.#work?.run.abort();
    this.#gone.abort();
  }
}
