// `keepWarmMs`: refreshes the cache after a task has ended or begun to wait.
//
// The next message may come at any moment, and to any process. So nothing is held in between, neither the run nor its
// state. At each time that is due the run is read afresh, and it is owned only for as long as one append takes.
import { RETRY_MS } from '../loop/cache/policy.js';
import type { Entry } from '../loop/entries.js';
import { treeOf } from '../loop/state.js';
import type { ReadResult, RunWriter, Store } from '../stores/store.js';
import { parse } from '../util/json.js';
import { inBackground, Scope } from '../util/scope.js';
import { nextRefreshOf, performRefresh } from './actions/refresh.js';
import { Brake } from './brake.js';
import type { Config } from './config.js';
import { Feed } from './feed.js';
import type { Settlements } from './funding.js';
import { Journal } from './journal.js';
import { load, wholeJournal } from './load.js';
import { type Scratch, Session, type Shared } from './session.js';

/** After any other ending, whoever stopped the task would not expect it to go on spending. */
const KEPT_WARM: readonly unknown[] = ['completed', 'truncated', 'waiting'];
/** How long a new task waits for an append by another process, and how often it looks. */
const PATIENCE = { ms: 2000, everyMs: 50 };

const keepers = new WeakMap<Store, Map<string, Keeper>>();

type Inherited = Pick<Shared, 'id' | 'family' | 'secrets' | 'budget'>;

/** Call this as a task's process lets go of its run, which has `length` entries. */
export function keepWarm(session: Session, { id, family, secrets, budget }: Inherited, length: number): void {
  const { firstAgent, thread, scratch } = session;
  if (!firstAgent.store || !KEPT_WARM.includes(thread.task.end?.status) || !family.agents.some(keepsWarm)) return;
  const next = nextIn(session);
  if (!next) return;
  const keeper = new Keeper(firstAgent, firstAgent.store, { id, family, secrets, budget }, scratch.params, length);
  keeper.sleepUntil(next.refresh.at);
}

export const keepsWarm = ({ cache }: Config): boolean => typeof cache === 'object' && cache.keepWarmMs > 0;

/** Ends this process's refreshes of a run. If one is under way, the promise resolves once it has been recorded. */
const stopKeepingWarm = (store: Store, id: string): Promise<void> | undefined => keepers.get(store)?.get(id)?.stop();

/** Opens a run for a task. Its owner may be another process's refresh, which lets go in a moment. */
export async function openForTask(store: Store, id: string, agents: readonly Config[]): Promise<RunWriter> {
  const stopping = stopKeepingWarm(store, id);
  if (stopping) await stopping;
  for (let waited = 0; ; waited += PATIENCE.everyMs) {
    try {
      return await store.open(id, { fromCheckpoint: true });
    } catch (error) {
      const isBusy = (error as { code?: unknown } | undefined)?.code === 'run_busy';
      if (!isBusy || waited >= PATIENCE.ms || !agents.some(keepsWarm)) throw error;
      if (!isIdle(await store.read(id, { fromCheckpoint: true }))) throw error;
      await new Scope().sleep(PATIENCE.everyMs);
    }
  }
}

/** These entries can follow a task's end, and do not mean that anyone has taken the run up. */
const isRemark = (line: string): boolean => /^\{"type":"(notice|refer)"/.test(line);

/** A checkpoint is saved as a task ends, so one with no entry after it is of an idle run too. */
function isIdle(stored: ReadResult | undefined): boolean {
  const last = stored?.entries.findLast((line) => !isRemark(line));
  if (last === undefined) return stored?.checkpoint !== undefined;
  const entry = parse(last) as Entry | undefined;
  return entry?.type === 'end'
    ? entry.in === undefined
    : entry?.type === 'refresh_request' || entry?.type === 'refresh';
}

/** The earliest refresh of the agent, or of a sub-agent that waits with it. */
function nextIn(root: Session) {
  const due = treeOf(root.thread).flatMap((thread) => {
    const session = root.below(thread);
    const refresh = nextRefreshOf(session);
    return refresh ? [{ session, refresh }] : [];
  });
  return due.sort((a, b) => a.refresh.at - b.refresh.at)[0];
}

class Keeper {
  readonly #agent: Config;
  readonly #store: Store;
  readonly #run: Inherited;
  readonly #params: Scratch['params'];
  readonly #scope = new Scope();
  /** How many entries the run has, unless someone else has taken it up. */
  #length: number;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #working: Promise<void> | undefined;

  constructor(agent: Config, store: Store, run: Inherited, params: Scratch['params'], length: number) {
    this.#agent = agent;
    this.#store = store;
    this.#run = run;
    this.#params = params;
    this.#length = length;
    void stopKeepingWarm(store, run.id);
    keepers.set(store, (keepers.get(store) ?? new Map()).set(run.id, this));
  }

  sleepUntil(time: number): void {
    this.#timer = inBackground(() => {
      // A store that has been closed, or a run that has moved on, only means that there is nothing to keep warm.
      this.#working = this.#refreshIfDue()
        .catch(() => undefined)
        .then((next) => {
          this.#working = undefined;
          if (next === undefined || this.#scope.reason) void this.stop();
          else this.sleepUntil(next);
        });
    }, time - Date.now());
  }

  stop(): Promise<void> | undefined {
    const byId = keepers.get(this.#store);
    if (byId?.get(this.#run.id) === this) byId.delete(this.#run.id);
    clearTimeout(this.#timer);
    this.#scope.stop();
    return this.#working;
  }

  /** Does what is due, and resolves to the time of what is due next. */
  async #refreshIfDue(): Promise<number | undefined> {
    const [store, { id }, scope] = [this.#store, this.#run, this.#scope];
    const stored = await scope.race(store.read(id, { fromCheckpoint: true }));
    const loaded = stored && (await scope.race(load(store, id, stored)));
    if (!stored || !loaded || loaded.length < this.#length) return undefined;
    const added = loaded.length - this.#length;
    if (added > stored.entries.length || !stored.entries.slice(stored.entries.length - added).every(isRemark))
      return undefined;

    const journal = new Journal(loaded, briefOwner(store, id, stored), scope.stop);
    const settlements: Settlements = new Set();
    const outlets = { journal, feed: new Feed(undefined), brake: new Brake(scope), settlements };
    const shared = {
      ...this.#run,
      ...outlets,
      deps: undefined,
      readJournal: () => wholeJournal(store, id),
      streamingIds: new Set<string>(),
    };
    const root = new Session(shared, this.#agent, loaded.state.root, scope);
    if (this.#params) root.scratch.params = this.#params;
    const next = nextIn(root);
    if (!next || next.refresh.at > Date.now()) return next?.refresh.at;

    const wasSent = await performRefresh(next.session, next.refresh, scope);
    await Promise.all([journal.flush(), ...settlements]);
    this.#length = journal.length;
    return wasSent ? nextIn(root)?.refresh.at : Date.now() + RETRY_MS;
  }
}

/** A writer that owns the run during each append alone, and fails if anyone else has written to it since `stored`. */
function briefOwner(store: Store, id: string, { checkpoint, entries }: ReadResult): RunWriter {
  let length = entries.length;
  return {
    entries: [],
    async append(lines, listing) {
      const writer = await store.open(id, { fromCheckpoint: true });
      try {
        if (writer.checkpoint !== checkpoint || writer.entries.length !== length)
          throw new Error('The run has moved on.');
        await writer.append(lines, listing);
        length += lines.length;
      } finally {
        await writer.close();
      }
    },
    async close() {},
  };
}
