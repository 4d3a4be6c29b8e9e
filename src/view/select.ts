// Runs chosen by filters that a person has typed, on the command line or in the studio.
import { type ListedRun, type ListOptions, listRuns } from '../journal/list.js';
import type { Store } from '../stores/store.js';
import { isObject, type Json } from '../util/json.js';
import type { Field } from './format.js';
import { readView } from './read.js';
import type { Standing } from './stored-run.js';

type Metadata = { [key: string]: Json };

/** What a list shows of a run, beyond its listing. */
export type Gist = Pick<Standing, 'status' | 'task' | 'pending' | 'deferred' | 'overdue' | 'limit' | 'error'>;

/** It reads the latest task alone, unless a call waits, which an earlier task may have made. */
export async function readGist(
  store: Store,
  { id, waiting }: { id: string; waiting?: number },
): Promise<Gist | undefined> {
  const view = await readView(store, id, waiting ? {} : { last: 1 });
  if (!view) return undefined;
  const { status, task, pending, deferred, overdue, limit, error } = view.run;
  return { status, task, pending, deferred, overdue, limit, error };
}

export function valueAt(metadata: unknown, name: string): unknown {
  const own = (value: unknown, key: string): unknown =>
    isObject(value) && Object.hasOwn(value, key) ? value[key] : undefined;
  return own(metadata, name) ?? name.split('.').reduce(own, metadata);
}

/** Typed text does not say whether 17 is a number, or whether a dot is part of a name, so each reading is tried. */
function readingsOf([name, text]: Field): Metadata[] {
  const isScalar = String(Number(text)) === text ? Number.isFinite(Number(text)) : /^(true|false|null)$/.test(text);
  const values: Json[] = isScalar ? [text, JSON.parse(text)] : [text];
  const paths = name.includes('.') ? [name.split('.'), [name]] : [[name]];
  return paths.flatMap((path) =>
    values.map((value) => path.reduceRight<Json>((inner, key) => ({ [key]: inner }), value) as Metadata),
  );
}

/** As `listRuns`, for runs whose metadata has all of `fields`. The store's index finds the first, and the rest are checked here. */
export async function* selectListed(
  store: Store,
  options: ListOptions,
  fields: readonly Field[] = [],
): AsyncGenerator<ListedRun> {
  const [first, ...rest] = fields;
  const lists = (first ? readingsOf(first) : [undefined]).map((metadata) => listRuns(store, { ...options, metadata }));
  for await (const run of latestFirst(lists))
    if (rest.every(([name, value]) => String(valueAt(run.metadata, name)) === value)) yield run;
}

async function* latestFirst(lists: AsyncIterable<ListedRun>[]): AsyncGenerator<ListedRun> {
  const iterators = lists.map((list) => list[Symbol.asyncIterator]());
  try {
    const heads: (ListedRun | undefined)[] = [];
    for (const iterator of iterators) heads.push((await iterator.next()).value);
    for (let last: ListedRun | undefined; ; ) {
      const times = heads.map((head) => head?.updatedAt ?? -Infinity);
      const index = times.indexOf(Math.max(...times));
      const head = heads[index];
      if (!head) return;
      if (head.id !== last?.id) yield head;
      last = head;
      heads[index] = (await iterators[index]?.next())?.value;
    }
  } finally {
    for (const iterator of iterators) await iterator.return?.();
  }
}
