// The one way to read a run. It folds the journal as the loop does, and notes on the way what each entry tells.
import type { StoredEvent } from '../events.js';
import { notFound, replay } from '../journal/codec.js';
import { look } from '../journal/look.js';
import { TailReader } from '../journal/tail.js';
import type { Entry } from '../loop/entries.js';
import { eventsOf } from '../loop/events.js';
import { takingEffect } from '../loop/rejections/trial.js';
import type { Owner } from '../loop/standing.js';
import { newState, type State, type Thread } from '../loop/state.js';
import { deferredOf, pendingOf } from '../loop/views.js';
import { codeOf } from '../stores/failures.js';
import type { Store } from '../stores/store.js';
import { excerptOf, isTaskInput, type Range, selfContained } from './excerpt.js';
import { type RunState, runStateOf, type Standing, type StoredRun, type StoredSetup, setupOf } from './stored-run.js';
import { type Task, type TaskEnd, TaskList } from './tasks.js';

/** A first guess at how many entries a task has. Each guess that proves too low is multiplied by `GROWTH`. */
const [ENTRIES_PER_TASK, GROWTH] = [8, 4];

export interface RunView {
  /** Its overdue and kept calls are only those of the tasks in the view. */
  readonly run: Standing;
  readonly tasks: readonly Task[];
  /** In a view that starts from a later task, the `model` of a `turn_start` is '' until it next changes. */
  readonly events: readonly StoredEvent[];
  /**
   * Reads what the journal has gained, and resolves to the new events, or to `undefined` if the run has been deleted.
   * After an edit the tasks are new objects, so find one again by its number.
   */
  update(): Promise<StoredEvent[] | undefined>;
}

/** Reads a run, or its latest tasks, without owning it. It gives `undefined` if the store has no such run. */
export async function readView(store: Store, id: string, range: Range = {}): Promise<RunView | undefined> {
  const reader = new RunReader(store, id);
  return (await reader.load(range)) ? reader : undefined;
}

/** Reads a run without owning or advancing it. Rejects with `run_not_found` if the store has none of that id. */
export async function readRun(store: Store, id: string): Promise<StoredRun> {
  const reader = new RunReader(store, id);
  if (!(await reader.load())) throw notFound(id);
  return { ...reader.run, events: reader.events, setups: reader.setups };
}

/** As `readRun`, but from the run's checkpoint, and so as quick for an old chat as for a new one. */
export async function peekRun(store: Store, id: string): Promise<RunState | undefined> {
  const run = await look(store, id);
  return run && runStateOf(id, run.state, run.owner);
}

/** A point in a journal that any reading of it can find: `entries` after the input of task number `task`. */
interface Place {
  task: number;
  entries: number;
}

const after = ({ task, entries }: Place, entry: Entry): Place =>
  isTaskInput(entry) ? { task: entry.task ?? task + 1, entries: 0 } : { task, entries: entries + 1 };

const isPast = (place: Place, other: Place): boolean => (place.task - other.task || place.entries - other.entries) > 0;

const START: Place = { task: 0, entries: 0 };

export class RunReader implements RunView {
  run!: RunState;
  events: StoredEvent[] = [];
  setups: StoredSetup[] = [];
  protected state: State = newState();
  readonly #id: string;
  readonly #journal: Pick<TailReader, 'last' | 'next'>;
  #list = new TaskList(1);
  /** How many entries have been folded, and where they end. */
  #length = 0;
  #place = START;
  /** Only for a view that starts from a later task: the task that is folded but not shown, and the entries' filter. */
  #excerpt: { leadIn: number; keep: (entry: Entry) => Entry[] } | undefined;

  /** `source` is the run's store, or all of its entries if they have been read already. */
  constructor(source: Store | Entry[], id: string) {
    const only = (entries: Entry[]) => async () => ({ entries, owner: { held: false } });
    this.#id = id;
    this.#journal = Array.isArray(source) ? { last: only(source), next: only([]) } : new TailReader(source, id);
  }

  get tasks(): Task[] {
    return this.#list.tasks;
  }

