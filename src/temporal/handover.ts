// Gives a run up without ending its task, so that another worker can resume it. The journal then looks as it would
// after a crash, so the run's brake picks a moment when no write is in flight.
import type { Run } from '../agent.js';
import type { Status } from '../outcome.js';
import { type Handle, LEAVE } from '../run/launch.js';
import { runLost } from '../stores/failures.js';
import type { Listing, RunWriter } from '../stores/store.js';

export class Handover {
  readonly #gone = new AbortController();
  #run: Handle | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #begun = false;
  /** The task's status as of the last append. It is unknown once the run has been given up. */
  #stored: Listing['status'] | undefined;

  /** Aborts once the run is given up by force, or before it has started. */
  readonly signal: AbortSignal = this.#gone.signal;

  follow(run: Run<unknown>): void {
    this.#run = run as Handle;
  }

  /** Gives the run up as soon as no write is in flight, since an interrupted one may have to wait for a person. */
  begin(withinMs?: number): void {
    this.#begun = true;
    if (withinMs !== undefined) this.#timer ??= setTimeout(() => this.#gone.abort(), withinMs).unref();
    if (this.#run) this.#run[LEAVE]();
    else this.#gone.abort();
  }

  /** A run that is given up ends in this process as `aborted`. Unlike a stop or a cancel, it does not store that. */
  hasMoved(status: Status): boolean {
    return status === 'aborted' && this.#begun && this.#stored !== 'aborted';
  }

  /** A run that is given up by force is aborted. This writer keeps that out of the journal, where it would be a cancel. */
  guard(id: string, writer: RunWriter): RunWriter {
    const append: RunWriter['append'] = async (entries, listing) => {
      if (this.signal.aborted) throw runLost(id);
      await writer.append(entries, listing);
      this.#stored = listing?.status;
    };
    return {
      // These are read through, so that `forget` frees them.
      get entries() {
        return writer.entries;
      },
      get checkpoint() {
        return writer.checkpoint;
      },
      append,
      close: () => writer.close(),
      forget: () => writer.forget?.(),
      ...(writer.saveCheckpoint && { saveCheckpoint: writer.saveCheckpoint.bind(writer) }),
    };
  }

  end(): void {
    clearTimeout(this.#timer);
  }
}
