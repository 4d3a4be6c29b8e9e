// One call of `run`, `resume` or `start`: own the run, drive it, make it durable, and let it go.
import { invalidOption } from '../errors.js';
import type { RunEvent } from '../events.js';
import type { Entry, Fact } from '../loop/entries.js';
import { ceilingsOf } from '../loop/limits.js';
import type { ResumeOptions, RunOptions } from '../options.js';
import type { Outcome } from '../outcome.js';
import type { RunWriter } from '../stores/store.js';
import { defined } from '../util/json.js';
import { Scope } from '../util/scope.js';
import { isBlank, redact } from '../util/text.js';
import { decode, notFound, replay } from './codec.js';
import { type Config, checkApprovals, checkPrices, secretsIn, storedLimits } from './config.js';
import { drive } from './driver.js';
import { Feed } from './feed.js';
import { Journal, storeFailure } from './journal.js';
import { checkCallIds, checkResume, header, inputFacts, settleCalls } from './opening.js';
import { outcomeOf } from './outcome.js';
import { Session } from './session.js';
import { Trace } from './tracing.js';

type Options = RunOptions & ResumeOptions;
type Input = [Fact<'input'>, ...Fact[]];

const STORE_GRACE_MS = 10_000;
const FINISHED: readonly unknown[] = ['completed', 'truncated', 'refused'];

export class Launch {
  readonly id: string;
  readonly outcome: Promise<Outcome<unknown>>;
  readonly #config: Config;
  readonly #secrets: string[];
  readonly #feed: Feed;
  readonly #scope = new Scope();
  /** Steering that came before the run was open. */
  #waiting: (() => void)[] | undefined = [];
  #session: Session | undefined;
  #written: Promise<void> | undefined;
  #giveUpAt: number | undefined;

  constructor(config: Config, target: { input: unknown } | { resume: string }, options: Options) {
    this.id = 'resume' in target ? target.resume : (options?.id ?? crypto.randomUUID());
    this.#config = config;
    this.#secrets = secretsIn(config);
    this.#feed = new Feed(options?.onEvent);
    this.outcome = this.#run(target, options);
  }

  handle(): Pick<Launch, 'id' | 'outcome'> &
    AsyncIterable<RunEvent> & { steer(text: string, id?: string): Promise<boolean>; abort(): void } {
    // Someone who only iterates gets the error from the iterator.
    this.outcome.catch(() => undefined);
    this.#feed.expectReaders();
    return {
      id: this.id,
      outcome: this.outcome,
      steer: (text, id) => this.#steer(text, id),
      abort: () => this.#scope.stop(),
      [Symbol.asyncIterator]: () => this.#feed.read(),
    };
  }

