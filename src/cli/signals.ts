import { now } from '../util/clock.js';
import { EXIT } from './exit.js';

/** Under npm one Ctrl-C arrives twice, from the terminal and from npm. So a second signal counts only after this long. */
const INSIST_AFTER_MS = 1000;

/** Aborts when the command should stop. A second signal, a while after the first, ends the process at once. */
export function stopSignal(names: NodeJS.Signals[] = ['SIGINT', 'SIGTERM', 'SIGHUP']): AbortSignal {
  const controller = new AbortController();
  let firstAt: number | undefined;
  const stop = (): void => {
    firstAt ??= now();
    if (now() - firstAt > INSIST_AFTER_MS) process.exit(EXIT.aborted);
    controller.abort();
  };
  for (const name of names) process.on(name, stop);
  // The reader of the output has left, as after `| head`, so there is no reason to spend more.
  process.stdout.on('error', () => controller.abort());
  return controller.signal;
}
