// The store suite's cases on what a store may leave out: listings, stops, budgets, partial reads and checkpoints.

import { codeOf } from '../stores/failures.js';
import type { FoundRun, Listing, RunFilter } from '../stores/store.js';
import { type Check, type Subject, same } from './store-checks.js';

const AWKWARD = '"a\0b\n\ud800 日本語 🙂';
const FROM_CHECKPOINT = { fromCheckpoint: true };

const usage = { turns: 1, inputTokens: 2, outputTokens: 3, cacheReadTokens: 4, cacheWriteTokens: 5, usd: 0.25 };

/** Stores a run whose one entry is its listing, so that `found` can rebuild the listing from the journal. */
async function storeListed({ open }: Subject, id: string, given: Listing, passItOn = true): Promise<void> {
  const listing = { total: usage, ...given };
  const writer = await open(undefined, id);
  await writer.append([JSON.stringify(listing)], passItOn ? listing : undefined);
  await writer.close();
}

/** The case's own runs among those that `find` yields. */
async function found({ store, id: prefix }: Subject, filter: RunFilter = {}): Promise<FoundRun[]> {
  async function rebuild(id: string): Promise<FoundRun | undefined> {
    const run = id.startsWith(prefix) ? await store.read(id) : undefined;
    return run && { ...JSON.parse(run.entries.at(-1) ?? ''), id, held: run.held };
  }
  const runs: FoundRun[] = [];
  for await (const run of store.find?.(filter, rebuild) ?? []) if (run.id.startsWith(prefix)) runs.push(run);
  return runs;
}

const listings: Record<string, Check> = {
  'finds runs latest first, and misses none that match': async (subject) => {
    const { store, id } = subject;
    if (!store.find) return;
    const metadata = { team: { name: AWKWARD, size: 3 }, tags: ['a'] };
    await storeListed(subject, `${id}-b`, { status: 'waiting', updatedAt: 2000, metadata, usage });
    await storeListed(subject, `${id}-c`, { status: 'completed', updatedAt: 3000, usage });
    await storeListed(subject, `${id}-a`, { status: 'unfinished', updatedAt: 1000, usage });
    const all = await found(subject);
    same(
      all.map((run) => run.id),
      [`${id}-c`, `${id}-b`, `${id}-a`],
      'The ids from find()',
    );
    const b = all[1];
    same([b?.status, b?.updatedAt, b?.held, b?.usage.usd], ['waiting', 2000, false, 0.25], 'The listing from find()');
    same(JSON.stringify(b?.metadata), JSON.stringify(metadata), 'The metadata from find()');
    const filters: RunFilter[] = [
      { statuses: ['waiting'] },
      { statuses: ['failed', 'waiting'], updatedBefore: 2001 },
      { metadata: { team: { name: AWKWARD }, tags: ['a'] } },
    ];
    for (const filter of filters) {
      const isFound = (await found(subject, filter)).some((run) => run.id === `${id}-b`);
      same(isFound, true, `Whether find(${JSON.stringify(filter)}) yields the run that matches`);
    }
  },

  'finds a run by its latest listing, and by each kind of filter': async (subject) => {
    const { store, id, open } = subject;
    if (!store.find) return;
    const first: Listing = { status: 'unfinished', updatedAt: 1000, metadata: { a: 1 }, usage, total: usage };
    const details = { agent: AWKWARD, metadata: { a: 1, b: 2 }, waiting: 1, expiresAt: 5000 };
    const writer = await open();
    for (const listing of [first, { ...first, ...details, status: 'waiting' as const, updatedAt: 2000 }])
      await writer.append([JSON.stringify(listing)], listing);
    await writer.close();
    const filters: RunFilter[] = [
      { metadata: { b: 2 } },
      { metadataAnyOf: [{ c: 3 }, { a: 1, b: 2 }] },
      { agents: ['other', AWKWARD], updatedAfter: 1999 },
      { waiting: true },
      { dueBy: 5000 },
    ];
    for (const filter of filters) {
      const times = (await found(subject, filter)).map((run) => [run.id, run.updatedAt]);
      same(times, [[id, 2000]], `The runs from find(${JSON.stringify(filter)})`);
    }
  },

  'rebuilds a listing that is behind its journal, and drops that of a deleted run': async (subject) => {
    const { store, id } = subject;
    if (!store.find) return;
    await storeListed(subject, id, { status: 'completed', updatedAt: 1000, usage });
    await storeListed(subject, id, { status: 'waiting', updatedAt: 2000, usage }, false);
    for (const time of ['first', 'second']) {
      const statuses = (await found(subject, { statuses: ['waiting'] })).map(({ status }) => status);
      same(statuses, ['waiting'], `The ${time} find() after an append with no listing`);
    }
    await store.delete(id);
    same(await found(subject), [], 'find() after a delete');
  },
};

