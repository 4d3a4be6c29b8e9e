import type { RunWriter, Store } from './store.js';

/**
 * A store of the one run that `writer` already owns. Give the `source` that opened it, so that the run hears of stops
 * and can read entries from before its checkpoint.
 */
export function storeOf(writer: RunWriter, source?: Store): Store {
  return {
    open: async () => writer,
    async read(id, options) {
      if (!source) return writer.entries.length > 0 ? { entries: [...writer.entries], held: false } : undefined;
      const run = await source.read(id, options);
      return run && { ...run, held: false };
    },
    async *list() {},
    async delete() {},
    onStop: (id, listener) => source?.onStop?.(id, listener),
  };
}

/** The store with all its methods, except that the first `open` gives the writer that is already open. */
export function withOpenWriter(store: Store, writer: RunWriter): Store {
  const unused = [writer];
  const open: Store['open'] = async (id, options) => unused.pop() ?? store.open(id, options);
  return new Proxy({} as Store, {
    get(_, name) {
      if (name === 'open') return open;
      const value: unknown = Reflect.get(store, name);
      return typeof value === 'function' ? value.bind(store) : value;
    },
  });
}
