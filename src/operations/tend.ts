// Housekeeping. It is a loop over the store's listings, and owns each run before it acts, so any number can run at once.
import { type Agent, configOf, launch } from '../agent.js';
import { invalidOption } from '../errors.js';
import { deleteRunIf } from '../journal/delete.js';
import type { Journal } from '../journal/journal.js';
import { findRuns, foundRunOf } from '../journal/list.js';
import { own } from '../journal/own.js';
import { warn } from '../journal/store-calls.js';
import type { Outcome } from '../outcome.js';
import type { Config } from '../run/agent/config.js';
import type { Handle } from '../run/launch.js';
import { storedOutcomeOf } from '../run/task/stored-outcome.js';
import { codeOf, quote } from '../stores/failures.js';
import type { FoundRun, RunFilter, Store } from '../stores/store.js';
import { now } from '../util/clock.js';
import { copy, isObject, type Json } from '../util/json.js';
import {
  aFunction,
  anArray,
  aSignal,
  check,
  oneOf,
  positive,
  type Rules,
  required,
  whole,
  zeroOrMore,
} from '../util/rules.js';
import { Scope } from '../util/scope.js';
import { describe } from '../util/text.js';
import { choreFor, isSettled, mayHaveChore } from './chores.js';

type AnyAgent = Pick<Agent<unknown, never, unknown>, 'resume'>;

export interface TendOptions {
  /** It takes the place of each agent's own. */
  store: Store;
  /** Only the runs of these agents are touched, so each must have a `name`. */
  agents: readonly AnyAgent[];
  /** Makes the `deps` of a run that is about to be resumed. Default: none. */
  deps?: ((runId: string, metadata: Json | undefined) => unknown) | undefined;
  /** Pauses the tasks that it has resumed, and then ends it. Default: none. */
  signal?: AbortSignal | undefined;
  /** Makes one pass, and waits for the tasks that it resumed. Default: false. */
  once?: boolean | undefined;
  /** Deletes a run that has had no entry for this many milliseconds, unless a call of it waits. Default: keep them all. */
  keepMs?: number | undefined;
  /** Gets the outcome of each task that it resumes or gives up on. Default: none. */
  onOutcome?: ((outcome: Outcome<unknown>) => unknown) | undefined;
  /** Gets each failure, after which it carries on and tries again later. Default: a line on `console.warn`. */
  onError?: ((error: unknown, runId: string | undefined) => unknown) | undefined;
  /** The most runs that it works on at once. Default: 50. */
  concurrency?: number | undefined;
  /** The time between passes, in milliseconds. It is longer if a pass is slow. Default: 1,000. */
  pollMs?: number | undefined;
}

/** How many tasks were resumed, and how many runs deleted. */
export interface Tended {
  resumed: number;
  deleted: number;
}

const RULES: Rules<TendOptions> = {
  store: required(['a store', (value) => isObject(value) && typeof value.open === 'function']),
  agents: required(anArray),
  deps: ["a function of a run's id and metadata, such as () => ({ db })", aFunction[1]],
  signal: aSignal,
  once: oneOf(true, false),
  keepMs: zeroOrMore,
  onOutcome: aFunction,
  onError: aFunction,
  concurrency: whole(1),
  pollMs: positive,
};

/** Searching the store takes at most one part in this many of the time. */
const REST_PER_SEARCH = 10;
/** The longest time between two searches for runs to delete, and between two tries at a run that fails. */
const SLOWEST_MS = 60_000;
/** How long `deps` may take, while the run is owned and nobody else can take it. */
const DEPS_MS = 60_000;

/**
 * Resumes the runs that lost their process or were paused, ends the waits that have expired, and deletes the runs that
 * are older than `keepMs`. It never resumes a run that someone stopped, and never settles a write in doubt.
 */
export async function tend(options: TendOptions): Promise<Tended> {
  check(options, RULES, 'tend()');
  return new Tender(options).run();
}

