import { onTestFinished, vi } from 'vitest';

/**
 * For the rest of this test, time jumps to the next timer whenever nothing else is left to do.
 * So a wait costs nothing, and timers fire in the same order however busy the machine is.
 * Work on a socket or a disk looks like nothing to do, so use it only with the in-process mock and `memoryStore`.
 */
export function skipWaits() {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'Date', 'performance'] });
  let finished = false;
  async function jump() {
    // The schema validator is loaded on first use, and time must not pass meanwhile.
    await vi.dynamicImportSettled();
    if (finished) return;
    vi.advanceTimersToNextTimer();
    void jump();
  }
  void jump();
  onTestFinished(() => {
    finished = true;
    vi.useRealTimers();
  });
}
