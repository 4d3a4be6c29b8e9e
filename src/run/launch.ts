// One call of `run`, `resume` or `start`: own the run, drive it, make it durable, and let it go.

import { StopwiseError } from '../errors.js';
import type { RunEvent } from '../events.js';
import { notFound } from '../journal/codec.js';
import { Journal } from '../journal/journal.js';
import { stateAfter } from '../journal/look.js';
import { own } from '../journal/own.js';
import { storeFailure } from '../journal/store-calls.js';
import { checkInput, onCommand } from '../loop/command.js';
import { type Fact, notice, type StoredLimits } from '../loop/entries.js';
import { unreportedEventOf } from '../loop/events.js';
import { checkIdentity, checkNoRehearsal, identityOf } from '../loop/identity.js';
import { ceilingsOf } from '../loop/limits.js';
import type { ResumeOptions, RunOptions } from '../options.js';
import type { Ignored, Outcome } from '../outcome.js';
import { codeOf } from '../stores/failures.js';
import { now } from '../util/clock.js';
import { defined, same } from '../util/json.js';
import { Scope } from '../util/scope.js';
import { redactAll } from '../util/secrets.js';
import { describe } from '../util/text.js';
import { Brake } from './brake.js';
import { type Config, storedLimits } from './config.js';
import { type Decisions, recordDecision, type Screened, screen } from './decisions.js';
import { type Dispatch, earlierVerdict } from './dispatch.js';
import { drive, failureOf } from './driver.js';
import { agentAt, checkApprovals, checkPrices, familyOf } from './family.js';
import { Feed } from './feed.js';
import { keepsWarm, keepWarm, REFRESH_WAIT_MS } from './keep-warm.js';
import { checkResume, type NewTask, newTaskOf } from './opening.js';
import { outcomeOf, outcomeWithoutTask } from './outcome.js';
import { budgetToStore } from './request/budgets.js';
import { limitBeforeStart } from './request/foresee.js';
import { SEAT, type Seat } from './request/seat.js';
import { screensTask, screenTask } from './screen-task.js';
import { Session, type Shared } from './session.js';
import { Steering } from './steering.js';
import { Trace, typeOf } from './tracing.js';

type Options = RunOptions & ResumeOptions & { [SEAT]?: Seat };
export type Target = { input: unknown } | { resume: string };

