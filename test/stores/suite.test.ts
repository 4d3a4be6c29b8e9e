import { encrypted, memoryStore, type RunWriter, type Store } from 'stopwise';
import { fileStore } from 'stopwise/node';
import { storeSuite } from 'stopwise/testing';
import { describe, expect, test } from 'vitest';
import { plainStore } from '../fleet/support.js';
import { expireOwners, KEYS, tempDir, withCode } from './support.js';

describe('memoryStore', () => {
  for (const { name, run } of storeSuite(memoryStore)) test(name, run);
});

describe('fileStore', () => {
  let dir: string;
  function create(): Store {
    dir = tempDir();
    return fileStore(dir);
  }
  for (const { name, run } of storeSuite(create, { expire: () => expireOwners(dir) })) test(name, run);
});

describe.each([
  ['memoryStore', memoryStore],
  ['a store with only the required methods', plainStore],
])('encrypted, over %s', (_, create) => {
  for (const { name, run } of storeSuite(() => encrypted(create(), { keys: KEYS }))) test(name, run);
});

test.each(['open', 'read', 'delete'])('%s refuses an id that is not a string', async (method) => {
  for (const store of [memoryStore(), fileStore(tempDir())]) {
    await expect(store[method](881)).rejects.toMatchObject(withCode('invalid_option'));
  }
});

describe('the suite fails a store that', () => {
  const wrapWriter = (change: (writer: RunWriter) => Partial<RunWriter>) => (store: Store) => ({
    async open(id: string) {
      const writer = await store.open(id);
      return { ...writer, ...change(writer) };
    },
  });
  const mapEntries = (map: (entries: readonly string[]) => string[]) =>
    wrapWriter((writer) => ({ append: (entries) => writer.append(map(entries)) }));
  const mapIds = (map: (id: string) => string) => (store: Store) => ({
    open: (id: string) => store.open(map(id)),
    read: (id: string) => store.read(map(id)),
  });

  const flaws: [string, (store: Store) => Partial<Store>, string][] = [
    ['drops NUL', mapEntries((all) => all.map((entry) => entry.replaceAll('\0', ''))), 'returns any string exactly'],
    ['mends surrogates', mapEntries((all) => all.map((entry) => entry.toWellFormed())), 'returns any string exactly'],
    ['sorts entries as text', mapEntries((all) => all.toSorted()), 'keeps entries in order'],
    ['folds the case of ids', mapIds((id) => id.toLowerCase()), 'treats ids as data'],
    ['shortens ids', mapIds((id) => id.slice(0, 255)), 'treats ids as data'],
    ['never releases a run', wrapWriter(() => ({ close: async () => {} })), 'reads and lists a held run'],
    ['deletes nothing', () => ({ delete: async () => {} }), 'deletes one run'],
    ['lists nothing', () => ({ async *list() {} }), 'reads and lists a held run'],
    [
      'hides a lost run',
      wrapWriter((writer) => ({ append: (entries) => writer.append(entries).catch(() => {}) })),
      'shuts out a closed writer',
    ],
    [
      'admits a second writer',
      (store) => ({ open: (id) => store.open(id).catch(() => memoryStore().open(id)) }),
      'gives a run to one of many',
    ],
    [
      'reads a missing run as an empty one',
      (store) => ({ read: async (id) => (await store.read(id)) ?? { entries: [], held: false } }),
      'has no run until',
    ],
  ];

  test.each(flaws)('%s', async (_, flaw, expected) => {
    const cases = storeSuite(() => {
      const store = memoryStore();
      return { ...store, ...flaw(store) };
    });
    await expect(cases.find(({ name }) => name.startsWith(expected))?.run()).rejects.toThrow(/expected .*, got /);
  });

  test('has leases but no fence', async () => {
    const inner = memoryStore();
    const owners = new Map<string, RunWriter>();
    const unfenced: Store = {
      ...inner,
      async open(id) {
        const writer = await inner.open(id);
        owners.set(id, writer);
        return { ...writer, append: (entries) => (owners.get(id) ?? writer).append(entries) };
      },
    };
    const cases = storeSuite(() => unfenced, { expire: (id) => owners.get(id)?.close() });
    const takeover = cases.find(({ name }) => name.startsWith('replaces a dead owner'));
    await expect(takeover?.run()).rejects.toThrow('append() by an earlier writer: expected "run_lost", got "success".');
  });
});
