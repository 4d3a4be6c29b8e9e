// The workflow's state. It runs in Temporal's sandbox, and does no I/O.
import { bytesOf, type Command, MAX_BYTES, type Mail, type Queued, type StepResult } from './protocol.js';

/** Commands take turns, but steering goes ahead to whichever task is under way. */
export class Inbox {
  readonly #commands: Queued[] = [];
  /** The activity asks for steers by index, so none is removed while a command is with a worker. */
  readonly #steering: Queued<'steer'>[] = [];
  #current: Queued | undefined;

  constructor(carried: Queued[]) {
    for (const command of carried) this.#push(command);
  }

  /** All that is not yet done, the current command included. */
  get all(): Queued[] {
    return [...this.#commands, ...this.#steering];
  }

  add(command: Command): void {
    if (command.type === 'cancel') {
      for (const earlier of this.all)
        earlier.cancelled = command.gently && earlier.cancelled !== true ? 'gently' : true;
    }
    const { inputId, digest } = command as Partial<Queued<'input'>>;
    const repeats = (queued: Queued): boolean =>
      'inputId' in queued && queued.inputId === inputId && !queued.cancelled && digestOf(queued) === digest;
    if (!this.all.some(repeats)) this.#push(command);
  }

  /** The next command. A steer that no task took is one too: it goes last, unless it has already begun a task. */
  take(): Queued | undefined {
    const [steer] = this.#steering;
    this.#current = steer?.begun ? steer : (this.#commands[0] ?? steer);
    return this.#current;
  }

  /** The steering from index `from`, as much as fits a payload. */
  mail(from: number): Omit<Mail, 'leave'> {
    const cancel = this.#current?.cancelled ?? this.#current?.type === 'cancel';
    const steering: Mail['steering'] = [];
    let bytes = 0;
    for (const steer of cancel ? [] : this.#steering.slice(from)) {
      bytes += bytesOf(steer);
      if (bytes > MAX_BYTES && steering.length > 0) return { steering, more: true, cancel };
      steering.push(steer);
    }
    return { steering, more: false, cancel };
  }

  settle({ status, steered }: StepResult): void {
    if (this.#current && status === 'moved') this.#current.begun = true;
    if (this.#current?.type !== 'steer') {
      if (status !== 'moved') this.#commands.shift();
      this.#steering.splice(0, steered);
    } else if (status === 'moved') {
      // The first steer began the task that has moved. It stays, since no other command would resume that task.
      this.#steering.splice(1, steered - 1);
    } else {
      this.#steering.splice(0, status === 'error' ? Math.max(1, steered) : steered);
    }
  }

  #push(command: Queued): void {
    if (command.type === 'steer') this.#steering.push(command);
    else this.#commands.push(command);
  }
}

const digestOf = (command: Queued): string | undefined => ('digest' in command ? command.digest : undefined);
