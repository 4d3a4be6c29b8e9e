// One task's place in a job. The loop asks it how to send each turn, and the job asks it what the task waits for.
import { whyNoBatch } from '../loop/batch/ticket.js';
import { learnFromBatch, learnFromReply, sharesCache, type Way, wayFor } from '../loop/batch/ways.js';
import { type Fact, notice, type Ticket } from '../loop/entries.js';
import type { Plan } from '../loop/request/plan.js';
import type { Account, News } from '../run/request/batches.js';
import type { Seat, Seated } from '../run/request/seat.js';
import type { Body, Params } from '../util/api.js';
import type { Scope } from '../util/scope.js';
import { utf8Length } from '../util/text.js';
import type { Batcher } from './batcher.js';
import { Cohort } from './cohort.js';

/** What the tasks of a job have in common. */
export interface Commons {
  /** It stops when the job does. */
  scope: Scope;
  batcher: Batcher;
  usesBatches: boolean;
  /** It has enough tasks, as far as is known, to gain from a scout. */
  isLarge: boolean;
  isTemporary: boolean;
  cohorts: Map<string, Cohort>;
  /** The tasks that have a turn in a batch or on its way to one, and the bytes of their messages. */
  inBatches: Set<JobSeat>;
  bytes: number;
  /** A turn has come out of a batch since the postponed tasks were last tried. */
  hasCollected: boolean;
  hasReplied: boolean;
  hasToldOfNoBatches: boolean;
}

/** The longest that a task waits for the job's first reply. */
const FIRST_REPLY_MS = 30_000;

export class JobSeat implements Seat {
  /** While the run is owned. */
  root: Seated | undefined;
  isPostponed = false;
  /** The model has answered this task in this process. */
  hasReplied = false;
  /** What the next `takeNews` gives. */
  news: News | undefined;
  readonly #job: Commons;
  /** The cohorts that it leads. */
  readonly #led = new Set<Cohort>();
  /** The first task of a large job stays out of batches, and so shows within seconds how long tasks are. */
  #isScout = false;
  #wasStopped = false;
  #isCollecting = false;
  #sending: Promise<News | undefined> | undefined;
  /** The ticket that `news` is about. */
  #awaited: string | undefined;
  #bytes = 0;

  constructor(job: Commons) {
    this.#job = job;
  }

  get isTemporary(): boolean {
    return this.#job.isTemporary;
  }

  get awaitsBatches(): boolean {
    const { inBatches } = this.#job;
    return inBatches.size > (inBatches.has(this) ? 1 : 0);
  }

  /** Its request has been gathered, and it has yet to hear whether that reached a batch. */
  get isSending(): boolean {
    return this.#sending !== undefined;
  }

  /** What a batch gave has been paid for, so it is recorded even by a job that is stopping. */
  get mayPause(): boolean {
    return !this.news && !this.#isCollecting;
  }

  attend(root: Seated): void {
    this.root = root;
    this.isPostponed = false;
    if (!root.thread.task.turn.request) this.news = undefined;
    this.#wasStopped = root.thread.task.course.stopped;
  }

