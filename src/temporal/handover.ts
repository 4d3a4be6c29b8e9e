// Gives a run up without ending it. To the journal that is a crash, so it is timed for when a crash costs least.
import type { RunEvent } from '../events.js';
import { runLost } from '../stores/failures.js';
import type { RunWriter } from '../stores/store.js';

export class Handover {
  readonly #gone = new AbortController();
  /** The agent or sub-agent of each call that has no result yet, by call id. */
  readonly #calls = new Map<string, string>();
  #begun = false;
  #timer: ReturnType<typeof setTimeout> | undefined;

  /** Aborts once the run has been given up. */
  readonly signal: AbortSignal = this.#gone.signal;

  /** Gives the run up as soon as no call is open, since an interrupted write may have to wait for a person. */
  begin(withinMs?: number): void {
    this.#begun = true;
    if (withinMs !== undefined) this.#timer ??= setTimeout(() => this.#gone.abort(), withinMs).unref();
    if (this.#calls.size === 0) this.#gone.abort();
  }

  /** This relies on the loop announcing a call before it starts, and a write's result only once that is durable. */
  observe(event: RunEvent): void {
    if (event.type === 'tool_call') this.#calls.set(event.callId, event.runId);
    else if (event.type === 'tool_result') this.#calls.delete(event.callId);
    else if (event.type === 'retry' || event.type === 'turn_start') {
      for (const [callId, runId] of this.#calls) if (runId === event.runId) this.#calls.delete(callId);
    }
    // A sub-agent is resumed where it was, so only its own calls count.
    if (event.parentCallId) this.#calls.delete(event.parentCallId);
    if (this.#begun) this.begin();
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
