// Owns a chat's run before deciding what to do with it. To read first would let two requests that arrive together
// both find it free, and the slower one would fail after its response had begun.
import type { Agent, Run } from '../agent.js';
import type { Input, RunOptions } from '../options.js';
import type { Decision } from '../outcome.js';
import { readRun, type StoredRun } from '../run/read.js';
import { codeOf } from '../stores/failures.js';
import { storeOf } from '../stores/snapshot.js';
import type { RunWriter, Store } from '../stores/store.js';
import type { ChatOptions } from './options.js';

/** A message sent straight after Stop can arrive before the stopped run has been let go. */
const BUSY_WAITS_MS = [50, 150, 300, 500, 1000];

export interface Chat {
  agent: Agent<unknown>;
  /** The run's id. */
  id: string;
  options: ChatOptions;
}

export interface Claim {
  /** `undefined` for a chat that is new. */
  read(): Promise<StoredRun | undefined>;
  /** These two hand the ownership over to a run. */
  start(input: Input, options: RunOptions): Run<unknown>;
  resume(decisions?: Record<string, Decision>): Run<unknown>;
  /** Lets go, unless a run has taken over. Never rejects. */
  release(): Promise<void>;
}

/** `undefined` if the run stays busy. */
export async function claim({ agent, id, options }: Chat, waits = BUSY_WAITS_MS): Promise<Claim | undefined> {
  const { store, deps, limits, onEvent } = options;
  const writer = await whenFree(store, id, waits);
  if (!writer) return undefined;
  const owner = (): Agent<unknown> => agent.with({ store: opening(store, writer) });
  // A failure to close loses nothing, and ownership lapses by itself.
  const close = (): Promise<void> => writer.close().catch(() => {});
  let handedOver = false;
  function handOver(run: Run<unknown>): Run<unknown> {
    handedOver = true;
    // A run closes the writer itself, unless it fails before it has opened the store.
    run.outcome.catch(close);
    return run;
  }
  return {
    read: async () => (writer.entries.length > 0 ? readRun(storeOf(writer), id) : undefined),
    start: (input, more) => handOver(owner().start(input, { id, deps, limits, onEvent, ...more })),
    resume: (decisions) => handOver(owner().start({ resume: id }, { decisions, deps, limits, onEvent })),
    release: async () => (handedOver ? undefined : close()),
  };
}

/** The store with all its methods, but that `open` gives the writer which is already open. */
function opening(store: Store, writer: RunWriter): Store {
  return new Proxy({} as Store, {
    get(_, name) {
      const value: unknown = Reflect.get(store, name);
      if (name === 'open') return async () => writer;
      return typeof value === 'function' ? value.bind(store) : value;
    },
  });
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
