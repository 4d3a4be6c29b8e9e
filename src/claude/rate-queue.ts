// The line in which runs that share a client and a model wait for its rate limit.
//
// 1. Nobody waits until a 429 comes. Then everybody waits out its `retry-after`, and leaves in order of first arrival.
// 2. They leave at an even pace, which settles just under the limit. It is forgotten once the line is gone.
// 3. A 429 counts against a run only if the run was alone, or was first out after the pause. Any other means that the
//    pace was too quick, and the run goes back to its place. So a run still ends if the 429s never do.
import type { Scope } from '../util/scope.js';
import type { Client } from './client.js';
import { firstPace, gapOf, type Pace, type Sent, slowerPace } from './pace.js';

/** Leave to send one request. Tell it how the request ended. */
export interface Permit {
  accepted(): void;
  /** The API answered 429. Returns whether that counts as one of the run's attempts. */
  limited(retryAfterMs: number | undefined, backoffMs: number): boolean;
  /** The request has ended, however it did, or was never sent. */
  close(): void;
}

interface Waiter {
  place: number;
  maxWaitMs: number;
  leave(first: boolean): void;
}

/** What has been sent since the last pause. `ended` is set by its first 429. */
interface Tally {
  since: number;
  sent: number;
  accepted: number;
  limited: number;
  ended?: { at: number; gapMs: number };
}

const newTally = (): Tally => ({ since: Date.now(), sent: 0, accepted: 0, limited: 0 });

/** Without `retry-after`, a line pauses for this long at least: one run's backoff may be far too short for many. */
const SHARED_PAUSE_MS = 1000;
/** A 429 comes within this long of its request, even from a process that is only starting. */
const RECENT_MS = 10_000;
/** After a late timer the line makes up this much time at most, so that it never leaves in a burst. */
const CATCH_UP_MS = 10;
const MAX_TIMER_MS = 2 ** 31 - 1;

export class RateQueue {
  readonly #line: Waiter[] = [];
  /** The place of each run that has not been accepted since it joined. */
  readonly #places = new WeakMap<object, number>();
  #nextPlace = 0;
  #inFlight = 0;
  #pausedUntil = 0;
  #nextAt = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #tally = newTally();
  #pace: Pace | undefined;
  /** The latest requests, while there is no pace. The first pace is set from them. */
  #recent: Sent[] = [];
  /** Pauses in a row after which nothing passed. */
  #fruitless = 0;

