// Runs many tasks at once. A task holds a slot, and its run, only while it works: one whose turn is in a batch is let
// go, and resumed with the result.
import type { Run } from '../agent.js';
import { roundUsd } from '../claude/cost.js';
import type { ErrorCode } from '../errors.js';
import { FIRST_BATCH } from '../loop/batch/policy.js';
import { usageOf } from '../loop/views.js';
import type { Outcome, Usage } from '../outcome.js';
import { SEAT } from '../run/request/seat.js';
import { isObject } from '../util/json.js';
import { check, positive, type Rule } from '../util/rules.js';
import { Interrupt, Scope } from '../util/scope.js';
import { Batcher } from './batcher.js';
import { type Commons, JobSeat } from './job-seat.js';

export type BatchOption = boolean | { pollMs?: number | undefined };

export const aBatchOption: Rule = [
  'true, false or { pollMs }',
  (value) => typeof value === 'boolean' || isObject(value),
];

export interface JobOptions {
  concurrency?: number | undefined;
  batch?: BatchOption | undefined;
  signal?: AbortSignal | undefined;
  /** How many tasks there will be, if that is known. */
  size?: number | undefined;
  /** The runs' store lasts only as long as the job. */
  isTemporary?: boolean | undefined;
  /** Called whenever a task stops working. */
  onChange?: (() => void) | undefined;
}

/** Starts the task with `seat` spread into its options, or resumes it if this is `again`. */
export type Start<Output, Final> = (seat: object, again: boolean) => Run<Output, Final>;

/** No more tasks are taken on while this many are in batches, or their messages take this many bytes. */
const MOST_IN_BATCHES = { tasks: 10_000, bytes: 256e6 };
/** A batch is sent once nothing else can join it. These bound the wait: for a slow source of items, and for anything. */
const GATHER_MS = { reading: 2000, most: 60_000 };
/** `stopRun` or a reader may own a run for a moment. */
const BUSY_MS = 5000;

/** Every task would meet these. The second kind can also be one task's own, so it counts only before any reply. */
const FATAL: readonly unknown[] = [
  'authentication',
  'spend_limit',
  'unknown_price',
  'store_failed',
] satisfies ErrorCode[];
const FATAL_AT_FIRST: readonly unknown[] = ['permission', 'not_found'] satisfies ErrorCode[];

export class Job {
  /** US dollars that its tasks have spent so far. */
  usd = 0;
  /** How many of the tasks that have ended asked the model anything in this process. */
  worked = 0;
  readonly #commons: Commons;
  readonly #options: JobOptions;
  readonly #working = new Map<JobSeat, Run<unknown, unknown> | undefined>();
  /** Those that wait for a slot, for a batch to end before they ask again, and for room in the job. */
  readonly #queued = new Map<JobSeat, () => void>();
  readonly #postponed: (() => void)[] = [];
  readonly #takers: (() => void)[] = [];
  #isReading = false;
  #quietTimer: ReturnType<typeof setTimeout> | undefined;
  #latestTimer: ReturnType<typeof setTimeout> | undefined;

  constructor(options: JobOptions) {
    const { batch = false, signal, isTemporary = false } = options;
    if (isObject(batch)) check(batch, { pollMs: positive }, 'batch');
    const scope = new Scope();
    this.#options = options;
    this.#commons = {
      scope,
      batcher: new Batcher(scope, typeof batch === 'object' ? batch.pollMs : undefined),
      usesBatches: batch !== false,
      isLarge: (options.size ?? Infinity) > FIRST_BATCH,
      isTemporary,
      cohorts: new Map(),
      inBatches: new Set(),
      bytes: 0,
      hasCollected: false,
      hasReplied: false,
      hasToldOfNoBatches: false,
    };
    scope.onStop(() => {
      for (const [seat, run] of this.#working) if (seat.mayPause) run?.pause();
      this.#review();
    });
    if (signal?.aborted) this.stop();
    signal?.addEventListener('abort', this.stop);
  }

  /** Pauses every task. Batches that have been sent are left to be collected. */
  readonly stop = (): void => this.#commons.scope.stop();

  get isStopped(): boolean {
    return this.#commons.scope.reason !== undefined;
  }

  /** The fault that ended the job, since every task would meet it. */
  get fault(): Error | undefined {
    const { reason } = this.#commons.scope;
    return reason instanceof Interrupt ? undefined : reason;
  }

  get inBatches(): number {
    return this.#commons.inBatches.size;
  }

