// From a store's strings back to entries and state.
import { StopwiseError } from '../errors.js';
import { apply, threadOf } from '../loop/core.js';
import { type Entry, FORMAT } from '../loop/entries.js';
import { newState, type State, type Thread } from '../loop/state.js';
import { clip, describe } from '../util/text.js';

const named = (id: string): string => JSON.stringify(clip(id, 100));

export function notFound(id: string): StopwiseError {
  return new StopwiseError(
    'run_not_found',
    `There is no run ${named(id)}. Check the id, and that this store is the one it ran with.`,
  );
}

function damaged(id: string, index: number, why: string): StopwiseError {
  const message = `Entry ${index + 1} of run ${named(id)} is damaged: ${why}. Nothing was changed. Restore the run from a backup, or delete it.`;
  return new StopwiseError('journal_damaged', message);
}

export function decode(id: string, lines: readonly string[]): Entry[] {
  return lines.map((line, index) => {
    let entry: Entry;
    try {
      entry = JSON.parse(line);
    } catch {
      throw damaged(id, index, 'it is not JSON');
    }
    if (index === 0 && entry?.type === 'run' && entry.format > FORMAT) {
      const message = `Run ${named(id)} is in journal format ${entry.format}, and this release reads up to ${FORMAT}. Upgrade stopwise.`;
      throw new StopwiseError('journal_too_new', message);
    }
    if (typeof entry?.at !== 'number' || (entry.type === 'run') !== (index === 0))
      throw damaged(id, index, 'it is out of place');
    return entry;
  });
}

/** `before` sees each entry with its thread as it stood. */
export function replay(id: string, entries: readonly Entry[], before?: (entry: Entry, thread: Thread) => void): State {
  const state = newState();
  entries.forEach((entry, index) => {
    try {
      before?.(entry, threadOf(state, entry.in));
      apply(state, entry);
    } catch (error) {
      throw damaged(id, index, describe(error));
    }
  });
  return state;
}
