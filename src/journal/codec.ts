// Between entries and a store's strings, and from entries back to state.
import { StopwiseError } from '../errors.js';
import { type Entry, FORMAT } from '../loop/entries.js';
import { type Replay, replayer } from '../loop/fold/replay.js';
import type { State, Thread } from '../loop/state.js';
import { damagedEntry, keyNeeded, quote } from '../stores/failures.js';
import { isSealedEntry } from '../stores/sealed.js';
import { describe } from '../util/text.js';

export function notFound(id: string): StopwiseError {
  return new StopwiseError(
    'run_not_found',
    `There is no run ${quote(id)}. Check the id, and that this store is the one it ran with.`,
  );
}

export const encode = (entry: Entry): string => JSON.stringify(entry);

/** `skipped` is how many of the run's entries come before these. */
export function decode(id: string, lines: readonly string[], skipped = 0): Entry[] {
  return lines.map((line, offset) => {
    const index = skipped + offset;
    if (isSealedEntry(line)) throw keyNeeded(`Run ${quote(id)}`);
    let entry: Entry;
    try {
      entry = JSON.parse(line);
    } catch {
      throw damagedEntry(id, index, 'it is not JSON');
    }
    if ((entry?.type === 'run' || entry?.type === 'upgrade') && entry.format > FORMAT) {
      const message = `Run ${quote(id)} is in journal format ${entry.format}, and this release reads up to ${FORMAT}. Upgrade stopwise.`;
      throw new StopwiseError('journal_too_new', message);
    }
    if (typeof entry?.at !== 'number' || (entry.type === 'run') !== (index === 0))
      throw damagedEntry(id, index, 'it is out of place');
    return entry;
  });
}

export interface ReplayOptions extends Pick<Replay, 'replaces'> {
  /** How many of the run's entries come before these, and are in `state` already. Default: 0. */
  skipped?: number;
  /** Sees each entry, in today's format, with its thread as it stood and its index in the whole journal. */
  before?: (entry: Entry, thread: Thread, index: number) => void;
}

export function replay(id: string, state: State, entries: readonly Entry[], options: ReplayOptions = {}): State {
  const { replaces, before } = options;
  let index = options.skipped ?? 0;
  const applyNext = replayer(state, entries, {
    replaces,
    before: before && ((entry, thread) => before(entry, thread, index)),
  });
  for (const entry of entries) {
    try {
      applyNext(entry);
    } catch (error) {
      throw damagedEntry(id, index, describe(error));
    }
    index++;
  }
  return state;
}
