import { codeOf } from '../stores/failures.js';
import type { Store } from '../stores/store.js';
import type { Journal } from './journal.js';
import { ownBriefly } from './own.js';
import { remove } from './store-calls.js';

/** Deletes a run whatever it holds, even if it cannot be read. It rejects with `run_busy` while the run has an owner. */
export const deleteRun = (store: Store, id: string): Promise<void> => remove(store, id);

/** Owns a run, and deletes it if `shouldGo` holds, so that no message can come between the check and the delete. */
export function deleteRunIf(store: Store, id: string, shouldGo: (journal: Journal) => boolean): Promise<boolean> {
  return ownBriefly(store, id, async (journal) => {
    if (!journal.state.header || !shouldGo(journal)) return false;
    // No checkpoint is saved of a run that is about to go.
    journal.seal();
    await remove(store, id, { asOwner: true }).catch(async (error) => {
      if (codeOf(error) !== 'run_busy') throw error;
      // This store knows nothing of `asOwner`.
      await journal.release();
      await remove(store, id);
    });
    return true;
  });
}
