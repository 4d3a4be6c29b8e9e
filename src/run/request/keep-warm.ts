// `keepWarmMs`: refreshes the cache after a task has ended or begun to wait.
//
// The next message may come at any moment, and to any process. So nothing is held in between, neither the run nor its
// state. At each time that is due the run is read afresh, and it is owned only for as long as one append takes.

import { Journal } from '../../journal/journal.js';
import { look } from '../../journal/look.js';
import { appendingBriefly, inTheBackgroundOf } from '../../journal/own.js';
import { warn } from '../../journal/store-calls.js';
import { RETRY_MS } from '../../loop/cache/policy.js';
import type { Entry } from '../../loop/entries.js';
import { treeOf } from '../../loop/state.js';
import { codeOf } from '../../stores/failures.js';
import type { Store } from '../../stores/store.js';
import { inBackground, Scope } from '../../util/scope.js';
import { describe } from '../../util/text.js';
import type { Config } from '../agent/config.js';
import { Feed } from '../feed.js';
import { PauseControl } from '../pause-control.js';
import { type Scratch, Session, type Shared } from '../session.js';
import { nextRefreshOf, performRefresh } from './refresh.js';

/** After any other ending, whoever stopped the task would not expect it to go on spending. */
const KEPT_WARM: readonly unknown[] = ['completed', 'truncated', 'waiting'];
/** How long a new task waits for another process to record a refresh. */
export const REFRESH_WAIT_MS = 2000;
/** How many times in a row a store may fail before the cache is left to expire. */
const STORE_TRIES = 3;

type Inherited = Pick<Shared, 'id' | 'agentGraph' | 'secrets' | 'budget'>;

/** Call this as a task's process lets go of its run. */
export function keepWarm(session: Session, { id, agentGraph, secrets, budget }: Inherited, journal: Journal): void {
  const { firstAgent, thread, scratch } = session;
  const { store, length } = journal;
  if (!store || !KEPT_WARM.includes(thread.task.end?.status) || !agentGraph.agents.some(keepsWarm)) return;
  const next = nextIn(session);
  if (!next) return;
  new Keeper(firstAgent, store, { id, agentGraph, secrets, budget }, scratch.params, length).sleepUntil(
    next.refresh.at,
  );
}

export const keepsWarm = ({ cache }: Config): boolean => typeof cache === 'object' && cache.keepWarmMs > 0;

/** These entries can follow a task's end, and do not mean that anyone has taken the run up. */
const isRemark = ({ type }: Entry): boolean => type === 'notice' || type === 'refer';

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
  readonly #withdraw: () => void;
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
    this.#withdraw = inTheBackgroundOf(store, run.id, () => this.#stop());
  }

  sleepUntil(time: number, failures = 0): void {
    this.#timer = inBackground(() => {
      this.#working = this.#work(failures);
    }, time - Date.now());
  }

  async #work(failures: number): Promise<void> {
    let failed = 0;
    // Any other error, such as from a run that has moved on, only means that there is nothing to keep warm.
    const next = await this.#refreshIfDue().catch((error) => {
      failed = failures + 1;
      if (codeOf(error) !== 'store_failed') return undefined;
      if (failed < STORE_TRIES) return Date.now() + RETRY_MS;
      warn(`The cache of run ${JSON.stringify(this.#run.id)} is no longer kept warm. ${describe(error)}`);
      return undefined;
    });
    this.#working = undefined;
    if (next === undefined || this.#scope.reason) void this.#stop();
    else this.sleepUntil(next, failed);
  }

  #stop(): Promise<void> | undefined {
    this.#withdraw();
    clearTimeout(this.#timer);
    this.#scope.stop();
    return this.#working;
  }

  /** Does what is due, and resolves to the time of what is due next. */
  async #refreshIfDue(): Promise<number | undefined> {
    const [store, { id }, scope] = [this.#store, this.#run, this.#scope];
    const seen = await scope.race(look(store, id));
    if (!seen || seen.length < this.#length) return undefined;
    const { recent, state } = seen;
    const added = seen.length - this.#length;
    if (added > recent.length || !recent.slice(recent.length - added).every(isRemark)) return undefined;

    const journal = new Journal(id, { ...seen, store, writer: appendingBriefly(store, id, seen.length) });
    journal.onBroken = scope.stop;
    const settlements: Shared['settlements'] = new Set();
    const outlets = { journal, feed: new Feed(undefined), pauseControl: new PauseControl(scope), settlements };
    const shared = {
      ...this.#run,
      ...outlets,
      deps: undefined,
      lacksDeps: false,
      thrown: new Map(),
      readJournal: () => journal.readEntries(),
      streamingIds: new Set<string>(),
    };
    const root = new Session(shared, this.#agent, state.root, scope);
    if (this.#params) root.scratch.params = this.#params;
    const next = nextIn(root);
    if (!next || next.refresh.at > Date.now()) return next?.refresh.at;

    const wasSent = await performRefresh(next.session, next.refresh, scope);
    await Promise.all([journal.flush(), ...settlements]);
    this.#length = journal.length;
    return wasSent ? nextIn(root)?.refresh.at : Date.now() + RETRY_MS;
  }
}
