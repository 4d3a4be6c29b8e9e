import { onTestFinished, vi } from 'vitest';

/** WebCrypto works on other threads, which would look like nothing to do. */
function watchCiphers() {
  const ciphers = { atWork: 0 };
  for (const name of ['importKey', 'deriveKey', 'deriveBits', 'encrypt', 'decrypt', 'sign', 'digest']) {
    const real = crypto.subtle[name];
    crypto.subtle[name] = (...input) => {
      ciphers.atWork++;
      return real.apply(crypto.subtle, input).finally(() => ciphers.atWork--);
    };
    onTestFinished(() => void delete crypto.subtle[name]);
  }
  return ciphers;
}

/**
 * For the rest of this test, time jumps to the next timer whenever nothing else is left to do.
 * So a wait costs nothing, and timers fire in the same order however busy the machine is.
 * Work on a socket or a disk looks like nothing to do, so use it only with the in-process mock and `memoryStore`.
 */
export function skipWaits() {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'Date', 'performance'] });
  const ciphers = watchCiphers();
  let finished = false;
  async function jump() {
    // The schema validator is loaded on first use, and time must not pass meanwhile.
    await vi.dynamicImportSettled();
    if (finished) return;
    if (ciphers.atWork === 0) vi.advanceTimersToNextTimer();
    void jump();
  }
  void jump();
  onTestFinished(() => {
    finished = true;
    vi.useRealTimers();
  });
}
