// One call of `run`, `resume` or `start`: own the run, drive it, make it durable, and let it go.

import type { RunEvent } from '../events.js';
import { Journal } from '../journal/journal.js';
import { own } from '../journal/own.js';
import { storeFailure } from '../journal/store-calls.js';
import { checkInput } from '../loop/command.js';
import { checkIdentity, checkNoRehearsal, identityOf } from '../loop/identity.js';
import { ceilingsOf } from '../loop/limits/limits.js';
import type { ResumeOptions, RunOptions } from '../options.js';
import type { Outcome } from '../outcome.js';
import { codeOf } from '../stores/failures.js';
import { now } from '../util/clock.js';
import { defined } from '../util/json.js';
import { Scope } from '../util/scope.js';
import { describe } from '../util/text.js';
import { type Config, storedLimits } from './agent/config.js';
import { agentAt, agentGraphOf, checkApprovals } from './agent/graph.js';
import type { Decisions } from './call/decisions.js';
import { Feed } from './feed.js';
import { PauseControl } from './pause-control.js';
import { keepsWarm, keepWarm, REFRESH_WAIT_MS } from './request/keep-warm.js';
import { SEAT, type Seat } from './request/seat.js';
import { Session, type Shared } from './session.js';
import type { Dispatch } from './task/dispatch.js';
import type { Invocation } from './task/invocation.js';
import { beginTask, repeatTask } from './task/new-task.js';
import { checkResume, type NewTask, newTaskOf } from './task/opening.js';
import { outcomeWithoutTask } from './task/outcome.js';
import { resumeTask } from './task/resume.js';
import { Steering } from './task/steering.js';

type Options = RunOptions & ResumeOptions & { [SEAT]?: Seat };
export type Target = { input: unknown } | { resume: string };

/** How long a run that has been stopped, or is out of time, still waits for its store. */
const STORE_GRACE_MS = 10_000;

/** What a chat or a Temporal worker brings to a launch. */
export interface Host {
  /** The run, if the host already owns it. The launch releases it, and its store takes the place of the agent's. */
  journal?: Journal | undefined;
  dispatch?: Dispatch | undefined;
  /** A task that `stopRun` stopped stays so. Decisions are still recorded. */
  keepsStop?: boolean | undefined;
}

/** A public `Run`, with what only a host needs. */
export interface Handle extends AsyncIterable<RunEvent> {
  id: string;
  outcome: Promise<Outcome<unknown>>;
  steer(text: string, id?: string): Promise<boolean>;
  abort(): void;
  pause(): void;
  /** As `pause`, for a task that was cancelled, and that `tend` must therefore leave alone. */
  abortWhenSafe(): void;
  /** The page that watched has gone: `pause`, but only once the calls of the round have ended. */
  disconnect(): void;
  /** Stops as `pause` does, but records no ending, so that another process can take the task up. */
  handOver(): void;
}

export class Launch {
  readonly id: string;
  readonly outcome: Promise<Outcome<unknown>>;
  readonly #config: Config;
  readonly #options: Options;
  readonly #feed: Feed;
  readonly #scope = new Scope();
  readonly #pauseControl = new PauseControl(this.#scope);
  readonly #steering: Steering;
  readonly #dispatch: Dispatch | undefined;
  #owning: Promise<Journal> | undefined;
  readonly #keepsStop: boolean;
  #decisions: Decisions = {};
  #passed: true | undefined;
  #giveUpAt: number | undefined;

