// How quickly to send requests against a rate limit whose size is not known. It is learned from the answers alone:
// some platforms send no rate-limit headers, and headers cannot say how much other processes are taking.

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
/** The pace stays this far from one that has just failed. */
const MARGIN = 1.08;
/** Each accepted request leaves this share of the way from the starting gap to the settled one. */
const APPROACH = 0.8;
/** Limits rise, and other users leave. After both this long and this many requests with no 429, the pace has doubled. */
const DOUBLING = { ms: 30_000, requests: 60 };

/** After the burst that first met the limit. A burst of one or two says little, so the pace quickens until it fails. */
export function firstPace({ passed, ms }: Stretch): Pace {
  if (passed < 3) return { startMs: SECOND / 2, settledMs: 0 };
  const gapMs = (MARGIN * Math.max(ms, SECOND)) / passed;
  return { startMs: gapMs, settledMs: gapMs };
}

/** After a 429 at `gapMs`. One that came soon means far too quick, so the pace starts again from what really passed. */
export function slowerPace(gapMs: number, { passed, ms, pauseMs }: Stretch): Pace {
  const settledMs = gapMs * MARGIN;
  const soon = passed <= 1 || ms < pauseMs / 2;
  return { settledMs, startMs: Math.max(settledMs, soon ? (ms + pauseMs) / passed : 0) };
}

/** The gap once `accepted` requests have gone through in `ms` with no 429. */
export function gapOf({ startMs, settledMs }: Pace, accepted: number, ms: number): number {
  const progress = Math.min(ms / DOUBLING.ms, accepted / DOUBLING.requests);
  return (settledMs + (startMs - settledMs) * APPROACH ** accepted) / (1 + progress ** 3);
}
