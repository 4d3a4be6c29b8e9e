import { checkId, runBusy, runLost } from './failures.js';
import { type Contents, type Writing, writerOf } from './opened.js';
import { scan } from './scan.js';
import { StopSignal } from './stop-signal.js';
import type { BudgetRecord, Listing, OpenOptions, ReadResult, Store } from './store.js';

interface Run {
  /** Tells this run from an earlier one that had its id. */
  readonly serial: number;
  readonly entries: string[];
  listing?: Listing | undefined;
  checkpoint?: { text: string; length: number };
  /** The owner that was asked to stop. */
  stopOf?: Owner | undefined;
}

interface Owner {
  readonly run: Run;
  readonly stop: StopSignal;
}

/** Keeps runs in this process until they are deleted. A run is owned until its writer is closed. */
export function memoryStore(): Store {
  const runs = new Map<string, Run>();
  const owners = new Map<string, Owner>();
  const budgets = new Map<string, BudgetRecord>();
  let serial = 0;

  const ownershipOf = (id: string, run: Run): Pick<ReadResult, 'held' | 'stopRequested'> => ({
    held: owners.has(id),
    ...(run.stopOf && { stopRequested: true }),
  });

  function writing(id: string, owner: Owner): Writing {
    const { run } = owner;
    return {
      async append(entries, listing) {
        if (owners.get(id) !== owner) throw runLost(id);
        if (entries.length === 0) return;
        for (const entry of entries) run.entries.push(entry);
        run.listing = listing;
        if (run.stopOf !== owner) run.stopOf = undefined;
        runs.set(id, run);
      },
      async saveCheckpoint(text) {
        if (owners.get(id) === owner) run.checkpoint = { text, length: run.entries.length };
      },
      async close() {
        if (owners.get(id) === owner) owners.delete(id);
      },
    };
  }

  return {
    async open(id, options) {
      if (owners.has(checkId(id))) throw runBusy(id);
      const owner = { run: runs.get(id) ?? { serial: ++serial, entries: [] }, stop: new StopSignal() };
      owners.set(id, owner);
      return writerOf(contentsOf(owner.run, options), writing(id, owner), options);
    },

    async read(id, options) {
      const run = runs.get(checkId(id));
      if (!run) return undefined;
      if (options?.after === undefined) return { ...contentsOf(run, options), ...ownershipOf(id, run) };
      const [seen, length] = options.after ? options.after.split(':').map(Number) : [run.serial, 0];
      if (seen !== run.serial) return undefined;
      const from = Math.max(length ?? 0, options.after ? 0 : run.entries.length - (options.last ?? Infinity));
      return { entries: run.entries.slice(from), cursor: `${seen}:${run.entries.length}`, ...ownershipOf(id, run) };
    },

    async *list() {
      yield* [...runs.keys()];
    },

    async delete(id, options) {
      if (owners.has(checkId(id)) && !options?.asOwner) throw runBusy(id);
      owners.delete(id);
      runs.delete(id);
    },

    async *find(_filter, rebuild) {
      // Many runs can share a millisecond. Of those, the one that was created last comes first.
      yield* await scan([...runs].reverse(), async ([id, run]) =>
        run.listing ? { id, ...structuredClone(run.listing), ...ownershipOf(id, run) } : rebuild(id),
      );
    },

    async requestStop(id) {
      const owner = owners.get(checkId(id));
      if (!owner) return false;
      owner.run.stopOf = owner;
      owner.stop.raise();
      return true;
    },

    onStop: (id, listener) => owners.get(id)?.stop.listen(listener),

    readBudget: async (key) => structuredClone(budgets.get(key)),

    async writeBudget(key, { version, text }) {
      if (version !== (budgets.get(key)?.version ?? 0) + 1) return false;
      budgets.set(key, { version, text });
      return true;
    },

    deleteBudget: async (key) => void budgets.delete(key),
  };
}

function contentsOf({ entries, checkpoint }: Run, options: OpenOptions | undefined): Contents {
  if (!options?.fromCheckpoint || !checkpoint) return { entries: [...entries] };
  return { entries: entries.slice(checkpoint.length), checkpoint: checkpoint.text };
}
