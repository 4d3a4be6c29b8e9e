import { look } from '../journal/look.js';
import type { Store } from '../stores/store.js';
import { type RunState, runStateOf } from '../view/stored-run.js';

export { readRun } from '../view/read.js';
export type { RunState, StoredRun, StoredSetup } from '../view/stored-run.js';

/** As `readRun`, but from the run's checkpoint, and so as quick for an old chat as for a new one. */
export async function peekRun(store: Store, id: string): Promise<RunState | undefined> {
  const run = await look(store, id);
  return run && runStateOf(id, run.state, run.owner);
}