function byName(agents: readonly AnyAgent[]): Map<string, AnyAgent> {
  if (agents.length === 0) throw invalidOption('tend() needs at least one agent in agents.');
  const named = new Map<string, AnyAgent>();
  for (const [index, agent] of agents.entries()) {
    const name = configOf(agent)?.name;
    if (name === undefined)
      throw invalidOption(
        `tend() finds runs by their agent's name, so agents[${index}] must come from createAgent({ name }).`,
      );
    if (named.has(name) && named.get(name) !== agent)
      throw invalidOption(
        `tend() was given two agents named ${quote(name)}. Give it the one that should resume those runs.`,
      );
    named.set(name, agent);
  }
  return named;
}

class Tender {
  readonly #options: TendOptions;
  readonly #agents: Map<string, AnyAgent>;
  readonly #pollMs: number;
  readonly #scope = new Scope();
  readonly #tended: Tended = { resumed: 0, deleted: 0 };
  /** The work under way on each run. None of it rejects. */
  readonly #visits = new Map<string, Promise<void>>();
  readonly #resumed = new Set<Handle>();
  /** The runs whose last visit failed: how long each is left alone, and until when. */
  readonly #backoffs = new Map<string, { ms: number; until: number }>();
  #onFreeSlot = (): void => {};
  #nextSweep = 0;

  constructor(options: TendOptions) {
    this.#options = options;
    this.#agents = byName(options.agents);
    this.#pollMs = options.pollMs ?? 1000;
  }

