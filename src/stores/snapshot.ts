import type { RunWriter, Store } from './store.js';

/** A store of the one run that `writer` already owns. */
export function storeOf(writer: RunWriter): Store {
  return {
    open: async () => writer,
    read: async () => (writer.entries.length > 0 ? { entries: [...writer.entries], held: false } : undefined),
    async *list() {},
    async delete() {},
  };
}

/** A run as it once stood. It needs no owner, and cannot be advanced. */
export function snapshot(entries: readonly string[]): Store {
  return storeOf({ entries, append: () => Promise.reject(new Error('a snapshot is read-only')), async close() {} });
}