const NO_STORE = 'cache.keepWarmMs needs a store, so refreshes end with the task.';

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
  readonly #keepsStop: boolean;
  #decisions: Decisions = {};
  #passed: true | undefined;
  #giveUpAt: number | undefined;

  constructor(config: Config, target: Target, options: Options, { journal, dispatch, keepsStop }: Host = {}) {
    this.#keepsStop = keepsStop ?? dispatch?.staysStopped ?? false;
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
      pause: () => this.#brake.apply('pause'),
      disconnect: () => this.#brake.pauseAfterCalls(),
      handOver: () => this.#brake.apply('leave'),
      [Symbol.asyncIterator]: () => this.#feed.read(),
    };
  }

  async #run(target: Target): Promise<Outcome<unknown>> {
    const [config, options] = [this.#config, this.#options];
    try {
      if ('resume' in target) this.#decisions = checkResume(target.resume, options);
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

  #sharedBy(journal: Journal, isResume = false): Shared {
    const family = familyOf(this.#config);
    const { deps, budget, [SEAT]: seat } = this.#options;
    return {
      id: this.id,
      journal,
      feed: this.#feed,
      brake: this.#brake,
      family,
      secrets: family.secrets,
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
    shared.seat?.attend(session);
    journal.onBroken = this.#scope.stop;
    const { agents, namesakes } = shared.family;
    if (namesakes.size > 0 || agents.some(({ context }) => context.recall)) journal.keepInMemory();
    try {
      if (given && repeat) return await this.#repeat(session, journal, given, repeat);
      return await (given ? this.#begin(session, journal, given) : this.#resume(session, journal));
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
    const { identity } = familyOf(this.#config);
    checkIdentity(
      state,
      identity,
      inCharge === this.#config ? identity : identityOf(inCharge.targets[0]),
      isResume ? 'resume' : 'input',
    );
  }

  /** What a task records of the agent, if that has changed. A run that has had guards is always taken to need them. */
  #identityFor({ state, shared }: Session): Fact<'open'>['agent'] {
    const { identity } = shared.family;
    const agent = state.agent?.guarded ? { ...identity, guarded: true as const } : identity;
    return same(agent, state.agent) ? undefined : agent;
  }

  async #begin(session: Session, journal: Journal, given: NewTask): Promise<Outcome<unknown>> {
    const { state, agent, log, shared } = session;
    const { deps, budget, waiting } = this.#options;
    this.#checkPrices(given.fact.limits);
    const task =
      this.#dispatch || screensTask(this.#receivers(session, given), given)
        ? await this.#screen(session, given)
        : given;
    if ('status' in task) return task;
    const known = { agent: this.#identityFor(session), budget: budgetToStore(this.#config, budget) };
    const input: Fact<'input'> = Object.assign(task.fact, defined(known));
    if (deps !== undefined) input.deps = true;
    if (shared.seat) input.item = true;
    // An edit that could get no answer would only take the old one away.
    const reached = input.replaces === undefined ? undefined : await limitBeforeStart(session, input);
    if (reached) return { ...outcomeWithoutTask(session), status: 'limit', limit: reached.limit };
    const notices =
      !journal.stored && keepsWarm(agent) ? [...task.notices, notice('unsupported', NO_STORE)] : task.notices;
    const { facts = [] } = onCommand(state, { type: 'input', input, waiting, at: Date.now() });
    return this.#drive(session, journal, () => log.record(...facts, ...notices));
  }

  /** An edit also undoes the hand-offs that came after the input that it replaces. */
  #receivers(session: Session, { fact }: NewTask): Config[] {
    const handoffs = session.state.bookmarks.get(fact.replaces ?? '')?.conversation.handoffs;
    return handoffs ? session.reach(handoffs).guards : session.agents;
  }

  /** The task as the guards leave it, or the outcome of an input that begins none. */
  async #screen(session: Session, given: NewTask): Promise<NewTask | Outcome<unknown>> {
    const { state, thread, agent, user, scope, log } = session;
    const { history, limits = {}, inputId } = given.fact;
    const earlier = earlierVerdict(this.#dispatch, inputId, thread, given.given);
    const { whole, replaced } = this.#dispatch?.screenings.get(inputId ?? '') ?? {};
    if (replaced) given.fact.screened = true;
    const agents = this.#receivers(session, given);
    if (earlier ? whole && earlier.rejected === undefined : !screensTask(agents, given)) return given;
    const { timeMs } = ceilingsOf(this.#config.limits, limits);
    const since = now();
    scope.expireIn(timeMs);
    const task = await screenTask({ agents, user }, agent, given, earlier).catch((error) => {
      if (scope.reason) return undefined;
      const failure = state.header && failureOf(session, error);
      if (failure) log.record(notice('hook_failed', `An input was turned away. ${failure.message}`));
      throw error;
    });
    scope.expireIn(Infinity);
    if (!task) return outcomeWithoutTask(session, undefined, history);
    if (!('rejected' in task))
      return timeMs < Infinity ? { ...task, fact: { ...task.fact, screeningMs: now() - since } } : task;
    const rejection = { reason: task.rejected, ...defined({ inputId }) };
    return this.#withoutTurns(session, async () => {
      // A rejected first input leaves no run behind.
      if (state.header) log.record({ type: 'reject', ...rejection });
      else log.emit({ type: 'input_rejected', ...rejection });
      return outcomeWithoutTask(session, rejection.reason, history);
    });
  }

  /** An input whose `inputId` has come before gets that one's task, if its content is the same. */
  async #repeat(
    session: Session,
    journal: Journal,
    given: NewTask,
    repeat: 'current' | 'overtaken',
  ): Promise<Outcome<unknown>> {
    const inputId = given.fact.inputId as string;
    const state =
      repeat === 'current' ? undefined : stateAfter(this.id, await this.#patiently(journal.entries()), inputId);
    const { brief } = (state ?? journal.state).root.task;
    const isAsStored = ({ fact }: NewTask): boolean =>
      same(redactAll(fact.content, session.shared.secrets), brief.input);
    const { history: _, data: __, ...fact } = given.fact;
    const task = isAsStored(given) ? given : await this.#screen(session, { ...given, fact });
    if ('status' in task) return task;
    const differs = !isAsStored(task);
    const message = `The input ${JSON.stringify(inputId)} came before with other content, and this run has that one.`;
    // A guard need not give the same replacement twice.
    if (differs && !task.fact.screened && !brief.screened)
      throw new StopwiseError('input_conflict', `${message} Give new content a new inputId.`);
    if (differs) session.log.emit({ type: 'notice', code: 'input_differs', message });
    // This input was delivered again after a newer one. Return its old outcome, but as aborted if it was waiting.
    const status = state?.root.task.end?.status === 'waiting' ? 'aborted' : undefined;
    const outcome = await (state
      ? outcomeOf(this.#sessionOn(new Journal(this.id, { state })), status)
      : this.#resume(session, journal));
    if (differs) outcome.notices.push({ code: 'input_differs', message });
    return outcome;
  }

  async #resume(session: Session, journal: Journal): Promise<Outcome<unknown>> {
    const { state, thread, scope, log, shared } = session;
    // A crash can leave a run with its header and no task.
    if (thread.task.brief.input.length === 0) throw notFound(this.id);
    const unlessStopped = (error: unknown): undefined => {
      if (!scope.reason) throw error;
    };
    const screened: Screened[] = [];
    for (const [callId, decision] of Object.entries(this.#decisions)) {
      const wasScreened = this.#dispatch?.screenedDecisions?.has(callId);
      const command = await screen(session, callId, decision, wasScreened).catch(unlessStopped);
      if (command) screened.push(command);
    }
    const ignored: Ignored[] = [];
    const decide = async (): Promise<void> => {
      for (const command of screened) {
        const unheeded = await recordDecision(session, command).catch(unlessStopped);
        if (unheeded) ignored.push(unheeded);
      }
      log.record(...(onCommand(state, { type: 'expire', at: Date.now() }).facts ?? []));
    };

    const keepsStop = this.#keepsStop;
    if (keepsStop && journal.owner.stopRequested) log.record({ type: 'stop' });
    let outcome: Outcome<unknown>;
    if (onCommand(state, { type: 'resume', keepsStop }).done) {
      this.#steering.begin(session, journal);
      const approves = screened.some(
        (command) => !command.blocked && onCommand(state, command).facts?.[0]?.type === 'open',
      );
      // A kept call that is approved must run, though its task is over.
      if (approves) outcome = await this.#drive(session, journal, decide);
      else outcome = await this.#withoutTurns(session, () => decide().then(() => outcomeOf(session)));
    } else {
      const { brief } = thread.task;
      const limits = storedLimits(this.#options.limits);
      const budget = budgetToStore(this.#config, this.#options.budget, brief.budget);
      this.#checkPrices({ ...brief.limits, ...limits }, brief.budget !== undefined);
      const open = defined({ limits, budget, agent: this.#identityFor(session) });
      outcome = await this.#drive(session, journal, () => {
        log.record(...(onCommand(state, { type: 'resume', open, keepsStop }).facts ?? []));
        if (thread.task.course.stopped) this.#brake.apply('pause');
        shared.seat?.opened();
        return decide();
      });
    }
    return ignored.length > 0 ? { ...outcome, ignored } : outcome;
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
  #stop({ state, thread, log }: Session): void {
    if (!thread.task.end) log.record(...(onCommand(state, { type: 'stop' }).facts ?? []));
    this.#brake.apply('pause');
  }

  #checkPrices(limits: StoredLimits = {}, hasBudget = false): void {
    const budget = this.#options.budget ?? this.#config.budget;
    if (budget || hasBudget || ceilingsOf(this.#config.limits, limits).usd < Infinity)
      checkPrices(familyOf(this.#config).agents);
  }
}
