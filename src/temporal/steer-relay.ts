// Takes the steers in the mail to a run, and counts those that the workflow may then forget.
import type { Run } from '../agent.js';
import type { RunEvent } from '../events.js';
import type { Journal } from '../journal/journal.js';
import type { Screening } from '../run/task/dispatch.js';
import type { Queued } from './protocol.js';
import { hasInput, type Request } from './request.js';

export class SteerRelay {
  /** What `beforeInput` said on the client, of the command's input and of each steer. */
  readonly screenings = new Map<string, Screening>();
  readonly #command: Queued;
  readonly #isKnown: (inputId: string) => boolean;
  readonly #onError: (error: unknown) => void;
  readonly #undelivered: Queued<'steer'>[] = [];
  /** For each steer so far, whether it has been dealt with. */
  readonly #delivered: (boolean | Promise<boolean>)[] = [];
  readonly #rejected = new Set<string | undefined>();
  #run: Run<unknown> | undefined;

  /** `onError` gets what a guard throws at a steer. That steer is dropped, since it would otherwise come back for ever. */
  constructor(command: Queued, { options }: Request, journal: Journal, onError: (error: unknown) => void) {
    this.#command = command;
    this.#isKnown = (inputId) => inputId === options.inputId || hasInput(journal.state, inputId);
    this.#onError = onError;
    if (command.type === 'input' || command.type === 'steer') this.#noteScreening(command);
  }

  add(steering: readonly Queued<'steer'>[]): void {
    for (const steer of steering) this.#noteScreening(steer);
    this.#undelivered.push(...steering);
    this.#deliver();
  }

  deliverTo(run: Run<unknown>): void {
    this.#run = run;
    this.#deliver();
  }

  /** `run.steer` gives false both for a steer that was rejected and for one that came too late. This tells them apart. */
  watch(event: RunEvent): void {
    if (event.type === 'input_rejected') this.#rejected.add(event.inputId);
  }

  /** Steers must reach the model in order, so the count stops at the first one that has to be sent again. */
  async count(): Promise<number> {
    const count = [...(await Promise.all(this.#delivered)), false].indexOf(false);
    return this.#command.type === 'steer' && this.#isKnown(this.#command.inputId) ? Math.max(1, count) : count;
  }

  #noteScreening({ inputId, screening }: Queued<'input' | 'steer'>): void {
    if (screening) this.screenings.set(inputId, screening);
  }

  #deliver(): void {
    const run = this.#run;
    if (!run) return;
    for (const steer of this.#undelivered.splice(0))
      this.#delivered.push(this.#isKnown(steer.inputId) || this.#send(run, steer));
  }

  async #send(run: Run<unknown>, { text, inputId }: Queued<'steer'>): Promise<boolean> {
    try {
      return (await run.steer(text, inputId)) || this.#rejected.has(inputId);
    } catch (error) {
      this.#onError(error);
      return true;
    }
  }
}
