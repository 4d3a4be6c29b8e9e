// Keeps a task from going on after a cancel or a pause, without losing what its command brought.
import type { Handle } from '../run/launch.js';
import type { Mail } from './protocol.js';
import type { Request } from './request.js';

/** How long a command that was cancelled before it began has to get its `deps` and to pass its guards. */
const GRACE_MS = 2000;

export class CancelControl {
  readonly #abort = new AbortController();
  #run: Handle | undefined;
  #wanted: Mail['cancel'];
  #timer: ReturnType<typeof setTimeout> | undefined;

  /** Aborts the run. */
  readonly signal: AbortSignal = this.#abort.signal;

  constructor({ abort }: Request) {
    this.#wanted = abort !== undefined;
    if (abort === 'at_once') this.#abort.abort();
  }

  get wanted(): boolean {
    return this.#wanted !== false;
  }

  /** A cancel came before the run had started. */
  get isEarly(): boolean {
    return this.#timer !== undefined;
  }

  cancel(how: Exclude<Mail['cancel'], false>): void {
    if (this.#wanted !== true) this.#wanted = how;
    // An abort would cut off the recording of the command's input or decisions, so a run yet to start gets time for that.
    if (!this.#run) this.#timer ??= setTimeout(() => this.#abort.abort(), GRACE_MS);
    else if (how === 'gently') this.#run.pause();
    else this.#abort.abort();
  }

  follow(run: Handle): void {
    this.#run = run;
    if (this.#wanted === 'gently') run.pause();
    else if (this.#wanted) run.abortWhenSafe();
  }

  abort(): void {
    this.#abort.abort();
  }

  end(): void {
    clearTimeout(this.#timer);
  }
}
