// One call of `run`, `resume` or `start`: own the run, drive it, make it durable, and let it go.

import type { RunEvent } from '../events.js';
import { notice, type StoredLimits } from '../loop/entries.js';
import { unreportedEventOf } from '../loop/events.js';
import { ceilingsOf } from '../loop/limits.js';
import type { ResumeOptions, RunOptions } from '../options.js';
import type { Ignored, Outcome } from '../outcome.js';
import type { RunWriter } from '../stores/store.js';
import { defined } from '../util/json.js';
import { Scope } from '../util/scope.js';
import { Brake, PAUSE_AFTER_CALLS } from './brake.js';
import { notFound } from './codec.js';
import { type Config, storedLimits } from './config.js';
import { applyDecisions, checkCallIds } from './decisions.js';
import { DISPATCH, type Dispatch, earlierVerdict } from './dispatch.js';
import { drive } from './driver.js';
import { checkApprovals, checkPrices, familyOf } from './family.js';
import { Feed } from './feed.js';
import type { Settlements } from './funding.js';
import { type Screened, screenInput } from './guards.js';
import { Journal } from './journal.js';
import { keepsWarm, keepWarm, openForTask } from './keep-warm.js';
import { load } from './load.js';
import { checkFits, checkResume, contentOf, type NewTask, newTaskOf, openingFacts } from './opening.js';
import { outcomeOf, outcomeWithoutTask } from './outcome.js';
import { Ownership } from './ownership.js';
import { journalReader } from './reread.js';
import { Session } from './session.js';
import { Steering } from './steering.js';
import { Trace, typeOf } from './tracing.js';

type Options = RunOptions & ResumeOptions & { [DISPATCH]?: Dispatch };
type Target = { input: unknown } | { resume: string };

const FINISHED: readonly unknown[] = ['completed', 'truncated', 'refused'];
const NO_STORE = 'cache.keepWarmMs needs a store, so refreshes end with the task.';

/** On a run's handle, for the Temporal worker: stops as `pause` does, but records no ending. */
export const LEAVE = Symbol.for('stopwise.leave');

export interface Handle extends AsyncIterable<RunEvent> {
  id: string;
  outcome: Promise<Outcome<unknown>>;
  steer(text: string, id?: string): Promise<boolean>;
  abort(): void;
  pause(): void;
  [LEAVE](): void;
  [PAUSE_AFTER_CALLS](): void;
}

export class Launch {
  readonly id: string;
  readonly outcome: Promise<Outcome<unknown>>;
  readonly #config: Config;
  readonly #options: Options;
  readonly #feed: Feed;
  readonly #scope = new Scope();
  readonly #brake = new Brake(this.#scope);
  readonly #ownership = new Ownership(this.#scope);
  readonly #steering: Steering;

  constructor(config: Config, target: Target, options: Options) {
    this.id = 'resume' in target ? target.resume : (options?.id ?? crypto.randomUUID());
    this.#config = config;
    this.#options = options;
    this.#feed = new Feed(options?.onEvent);
    this.#steering = new Steering(options?.[DISPATCH]);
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
      [LEAVE]: () => this.#brake.apply('leave'),
      [PAUSE_AFTER_CALLS]: () => this.#brake.pauseAfterCalls(),
      [Symbol.asyncIterator]: () => this.#feed.read(),
    };
  }

  async #run(target: Target): Promise<Outcome<unknown>> {
    const [config, options] = [this.#config, this.#options];
    const abort = (): void => this.#scope.stop();
    try {
      if ('resume' in target) checkResume(target.resume, options);
      const task = 'input' in target ? newTaskOf(config, target.input, options) : undefined;
      const { agents } = familyOf(config);
      const { store } = config;
      if (!store) checkApprovals(config);
      if (options.signal?.aborted) abort();
      options.signal?.addEventListener('abort', abort);
      return await this.#own(
        store && (await this.#ownership.take(this.id, () => openForTask(store, this.id, agents))),
        task,
      );
    } finally {
      options?.signal?.removeEventListener?.('abort', abort);
      this.#steering.end();
      await this.#ownership.release();
    }
  }

  async #own(writer: RunWriter | undefined, given: NewTask | undefined): Promise<Outcome<unknown>> {
    const loaded = await this.#ownership.patiently(
      load(this.#config.store, this.id, writer ?? { entries: [] }, given?.fact),
    );
    writer?.forget?.();
    const { state, redelivered } = loaded;
    const journal = new Journal(loaded, writer, this.#scope.stop);
    const family = familyOf(this.#config);
    const { deps, budget = this.#config.budget } = this.#options;
    const settlements: Settlements = new Set();
    const shared = {
      id: this.id,
      journal,
      feed: this.#feed,
      brake: this.#brake,
      family,
      secrets: family.secrets,
      readJournal: journalReader(journal, this.#config, this.id),
      deps,
      budget,
      settlements,
    };
    const session = new Session(
      { ...shared, streamingIds: new Set() },
      this.#config,
      state.root,
      new Scope(this.#scope),
    );
    // An input that comes again after a later one gets the ending that its own task had, which waits no longer.
    if (redelivered === 'superseded')
      return outcomeOf(session, state.root.task.end?.status === 'waiting' ? 'aborted' : undefined);
    try {
      return await (given && !redelivered ? this.#begin(session, journal, given) : this.#resume(session, journal));
    } finally {
      if (!state.root.task.end) this.#steering.end();
      if (session.scope.reason) this.#scope.stop();
      await this.#ownership.finish(journal.finish(this.id));
      // So that `spent()` is right as soon as the outcome is known. A reservation that is never settled stays spent.
      if (settlements.size > 0) await this.#ownership.patiently(Promise.all(settlements)).catch(() => undefined);
      keepWarm(session, shared, journal.length);
    }
  }

  async #begin(session: Session, journal: Journal, given: NewTask): Promise<Outcome<unknown>> {
    const { state, agent, log } = session;
    checkFits(state, given.fact);
    this.#checkPrices(given.fact.limits);
    const earlier = earlierVerdict(this.#options[DISPATCH], given.fact.inputId, state.root, given.given);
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
    const since = Date.now();
    scope.expireIn(timeMs);
    const screened =
      earlier ??
      (await screenInput([agent], user, task.given).catch((error) =>
        scope.reason ? undefined : Promise.reject(error),
      ));
    scope.expireIn(Infinity);
    if (timeMs < Infinity) fact = { ...fact, screeningMs: Math.max(0, Date.now() - since) };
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
        if (this.#options[DISPATCH]?.staysStopped) this.#stop(session);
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
        this.#config.store?.onStop?.(this.id, () => this.#stop(session));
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
