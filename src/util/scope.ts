import { now } from './clock.js';

/** Why a scope stopped. Tools see it as their signal's `reason`, under the names that the platform uses. */
export class Interrupt extends Error {
  readonly kind: 'aborted' | 'timeout';
  readonly scope: Scope;

  constructor(kind: 'aborted' | 'timeout', scope: Scope) {
    super(kind === 'timeout' ? 'The time allowed ran out.' : 'The work was aborted.');
    this.name = kind === 'timeout' ? 'TimeoutError' : 'AbortError';
    this.kind = kind;
    this.scope = scope;
  }
}

/** A longer delay overflows `setTimeout`, which then fires at once. */
const MAX_DELAY_MS = 2 ** 31 - 1;

/**
 * A stretch of work that can be stopped, along with all the work inside it. Everything that the loop awaits of a
 * user's code goes through `race`, so a stop takes effect even if that code ignores its signal.
 */
export class Scope {
  reason: Error | undefined;
  readonly #parent: Scope | undefined;
  readonly #watchers = new Set<(reason: Error) => void>();
  #controller: AbortController | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #deadline = Infinity;
  /** The scopes that stop on the same signal. */
  #siblings: Followers | undefined;

  constructor(parent?: Scope) {
    this.#parent = parent;
    if (!parent) return;
    this.reason = parent.reason;
    parent.#watchers.add(this.stop);
  }

  /** Made on first use: most tools never look, and a controller costs more than the rest of a call. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.reason) this.#controller.abort(this.reason);
    return this.#controller.signal;
  }

  /** Milliseconds to this scope's own deadline. */
  get remainingMs(): number {
    return this.#deadline - now();
  }

  readonly stop = (reason: Error = new Interrupt('aborted', this)): void => {
    if (this.reason) return;
    this.reason = reason;
    this.close();
    for (const watcher of [...this.#watchers]) watcher(reason);
    this.#controller?.abort(reason);
  };

  /** Stops the scope when `signal` aborts, until the scope is closed. */
  stopOn(signal: AbortSignal | undefined): this {
    if (signal?.aborted) this.stop();
    else if (signal && !this.reason) this.#siblings = followersOf(signal).add(this);
    return this;
  }

  /** Sets the deadline, in place of any earlier one. */
  expireIn(ms: number): this {
    clearTimeout(this.#timer);
    this.#deadline = now() + ms;
    if (ms < MAX_DELAY_MS && !this.reason) this.#timer = setTimeout(() => this.#expire(), ms);
    return this;
  }

  /** Throws if stopped. It reads the clock too, since busy work can keep a timer from firing. */
  check(): void {
    for (let scope: Scope | undefined = this; scope; scope = scope.#parent) {
      if (scope.#deadline !== Infinity && scope.remainingMs <= 0) scope.#expire();
    }
    if (this.reason) throw this.reason;
  }

  /** Settles as `work` does, or rejects as soon as the scope stops. */
  race<T>(work: T | PromiseLike<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.reason) reject(this.reason);
      this.#watchers.add(reject);
      Promise.resolve(work).then(
        (value) => {
          this.#watchers.delete(reject);
          resolve(value);
        },
        (error) => {
          this.#watchers.delete(reject);
          reject(error);
        },
      );
    });
  }

  /** Calls `watcher` if the scope stops later. It is kept as long as the scope is, so this is for short ones. */
  onStop(watcher: () => void): void {
    this.#watchers.add(watcher);
  }

  async sleep(ms: number): Promise<void> {
    let timer: ReturnType<typeof setTimeout> | undefined;
    try {
      await this.race(new Promise((wake) => (timer = setTimeout(wake, Math.min(ms, MAX_DELAY_MS)))));
    } finally {
      clearTimeout(timer);
    }
  }

  /** Lets go of the timer, the signal and the parent, without stopping anything. */
  close(): void {
    clearTimeout(this.#timer);
    this.#siblings?.delete(this);
    if (this.#parent) this.#parent.#watchers.delete(this.stop);
  }

  #expire(): void {
    this.stop(new Interrupt('timeout', this));
  }
}

/** The scopes that one signal stops. They share a listener, since Node takes more than ten for a leak. */
class Followers {
  readonly #signal: AbortSignal;
  readonly #scopes = new Set<Scope>();

  constructor(signal: AbortSignal) {
    this.#signal = signal;
  }

  readonly #stopAll = (): void => {
    for (const scope of this.#scopes) scope.stop();
  };

  add(scope: Scope): this {
    if (this.#scopes.size === 0) this.#signal.addEventListener('abort', this.#stopAll);
    this.#scopes.add(scope);
    return this;
  }

  delete(scope: Scope): void {
    if (this.#scopes.delete(scope) && this.#scopes.size === 0) this.#signal.removeEventListener('abort', this.#stopAll);
  }
}

const followers = new WeakMap<AbortSignal, Followers>();

function followersOf(signal: AbortSignal): Followers {
  if (!followers.has(signal)) followers.set(signal, new Followers(signal));
  return followers.get(signal) as Followers;
}

/** A timer that does not keep the process alive. Outside Node a timer is a number, and keeps nothing alive. */
export function inBackground(work: () => void, ms: number): ReturnType<typeof setTimeout> {
  const timer = setTimeout(work, Math.max(0, ms));
  timer.unref?.();
  return timer;
}
