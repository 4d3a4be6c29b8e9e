import { invalidOption } from '../errors.js';
import { canBeStopped } from '../loop/standing.js';
import { checkId, codeOf, runBusy } from '../stores/failures.js';
import type { RunWriter, Store } from '../stores/store.js';
import { Scope } from '../util/scope.js';
import { notFound } from './codec.js';
import { Journal } from './journal.js';
import { load } from './load.js';
import { untilOpened } from './ownership.js';
import { checkStore, peek, STARTING } from './peek.js';

/**
 * Asks whichever process holds a run to pause it, and marks its task as `stopped`. It resolves once that request is
 * durable, which may be before the task has ended. It resolves to false if the task had finished or was waiting.
 */
export async function stopRun(store: Store, id: string): Promise<boolean> {
  checkStore(store, 'stopRun');
  checkId(id);
  await untilOpened(id);
  // It takes more than one try only for a run that is just starting, or that changes hands between two of the steps.
  for (let waitedMs = 0; ; waitedMs += STARTING.everyMs) {
    const result = await tryToStop(store, id);
    if (typeof result === 'boolean') return result;
    if (waitedMs >= STARTING.ms) throw result === 'missing' ? notFound(id) : cannotReach(store, id);
    await new Scope().sleep(STARTING.everyMs);
  }
}

async function tryToStop(store: Store, id: string): Promise<boolean | 'missing' | 'busy'> {
  if (await store.requestStop?.(id)) return true;
  // Opening the run would turn away anyone else who comes for it, so it is opened only if there is something to record.
  const seen = await peek(store, id);
  if (!seen) return 'missing';
  if (seen.owner.held) return 'busy';
  if (!canBeStopped(seen.state)) return false;
  if (seen.state.root.task.course.stopped) return true;
  const writer = await store.open(id, { fromCheckpoint: true }).catch((error) => {
    if (codeOf(error) !== 'run_busy') throw error;
  });
  // A failure to close loses nothing, and ownership lapses by itself.
  return writer ? recordStop(store, id, writer).finally(() => writer.close().catch(() => {})) : 'busy';
}

async function recordStop(store: Store, id: string, writer: RunWriter): Promise<boolean | 'missing'> {
  const loaded = await load(store, id, writer);
  if (!loaded.state.header) return 'missing';
  if (!canBeStopped(loaded.state)) return false;
  const journal = new Journal(loaded, writer, () => {});
  journal.add({ type: 'stop', at: Date.now() });
  await journal.flush();
  return true;
}

function cannotReach(store: Store, id: string): Error {
  if (store.requestStop) return runBusy(id);
  return invalidOption(
    'This store does not support stopping a running task: it has no requestStop() and onStop(). Add them, or call pause() on the run in the process that holds it.',
  );
}
