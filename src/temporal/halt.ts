// Keeps a task from going on after a cancel or a pause, without losing what its command brought.
import type { Run } from '../agent.js';
import type { Start } from './plan.js';
import type { Mail } from './protocol.js';

/** How long a command that was cancelled before it began has to get its `deps` and to pass its guards. */
const GRACE_MS = 2000;

export class Halt {
  readonly #abort = new AbortController();
  #run: Run<unknown> | undefined;
  #wanted: boolean;
  #timer: ReturnType<typeof setTimeout> | undefined;

  /** Aborts the run. */
  readonly signal: AbortSignal = this.#abort.signal;

  constructor({ halt }: Start) {
    this.#wanted = halt !== undefined;
    if (halt === 'at_once') this.#abort.abort();
  }

  get wanted(): boolean {
    return this.#wanted;
  }

  /** A cancel came before the run had started. */
  get isEarly(): boolean {
    return this.#timer !== undefined;
  }

  cancel(how: Exclude<Mail['cancel'], false>): void {
    this.#wanted = true;
    // An abort would cut off the recording of the command's input or decisions, so a run yet to start is paused.
    if (!this.#run) this.#timer ??= setTimeout(() => this.#abort.abort(), GRACE_MS);
    else if (how === 'gently') this.#run.pause();
    else this.#abort.abort();
  }

  follow(run: Run<unknown>): void {
    this.#run = run;
    if (this.#wanted) run.pause();
  }

  abort(): void {
    this.#abort.abort();
  }

  end(): void {
    clearTimeout(this.#timer);
  }
}
