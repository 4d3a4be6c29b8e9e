let latest = 0;
let correction = 0;

/**
 * The clock for durations, in milliseconds: `Date.now()`, corrected so that it never steps back. Unlike
 * `performance.now()`, it follows every kind of fake timer. Compare it only with itself, and never store it.
 */
export function now(): number {
  const time = Date.now() + correction;
  if (time < latest) correction += latest - time;
  else latest = time;
  return latest;
}
