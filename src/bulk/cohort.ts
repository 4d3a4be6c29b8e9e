import { LIFETIME_MS } from '../claude/cache.js';
import { type Experience, newExperience } from '../loop/batch/policy.js';
import { now } from '../util/clock.js';
import type { Scope } from '../util/scope.js';

/** The tasks of a job that have one model and one prompt. One of them leads, so that the rest read what it cached. */
export class Cohort {
  readonly experience: Experience = newExperience();
  #leader: object | undefined;
  /** Until this time the shared prompt is taken to be in the cache. */
  #warmUntil = -Infinity;
  #followers: (() => void)[] = [];

  get isWarm(): boolean {
    return now() < this.#warmUntil;
  }

  /** Resolves to whether `task` is to send the first request. Otherwise it waits for that, for `patienceMs` at most. */
  async enter(task: object, scope: Scope, patienceMs: number): Promise<boolean> {
    let timer: ReturnType<typeof setTimeout> | undefined;
    try {
      while (!this.isWarm) {
        this.#leader ??= task;
        if (this.#leader === task) return true;
        timer ??= setTimeout(() => this.open(), patienceMs);
        await scope.race(new Promise<void>((wake) => this.#followers.push(wake)));
      }
      return false;
    } finally {
      clearTimeout(timer);
    }
  }

  /** A direct request has been answered, or has been waited for long enough. */
  open(): void {
    this.#warmUntil = now() + LIFETIME_MS['5m'];
    this.#wake();
  }

  /** If `task` led and got no reply, another takes its place. */
  leave(task: object): void {
    if (this.#leader !== task) return;
    this.#leader = undefined;
    this.#wake();
  }

  #wake(): void {
    for (const wake of this.#followers.splice(0)) wake();
  }
}
