// A clock for the whole process that moves only when it is told to, so that a day of pauses takes milliseconds.
import { setImmediate as nextTick } from 'node:timers/promises';

/** Enough turns of the event loop for a loop to send a request to an in-process API and take in the reply. */
const TICKS_TO_REST = 30;

export function installClock() {
  const timers = new Set();
  let now = Date.now();
  Date.now = () => now;
  performance.now = () => now;
  globalThis.clearTimeout = (timer) => timers.delete(timer);
  globalThis.setTimeout = (callback, ms = 0) => {
    const timer = { due: now + ms, callback, unref: () => timer, ref: () => timer };
    timers.add(timer);
    return timer;
  };

  async function rest() {
    for (let tick = 0; tick < TICKS_TO_REST; tick++) await nextTick();
  }

  function firstDue(end) {
    let first;
    for (const timer of timers) if (timer.due <= end && !(first?.due <= timer.due)) first = timer;
    return first;
  }

  return {
    /** Lets time pass, and runs each timer that falls due. */
    async wait(seconds) {
      const end = now + seconds * 1000;
      await (seconds > 60 ? rest() : nextTick());
      for (let timer = firstDue(end); timer; timer = firstDue(end)) {
        timers.delete(timer);
        now = Math.max(now, timer.due);
        timer.callback();
        await rest();
      }
      now = Math.max(now, end);
    },
    /** Moves the time at once, and runs nothing. */
    skip(seconds) {
      now += seconds * 1000;
    },
  };
}
