// Reading a run from one of its tasks on, so that the latest tasks cost no more in an old run than in a new one.
//
// The entries from that task on are folded into an empty state. That state has the wrong history, and a view does not
// show it. All else is right from the task's first request on, since no request is sent while an earlier call is open.
// So an excerpt opens with one task that is folded but not shown.
import type { Entry } from '../loop/entries.js';

export interface TaskName {
  /** Counted from 1 over the whole run. */
  number: number;
  inputId: string | undefined;
}

/** The tasks that a view must hold. It also holds every task after them, and may hold some before. */
export interface Range {
  /** How many tasks, leaving out those that an edit has undone. Default: all. */
  last?: number | undefined;
  /** Counts `last` back from the latest task that matches, and not from the end. */
  before?: ((task: TaskName) => boolean) | undefined;
}

export const isTaskInput = (entry: Entry): entry is Entry<'input'> => entry.type === 'input' && entry.in === undefined;

/** The entries from which to read `range`, if the `latest` entries of a journal reach back far enough. */
export function excerptOf(latest: readonly Entry[], { last = Infinity, before }: Range): Entry[] | undefined {
  let [wanted, found] = [before ? last : Math.max(1, last), !before];
  /** The inputs that later ones replace, and the one of them that undid the tasks being passed. */
  const replaced = new Set<string | undefined>();
  let undoneFrom: string | undefined;
  let firstRequest: number | undefined;

  for (let i = latest.length - 1; i >= 0; i--) {
    const entry = latest[i] as Entry;
    if (entry.type === 'request' && entry.in === undefined) firstRequest = i;
    if (!isTaskInput(entry)) continue;
    const { task: number, inputId, replaces } = entry;
    // Before format 3 a task did not say which it was.
    if (number === undefined) return undefined;
    if (found && wanted <= 0 && replaced.size === 0 && firstRequest !== undefined)
      return [{ ...entry, replaces: undefined }, ...latest.slice(firstRequest)];
    if (found && undoneFrom === undefined) wanted--;
    found ||= before?.({ number, inputId }) ?? false;
    if (undoneFrom === undefined || undoneFrom === inputId) undoneFrom = replaces;
    replaced.delete(inputId);
    if (replaces !== undefined) replaced.add(replaces);
    firstRequest = undefined;
  }
  return undefined;
}

/** Returns a function that takes out of an excerpt's entries all that depends on what came before it. */
export function selfContained(): (entry: Entry) => Entry[] {
  const overdue = new Set<string>();
  return (entry) => {
    if (entry.type === 'result' && entry.kind === 'later') overdue.add(entry.call);
    if (entry.type === 'rewrite' || (entry.type === 'late' && !overdue.has(entry.call))) return [];
    return [entry.type === 'guess' ? { ...entry, facts: entry.facts.filter(({ type }) => type !== 'rewrite') } : entry];
  };
}
