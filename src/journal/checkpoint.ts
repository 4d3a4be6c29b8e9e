// A checkpoint is a run's state as text, which spares the next task a replay of the whole journal.
//
// The state's shape, and the rules that make it, change from release to release. So a checkpoint has no format to keep
// up: it is read only by the build that wrote it, and any other replays the journal.
import type { IdSet, State } from '../loop/state.js';
import { isObject } from '../util/json.js';
import { BUILD_ID } from './build-id.js';
import { type KeysInText, PackedIds, PackedKeys } from './packed.js';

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

/** To decrypt an entry takes ten times as long as to replay it, so fewer of them are worth a checkpoint. */
const WORTH_NOT_DECRYPTING = 20;

/** `decrypted` is how many entries had to be decrypted to open the run. */
export const isWorthSaving = ({ entries, chars }: Backlog, decrypted: number): boolean =>
  entries >= WORTH_SAVING.entries || chars >= WORTH_SAVING.chars || decrypted >= WORTH_NOT_DECRYPTING;

export const backlogOf = (lines: readonly string[]): Backlog => ({
  entries: lines.length,
  chars: lines.reduce((sum, line) => sum + line.length, 0),
});

const labelOf = (id: string): string => `${BUILD_ID} ${JSON.stringify(id)} `;

/** Each packs the values that it applies to. Keys and ids grow with a run's age, and devalue is slow over many small values. */
const reducersFor = ({ keys, callIds, inputIds, steerIds }: State) => ({
  Keys: (value: unknown) => value === keys && PackedKeys.pack(keys),
  Ids: (value: unknown) =>
    (value === callIds || value === inputIds || value === steerIds) && PackedIds.pack(value as IdSet),
  // devalue refuses this property, which a model may write in any input. Such a value came from JSON.
  Json: (value: unknown) => isObject(value) && Object.hasOwn(value, '__proto__') && JSON.stringify(value),
});
const REVIVERS = {
  Keys: (packed: KeysInText) => new PackedKeys(packed),
  Ids: ([text]: [string]) => new PackedIds(text),
  Json: (text: string) => JSON.parse(text),
};

/**
 * Most runs never need a checkpoint, so devalue is loaded on demand. Unlike JSON, it keeps maps, sets, cycles, and
 * which values are the same object. The function returned is synchronous, so that it sees the state at one moment.
 */
export async function checkpointEncoder(id: string): Promise<(checkpoint: Checkpoint) => string> {
  const { stringify } = await import('devalue');
  // A bookmark serves the one input that it was made for.
  return ({ state, length }) =>
    labelOf(id) + stringify({ state: { ...state, bookmarks: new Map() }, length }, reducersFor(state));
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
