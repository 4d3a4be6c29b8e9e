/** How often a store looks for stops that other processes have asked for. Every append looks too. */
export const STOP_POLL_MS = 200;

/** Tells the listener of one writer, once, that the writer has been asked to stop. Either may come first. */
export class StopSignal {
  #raised = false;
  #listener: (() => void) | undefined;

  /** Someone is listening, and has not been told yet. */
  get awaited(): boolean {
    return this.#listener !== undefined;
  }

  listen(listener: () => void): void {
    if (this.#raised) listener();
    else this.#listener = listener;
  }

  raise(): void {
    const listener = this.#listener;
    this.#raised = true;
    this.#listener = undefined;
    listener?.();
  }
}
