// Hands a run's events to `onEvent` and to whoever iterates. Nothing is kept for a reader that is not there.
import type { RunEvent } from '../events.js';
import { describe } from '../util/text.js';

interface Reader {
  queue: RunEvent[];
  wake?: (() => void) | undefined;
}

export class Feed {
  readonly #onEvent: ((event: RunEvent) => unknown) | undefined;
  readonly #readers = new Set<Reader>();
  /** The events of the first moment, for a reader who gets the handle through a promise. */
  #early: RunEvent[] | undefined;
  #ending: { event: RunEvent } | { error: unknown } | undefined;
  #complained = false;

  constructor(onEvent: ((event: RunEvent) => unknown) | undefined) {
    this.#onEvent = onEvent;
  }

  /** Whether an event is worth making. */
  get watched(): boolean {
    return this.#onEvent !== undefined || this.#early !== undefined || this.#readers.size > 0;
  }

  expectReaders(): void {
    this.#early = [];
    setTimeout(() => {
      this.#early = undefined;
    }, 0);
  }

  emit(event: RunEvent): void {
    if (this.#ending) return;
    if (event.type === 'end') this.#ending = { event };
    this.#early?.push(event);
    if (this.#readers.size > 0) this.#queue(event);
    try {
      const returned = this.#onEvent?.(event);
      if (returned instanceof Promise) returned.catch((error) => this.#complain(event, error));
    } catch (error) {
      this.#complain(event, error);
    }
  }

  #queue(event: RunEvent): void {
    for (const reader of this.#readers) {
      reader.queue.push(event);
      reader.wake?.();
    }
  }

  fail(error: unknown): void {
    this.#ending ??= { error };
    for (const reader of this.#readers) reader.wake?.();
  }

  /** Attaches at once, and not at the first `next`, so that nothing in between is missed. */
  read(): AsyncIterator<RunEvent> {
    const late = this.#ending && 'event' in this.#ending ? [this.#ending.event] : [];
    const reader: Reader = { queue: [...(this.#early ?? late)] };
    this.#readers.add(reader);
    const events = this.#drain(reader);
    return {
      next: () => events.next(),
      // A generator would hold a `return` back until its pending `next` had settled.
      return: async () => {
        this.#readers.delete(reader);
        reader.wake?.();
        return events.return();
      },
    };
  }

  async *#drain(reader: Reader): AsyncGenerator<RunEvent, void> {
    while (this.#readers.has(reader)) {
      if (reader.queue.length > 0) yield* reader.queue.splice(0);
      else if (this.#ending) {
        this.#readers.delete(reader);
        if ('error' in this.#ending) throw this.#ending.error;
      } else await new Promise<void>((wake) => Object.assign(reader, { wake }));
    }
  }

  /** Watching must not break the run. */
  #complain({ runId }: RunEvent, error: unknown): void {
    if (this.#complained) return;
    this.#complained = true;
    this.emit({
      type: 'notice',
      runId,
      code: 'listener_failed',
      message: `onEvent threw, and the run goes on: ${describe(error)}`,
    });
  }
}
