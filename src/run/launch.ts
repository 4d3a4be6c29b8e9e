// One call of `run`, `resume` or `start`: own the run, drive it, make it durable, and let it go.

import type { RunEvent } from '../events.js';
import { notFound } from '../journal/codec.js';
import { Journal } from '../journal/journal.js';
import { stateAfter } from '../journal/look.js';
import { own } from '../journal/own.js';
import { storeFailure } from '../journal/store-calls.js';
import { notice, type StoredLimits } from '../loop/entries.js';
import { unreportedEventOf } from '../loop/events.js';
import { ceilingsOf } from '../loop/limits.js';
import type { ResumeOptions, RunOptions } from '../options.js';
import type { Ignored, Outcome } from '../outcome.js';
import { codeOf } from '../stores/failures.js';
import { now } from '../util/clock.js';
import { defined } from '../util/json.js';
import { Scope } from '../util/scope.js';
import { describe } from '../util/text.js';
import { Brake } from './brake.js';
import { type Config, storedLimits } from './config.js';
import { applyDecisions, checkCallIds } from './decisions.js';
import { type Dispatch, earlierVerdict } from './dispatch.js';
import { drive } from './driver.js';
import { checkApprovals, checkPrices, familyOf } from './family.js';
import { Feed } from './feed.js';
import { type Screened, screenInput } from './guards.js';
import { keepsWarm, keepWarm, REFRESH_WAIT_MS } from './keep-warm.js';
import { checkFits, checkResume, contentOf, type NewTask, newTaskOf, openingFacts } from './opening.js';
import { outcomeOf, outcomeWithoutTask } from './outcome.js';
import { Session, type Shared } from './session.js';
import { Steering } from './steering.js';
import { Trace, typeOf } from './tracing.js';

type Options = RunOptions & ResumeOptions;
export type Target = { input: unknown } | { resume: string };

const FINISHED: readonly unknown[] = ['completed', 'truncated', 'refused'];
const NO_STORE = 'cache.keepWarmMs needs a store, so refreshes end with the task.';

/** How long a run that has been stopped, or is out of time, still waits for its store. */
const STORE_GRACE_MS = 10_000;

/** What a chat or a Temporal worker brings to a launch. */
export interface Host {
  /** The run, if the host already owns it. The launch releases it, and its store takes the place of the agent's. */
  journal?: Journal | undefined;
  dispatch?: Dispatch | undefined;
}

/** A public `Run`, with what only a host needs. */
export interface Handle extends AsyncIterable<RunEvent> {
  id: string;
  outcome: Promise<Outcome<unknown>>;
  steer(text: string, id?: string): Promise<boolean>;
  abort(): void;
  pause(): void;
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
  readonly #brake = new Brake(this.#scope);
  readonly #steering: Steering;
  readonly #dispatch: Dispatch | undefined;
  #owning: Promise<Journal> | undefined;
  #giveUpAt: number | undefined;

  constructor(config: Config, target: Target, options: Options, { journal, dispatch }: Host = {}) {
    this.id = journal?.id ?? ('resume' in target ? target.resume : (options?.id ?? crypto.randomUUID()));
    this.#owning = journal && Promise.resolve(journal);
    this.#dispatch = dispatch;
    this.#config = config;
    this.#options = options;
    this.#feed = new Feed(options?.onEvent);
    this.#steering = new Steering(dispatch);
    this.outcome = this.#run(target).then(
      (outcome) => {
        this.#feed.emit({ type: 'end', runId: this.id, status: outcome.status, outcome });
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
      pause: () => this.#brake.apply('pause'),
      disconnect: () => this.#brake.pauseAfterCalls(),
      handOver: () => this.#brake.apply('leave'),
      [Symbol.asyncIterator]: () => this.#feed.read(),
    };
  }

