// From a store's strings back to entries and state.
import { StopwiseError } from '../errors.js';
import { type Entry, type Fact, FORMAT } from '../loop/entries.js';
import { type Replay, replayer } from '../loop/replay.js';
import { newState, type State } from '../loop/state.js';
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
    if ((entry?.type === 'run' || entry?.type === 'upgrade') && entry.format > FORMAT) {
      const message = `Run ${named(id)} is in journal format ${entry.format}, and this release reads up to ${FORMAT}. Upgrade stopwise.`;
      throw new StopwiseError('journal_too_new', message);
    }
    if (typeof entry?.at !== 'number' || (entry.type === 'run') !== (index === 0))
      throw damaged(id, index, 'it is out of place');
    return entry;
  });
}

export function replay(id: string, state: State, entries: readonly Entry[], options: Replay = {}): State {
  const applyNext = replayer(state, entries, options);
  entries.forEach((entry, index) => {
    try {
      applyNext(entry);
    } catch (error) {
      throw damaged(id, index, describe(error));
    }
  });
  return state;
}

export interface Opened {
  state: State;
  /** The input has been given before. If a later one has `superseded` it, `state` is as its own task left it. */
  redelivered: 'current' | 'superseded' | undefined;
}

/** The state in which to resume a run, or to give it `input`. */
export function stateFor(id: string, lines: readonly string[], input: Fact<'input'> | undefined): Opened {
  const entries = decode(id, lines);
  const isInput = (entry: Entry): entry is Entry<'input'> => entry.type === 'input' && entry.in === undefined;
  const { inputId, replaces } = input ?? {};
  const own = inputId === undefined ? -1 : entries.findIndex((entry) => isInput(entry) && entry.inputId === inputId);
  if (own < 0) return { state: replay(id, newState(), entries, { replaces }), redelivered: undefined };
  const next = entries.findIndex((entry, index) => index > own && isInput(entry));
  const state = replay(id, newState(), next < 0 ? entries : entries.slice(0, next));
  return { state, redelivered: next < 0 ? 'current' : 'superseded' };
}
