// The one way to read a run. It folds the journal as the loop does, and notes on the way what each entry tells.
import type { StoredEvent } from '../events.js';
import { notFound, replay } from '../journal/codec.js';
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
  /** Its `overdue` calls are only those of the tasks in the view. */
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

export class RunReader implements RunView {
  run!: RunState;
  events: StoredEvent[] = [];
  setups: StoredSetup[] = [];
  protected state: State = newState();
  readonly #id: string;
  readonly #journal: TailReader;
  #list = new TaskList(1);
  /** How many entries have been folded. */
  #length = 0;
  /** Only for a view that starts from a later task: the task that is folded but not shown, and the entries' filter. */
  #excerpt: { leadIn: number; keep: (entry: Entry) => Entry[] } | undefined;

  constructor(store: Store, id: string) {
    this.#id = id;
    this.#journal = new TailReader(store, id);
  }

  get tasks(): Task[] {
    return this.#list.tasks;
  }

  /** Reads the run afresh. Resolves to false if the store has none. */
  async load(range: Range = {}): Promise<boolean> {
    try {
      return await this.#load(range);
    } catch (error) {
      // Only a reading of the whole journal can say which entry is damaged.
      if (range.last === undefined || codeOf(error) !== 'journal_damaged') throw error;
      return this.#load({});
    }
  }

  async update(): Promise<StoredEvent[] | undefined> {
    const tail = await this.#journal.next();
    if (!tail) return undefined;
    if (!tail.entries.some((entry) => isTaskInput(entry) && entry.replaces !== undefined)) {
      const seen = this.events.length;
      this.#fold(tail.entries, tail.owner);
      return this.events.slice(seen);
    }
    // An edit goes back to the conversation as it was, which the fold keeps only if it knows of the edit beforehand.
    const first = this.tasks[0]?.number ?? 1;
    const seen = this.events.length;
    const range = this.#excerpt && { last: 0, before: ({ number }: { number: number }) => number === first };
    if (!(await this.load(range))) return undefined;
    const [opening] = this.tasks.find(({ number }) => number === first)?.events ?? [];
    return this.events.slice(seen + (range && opening ? this.events.indexOf(opening) : 0));
  }

  /** For a subclass: the reading begins again. */
  protected restart(): void {}

  /** For a subclass: sees each entry and its events, with its thread as it stood just before. */
  protected see(_entry: Entry, _thread: Thread, _events: readonly StoredEvent[]): void {}

  /** For a subclass: all the entries so far have been folded. */
  protected settle(): void {}

  async #load(range: Range): Promise<boolean> {
    for (let count = ENTRIES_PER_TASK * ((range.last ?? Infinity) + 2); ; count *= GROWTH) {
      const tail = await this.#journal.last(count);
      if (!tail?.entries.length) return false;
      const excerpt = range.last === undefined ? undefined : excerptOf(tail.entries, range);
      if (!excerpt && tail.entries[0]?.type !== 'run') continue;
      this.#restart((excerpt?.[0] as Entry<'input'> | undefined)?.task);
      this.#fold(excerpt ?? tail.entries, tail.owner);
      return true;
    }
  }

  #restart(leadIn: number | undefined): void {
    [this.state, this.events, this.setups, this.#length] = [newState(), [], [], 0];
    this.#list = new TaskList((leadIn ?? 0) + 1);
    this.#excerpt = leadIn === undefined ? undefined : { leadIn, keep: selfContained() };
    this.restart();
  }

  #fold(entries: readonly Entry[], owner: Owner): void {
    const kept = this.#excerpt ? entries.flatMap(this.#excerpt.keep) : entries;
    replay(this.#id, this.state, kept, { skipped: this.#length, before: (entry, thread) => this.#read(entry, thread) });
    this.#length += entries.length;
    this.run = runStateOf(this.#id, this.state, owner);
    this.settle();
  }

  #read(entry: Entry, thread: Thread): void {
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
    this.see(entry, thread, events);
  }

  readonly #unanswered = (): TaskEnd['unanswered'] => [
    ...pendingOf(this.state.root),
    ...deferredOf(this.state.root).map((call) => ({ ...call, reason: 'deferred' as const })),
  ];
}