  async run(): Promise<Tended> {
    const { signal, once } = this.#options;
    const scope = this.#scope.stopOn(signal);
    scope.onStop(() => {
      for (const task of this.#resumed) task.pause();
    });
    try {
      if (once) await this.#pass();
      else await this.#passUntilStopped();
    } catch (error) {
      if (error !== scope.reason) throw error;
    } finally {
      await Promise.all(this.#visits.values());
      scope.close();
    }
    return this.#tended;
  }

  async #passUntilStopped(): Promise<never> {
    for (let failedMs = this.#pollMs; ; ) {
      let restMs: number;
      try {
        restMs = (await this.#pass()) * REST_PER_SEARCH;
        failedMs = this.#pollMs;
      } catch (error) {
        this.#scope.check();
        await this.#report(error);
        restMs = failedMs;
        failedMs *= 2;
      }
      await this.#scope.sleep(Math.max(this.#pollMs, Math.min(restMs, SLOWEST_MS)));
    }
  }

  /** Resolves once every visit has begun, to how long it took to find the runs that are due. */
  async #pass(): Promise<number> {
    const { store, keepMs = Infinity } = this.#options;
    const since = now();
    const due = await this.#find({ dueBy: Date.now() }, (run) => mayHaveChore(run, Date.now()));
    const searchMs = now() - since;
    for (const id of due) await this.#visit(id, () => this.#doChore(id));

    if (keepMs < Infinity && now() >= this.#nextSweep) {
      const updatedBefore = Date.now() - keepMs + 1;
      const isOld = (run: FoundRun): boolean => this.#isOurs(run) && run.updatedAt < updatedBefore && isSettled(run);
      const remove = async (id: string): Promise<void> => {
        if (await deleteRunIf(store, id, (journal) => isOld(foundRunOf(id, journal)))) this.#tended.deleted++;
      };
      for (const id of await this.#find({ updatedBefore }, isOld)) await this.#visit(id, () => remove(id));
      this.#nextSweep = now() + Math.min(keepMs, SLOWEST_MS);
    }
    for (const [id, { until }] of this.#backoffs) if (until + SLOWEST_MS < now()) this.#backoffs.delete(id);
    return searchMs;
  }

  /** The ids of the runs that are wanted and have no owner, oldest first. */
  async #find(filter: RunFilter, isWanted: (run: FoundRun) => boolean): Promise<string[]> {
    const ids: string[] = [];
    const search = async (): Promise<void> => {
      for await (const run of findRuns(this.#options.store, { ...filter, agents: [...this.#agents.keys()] })) {
        if (this.#scope.reason) return;
        if (!run.held && this.#isOurs(run) && isWanted(run)) ids.push(run.id);
      }
    };
    this.#scope.check();
    await this.#scope.race(search()).catch((error) => {
      if (codeOf(error) !== 'key_needed') throw error;
      // The runs that could be read are tended all the same. To say so at each pass would bury every other message.
      if (this.#isDue('')) return this.#report(error);
    });
    return ids.reverse();
  }

  #isOurs({ agent = '' }: FoundRun): boolean {
    return this.#agents.has(agent);
  }

  /** Resolves once the work has begun, which may have to wait for a slot. */
  async #visit(id: string, work: () => Promise<void>): Promise<void> {
    const { concurrency = 50 } = this.#options;
    while (this.#visits.size >= concurrency)
      await this.#scope.race(new Promise<void>((resolve) => (this.#onFreeSlot = resolve)));
    this.#scope.check();
    if (this.#visits.has(id) || !this.#isDue(id)) return;
    const visit = async (): Promise<void> => {
      try {
        await work();
        this.#backoffs.delete(id);
      } catch (error) {
        if (codeOf(error) === 'run_busy') this.#backoffs.delete(id);
        else if (error !== this.#scope.reason) await this.#report(error, id);
      }
      this.#visits.delete(id);
      this.#onFreeSlot();
    };
    this.#visits.set(id, visit());
  }

  /** Whether a run may be tried now. Each try that does not succeed doubles the wait for the next. */
  #isDue(id: string): boolean {
    const { ms: lastMs = this.#pollMs / 2, until = 0 } = this.#backoffs.get(id) ?? {};
    if (now() < until) return false;
    const ms = Math.min(lastMs * 2, SLOWEST_MS);
    this.#backoffs.set(id, { ms, until: now() + ms });
    return true;
  }

  async #doChore(id: string): Promise<void> {
    const journal = await own(this.#options.store, id);
    let outcome: Outcome<unknown> | undefined;
    try {
      // The listing was read before the run was owned, and someone may have dealt with it since.
      const agent = this.#agents.get(journal.state.agent?.name ?? '');
      const chore = agent && choreFor(journal.state, journal.owner, Date.now());
      if (agent && chore?.do === 'resume') outcome = await this.#resume(agent, journal);
      else if (chore && chore.do !== 'resume') await journal.record(...chore.facts);
      if (chore?.do === 'give_up') outcome = await storedOutcomeOf(configOf(agent) as Config, id, journal.state);
    } finally {
      for (const failure of await journal.release()) if (!outcome) await this.#report(failure, id);
    }
    if (outcome) await this.#options.onOutcome?.(outcome);
  }

  async #resume(agent: AnyAgent, journal: Journal): Promise<Outcome<unknown>> {
    const deps = await this.#depsFor(journal);
    this.#scope.check();
    const task = launch(agent, { resume: journal.id }, { deps }, { journal });
    this.#resumed.add(task);
    const outcome = await task.outcome.finally(() => this.#resumed.delete(task));
    this.#tended.resumed++;
    return outcome;
  }

  async #depsFor({ id, state }: Journal): Promise<unknown> {
    // Its tools would fail, and the model would then finish the task without them.
    if (state.hadDeps && !this.#options.deps)
      throw invalidOption('The run was given deps, so tend() needs deps to resume it.');
    const scope = new Scope(this.#scope).expireIn(DEPS_MS);
    try {
      return await scope.race(this.#options.deps?.(id, copy(state.header?.metadata)));
    } catch (error) {
      const isLate = error === scope.reason && !this.#scope.reason;
      throw isLate ? new Error(`deps did not resolve within ${DEPS_MS} ms.`) : error;
    } finally {
      scope.close();
    }
  }

  async #report(error: unknown, id?: string): Promise<void> {
    const { onError } = this.#options;
    if (!onError) return warn(`tend() failed${id === undefined ? '' : ` on run ${quote(id)}`}: ${describe(error)}`);
    try {
      await onError(error, id);
    } catch (thrown) {
      warn(`The onError of tend() threw: ${describe(thrown)}`);
    }
  }
}
