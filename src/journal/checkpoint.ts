// A checkpoint is a run's state as text, which spares the next task a replay of the whole journal.
//
// The state's shape, and the rules that make it, change from release to release. So a checkpoint has no format to keep
// up: it is read only by the build that wrote it, and any other replays the journal.
import type { State } from '../loop/state.js';
import { isObject } from '../util/json.js';
import { BUILD_ID } from './build-id.js';

export interface Checkpoint {
  state: State;
  /** How many entries it stands for. */
  length: number;
}

/** How much of a journal a checkpoint does not cover. */
export interface Backlog {
  entries: number;
  chars: number;
}

/** Below both of these, replaying takes a few milliseconds. */
const WORTH_SAVING: Backlog = { entries: 200, chars: 256_000 };

export const isWorthSaving = ({ entries, chars }: Backlog): boolean =>
  entries >= WORTH_SAVING.entries || chars >= WORTH_SAVING.chars;

export const backlogOf = (lines: readonly string[]): Backlog => ({
  entries: lines.length,
  chars: lines.reduce((sum, line) => sum + line.length, 0),
});

const labelOf = (id: string): string => `${BUILD_ID} ${JSON.stringify(id)} `;

/** Each gives text for the values that it applies to, and `REVIVERS` turns that text back. */
const REDUCERS = {
  // devalue refuses this property, which a model may write in any input. Such a value came from JSON.
  Json: (value: unknown) => isObject(value) && Object.hasOwn(value, '__proto__') && JSON.stringify(value),
  // The sets of ids grow with a run's age, and JSON is ten times as quick.
  Ids: (value: unknown) => value instanceof Set && [...value].every(isString) && JSON.stringify([...value]),
};
const REVIVERS = { Json: (text: string) => JSON.parse(text), Ids: (text: string) => new Set(JSON.parse(text)) };

const isString = (value: unknown): boolean => typeof value === 'string';

/**
 * Most runs never need a checkpoint, so devalue is loaded on demand. Unlike JSON, it keeps maps, sets, cycles, and
 * which values are the same object. The function returned is synchronous, so that it sees the state at one moment.
 */
export async function checkpointEncoder(id: string): Promise<(checkpoint: Checkpoint) => string> {
  const { stringify } = await import('devalue');
  // A bookmark serves the one input that it was made for.
  return ({ state, length }) =>
    labelOf(id) + stringify({ state: { ...state, bookmarks: new Map() }, length }, REDUCERS);
}

/** Gives nothing for a checkpoint that is damaged, or is from another run or build. */
export async function decodeCheckpoint(id: string, text: string): Promise<Checkpoint | undefined> {
  const label = labelOf(id);
  if (!text.startsWith(label)) return undefined;
  try {
    return (await import('devalue')).parse(text.slice(label.length), REVIVERS);
  } catch {
    return undefined;
  }
}