  /** Resolves once another task could start at once, or the job has stopped. */
  async hasRoom(): Promise<boolean> {
    while (!this.isStopped && !this.#hasRoom) await new Promise<void>((wake) => this.#takers.push(wake));
    return !this.isStopped;
  }

  /** Waits for the next item, which a batch that is being gathered then waits a little for too. Rejects at a stop. */
  async reading<T>(next: T | PromiseLike<T>): Promise<T> {
    this.#isReading = true;
    this.#review();
    try {
      return await this.#commons.scope.race(next);
    } finally {
      this.#isReading = false;
      this.#review();
    }
  }

  /**
   * Resolves at the task's real end, or once the job has stopped. It rejects as `agent.run` would, and `onUsage` has
   * then been told what the task spent.
   */
  async run<Output, Final>(
    start: Start<Output, Final>,
    onUsage?: (usage: Usage) => void,
  ): Promise<Outcome<Output, Final>> {
    const seat = new JobSeat(this.#commons);
    let counted = 0;
    const count = (usage: Usage): void => {
      const { usd = counted } = usage;
      this.usd = roundUsd(this.usd + usd - counted);
      counted = usd;
      onUsage?.(usage);
    };
    try {
      for (let again = false, missed = 0; ; again = true) {
        await this.#takeSlot(seat);
        // A waiting task's outcome holds its whole conversation, so it is not kept.
        let outcome: Outcome<Output, Final> | undefined = await this.#work(seat, start, again);
        const { status, usage } = outcome;
        count(usage);
        // News is left untaken only if the run was stopped first, and a deadline would do that every time.
        missed = seat.news ? missed + 1 : 0;
        const isLast = missed > 1 || (this.isStopped && !seat.isSending);
        const news = isLast ? undefined : seat.release();
        const isPostponed = !isLast && seat.isPostponed && status === 'aborted';
        if (!news && !isPostponed) return outcome;
        outcome = undefined;
        const waiting = news ?? new Promise<undefined>((wake) => this.#postponed.push(() => wake(undefined)));
        this.#freeSlot(seat);
        seat.news = await waiting;
      }
    } catch (error) {
      if (seat.root && seat.hasReplied) count(usageOf(seat.root.thread.task));
      throw error;
    } finally {
      if (seat.hasReplied) this.worked++;
      seat.vacate();
      this.#freeSlot(seat);
    }
  }

  /** Call this once every task has ended. */
  async close(): Promise<void> {
    this.#options.signal?.removeEventListener('abort', this.stop);
    this.stop();
    if (this.#commons.isTemporary) await this.#commons.batcher.cancelAll();
  }

  async #work<Output, Final>(seat: JobSeat, start: Start<Output, Final>, again: boolean) {
    try {
      const run = start({ [SEAT]: seat, waitMs: BUSY_MS }, again);
      this.#working.set(seat, run);
      // A task whose turn is in a batch only says so again.
      if (this.isStopped && seat.mayPause && !this.#commons.inBatches.has(seat)) run.pause();
      const outcome = await run.outcome;
      if (outcome.status === 'failed') this.#judge(outcome.error);
      return outcome;
    } catch (error) {
      this.#judge(error);
      throw error;
    }
  }

  #judge(error: unknown): void {
    const code = error instanceof Error && 'code' in error && error.code;
    if (FATAL.includes(code) || (FATAL_AT_FIRST.includes(code) && !this.#commons.hasReplied))
      this.#commons.scope.stop(error as Error);
  }

  get #hasSlot(): boolean {
    return this.#working.size < (this.#options.concurrency ?? 20);
  }

  get #hasRoom(): boolean {
    const { inBatches, bytes } = this.#commons;
    const isFull = inBatches.size >= MOST_IN_BATCHES.tasks || bytes >= MOST_IN_BATCHES.bytes;
    return this.#hasSlot && this.#postponed.length === 0 && !isFull;
  }

  #takeSlot(seat: JobSeat): Promise<void> | undefined {
    if (!this.#hasSlot) return new Promise((wake) => this.#queued.set(seat, wake));
    this.#working.set(seat, undefined);
    clearTimeout(this.#quietTimer);
    return undefined;
  }

  #freeSlot(seat: JobSeat): void {
    this.#working.delete(seat);
    for (const [next, wake] of this.#queued) {
      if (!this.#hasSlot) break;
      this.#queued.delete(next);
      this.#working.set(next, undefined);
      wake();
    }
    this.#review();
    this.#options.onChange?.();
  }

  /** Wakes whoever waits for room, and times the next batch. */
  #review(): void {
    const { batcher } = this.#commons;
    if (this.isStopped || this.#hasRoom) for (const wake of this.#takers.splice(0)) wake();
    clearTimeout(this.#quietTimer);
    if (this.isStopped) {
      for (const wake of this.#postponed.splice(0)) wake();
      this.#flush();
    } else if (batcher.isHolding || this.#isTimeToRetry) {
      this.#latestTimer ??= setTimeout(() => this.#flush(), GATHER_MS.most);
      const ms = this.#isReading ? GATHER_MS.reading : 0;
      if (this.#working.size === 0) this.#quietTimer = setTimeout(() => this.#retryPostponed() || this.#flush(), ms);
    }
  }

  get #isTimeToRetry(): boolean {
    return this.#postponed.length > 0 && (this.#commons.hasCollected || this.#commons.inBatches.size === 0);
  }

  #retryPostponed(): boolean {
    if (!this.#isTimeToRetry) return false;
    this.#commons.hasCollected = false;
    for (const wake of this.#postponed.splice(0)) wake();
    return true;
  }

  #flush(): void {
    clearTimeout(this.#latestTimer);
    this.#latestTimer = undefined;
    this.#commons.batcher.flush();
    this.#retryPostponed();
  }
}
