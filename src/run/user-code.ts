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

export class UserCode {
  readonly runId: string;
  readonly deps: unknown;
  readonly #thread: Thread;
  readonly #scope: Scope;

  constructor(runId: string, deps: unknown, thread: Thread, scope: Scope) {
    this.runId = runId;
    this.deps = deps;
    this.#thread = thread;
    this.#scope = scope;
  }

  /** Waits for the function no longer than the run lasts. */
  call<T>(work: () => T | PromiseLike<T>): Promise<T> {
    return this.#scope.race((async (): Promise<T> => work())());
  }

  context<More extends object>(more: More): Context & More {
    return { runId: this.runId, deps: this.deps, signal: this.#scope.signal, ...more };
  }

  /** `messages` is the history as it stands now, whenever it is read. It is copied in depth only if a hook looks at it. */
  turnContext<More extends object>(more: More): Context & More & { messages: Message[]; usage: Usage } {
    const thread = this.#thread;
    // Only the message that has not been sent yet can still grow.
    const messages = transcriptOf(thread).map((message) =>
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
