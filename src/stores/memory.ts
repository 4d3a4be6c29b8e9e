import { checkId, runBusy, runLost } from './failures.js';
import type { RunWriter, Store } from './store.js';

/** Keeps runs in this process until they are deleted. A run is owned until its writer is closed. */
export function memoryStore(): Store {
  const runs = new Map<string, string[]>();
  const owners = new Map<string, RunWriter>();

  return {
    async open(id) {
      if (owners.has(checkId(id))) throw runBusy(id);
      const stored = runs.get(id) ?? [];
      const writer: RunWriter = {
        entries: [...stored],
        async append(entries) {
          if (owners.get(id) !== writer) throw runLost(id);
          for (const entry of entries) stored.push(entry);
          if (stored.length > 0) runs.set(id, stored);
        },
        async close() {
          if (owners.get(id) === writer) owners.delete(id);
        },
      };
      owners.set(id, writer);
      return writer;
    },

    async read(id) {
      const stored = runs.get(checkId(id));
      return stored && { entries: [...stored], held: owners.has(id) };
    },

    async *list() {
      yield* [...runs.keys()];
    },

    async delete(id) {
      if (owners.has(checkId(id))) throw runBusy(id);
      runs.delete(id);
    },
  };
}