const stops: Record<string, Check> = {
  'tells an owner of a stop once, by the end of its next append': async ({ store, id, open }) => {
    if (!store.requestStop) return;
    const [writer, other] = [await open(), await open([], `${id}-other`)];
    const told: string[] = [];
    for (const each of [id, `${id}-other`]) store.onStop?.(each, () => told.push(each));
    await writer.append(['a']);
    same(told, [], 'Who was told before any request');
    same(await store.requestStop(id), true, 'requestStop() of a held run');
    for (const entry of ['b', 'c']) {
      await Promise.all([writer.append([entry]), other.append([entry])]);
      same(told, [id], 'Who was told after an append');
    }
  },

  'tells an owner of a stop that came before it listened': async ({ store, id, open }) => {
    if (!store.requestStop) return;
    const writer = await open();
    same(await store.requestStop(id), true, 'requestStop() of a held run with no entry');
    let told = false;
    store.onStop?.(id, () => {
      told = true;
    });
    await writer.append(['a']);
    same(told, true, 'Whether the owner was told');
  },

  'keeps a stop until a later owner adds an entry, and never tells that owner': async ({ store, id, open }) => {
    if (!store.requestStop) return;
    const requested = async (): Promise<boolean> => (await store.read(id))?.stopRequested ?? false;
    same(await store.requestStop(id), false, 'requestStop() of no run');
    await (await open(['a'])).close();
    same([await store.requestStop(id), await requested()], [false, false], 'A stop of a run with no owner');
    const asked = await open();
    await store.requestStop(id);
    await asked.append(['b']);
    await asked.close();
    await (await open()).close();
    same(await requested(), true, 'stopRequested after its owner has left');
    const later = await open();
    let told = false;
    store.onStop?.(id, () => {
      told = true;
    });
    await later.append(['c']);
    same([told, await requested()], [false, false], 'Whether a later owner was told, and stopRequested');
  },
};

const budgets: Record<string, Check> = {
  'gives each version of a budget to one writer, and keeps budgets apart from runs': async ({ store, id, listed }) => {
    if (!store.readBudget || !store.writeBudget) return;
    const key = id + AWKWARD;
    same(await store.readBudget(key), undefined, 'readBudget() of a new key');
    for (const version of [1, 2, 3]) {
      const texts = Array.from({ length: 6 }, (_, index) => `${AWKWARD} ${version} ${index}`);
      const written = await Promise.all(texts.map((text) => store.writeBudget?.(key, { version, text })));
      same(written.filter(Boolean).length, 1, 'How many of six writeBudget() calls at once succeed');
      const record = await store.readBudget(key);
      same([record?.version, record?.text], [version, texts[written.indexOf(true)]], 'readBudget()');
    }
    for (const version of [1, 3, 5])
      same(await store.writeBudget(key, { version, text: '' }), false, `writeBudget() of version ${version} after 3`);
    same([await store.readBudget(id), await listed()], [undefined, []], 'readBudget() of another key, and list()');
    if (!store.deleteBudget) return;
    for (const time of ['first', 'second']) {
      await store.deleteBudget(key);
      same(await store.readBudget(key), undefined, `readBudget() after the ${time} deleteBudget()`);
      same(await store.writeBudget(key, { version: 1, text: 'new' }), true, 'writeBudget() of a deleted budget');
    }
    await store.deleteBudget(key);
  },
};

const deletes: Record<string, Check> = {
  'lets an owner delete its run, or else keeps the run whole': async ({ store, id, open, listed }) => {
    await (await open(['a'])).close();
    const writer = await open();
    const refusal = await store.delete(id, { asOwner: true }).catch(codeOf);
    await writer.close();
    const left = refusal === 'run_busy' ? ['a'] : undefined;
    same([(await store.read(id))?.entries, await listed()], [left, left ? [id] : []], 'read() and list()');
    same((await open()).entries, left ?? [], "The next owner's entries");
  },
};

