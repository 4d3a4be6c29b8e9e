import { codeOf, messageOf } from '../stores/failures.js';
import type { OpenOptions, RunWriter, Store } from '../stores/store.js';
import { type Check, same, show } from './store-checks.js';
import { optionalCases } from './store-suite-optional.js';

/** One check of a store. `run` rejects, saying what differed, if the store fails it. */
export interface StoreCase {
  readonly name: string;
  readonly run: () => Promise<void>;
}

export interface StoreSuiteOptions {
  /**
   * Makes a run's owner look dead to the store without telling its writer, say by ending its lease.
   * Default: none, which leaves out the cases on takeover. Supply it for any store whose ownership can lapse.
   */
  expire?: (id: string) => unknown;
}

/**
 * The cases that every store must pass, for any test runner. `create` is called once a case. The store need not be
 * empty: each case uses ids of its own, and deletes its runs. A case on an optional ability checks nothing in a store
 * that lacks it.
 *
 *     for (const { name, run } of storeSuite(() => myStore())) test(name, run);
 */
export function storeSuite(create: () => Store | Promise<Store>, { expire }: StoreSuiteOptions = {}): StoreCase[] {
  const checks = { ...contents, ...ownership, ...(expire && takeover(expire)), ...optionalCases };
  return Object.entries(checks).map(([name, check]) => ({
    name,
    run: async () => runCheck(await create(), check),
  }));
}

const AWKWARD_ENTRIES = [
  ...['', ' ', '\n', 'a\r\nb\n', '\0', 'a\0b', '\\', '\\n', '\\u0000', '"', '"quoted"', 'NULL', '{a,b}', "'; --"],
  ...['\ud800', 'a\udc00', '\ufffd', '\ufeffmark', '\u2028', '日本語 🙂', '{"b": 1.0, "a":"\\u0000","b":2}'],
];

const AWKWARD_IDS = [
  ...['a', 'A', 'a ', 'a.', 'a/b', 'a_b', 'a%2Fb', 'a\\b', '/../../x', '*', '%', '"', "'", '\n', '\0'],
  ...['\u00e9', 'e\u0301', '🙂', '\ud800', '\ud801', '\ufffd', 'x'.repeat(1000), `${'x'.repeat(1000)}y`],
  // Three bytes a character and no repeats, so that compression cannot fit it into an index.
  Array.from({ length: 1000 }, (_, index) => String.fromCharCode(0x4e00 + ((index * 7919) % 20_000))).join(''),
];

const contents: Record<string, Check> = {
  'has no run until an entry is appended': async ({ store, id, open, listed }) => {
    const writer = await open();
    same(writer.entries, [], 'The entries of a new run');
    await writer.append([]);
    same([await store.read(id), await listed()], [undefined, []], 'read() and list() of an open, empty run');
    await writer.close();
    same([await store.read(id), await listed()], [undefined, []], 'read() and list() of a closed, empty run');
  },

  'keeps entries in order, across appends and owners': async ({ store, id, open }) => {
    const many = Array.from({ length: 1200 }, (_, index) => `entry ${index}`);
    const expected: string[] = [];
    for (const batches of [[['a', 'b'], ['c']], [], [['same'], ['same'], many], [['z']]]) {
      const writer = await open();
      same(writer.entries, expected, 'writer.entries');
      for (const batch of batches) await writer.append(batch);
      await writer.close();
      expected.push(...batches.flat());
    }
    same((await store.read(id))?.entries, expected, 'read().entries');
  },

  'returns any string exactly': async ({ store, id, open }) => {
    const entries = [...AWKWARD_ENTRIES, '"é" \\ 🙂'.repeat(200_000)];
    await (await open(entries)).close();
    same((await store.read(id))?.entries, entries, 'read().entries');
    same((await open()).entries, entries, 'writer.entries');
  },

  'shares no array with its callers': async ({ store, id, open }) => {
    const batch = ['a'];
    const writer = await open(batch);
    batch.push('changed after the append');
    (await store.read(id))?.entries.push('changed after the read');
    same((await store.read(id))?.entries, ['a'], 'read().entries');
    same(writer.entries, [], 'writer.entries after an append');
  },

  'treats ids as data': async ({ store, id, open, listed }) => {
    const ids = [...AWKWARD_IDS.map((suffix) => id + suffix), `../${id}`];
    for (const [index, each] of ids.entries()) await (await open([`${index}`], each)).close();
    for (const [index, each] of ids.entries()) same((await store.read(each))?.entries, [`${index}`], show(each));
    same(await listed(), ids.toSorted(), 'list()');
  },

  'deletes one run, and lets its id start afresh': async ({ store, id, open, listed }) => {
    await store.delete(id);
    await (await open(['old'])).close();
    await (await open(['kept'], `${id}-other`)).close();
    await store.delete(id);
    same([await store.read(id), await listed()], [undefined, [`${id}-other`]], 'read() and list() after a delete');
    same((await open(['new'])).entries, [], 'The entries of a deleted run');
    same((await store.read(id))?.entries, ['new'], 'read().entries');
  },
};