  /** How much longer nothing may be sent. */
  get pausedMs(): number {
    return Math.max(0, this.#pausedUntil - Date.now());
  }

  /**
   * Waits for the turn of `run`, which is any object that stands for it. A run that has somewhere else to go gives a
   * `maxWaitMs`, and is let through a longer pause to hear the 429 for itself.
   */
  enter(run: object, scope: Scope, maxWaitMs: number): Permit | Promise<Permit> {
    const returning = this.#places.has(run);
    if (!returning) this.#places.set(run, this.#nextPlace++);
    if (this.#line.length > 0 || this.pausedMs > 0) return this.#wait(run, scope, maxWaitMs);
    if (this.#pace || this.#tally.ended) [this.#tally, this.#recent] = [newTally(), []];
    this.#pace = undefined;
    this.#fruitless = 0;
    return this.#permit(run, returning);
  }

  async #wait(run: object, scope: Scope, maxWaitMs: number): Promise<Permit> {
    const place = this.#places.get(run) as number;
    let permit: Permit | undefined;
    const left = new Promise<Permit>((resolve) => {
      const leave = (first: boolean): void => {
        permit = this.#permit(run, first);
        resolve(permit);
      };
      this.#line.splice(this.#line.findLastIndex((other) => other.place < place) + 1, 0, { place, maxWaitMs, leave });
    });
    this.#advance();
    try {
      return await scope.race(left);
    } catch (reason) {
      permit?.close();
      this.#remove((waiter) => waiter.place === place);
      this.#advance();
      throw reason;
    }
  }

  #remove(chosen: (waiter: Waiter) => boolean): Waiter[] {
    const removed = this.#line.filter(chosen);
    for (const waiter of removed) this.#line.splice(this.#line.indexOf(waiter), 1);
    return removed;
  }

  #permit(run: object, first: boolean): Permit {
    const tally = this.#tally;
    const sent: Sent = { at: Date.now(), limited: false };
    while (sent.at - (this.#recent[0]?.at ?? sent.at) > RECENT_MS) this.#recent.shift();
    if (!this.#pace) this.#recent.push(sent);
    let open = true;
    tally.sent++;
    this.#inFlight++;
    const close = (): void => {
      if (open) this.#inFlight--;
      open = false;
    };
    const accepted = (): void => {
      tally.accepted++;
      this.#places.delete(run);
    };
    const limited = (retryAfterMs: number | undefined, backoffMs: number): boolean => {
      close();
      const alone = this.#inFlight === 0 && this.#line.length === 0 && this.pausedMs === 0;
      const pauseMs = retryAfterMs ?? Math.max(backoffMs, alone ? 0 : SHARED_PAUSE_MS);
      sent.limited = true;
      tally.limited++;
      tally.ended ??= { at: Date.now(), gapMs: this.#gapMs() };
      this.#tally.ended ??= tally.ended;
      this.#pausedUntil = Math.max(this.#pausedUntil, Date.now() + pauseMs);
      this.#advance();
      return alone || first;
    };
    return { accepted, limited, close };
  }

  #gapMs(): number {
    return this.#pace ? gapOf(this.#pace, this.#tally.accepted, Date.now() - this.#tally.since) : 0;
  }

  /** Lets go whoever may leave now, and sets a timer for the next. */
  #advance(): void {
    clearTimeout(this.#timer);
    const { pausedMs } = this;
    if (pausedMs > 0) for (const waiter of this.#remove(({ maxWaitMs }) => maxWaitMs < pausedMs)) waiter.leave(true);
    else if (this.#line.length > 0) this.#release();
    if (this.#line.length === 0) return;
    const ms = pausedMs || Math.ceil(this.#nextAt - Date.now());
    this.#timer = setTimeout(() => this.#advance(), Math.min(ms, MAX_TIMER_MS));
  }

  #release(): void {
    const now = Date.now();
    if (this.#tally.ended) {
      this.#learn(this.#tally.ended);
      // While nothing passes, twice as many go each time, so that a long line does not fail one run at a time.
      for (const waiter of this.#line.splice(0, 2 ** this.#fruitless)) waiter.leave(true);
      this.#nextAt = now + this.#gapMs();
    }
    this.#nextAt = Math.max(this.#nextAt, now - CATCH_UP_MS);
    for (; this.#line.length > 0 && this.#nextAt <= now; this.#nextAt += this.#gapMs())
      this.#line.shift()?.leave(false);
  }

  /** Sets the pace at the end of a pause. */
  #learn({ at, gapMs }: NonNullable<Tally['ended']>): void {
    const { since, sent, limited } = this.#tally;
    // An acceptance takes longer to arrive than a 429, so a request that has had no 429 by now has passed.
    const stretch = { passed: sent - limited, ms: at - since, pauseMs: Date.now() - at };
    this.#fruitless = this.#pace && stretch.passed === 0 ? this.#fruitless + 1 : 0;
    if (!this.#pace) this.#pace = firstPace(this.#recent);
    else if (stretch.passed > 0) this.#pace = slowerPace(gapMs, stretch);
    this.#tally = newTally();
  }
}

const queues = new WeakMap<Client, Map<string, RateQueue>>();

export function queueFor(client: Client, model: string): RateQueue {
  const known = queues.get(client)?.get(model);
  if (known) return known;
  const queue = new RateQueue();
  queues.set(client, (queues.get(client) ?? new Map()).set(model, queue));
  return queue;
}