  opened(): void {
    const { thread, log, pauseControl } = this.root as Seated;
    if (!this.#wasStopped) return;
    log.record({ type: 'stop' });
    if (!thread.task.turn.request) pauseControl.request('pause');
  }

  async wayFor(session: Seated, params: Params): Promise<Way | undefined> {
    const { thread, plan, scope } = session;
    const { inBatches } = this.#job;
    const cohort = this.#cohortOf(plan);
    const { experience } = cohort;
    const mayBatch = this.#mayBatch(session, params);
    const choose = () =>
      wayFor(thread, plan, params, { experience, mayBatch: mayBatch && !this.#isScout, inBatches: inBatches.size });
    const needsScout = this.#job.isLarge && experience.output.count === 0 && sharesCache(thread, plan);
    let way = choose();
    if (!cohort.isWarm && (needsScout || (way && !way.batch))) {
      if (await cohort.enter(this, scope, Math.min(FIRST_REPLY_MS, plan.budgets[0].limits.timeMs / 4))) {
        this.#led.add(cohort);
        this.#isScout ||= needsScout && !thread.parent;
      }
      way = choose();
    }
    if (way?.batch) inBatches.add(this);
    return way;
  }

  #mayBatch({ thread, plan, log }: Seated, params: Params): boolean {
    const job = this.#job;
    if (!job.usesBatches || thread.parent) return false;
    const why = job.batcher.refusal ?? whyNoBatch(plan, params);
    if (why && !job.hasToldOfNoBatches) {
      job.hasToldOfNoBatches = true;
      log.record(notice('unsupported', `The job's turns are sent directly, at the full price, since ${why}`));
    }
    return !why;
  }

  postpone(): void {
    this.isPostponed = true;
    this.root?.pauseControl.request('pause');
  }

  gather(ticket: Ticket, body: Body): void {
    const { plan } = this.root as Seated;
    const { messages, ...rest } = body;
    const bytes = utf8Length(JSON.stringify(messages));
    this.#job.bytes += bytes - this.#bytes;
    this.#bytes = bytes;
    const all = bytes + utf8Length(JSON.stringify(rest));
    this.#sending = this.#job.batcher.send(accountOf(plan, ticket), ticket.id, body, all);
  }

  takeNews({ id }: Ticket): News {
    // Another process may have moved the task on to a later request.
    const news = (id === this.#awaited && this.news) || { type: 'pending', batchId: undefined };
    this.news = undefined;
    this.#isCollecting = true;
    return news;
  }

  observe({ thread, plan }: Seated, reply: Fact<'reply'>): void {
    const cohort = this.#cohortOf(plan);
    learnFromReply(cohort.experience, thread, plan, reply);
    this.hasReplied = this.#job.hasReplied = true;
    if (!thread.task.turn.request?.batch) cohort.open();
    this.#stepDown();
  }

  turnEnded({ thread, pauseControl }: Seated): void {
    const { task, parent } = thread;
    // A sub-agent may end here, while its siblings wait for it.
    if (parent) this.#stepDown();
    if (parent || task.turn.request) return;
    this.#job.hasCollected ||= this.#isCollecting;
    this.#isCollecting = false;
    this.#job.inBatches.delete(this);
    if (task.course.stopped || this.#job.scope.reason) pauseControl.request('pause');
  }

  /** The run has been let go. If its turn is in a batch, this gives a promise of the next news of that. */
  release(): Promise<News | undefined> | undefined {
    const { root } = this;
    const sending = this.#sending;
    this.root = this.#sending = undefined;
    this.#isCollecting = false;
    this.#stepDown();
    const { request, batchId } = root?.thread.task.turn ?? {};
    const ticket = request?.batch;
    if (!root || !request || !ticket) return undefined;
    const { batcher, inBatches } = this.#job;
    const { experience } = this.#cohortOf(root.plan);
    inBatches.add(this);
    this.#awaited = ticket.id;
    const next = sending ?? batcher.resultOf(accountOf(root.plan, ticket), ticket.id, batchId, request.at);
    return next.then(learning(experience, ticket));
  }

  /** The task has left the job. */
  vacate(): void {
    this.#stepDown();
    this.#job.inBatches.delete(this);
    this.#job.bytes -= this.#bytes;
  }

  #stepDown(): void {
    for (const cohort of this.#led) cohort.leave(this);
    this.#led.clear();
  }

  #cohortOf({ target }: Plan): Cohort {
    const { cohorts } = this.#job;
    const key = `${target.platform} ${target.model} ${target.prefixId}`;
    if (!cohorts.has(key)) cohorts.set(key, new Cohort());
    return cohorts.get(key) as Cohort;
  }
}

const accountOf = ({ target }: Plan, { workspace }: Ticket): Account => ({ client: target.client, workspace });

/** A whole batch is learned from before any of its tasks goes on. This is made apart, so that it holds no run's state. */
const learning = (experience: Cohort['experience'], ticket: Ticket) => (news: News | undefined) => {
  if (news?.type === 'answered') learnFromBatch(experience, ticket, news.message.usage ?? {}, news.tookMs);
  return news;
};