  async #run(target: { input: unknown } | { resume: string }, options: Options): Promise<Outcome<unknown>> {
    const config = this.#config;
    const abort = (): void => this.#scope.stop();
    let opening: Promise<RunWriter> | undefined;
    let outcome: Outcome<unknown>;
    try {
      if ('resume' in target) checkResume(target.resume, options);
      const input = 'input' in target ? inputFacts(config, target.input, options, this.#secrets) : undefined;
      if (!config.store) checkApprovals(config);
      if (options.signal?.aborted) abort();
      options.signal?.addEventListener('abort', abort);
      opening = config.store?.open(this.id).catch((error) => Promise.reject(storeFailure(error)));
      const writer = opening && (await this.#patiently(opening));
      outcome = await this.#own(writer, input, options);
    } catch (error) {
      await this.#letGo(opening, options, abort);
      this.#feed.fail(error);
      throw error;
    }
    await this.#letGo(opening, options, abort);
    this.#feed.emit({ type: 'end', runId: this.id, status: outcome.status, outcome });
    return outcome;
  }

  async #own(writer: RunWriter | undefined, given: Input | undefined, options: Options): Promise<Outcome<unknown>> {
    const entries = decode(this.id, writer?.entries ?? []);
    const inputs = entries.filter((entry): entry is Entry<'input'> => entry.type === 'input' && entry.in === undefined);
    const repeated = inputs.findIndex(({ inputId }) => inputId !== undefined && inputId === given?.[0].inputId);
    const input = repeated < 0 ? given : undefined;
    if (!input && inputs.length === 0) throw notFound(this.id);
    if (input?.[0].history && inputs.length > 0)
      throw invalidOption('history opens a new conversation, and this id has one. Leave one of them out.');

    // An input that is redelivered after a later one gets the ending that its own task had.
    const later = repeated < 0 ? undefined : inputs[repeated + 1];
    const session = this.#sessionOf(later ? entries.slice(0, entries.indexOf(later)) : entries, writer, options);
    const { task } = session.thread;
    checkCallIds(session, options.decisions);
    if (later && task.end?.status === 'waiting') task.end = undefined;
    if (later || (!input && FINISHED.includes(task.end?.status))) {
      this.#session = later ? undefined : session;
      return outcomeOf(session);
    }

    const limits = storedLimits(options.limits);
    if (ceilingsOf(this.#config.limits, { ...(!input && task.limits), ...limits }).usd < Infinity)
      checkPrices(this.#config);
    if (!input) session.record({ type: 'open', ...defined({ limits }) });
    else session.record(...(entries.length === 0 ? [header(input[0])] : []), ...input);
    try {
      settleCalls(session, options.decisions);
      this.#session = session;
      this.#releaseSteering();
      session.trace = Trace.agent(session.plan.target, this.id, this.#secrets);
      await drive(session);
    } finally {
      if (!session.thread.task.end) this.#session = undefined;
      if (session.scope.reason) this.#scope.stop();
      this.#written = session.shared.journal.flush();
      if (writer) await this.#patiently(this.#written);
    }
    return outcomeOf(session);
  }

  #sessionOf(entries: readonly Entry[], writer: RunWriter | undefined, { deps }: Options): Session {
    const journal = new Journal(replay(this.id, entries), writer, this.#scope.stop);
    const shared = {
      id: this.id,
      journal,
      feed: this.#feed,
      deps,
      stored: writer !== undefined,
      secrets: this.#secrets,
    };
    return new Session(
      { ...shared, streaming: new Set(), claims: new Map(), drive },
      this.#config,
      journal.state.root,
      this.#scope,
    );
  }

  async #letGo(opening: Promise<RunWriter> | undefined, options: Options, abort: () => void): Promise<void> {
    options?.signal?.removeEventListener?.('abort', abort);
    this.#releaseSteering();
    this.#session = undefined;
    if (!opening) return;
    const closing = Promise.allSettled([this.#written]).then(async () => (await opening).close());
    // A failure to close loses nothing, and ownership lapses by itself.
    await this.#patiently(closing).catch(() => undefined);
  }

  /** Waits for the store; but once the run has been stopped, for no more than a moment longer. */
  async #patiently<T>(work: Promise<T>): Promise<T> {
    await this.#scope.race(work).catch(() => undefined);
    if (!this.#scope.reason) return work;
    this.#giveUpAt ??= Date.now() + STORE_GRACE_MS;
    const grace = new Scope().expireIn(this.#giveUpAt - Date.now());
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

  #releaseSteering(): void {
    const waiting = this.#waiting ?? [];
    this.#waiting = undefined;
    for (const send of waiting) send();
  }

  #steer(text: string, id: string | undefined): Promise<boolean> {
    if (typeof text !== 'string' || isBlank(text)) throw invalidOption('steer() needs some text.');
    const send = async (): Promise<boolean> => {
      const session = this.#session;
      if (!session) return false;
      const { journal } = session.shared;
      if (id === undefined || !journal.state.steerIds.has(id)) {
        if (session.thread.task.end) return false;
        session.record({ type: 'steer', text: redact(text, this.#secrets).toWellFormed(), ...defined({ id }) });
      }
      return journal.flush().then(
        () => true,
        () => false,
      );
    };
    return this.#waiting ? new Promise((resolve) => this.#waiting?.push(() => resolve(send()))) : send();
  }
}