const ownership: Record<string, Check> = {
  'reads and lists a held run without disturbing its owner': async ({ store, id, open, listed }) => {
    const writer = await open(['a']);
    await expectRun(store, id, ['a'], true);
    same(await listed(), [id], 'list()');
    await writer.append(['b']);
    await writer.close();
    await expectRun(store, id, ['a', 'b'], false);
  },

  'refuses to open or delete a held run': async ({ store, id, open }) => {
    const writer = await open();
    for (const entry of ['a', 'b']) {
      await rejects(open(), 'run_busy', 'A second open()');
      await rejects(store.delete(id), 'run_busy', 'delete()');
      await writer.append([entry]);
    }
    await expectRun(store, id, ['a', 'b'], true);
  },

  'gives a run to one of many that open it at once': async ({ open }) => {
    await (await race(open)).close();
    await (await open(['a'])).close();
    await race(open);
  },

  'keeps runs apart when they are written at once': async ({ store, id, open }) => {
    const ids = Array.from({ length: 10 }, (_, index) => `${id}-${index}`);
    await Promise.all(ids.map(async (each) => (await open([each], each)).append(['end'])));
    for (const each of ids) await expectRun(store, each, [each, 'end'], true);
  },

  'shuts out a closed writer': async ({ store, id, open }) => {
    const first = await open(['a']);
    await first.close();
    await rejects(first.append(['late']), 'run_lost', 'append() after close()');
    await expectShutOut(store, id, first, await open(), ['a']);
  },
};

const takeover = (expire: (id: string) => unknown): Record<string, Check> => ({
  'replaces a dead owner, and shuts it out if it wakes': async ({ store, id, open }) => {
    const first = await open(['a']);
    await expire(id);
    await expectRun(store, id, ['a'], false);
    await expectShutOut(store, id, first, await race(open), ['a']);
  },

  'shuts out a replaced owner after its successor has left': async ({ store, id, open, listed }) => {
    const first = await open();
    await expire(id);
    await (await open()).close();
    await rejects(first.append(['late']), 'run_lost', 'append() by a replaced writer');
    same([await store.read(id), await listed()], [undefined, []], 'read() and list()');
  },

  'shuts out the owner of a run that was deleted and begun again': async ({ store, id, open }) => {
    const first = await open(['old']);
    await expire(id);
    await store.delete(id);
    await expectShutOut(store, id, first, await open(), []);
  },
});

async function runCheck(store: Store, check: Check): Promise<void> {
  const id = crypto.randomUUID();
  const opened: { id: string; writer: RunWriter }[] = [];
  async function open(entries?: string[], run: string = id, options?: OpenOptions): Promise<RunWriter> {
    const writer = await store.open(run, options);
    opened.push({ id: run, writer });
    if (entries) await writer.append(entries);
    return writer;
  }
  async function listed(): Promise<string[]> {
    const ids: string[] = [];
    for await (const each of store.list()) if (each.includes(id)) ids.push(each);
    return ids.sort();
  }
  try {
    await check({ store, id, open, listed });
  } finally {
    // A failure to tidy up must not hide the failure of the check.
    await Promise.allSettled(opened.map(async ({ writer }) => writer.close()));
    await Promise.allSettled([...new Set(opened.map((run) => run.id))].map(async (run) => store.delete(run)));
  }
}

/** Opens the run six times at once, and returns the one winner. */
async function race(open: () => Promise<RunWriter>): Promise<RunWriter> {
  const attempts = Array.from({ length: 6 }, () => open());
  const endings = await Promise.all(attempts.map(ending));
  same(endings.sort(), [...Array(5).fill('run_busy'), 'success'], 'Six open() calls at once');
  return Promise.any(attempts);
}

async function expectShutOut(store: Store, id: string, old: RunWriter, owner: RunWriter, had: string[]): Promise<void> {
  same(owner.entries, had, "The next owner's entries");
  await rejects(old.append(['late']), 'run_lost', 'append() by an earlier writer');
  await old.close();
  await owner.append(['next']);
  await expectRun(store, id, [...had, 'next'], true);
}

async function expectRun(store: Store, id: string, entries: string[], held: boolean): Promise<void> {
  const run = await store.read(id);
  same(run?.entries, entries, 'read().entries');
  same(run?.held, held, 'read().held');
}

async function rejects(call: Promise<unknown>, code: string, what: string): Promise<void> {
  same(await ending(call), code, what);
}

function ending(call: Promise<unknown>): Promise<string> {
  return call.then(
    () => 'success',
    (error) => codeOf(error) ?? messageOf(error),
  );
}
