import { expect } from 'vitest';
import { checkpointEncoder } from '../../src/journal/checkpoint.js';
import { load } from '../../src/journal/look.js';

const ID_SETS = ['callIds', 'inputIds', 'steerIds'];

/** As an input's metadata, this makes the journal long enough for its task to leave a checkpoint. */
export const PADDING = '.'.repeat(256_000);

const unpacked = (state) => ({
  ...state,
  keys: new Map(state.keys),
  ...Object.fromEntries(ID_SETS.map((name) => [name, new Set(state[name])])),
  bookmarks: undefined,
});
const replayed = (id, entries) => load(undefined, id, { entries });

/** A checkpoint made after `cut` of the entries, with those that follow, must give the state of a full replay. */
export async function expectSameFromCheckpoint(id, entries, cut) {
  const encode = await checkpointEncoder(id);
  const checkpoint = encode(await replayed(id, entries.slice(0, cut)));
  const store = { read: async () => ({ entries, held: false }) };
  const quick = await load(store, id, { checkpoint, entries: entries.slice(cut) });
  // As text, two states are equal only if their fields are in one order and share the same objects.
  expect(encode(quick)).toBe(encode(await replayed(id, entries)));
}

/** The same for the checkpoint that a task left, which is of the state that it ran on. Says whether there is one. */
export async function expectStoredCheckpointToHold(store, id) {
  const saved = await store.read(id, { fromCheckpoint: true });
  if (!saved?.checkpoint) return false;
  const [quick, whole] = [await load(store, id, saved), await replayed(id, (await store.read(id)).entries)];
  expect(unpacked(quick.state)).toEqual(unpacked(whole.state));
  // A search of the packed ids must find each one, and must not take the start of one for the whole.
  const asked = ID_SETS.flatMap((name) => [...whole.state[name]]).flatMap((id) => [id, id.slice(0, -1)]);
  const known = ({ state }) => ID_SETS.map((name) => asked.filter((id) => state[name].has(id)));
  expect(known(quick)).toEqual(known(whole));
  return true;
}
