// Looks at a run that another process may own.
import { invalidOption } from '../errors.js';
import type { Owner } from '../loop/standing.js';
import type { State } from '../loop/state.js';
import type { Store } from '../stores/store.js';
import { defined } from '../util/json.js';
import { load } from './load.js';

/** How long a run that was started a moment ago is given to store its first entry, and how often to look for it. */
export const STARTING = { ms: 500, everyMs: 25 };

export function checkStore(store: Store, caller: string): void {
  if (typeof store?.read !== 'function')
    throw invalidOption(`${caller}() takes a store first, such as the one that was given to createAgent.`);
}

/** The run's present state, from its checkpoint if it has one. */
export async function peek(store: Store, id: string): Promise<{ state: State; owner: Owner } | undefined> {
  const stored = await store.read(id, { fromCheckpoint: true });
  if (!stored) return undefined;
  const { state } = await load(store, id, stored);
  const owner = { held: stored.held, ...defined({ stopRequested: stored.stopRequested }) };
  return state.header && { state, owner };
}
