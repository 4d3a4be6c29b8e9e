import { type Experience, newExperience } from '../loop/batch-policy.js';
import type { Scope } from '../util/scope.js';

/** The tasks of a job that have one model and one prompt. One of them leads, so that the rest read what it cached. */
export class Cohort {
  readonly experience: Experience = newExperience();
  #leader: object | undefined;
  #isOpen = false;
  #followers: (() => void)[] = [];

  /** Resolves to whether `task` is to send the first request. Otherwise it waits for that, for `patienceMs` at most. */
  async enter(task: object, scope: Scope, patienceMs: number): Promise<boolean> {
    let timer: ReturnType<typeof setTimeout> | undefined;
    try {
      while (!this.#isOpen) {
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

  open(): void {
    this.#isOpen = true;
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
