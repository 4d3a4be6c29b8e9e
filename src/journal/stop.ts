import { invalidOption } from '../errors.js';
import { onCommand } from '../loop/command.js';
import { checkId, codeOf, runBusy } from '../stores/failures.js';
import type { Store } from '../stores/store.js';
import { Scope } from '../util/scope.js';
import { notFound } from './codec.js';
import type { Journal } from './journal.js';
import { look } from './look.js';
import { ownBriefly, STARTING, untilOpened } from './own.js';
import { checkStore, requestStop } from './store-calls.js';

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
  if (await requestStop(store, id)) return true;
  // Owning the run would turn away anyone else who comes for it, so it is owned only if there is something to record.
  const seen = await look(store, id);
  if (!seen) return 'missing';
  if (seen.owner.held) return 'busy';
  const { done } = onCommand(seen.state, { type: 'stop' });
  if (done) return done === 'repeated';
  return ownBriefly(store, id, recordStop).catch((error) =>
    codeOf(error) === 'run_busy' ? 'busy' : Promise.reject(error),
  );
}

async function recordStop(journal: Journal): Promise<boolean | 'missing'> {
  if (!journal.state.header) return 'missing';
  const { done, facts = [] } = journal.verdictOn({ type: 'stop' });
  await journal.record(...facts);
  return done !== 'ended';
}

function cannotReach(store: Store, id: string): Error {
  if (store.requestStop) return runBusy(id);
  return invalidOption(
    'This store does not support stopping a running task: it has no requestStop() and onStop(). Add them, or call pause() on the run in the process that holds it.',
  );
}
