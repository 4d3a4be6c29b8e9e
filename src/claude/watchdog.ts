import { now } from '../util/clock.js';
import type { Scope } from '../util/scope.js';
import { BrokenStream, Silence } from './broken-stream.js';

/** Pings show that the connection is alive while the model thinks, so a stream of them gets this many idle timeouts. */
const IDLE_TIMEOUTS_OF_PINGS = 12;
/** Reading on after a whole reply keeps the connection for reuse, but some gateways never end the body. */
const AFTER_REPLY_MS = 1000;

/** Stops a scope when its stream stalls. It keeps one timer, so that a chunk costs only a look at the clock. */
export class Watchdog {
  readonly #scope: Scope;
  readonly #idleMs: number;
  #lastChunkAt = now();
  #lastEventAt = this.#lastChunkAt;
  #hasNewEvent = false;
  #replyIsWhole = false;
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(scope: Scope, idleMs: number) {
    this.#scope = scope;
    this.#idleMs = idleMs;
    this.#check();
  }

  sawEvent(): void {
    this.#hasNewEvent = true;
  }

  sawChunk(replyIsWhole: boolean): void {
    this.#lastChunkAt = now();
    if (this.#hasNewEvent) this.#lastEventAt = this.#lastChunkAt;
    this.#hasNewEvent = false;
    if (replyIsWhole === this.#replyIsWhole) return;
    this.#replyIsWhole = replyIsWhole;
    this.end();
    if (replyIsWhole) this.#timer = setTimeout(() => this.#scope.stop(), AFTER_REPLY_MS);
    else this.#check();
  }

  end(): void {
    clearTimeout(this.#timer);
  }

  #check(): void {
    const pingsMs = this.#idleMs * IDLE_TIMEOUTS_OF_PINGS;
    const untilSilent = this.#lastChunkAt + this.#idleMs - now();
    const untilStuck = this.#lastEventAt + pingsMs - now();
    if (untilSilent <= 0) this.#scope.stop(new Silence(`The stream was silent for ${this.#idleMs} ms.`));
    else if (untilStuck <= 0)
      this.#scope.stop(new BrokenStream(`The stream sent nothing but pings for ${pingsMs} ms.`));
    else this.#timer = setTimeout(() => this.#check(), Math.min(untilSilent, untilStuck, 2 ** 30));
  }
}
