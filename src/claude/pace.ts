// How quickly to send requests against a rate limit whose size is not known. It is learned from the answers alone:
// some platforms send no rate-limit headers, and headers cannot say how much other processes are taking.

/** One request: when it was let go, and whether it got a 429. */
export interface Sent {
  at: number;
  limited: boolean;
}

/** The requests that were sent between two pauses. */
export interface Stretch {
  /** How many had no 429. */
  passed: number;
  /** The time to the first 429, and the pause that it asked for. */
  ms: number;
  pauseMs: number;
}

export interface Pace {
  /** The gap between requests to begin with, and the one to settle at. */
  startMs: number;
  settledMs: number;
}

const SECOND = 1000;
/** Fewer requests than this say little about a limit. */
const FEW = 3;
/** The pace stays this far from one that has just failed. */
const MARGIN = 1.08;
/** Each accepted request leaves this share of the way from the starting gap to the settled one. */
const APPROACH = 0.8;
/** Limits rise, and other users leave. After both this long and this many requests with no 429, the pace has doubled. */
const DOUBLING = { ms: 30_000, requests: 60 };

/**
 * Takes all that passed, from a second before the first request that did not, for one second's allowance. That errs on
 * the quick side, which the next 429 corrects.
 * After only a few, the pace quickens until it fails.
 */
export function firstPace(recent: readonly Sent[]): Pace {
  const limitedAt = recent.find(({ limited }) => limited)?.at ?? 0;
  const passed = recent.filter(({ at, limited }) => !limited && at > limitedAt - SECOND).length;
  if (passed < FEW) return { startMs: SECOND / 2, settledMs: 0 };
  const gapMs = (MARGIN * SECOND) / passed;
  return { startMs: gapMs, settledMs: gapMs };
}

/** After a 429 at `gapMs`. One that came soon means far too quick, so the pace starts again from what really passed. */
export function slowerPace(gapMs: number, { passed, ms, pauseMs }: Stretch): Pace {
  // If the limit came within a second, what passed is about one second's allowance.
  const allowedMs = passed < FEW ? 0 : Math.min(SECOND, ms + pauseMs) / passed;
  const settledMs = Math.max(gapMs, allowedMs) * MARGIN;
  const soon = passed <= 1 || ms < pauseMs / 2;
  return { settledMs, startMs: Math.max(settledMs, soon ? (ms + pauseMs) / passed : 0) };
}

/** The gap once `accepted` requests have gone through in `ms` with no 429. */
export function gapOf({ startMs, settledMs }: Pace, accepted: number, ms: number): number {
  const progress = Math.min(ms / DOUBLING.ms, accepted / DOUBLING.requests);
  return (settledMs + (startMs - settledMs) * APPROACH ** accepted) / (1 + progress ** 3);
}
