// Loads a run's state: from its checkpoint where that will do, and otherwise from its whole journal.
import type { Entry, Fact } from '../loop/entries.js';
import { newState, type State } from '../loop/state.js';
import type { RunWriter, Store } from '../stores/store.js';
import { type Backlog, backlogOf, decodeCheckpoint } from './checkpoint.js';
import { decode, replay } from './codec.js';
import { storeFailure } from './journal.js';

export interface Loaded {
  state: State;
  /** How many entries the journal has, and how much of it had to be replayed. */
  length: number;
  backlog: Backlog;
  /** The input has been given before. If a later one has `superseded` it, `state` is as its own task left it. */
  redelivered?: 'current' | 'superseded' | undefined;
}

/** What a store gave when it was asked for `fromCheckpoint`. */
type Contents = Pick<RunWriter, 'entries' | 'checkpoint'>;
type Input = Pick<Fact<'input'>, 'inputId' | 'replaces'>;

/** The state in which to resume a run, or to give it `input`. */
export async function load(
  store: Store | undefined,
  id: string,
  contents: Contents,
  input: Input = {},
): Promise<Loaded> {
  const { entries, checkpoint } = contents;
  if (!store || checkpoint === undefined) return fromJournal(id, entries, input);
  return (
    (await fromCheckpoint(id, checkpoint, entries, input)) ?? fromJournal(id, await wholeJournal(store, id), input)
  );
}

/** Every entry of a run that is durable, those from before its checkpoint included. */
export async function wholeJournal(store: Store, id: string): Promise<string[]> {
  const stored = await store.read(id).catch((error) => Promise.reject(storeFailure(error)));
  return stored?.entries ?? [];
}

const isInput = (entry: Entry): entry is Entry<'input'> => entry.type === 'input' && entry.in === undefined;

/** A checkpoint holds only the present, so it gives nothing for an input that reaches back to an earlier task. */
async function fromCheckpoint(id: string, text: string, lines: readonly string[], { inputId, replaces }: Input) {
  const saved = replaces === undefined ? await decodeCheckpoint(id, text) : undefined;
  if (!saved) return undefined;
  const entries = decode(id, lines, saved.length);
  if (entries.some((entry) => isInput(entry) && entry.replaces !== undefined)) return undefined;
  const state = replay(id, saved.state, entries, { skipped: saved.length });
  const loaded: Loaded = { state, length: saved.length + lines.length, backlog: backlogOf(lines) };
  if (inputId === undefined || !state.inputIds.has(inputId)) return loaded;
  return inputId === state.inputId ? { ...loaded, redelivered: 'current' as const } : undefined;
}

function fromJournal(id: string, lines: readonly string[], { inputId, replaces }: Input): Loaded {
  const entries = decode(id, lines);
  const size = { length: lines.length, backlog: backlogOf(lines) };
  const own = inputId === undefined ? -1 : entries.findIndex((entry) => isInput(entry) && entry.inputId === inputId);
  if (own < 0) return { ...size, state: replay(id, newState(), entries, { replaces }) };
  const next = entries.findIndex((entry, index) => index > own && isInput(entry));
  const state = replay(id, newState(), next < 0 ? entries : entries.slice(0, next));
  return { ...size, state, redelivered: next < 0 ? 'current' : 'superseded' };
}
