// Calls the application's hooks and predicates, and gives them their context.
import type { Thread } from '../loop/state.js';
import { transcriptOf, usageOf } from '../loop/views.js';
import type { Usage } from '../outcome.js';
import { blocksOf, type Message, withBlocks } from '../util/api.js';
import { copy } from '../util/json.js';
import type { Scope } from '../util/scope.js';

interface Context {
  runId: string;
  deps: unknown;
  signal: AbortSignal;
}

/** What a call of `run` or `resume` brings to the application's code. */
export interface Caller {
  deps: unknown;
  /** The run was begun with `deps`, and has been resumed with none. */
  lacksDeps: boolean;
  /** The name of the hook that threw each error. */
  thrown: Map<unknown, string>;
}

export class UserCode {
  readonly runId: string;
  readonly deps: unknown;
  readonly lacksDeps: boolean;
  readonly thrown: Caller['thrown'];
  readonly #thread: Thread;
  readonly #scope: Scope;

  constructor(runId: string, { deps, lacksDeps, thrown }: Caller, thread: Thread, scope: Scope) {
    this.runId = runId;
    this.deps = deps;
    this.lacksDeps = lacksDeps;
    this.thrown = thrown;
    this.#thread = thread;
    this.#scope = scope;
  }

  /** Waits for the function no longer than the run lasts. A function whose throw ends the task is given by `name`. */
  call<T>(work: () => T | PromiseLike<T>, name?: string): Promise<T> {
    const noting = async (): Promise<T> => {
      try {
        return await work();
      } catch (error) {
        if (name) this.thrown.set(error, name);
        throw error;
      }
    };
    return this.#scope.race(noting());
  }

  context<More extends object>(more: More): Context & More {
    return { runId: this.runId, deps: this.deps, signal: this.#scope.signal, ...more };
  }

  /** `messages` is the history as it stands now, whenever it is read. It is copied in depth only if a hook looks at it. */
  turnContext<More extends object>(
    more: More,
    history = transcriptOf(this.#thread),
  ): Context & More & { messages: Message[]; usage: Usage } {
    const thread = this.#thread;
    // Only the message that has not been sent yet can still grow.
    const messages = history.map((message) =>
      message === thread.unsent ? withBlocks(message, [...blocksOf(message)]) : message,
    );
    return {
      ...this.context(more),
      usage: usageOf(thread.task),
      get messages(): Message[] {
        return copy(messages);
      },
    };
  }
}
