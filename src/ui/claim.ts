// Owns a chat's run before deciding what to do with it. To read first would let two requests that arrive together
// both find it free, and the slower one would fail after its response had begun.
import { readRun, type StoredRun } from '../run/read.js';
import { codeOf } from '../stores/failures.js';
import { storeOf } from '../stores/snapshot.js';
import type { RunWriter, Store } from '../stores/store.js';

/** A message sent straight after Stop can arrive before the stopped run has been let go. */
const BUSY_WAITS_MS = [50, 150, 300, 500, 1000];

export interface Claim {
  /** For the agent: its `open` hands over the ownership that was taken here. */
  store: Store;
  /** `undefined` for a chat that is new. */
  read(): Promise<StoredRun | undefined>;
  /** Lets go, unless a run has taken over. Never rejects. */
  release(): Promise<void>;
}

/** `undefined` if the run stays busy. */
export async function claim(store: Store, id: string): Promise<Claim | undefined> {
  const writer = await whenFree(store, id, BUSY_WAITS_MS);
  if (!writer) return undefined;
  let handedOver = false;
  const owned: Store = {
    ...storeOf(writer),
    async open() {
      handedOver = true;
      return writer;
    },
  };
  return {
    store: owned,
    read: async () => (writer.entries.length > 0 ? readRun(owned, id) : undefined),
    // A failure to close loses nothing, and ownership lapses by itself.
    release: async () => (handedOver ? undefined : writer.close().catch(() => {})),
  };
}

async function whenFree(store: Store, id: string, waits: readonly number[]): Promise<RunWriter | undefined> {
  try {
    return await store.open(id);
  } catch (error) {
    if (codeOf(error) !== 'run_busy') throw error;
    if (waits.length === 0) return undefined;
    await new Promise((wake) => setTimeout(wake, waits[0]));
    return whenFree(store, id, waits.slice(1));
  }
}