  /** Reads the run afresh. Resolves to false if the store has none. */
  async load(range: Range = {}): Promise<boolean> {
    return (await this.#reload(range, START)) !== undefined;
  }

  async update(): Promise<StoredEvent[] | undefined> {
    const tail = await this.#journal.next();
    if (!tail) return undefined;
    const [seen, first] = [this.#place, this.tasks[0]?.number];
    // An edit goes back to the conversation as it was, which the fold keeps only if it knows of the edit beforehand.
    const hasEdit = tail.entries.some((entry) => isTaskInput(entry) && entry.replaces !== undefined);
    try {
      if (!hasEdit) return this.#fold(tail.entries, tail.owner, seen);
    } catch (error) {
      if (!this.#excerpt) throw error;
    }
    return this.#reload(this.#excerpt ? { last: 0, before: ({ number }) => number === first } : {}, seen);
  }

  /** For a subclass: the reading begins again. */
  protected restart(): void {}

  /** For a subclass: sees each entry and its events, with its thread as it stood just before. */
  protected see(_entry: Entry, _thread: Thread, _events: readonly StoredEvent[], _index: number): void {}

  /** For a subclass: all the entries so far have been folded. */
  protected settle(): void {}

  /** Resolves to the events past `seen`, or to `undefined` if the store has no such run. */
  async #reload(range: Range, seen: Place): Promise<StoredEvent[] | undefined> {
    try {
      for (let count = ENTRIES_PER_TASK * ((range.last ?? Infinity) + 2); ; count *= GROWTH) {
        const tail = await this.#journal.last(count);
        if (!tail?.entries.length) return undefined;
        const excerpt = range.last === undefined ? undefined : excerptOf(tail.entries, range);
        if (!excerpt && tail.entries[0]?.type !== 'run') continue;
        this.#restart((excerpt?.[0] as Entry<'input'> | undefined)?.task);
        return this.#fold(excerpt ?? tail.entries, tail.owner, seen);
      }
    } catch (error) {
      // An entry that an excerpt cannot fold may only refer to something before it. The whole journal settles that.
      if (range.last === undefined || codeOf(error) !== 'journal_damaged') throw error;
      return this.#reload({}, seen);
    }
  }

  #restart(leadIn: number | undefined): void {
    [this.state, this.events, this.setups, this.#length, this.#place] = [newState(), [], [], 0, START];
    this.#list = new TaskList((leadIn ?? 0) + 1);
    this.#excerpt = leadIn === undefined ? undefined : { leadIn, keep: selfContained() };
    this.restart();
  }

  /** Returns the events of the entries past `seen`. */
  #fold(entries: readonly Entry[], owner: Owner, seen: Place): StoredEvent[] {
    const kept: Entry[] = [];
    const skipped = this.#length;
    let [oldEntries, oldEvents] = [skipped, this.events.length];
    for (const entry of entries) {
      kept.push(...(this.#excerpt?.keep(entry) ?? [entry]));
      this.#place = after(this.#place, entry);
      if (!isPast(this.#place, seen)) oldEntries = skipped + kept.length;
    }
    replay(this.#id, this.state, kept, {
      skipped,
      before: (entry, thread, index) => {
        this.#read(entry, thread, index);
        if (index < oldEntries) oldEvents = this.events.length;
      },
    });
    this.#length += kept.length;
    this.run = runStateOf(this.#id, this.state, owner);
    this.settle();
    return this.events.slice(oldEvents);
  }

  #read(entry: Entry, thread: Thread, index: number): void {
    const { state } = this;
    const isLeadIn = this.#excerpt !== undefined && this.tasks.length === 0;
    if (isLeadIn && !(isTaskInput(entry) && entry.task !== this.#excerpt?.leadIn)) return;
    const told = eventsOf(entry, thread, state, this.#id);
    // What an input tells before itself is about the task that it ends.
    const events = isLeadIn ? told.slice(-1) : told;
    for (const event of events) {
      this.events.push(event);
      this.#list.add(event, this.#unanswered);
    }
    for (const each of takingEffect(entry, thread))
      if (each.type === 'setup') this.setups.push(setupOf(each, thread, state, this.#id));
    this.see(entry, thread, events, index);
  }

  readonly #unanswered = (): TaskEnd['unanswered'] => [
    ...pendingOf(this.state.root),
    ...deferredOf(this.state.root).map((call) => ({ ...call, reason: 'deferred' as const })),
  ];
}
