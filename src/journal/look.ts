// Reads a run without owning it: from its checkpoint where that will do, and otherwise from its whole journal.
import type { Entry } from '../loop/entries.js';
import { isStopped, type Owner } from '../loop/standing.js';
import { newState, type State } from '../loop/state.js';
import { isFinished } from '../loop/task.js';
import { waitsOf } from '../loop/views.js';
import type { Store } from '../stores/store.js';
import { defined } from '../util/json.js';
import { type Backlog, backlogOf, decodeCheckpoint } from './checkpoint.js';
import { decode, replay } from './codec.js';
import { type Contents, read } from './store-calls.js';

export interface Loaded {
  state: State;
  /** How many entries the journal has. */
  length: number;
  /** The entries that had to be replayed, which are the latest, and their size. */
  recent: Entry[];
  backlog: Backlog;
}

export interface Seen extends Loaded {
  owner: Owner;
}

/** The run as it stands, or `undefined` if the store has none of that id. It is as quick for an old run as for a new. */
export async function look(store: Store, id: string): Promise<Seen | undefined> {
  const stored = await read(store, id, { fromCheckpoint: true });
  if (!stored) return undefined;
  const loaded = await load(store, id, stored);
  const owner = { held: stored.held, ...defined({ stopRequested: stored.stopRequested }) };
  return loaded.state.header && { ...loaded, owner };
}

/** For a host that passes commands on. A task `isOver` once nothing but a new input can change its outcome. */
export function standingOf({ state, owner }: Pick<Seen, 'state' | 'owner'>) {
  const { task } = state.root;
  const { count, expiresAt } = waitsOf(state);
  return {
    ending: task.end?.status,
    stopped: isStopped(state, owner),
    isOver: isFinished(task) && count === 0,
    expiresAt,
  };
}

/** Every entry of a run that is durable, those from before its checkpoint included. */
export const entriesOf = async (store: Store, id: string): Promise<Entry[]> => decode(id, await linesOf(store, id));

export const linesOf = async (store: Store, id: string): Promise<string[]> => (await read(store, id))?.entries ?? [];

export async function load(store: Store, id: string, { entries, checkpoint }: Contents): Promise<Loaded> {
  if (checkpoint === undefined) return fold(id, entries, decode(id, entries));
  const saved = await decodeCheckpoint(id, checkpoint);
  const recent = saved && decode(id, entries, saved.length);
  // A checkpoint holds only the present, so it gives nothing for an input that reaches back to an earlier task.
  if (recent && !recent.some(isEdit)) return fold(id, entries, recent, saved.state, saved.length);
  return load(store, id, { entries: await linesOf(store, id) });
}

function fold(id: string, lines: readonly string[], recent: Entry[], state = newState(), skipped = 0): Loaded {
  replay(id, state, recent, { skipped });
  return { state, length: skipped + lines.length, recent, backlog: backlogOf(lines) };
}

const isInput = (entry: Entry): entry is Entry<'input'> => entry.type === 'input' && entry.in === undefined;

export const isEdit = (entry: Entry): boolean => isInput(entry) && entry.replaces !== undefined;

/** The state as the task of `inputId` left it, or `undefined` if no task had that id. */
export function stateAfter(id: string, entries: readonly Entry[], inputId: string): State | undefined {
  const own = entries.findIndex((entry) => isInput(entry) && entry.inputId === inputId);
  if (own < 0) return undefined;
  const next = entries.findIndex((entry, index) => index > own && isInput(entry));
  return replay(id, newState(), next < 0 ? entries : entries.slice(0, next));
}
