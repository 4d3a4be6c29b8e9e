// Gives a run up without ending it. To the journal that is a crash, so it is timed for when a crash costs least.
import type { Run } from '../agent.js';
import { type Handle, LEAVE } from '../run/launch.js';
import { runLost } from '../stores/failures.js';
import type { RunWriter } from '../stores/store.js';

export class Handover {
  readonly #gone = new AbortController();
  #run: Handle | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;

  /** The run is being given up, or has been. */
  begun = false;

  /** Aborts once the run is given up by force, or before it has started. */
  readonly signal: AbortSignal = this.#gone.signal;

  follow(run: Run<unknown>): void {
    this.#run = run as Handle;
  }

  /** Gives the run up as soon as no write is in flight, since an interrupted one may have to wait for a person. */
  begin(withinMs?: number): void {
    this.begun = true;
    if (withinMs !== undefined) this.#timer ??= setTimeout(() => this.#gone.abort(), withinMs).unref();
    if (this.#run) this.#run[LEAVE]();
    else this.#gone.abort();
  }

  /** Keeps the abort that stops the loop out of the journal, where it would read as a cancel. */
  guard(id: string, writer: RunWriter): RunWriter {
    return {
      entries: writer.entries,
      append: (entries) => (this.signal.aborted ? Promise.reject(runLost(id)) : writer.append(entries)),
      close: () => writer.close(),
    };
  }

  end(): void {
    clearTimeout(this.#timer);
  }
}