const partialReads: Record<string, Check> = {
  'reads only the entries after a cursor': async ({ store, id, open }) => {
    const first = await open(['a']);
    const start = await store.read(id, { after: '' });
    if (start?.cursor === undefined) return;
    same(start.entries, ['a'], 'The entries from the start');
    await first.append(['b']);
    await first.close();
    const second = await open(['c']);
    const next = await store.read(id, { after: start.cursor });
    same([next?.entries, next?.held], [['b', 'c'], true], 'The entries after a cursor, and held');
    await second.close();
    const last = await store.read(id, { after: next?.cursor });
    same([last?.entries, last?.held], [[], false], 'The entries after the last cursor, and held');
    await store.delete(id);
    await open(['a', 'b', 'c', 'd']);
    same(await store.read(id, { after: start.cursor }), undefined, "read() with a deleted run's cursor");
  },

  'gives at least the latest entries that were asked for, and a cursor from their end': async ({ store, id, open }) => {
    const all = ['a', 'b', 'c', 'd', 'e'];
    for (const batch of [all.slice(0, 2), all.slice(2, 3), all.slice(3)]) await (await open(batch)).close();
    for (const last of [1, 3, 5, 9]) {
      const { entries = [] } = (await store.read(id, { after: '', last })) ?? {};
      same(entries, all.slice(-Math.max(last, entries.length)), `The entries from a read of the last ${last}`);
    }
    const { cursor } = (await store.read(id, { after: '', last: 1 })) ?? {};
    await open(['f']);
    if (cursor) same((await store.read(id, { after: cursor }))?.entries, ['f'], 'The entries after that cursor');
  },

  'streams the entries that it would read': async ({ store, id, open }) => {
    if (!store.stream) return;
    const batches = [['a', AWKWARD], [], ['x'.repeat(4_100_000), 'b'], ['c']];
    for (const batch of batches) await (await open(batch)).close();
    const entries: string[] = [];
    for (const each of [id, `${id}-none`]) for await (const entry of store.stream(each)) entries.push(entry);
    same(entries, batches.flat(), 'The entries from stream()');
  },

  'gives a checkpoint with the entries after it, only to those who ask': async ({ store, id, open }) => {
    const first = await open(['a', 'b'], id, FROM_CHECKPOINT);
    if (!first.saveCheckpoint) return;
    await first.saveCheckpoint(AWKWARD);
    await first.append(['c']);
    await first.close();
    const plain = await open(['d']);
    same([plain.checkpoint, plain.entries], [undefined, ['a', 'b', 'c']], 'A writer that asked for no checkpoint');
    await plain.close();
    const read = await store.read(id, FROM_CHECKPOINT);
    same(read?.entries, read?.checkpoint === AWKWARD ? ['c', 'd'] : ['a', 'b', 'c', 'd'], 'read() from a checkpoint');
    const second = await open(undefined, id, FROM_CHECKPOINT);
    same([second.checkpoint, second.entries], [AWKWARD, ['c', 'd']], 'The checkpoint, and the entries after it');
    await second.saveCheckpoint?.('later');
    await second.close();
    const third = await open(['e'], id, FROM_CHECKPOINT);
    same([third.checkpoint, third.entries], ['later', []], 'The later checkpoint, and the entries after it');
    same((await store.read(id))?.entries, ['a', 'b', 'c', 'd', 'e'], 'read().entries');
  },

  'never gives a run the checkpoint of a deleted one': async ({ store, id, open }) => {
    const first = await open(['a'], id, FROM_CHECKPOINT);
    await first.saveCheckpoint?.('old');
    await first.close();
    await store.delete(id);
    await (await open(['a', 'b'])).close();
    const next = await open(undefined, id, FROM_CHECKPOINT);
    same([next.checkpoint, next.entries], [undefined, ['a', 'b']], 'The checkpoint and entries of the new run');
  },
};

export const optionalCases: Record<string, Check> = { ...listings, ...stops, ...budgets, ...deletes, ...partialReads };
