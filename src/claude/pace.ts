// How quickly to send requests against a rate limit whose size is not known, because the platform sends no headers or
// the limit is not in them. It is learned from the answers alone.
import { now } from '../util/clock.js';

/** One request: when it was let go, and whether it got a 429. */
interface Sent {
  at: number;
  limited: boolean;
}

/** The requests that were sent between two pauses. */
interface Stretch {
  /** How many had no 429. */
  passed: number;
  /** The time to the first 429, and the pause that it asked for. */
  ms: number;
  pauseMs: number;
}

interface Pace {
  /** The gap between requests to begin with, and the one to settle at. */
  startMs: number;
  settledMs: number;
}

const SECOND = 1000;
/** A pace that quickens until it fails. */
const QUICKENING: Pace = { startMs: SECOND / 2, settledMs: 0 };
/** A longer pause was for one large request, or for a long window. Neither says how quickly the next may go. */
const LONG_PAUSE_MS = 1500;
/** Fewer requests than this say little about a limit. */
const FEW = 3;
/** The pace stays this far from one that has just failed. */
const MARGIN = 1.08;
/** Each accepted request leaves this share of the way from the starting gap to the settled one. */
const APPROACH = 0.8;
/** Limits rise, other users leave and requests get smaller. After both this long and this many requests with no 429, the pace has doubled. */
const DOUBLING = { ms: 25_000, requests: 10 };
/** A 429 comes within this long of its request, even from a process that is only starting. */
const RECENT_MS = 10_000;
/** After a late timer the line makes up this much time at most, so that it never leaves in a burst. */
const CATCH_UP_MS = 10;

/** What has been sent since the last pause. `ended` is set by its first 429. */
interface Tally {
  since: number;
  sent: number;
  accepted: number;
  limited: number;
  ended?: { at: number; gapMs: number };
}

const newTally = (): Tally => ({ since: now(), sent: 0, accepted: 0, limited: 0 });

export class Pacer {
  #tally = newTally();
  #pace: Pace | undefined;
  /** The latest requests, while there is no pace. The first pace is set from them. */
  #recent: Sent[] = [];
  #nextAt = 0;

  /** How long until the next request may leave. */
  get waitMs(): number {
    return Math.max(0, Math.ceil(this.#nextAt - now()));
  }

  /** Notes a request that leaves now. Tell the result how it was answered. */
  send(): { accepted(): void; limited(): void } {
    const tally = this.#tally;
    const sent: Sent = { at: now(), limited: false };
    while (sent.at - (this.#recent[0]?.at ?? sent.at) > RECENT_MS) this.#recent.shift();
    if (!this.#pace) this.#recent.push(sent);
    tally.sent++;
    this.#nextAt = Math.max(this.#nextAt, sent.at - CATCH_UP_MS) + this.#gapMs();
    return {
      accepted: () => tally.accepted++,
      limited: () => {
        sent.limited = true;
        tally.limited++;
        tally.ended ??= { at: now(), gapMs: this.#gapMs() };
        this.#tally.ended ??= tally.ended;
      },
    };
  }

  /** Sets the pace at the end of a pause. */
  learn(): void {
    const { since, sent, limited, ended } = this.#tally;
    if (!ended) return;
    const stretch = { passed: sent - limited, ms: ended.at - since, pauseMs: now() - ended.at };
    if (stretch.pauseMs > LONG_PAUSE_MS) this.#pace = QUICKENING;
    else if (!this.#pace) this.#pace = firstPace(this.#recent);
    else if (stretch.passed > 0) this.#pace = slowerPace(ended.gapMs, stretch);
    this.#tally = newTally();
  }

  /** The next request leaves one gap from now, however many have just left. */
  restart(): void {
    this.#nextAt = now() + this.#gapMs();
  }

  /** The line is gone, and nobody is held to its pace. */
  forget(): void {
    if (this.#pace || this.#tally.ended) [this.#tally, this.#recent] = [newTally(), []];
    this.#pace = undefined;
    this.#nextAt = 0;
  }

  #gapMs(): number {
    return this.#pace ? gapOf(this.#pace, this.#tally.accepted, now() - this.#tally.since) : 0;
  }
}

/**
 * Takes all that passed, from a second before the first request that did not, for one second's allowance. That errs on
 * the quick side, which the next 429 corrects.
 */
function firstPace(recent: readonly Sent[]): Pace {
  const limitedAt = recent.find(({ limited }) => limited)?.at ?? 0;
  const passed = recent.filter(({ at, limited }) => !limited && at > limitedAt - SECOND).length;
  if (passed < FEW) return QUICKENING;
  const gapMs = (MARGIN * SECOND) / passed;
  return { startMs: gapMs, settledMs: gapMs };
}

/** After a 429 at `gapMs`. One that came soon means far too quick, so the pace starts again from what really passed. */
function slowerPace(gapMs: number, { passed, ms, pauseMs }: Stretch): Pace {
  // If the limit came within a second, what passed is about one second's allowance.
  const allowedMs = passed < FEW ? 0 : Math.min(SECOND, ms + pauseMs) / passed;
  // A slower limit is kept by its own pauses, and a slower pace would hold back the small requests behind large ones.
  const settledMs = Math.min(SECOND, Math.max(gapMs, allowedMs) * MARGIN);
  const soon = passed <= 1 || ms < pauseMs / 2;
  return { settledMs, startMs: Math.max(settledMs, soon ? (ms + pauseMs) / passed : 0) };
}

/** The gap once `accepted` requests have gone through in `ms` with no 429. */
function gapOf({ startMs, settledMs }: Pace, accepted: number, ms: number): number {
  const progress = Math.min(ms / DOUBLING.ms, accepted / DOUBLING.requests);
  return (settledMs + (startMs - settledMs) * APPROACH ** accepted) / (1 + progress ** 3);
}
