import { memoryStore } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { tempDir } from '../stores/support.js';

/** Each makes a store, and another on the same runs, such as a second process would have. */
export const PAIRS = [
  ['memory', () => Array(2).fill(memoryStore())],
  ['files', () => Array(2).fill(tempDir()).map(fileStore)],
];

/** A store as a user wrote it for the first release, with the four required methods and no options. */
export function plainStore(inner = memoryStore()) {
  return {
    async open(id) {
      const writer = await inner.open(id);
      return { entries: writer.entries, append: (entries) => writer.append(entries), close: () => writer.close() };
    },
    read: (id) => inner.read(id),
    list: () => inner.list(),
    delete: (id) => inner.delete(id),
  };
}

/** A store whose process dies at `die()`: its writers add nothing more, hear of no stop, and lose their runs. */
export function mortal(inner) {
  const writers = [];
  const store = {
    ...inner,
    async open(id, options) {
      writers.push(await inner.open(id, options));
      return writers.at(-1);
    },
    onStop() {},
  };
  return { store, die: () => Promise.all(writers.map((writer) => writer.close())) };
}

export async function all(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}