  async #run(target: Target): Promise<Outcome<unknown>> {
    const [config, options] = [this.#config, this.#options];
    try {
      if ('resume' in target) checkResume(target.resume, options);
      const task = 'input' in target ? newTaskOf(config, target.input, options) : undefined;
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
    const { agents } = familyOf(this.#config);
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

  #sharedBy(journal: Journal): Shared {
    const family = familyOf(this.#config);
    const { deps, budget = this.#config.budget } = this.#options;
    return {
      id: this.id,
      journal,
      feed: this.#feed,
      brake: this.#brake,
      family,
      secrets: family.secrets,
      readJournal: () => journal.entries(),
      deps,
      budget,
      settlements: new Set(),
      streamingIds: new Set(),
    };
  }

  #sessionOn(journal: Journal, shared = this.#sharedBy(journal)): Session {
    return new Session(shared, this.#config, journal.state.root, new Scope(this.#scope));
  }

  async #perform(journal: Journal, given: NewTask | undefined): Promise<Outcome<unknown>> {
    const { inputId, replaces } = given?.fact ?? {};
    const isRepeat = inputId !== undefined && inputId === journal.state.inputId;
    if (inputId !== undefined && !isRepeat && journal.state.inputIds.has(inputId)) {
      const state = stateAfter(this.id, await this.#patiently(journal.entries()), inputId);
      // This input was delivered again after a newer one. Return its old outcome, but as aborted if it was waiting:
      // the newer input declined those calls.
      const status = state?.root.task.end?.status === 'waiting' ? 'aborted' : undefined;
      if (state) return outcomeOf(this.#sessionOn(new Journal(this.id, { state })), status);
    }
    if (replaces !== undefined && !isRepeat) await this.#patiently(journal.bookmark(replaces));
    const shared = this.#sharedBy(journal);
    const session = this.#sessionOn(journal, shared);
    journal.onBroken = this.#scope.stop;
    if (shared.family.agents.some(({ context }) => context.recall)) journal.keepInMemory();
    try {
      return await (given && !isRepeat ? this.#begin(session, journal, given) : this.#resume(session, journal));
    } finally {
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

  async #begin(session: Session, journal: Journal, given: NewTask): Promise<Outcome<unknown>> {
    const { state, agent, log } = session;
    checkFits(state, given.fact);
    this.#checkPrices(given.fact.limits);
    const earlier = earlierVerdict(this.#dispatch, given.fact.inputId, state.root, given.given);
    const task = earlier || agent.hooks.beforeInput ? await this.#screen(session, given, earlier) : given;
    if ('status' in task) return task;
    const notices =
      !journal.stored && keepsWarm(agent) ? [...task.notices, notice('unsupported', NO_STORE)] : task.notices;
    return this.#drive(session, journal, () => log.record(...openingFacts(state, { fact: task.fact, notices })));
  }

  /** The task as `beforeInput` leaves it, or the outcome of an input that begins none. */
  async #screen(session: Session, task: NewTask, earlier: Screened | undefined): Promise<NewTask | Outcome<unknown>> {
    const { state, agent, user, scope, log } = session;
    let { fact } = task;
    const { history } = fact;
    const { timeMs } = ceilingsOf(this.#config.limits, fact.limits ?? {});
    const since = now();
    scope.expireIn(timeMs);
    const screened =
      earlier ??
      (await screenInput([agent], user, task.given).catch((error) =>
        scope.reason ? undefined : Promise.reject(error),
      ));
    scope.expireIn(Infinity);
    if (timeMs < Infinity) fact = { ...fact, screeningMs: now() - since };
    if (!screened) return outcomeWithoutTask(session, undefined, history);
    if (screened.rejected !== undefined) {
      const rejection = { reason: screened.rejected, ...defined({ inputId: fact.inputId }) };
      return this.#withoutTurns(session, async () => {
        // A rejected first input leaves no run behind.
        if (state.header) log.record({ type: 'reject', ...rejection });
        else log.emit({ type: 'input_rejected', ...rejection });
        return outcomeWithoutTask(session, rejection.reason, history);
      });
    }
    if (screened.input === task.given) return { ...task, fact };
    const { content, notices } = contentOf(agent, screened.input);
    return { ...task, fact: { ...fact, content }, notices: [...task.notices, ...notices] };
  }

  async #resume(session: Session, journal: Journal): Promise<Outcome<unknown>> {
    const { state, thread, scope, log } = session;
    const { decisions } = this.#options;
    // A crash can leave a run with its header and no task.
    if (thread.task.brief.input.length === 0) throw notFound(this.id);
    checkCallIds(state, decisions);
    let ignored: Ignored[] = [];
    const decide = async (): Promise<void> => {
      ignored = await applyDecisions(session, decisions).catch((error) => (scope.reason ? [] : Promise.reject(error)));
    };
    let outcome: Outcome<unknown>;
    if (FINISHED.includes(thread.task.end?.status)) {
      this.#steering.begin(session, journal);
      outcome = await this.#withoutTurns(session, () => decide().then(() => outcomeOf(session)));
    } else {
      const limits = storedLimits(this.#options.limits);
      this.#checkPrices({ ...thread.task.brief.limits, ...limits });
      outcome = await this.#drive(session, journal, () => {
        log.record({ type: 'open', ...defined({ limits }) });
        if (this.#dispatch?.staysStopped) this.#stop(session);
        return decisions && decide();
      });
    }
    // It is about this call and not about the task, so it is not enumerable: a repeated outcome equals the first.
    return ignored.length > 0 ? Object.defineProperty(outcome, 'ignored', { value: ignored }) : outcome;
  }

  async #drive(session: Session, journal: Journal, open: () => unknown): Promise<Outcome<unknown>> {
    const { target, secrets } = session.plan;
    session.log.trace = Trace.agent(target, this.id, secrets);
    await drive(
      session,
      async () => {
        const unreported = unreportedEventOf(session.thread);
        if (unreported) session.log.emit(unreported);
        await open();
        this.#brake.attach(journal);
        journal.onStop(() => this.#stop(session));
        this.#steering.begin(session, journal);
      },
      this.#steering,
    );
    return outcomeOf(session);
  }

  /** A call that asks the model nothing still has a span, which shows the rejection or the late result. */
  async #withoutTurns({ plan, log }: Session, work: () => Promise<Outcome<unknown>>): Promise<Outcome<unknown>> {
    log.trace = Trace.agent(plan.target, this.id, plan.secrets);
    try {
      const outcome = await work();
      log.trace?.endAgent(outcome, undefined, undefined);
      return outcome;
    } catch (error) {
      log.trace?.endAgent({}, undefined, typeOf(error));
      throw error;
    }
  }

  /** Answers `stopRun`. If the task has just ended, the store's own record of the request is enough. */
  #stop({ thread, log }: Session): void {
    if (!thread.task.end) log.record({ type: 'stop' });
    this.#brake.apply('pause');
  }

  #checkPrices(limits: StoredLimits = {}): void {
    const budget = this.#options.budget ?? this.#config.budget;
    if (budget || ceilingsOf(this.#config.limits, limits).usd < Infinity) checkPrices(familyOf(this.#config).agents);
  }
}