  constructor(config: Config, target: Target, options: Options, { journal, dispatch, keepsStop }: Host = {}) {
    this.#keepsStop = keepsStop ?? false;
    this.id = journal?.id ?? ('resume' in target ? target.resume : (options?.id ?? crypto.randomUUID()));
    this.#owning = journal && Promise.resolve(journal);
    this.#dispatch = dispatch;
    this.#config = config;
    this.#options = options;
    this.#feed = new Feed(options?.onEvent);
    this.#steering = new Steering(dispatch);
    this.outcome = this.#run(target).then(
      (outcome) => {
        this.#feed.emit({
          type: 'end',
          runId: this.id,
          status: outcome.status,
          ...defined({ passed: this.#passed }),
          outcome,
        });
        return outcome;
      },
      (error) => {
        this.#feed.fail(error);
        throw error;
      },
    );
  }

  handle(): Handle {
    // Someone who only iterates gets the error from the iterator.
    this.outcome.catch(() => undefined);
    this.#feed.expectReaders();
    return {
      id: this.id,
      outcome: this.outcome,
      steer: (text, id) => this.#steering.send(text, id),
      abort: () => this.#scope.stop(),
      pause: () => this.#pauseControl.request('pause'),
      abortWhenSafe: () => this.#pauseControl.request('pause', 'abort'),
      disconnect: () => this.#pauseControl.pauseAfterCalls(),
      handOver: () => this.#pauseControl.request('leave'),
      [Symbol.asyncIterator]: () => this.#feed.read(),
    };
  }

  async #run(target: Target): Promise<Outcome<unknown>> {
    const options = this.#options;
    try {
      if ('resume' in target) this.#decisions = checkResume(target.resume, options);
      const task = 'input' in target ? newTaskOf(this.#config, target.input, options) : undefined;
      this.#scope.stopOn(options.signal);
      const journal = await this.#own();
      return await (journal ? this.#perform(journal, task) : outcomeWithoutTask(this.#sessionOn(new Journal(this.id))));
    } finally {
      this.#steering.end();
      await this.#release();
      this.#scope.close();
    }
  }

  /** `undefined` if the run was aborted while it waited for another owner. */
  async #own(): Promise<Journal | undefined> {
    const { store, limits } = this.#config;
    const { agents } = agentGraphOf(this.#config);
    if (this.#owning) return this.#owning;
    if (!store) {
      checkApprovals(this.#config);
      return new Journal(this.id);
    }
    const { waitMs = 0 } = this.#options;
    this.#owning = own(store, this.id, {
      waitMs,
      signal: waitMs > 0 ? this.#scope.signal : undefined,
      idleWaitMs: agents.some(keepsWarm) ? REFRESH_WAIT_MS : 0,
      answerMs: ceilingsOf(limits, storedLimits(this.#options.limits) ?? {}).timeMs + STORE_GRACE_MS,
    });
    return this.#patiently(this.#owning).catch((error) =>
      waitMs > 0 && this.#scope.reason && codeOf(error) === 'run_busy' ? undefined : Promise.reject(error),
    );
  }

  async #release(): Promise<void> {
    // A failure to take the run has been thrown already.
    const releasing = this.#owning?.then(
      (journal) => journal.release(),
      () => [],
    );
    if (!releasing) return;
    for (const failure of await this.#patiently(releasing).catch((error) => [error])) this.#noteFailure(failure);
  }

  /** For a failure of the store that lost nothing of the task, which has been recorded or has been rejected. */
  #noteFailure(failure: unknown): void {
    const message = `The store failed once the task had stopped, and no entry was lost: ${describe((failure as Error).cause ?? failure)}`;
    this.#feed.emit({ type: 'notice', runId: this.id, code: 'store_failed', message });
  }

  /** Waits for the store. But a store that hangs must not keep a stopped run from returning. */
  async #patiently<T>(work: Promise<T>): Promise<T> {
    await this.#scope.race(work).catch(() => undefined);
    if (!this.#scope.reason) return work;
    this.#giveUpAt ??= now() + STORE_GRACE_MS;
    const grace = new Scope().expireIn(this.#giveUpAt - now());
    try {
      return await grace.race(work);
    } catch (error) {
      throw error === grace.reason
        ? storeFailure(`it did not answer within ${STORE_GRACE_MS} ms of the run being stopped`)
        : error;
    } finally {
      grace.close();
    }
  }

  #sharedBy(journal: Journal, isResume = false): Shared {
    const agentGraph = agentGraphOf(this.#config);
    const { deps, budget, [SEAT]: seat } = this.#options;
    return {
      id: this.id,
      journal,
      feed: this.#feed,
      pauseControl: this.#pauseControl,
      agentGraph,
      secrets: agentGraph.secrets,
      readJournal: () => journal.readEntries(),
      deps,
      lacksDeps: isResume && deps === undefined && journal.state.hadDeps,
      thrown: new Map(),
      budget,
      seat,
      settlements: new Set(),
      streamingIds: new Set(),
    };
  }

  #sessionOn(journal: Journal, shared = this.#sharedBy(journal)): Session {
    return new Session(shared, this.#config, journal.state.root, new Scope(this.#scope));
  }

  async #perform(journal: Journal, given: NewTask | undefined): Promise<Outcome<unknown>> {
    const repeat = given && checkInput(journal.state, given.fact);
    const isResume = !given || repeat !== undefined;
    this.#checkIdentity(journal, isResume);
    const replaces = isResume ? undefined : given.fact.replaces;
    if (replaces !== undefined) await this.#patiently(journal.bookmark(replaces));
    const shared = this.#sharedBy(journal, isResume);
    const session = this.#sessionOn(journal, shared);
    const invocation: Invocation = {
      session,
      options: this.#options,
      steering: this.#steering,
      dispatch: this.#dispatch,
      keepsStop: this.#keepsStop,
    };
    shared.seat?.attend(session);
    journal.onBroken = this.#scope.stop;
    const { agents, namesakes } = shared.agentGraph;
    if (namesakes.size > 0 || agents.some(({ context }) => context.recall)) journal.keepInMemory();
    try {
      if (given && repeat) return await repeatTask(invocation, given, repeat);
      return await (given ? beginTask(invocation, given) : resumeTask(invocation, this.#decisions));
    } finally {
      this.#passed = session.thread.task.end?.passed;
      if (!session.thread.task.end) this.#steering.end();
      if (session.scope.reason) this.#scope.stop();
      if (journal.stored) await this.#patiently(journal.flush());
      // So that `spent()` is right as soon as the outcome is known. A reservation that is never settled stays spent.
      const { settlements } = shared;
      if (settlements.size > 0)
        await this.#patiently(Promise.all(settlements)).catch((error) => this.#noteFailure(error));
      keepWarm(session, shared, journal);
    }
  }

  #checkIdentity({ state }: Journal, isResume: boolean): void {
    if (!this.#config.rehearses) checkNoRehearsal(state);
    if (!state.header || this.#options.adopt) return;
    const inCharge = agentAt(this.#config, state.root.handoffs);
    const { identity } = agentGraphOf(this.#config);
    checkIdentity(
      state,
      identity,
      inCharge === this.#config ? identity : identityOf(inCharge.targets[0]),
      isResume ? 'resume' : 'input',
    );
  }
}
