// The runs that a command's filters choose.

import type { ListedRun } from '../index.js';
import { isUnreadable } from '../stores/failures.js';
import { readView } from '../view/read.js';
import { selectListed } from '../view/select.js';
import type { FilterFlags } from './flags.js';
import type { Runs } from './store.js';

const folded = (text: string): string => text.normalize().toLowerCase();

export const mentions = (search: string | undefined, ...texts: string[]): boolean =>
  !search || texts.some((text) => folded(text).includes(folded(search)));

/** All the filters that a listing can answer, which are all but `--search` and `--limit`. */
export function listed({ store }: Runs, flags: FilterFlags): AsyncIterable<ListedRun> {
  const { status, agentName, metadata, olderThan, newerThan } = flags;
  const options = {
    status: status?.filter((each): each is ListedRun['status'] => each !== 'damaged'),
    agent: agentName,
    updatedBefore: olderThan && Date.now() - olderThan,
    updatedAfter: newerThan && Date.now() - newerThan,
  };
  return selectListed(store, options, metadata);
}

/** Latest first. It reads no journal, but for `--search`. */
export async function* selectRuns(runs: Runs, flags: FilterFlags): AsyncIterable<ListedRun> {
  let left = flags.limit ?? Infinity;
  for await (const run of listed(runs, flags)) {
    if (!mentions(flags.search, run.id)) {
      const view = await readView(runs.store, run.id, { last: 1 }).catch(unlessUnreadable);
      if (!mentions(flags.search, view?.run.task ?? '')) continue;
    }
    yield run;
    if (--left === 0) return;
  }
}

const unlessUnreadable = (error: unknown): undefined => {
  if (!isUnreadable(error)) throw error;
};
