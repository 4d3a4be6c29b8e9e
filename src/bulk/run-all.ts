// `runAll`: one agent over many items. Each item is a run, so a job that is run again finds its own progress in the store.
import { type Agent, configOf } from '../agent.js';
import { invalidOption } from '../errors.js';
import type { Input, Limits, SharedBudget } from '../options.js';
import type { FinalCall, Outcome, Status } from '../outcome.js';
import { storedLimits } from '../run/agent/config.js';
import { checkApprovals } from '../run/agent/graph.js';
import { aBudget } from '../run/request/shared-budget.js';
import { memoryStore } from '../stores/memory.js';
import type { Store } from '../stores/store.js';
import { now } from '../util/clock.js';
import { defined, isObject } from '../util/json.js';
import { aFunction, aName, anObject, aSignal, check, type Rules, whole } from '../util/rules.js';
import { runItem } from './item.js';
import { aBatchOption, Job } from './job.js';

export type Item<Deps = unknown> = {
  /** The id of the item's run. With a store, it must not be that of any other run. */
  id: string;
  input: Input;
  /** Any JSON, stored for `readRun` and `listRuns`. Default: none. */
  metadata?: unknown;
} & (undefined extends Deps ? { deps?: Deps } : { deps: Deps });

export interface ItemResult<Output = string, Final = FinalCall> {
  id: string;
  outcome: Outcome<Output, Final>;
}

export interface Progress {
  /** How many items have an outcome, in all and for each status. */
  done: number;
  counts: Record<Status, number>;
  /** How many tasks have a turn in a batch. */
  inBatches: number;
  /** How many items there are. It is the `length` or `size` of `items`, and otherwise known once all are read. */
  total?: number;
  /** US dollars that the items have cost so far, in this and earlier runs of the job. */
  usd: number;
  /** An estimate of the time left, in milliseconds, once there is a `total` and an item has finished. */
  remainingMs?: number;
}

export interface RunAllOptions {
  /** Tasks at work in this process. A task that waits for a batch holds no slot. Default: 20. */
  concurrency?: number | undefined;
  /** A ceiling in dollars for the whole job. Default: the agent's. */
  budget?: SharedBudget | undefined;
  /** For each task. These override the agent's. */
  limits?: Limits | undefined;
  /** Pauses every task, and ends the job once they have. Default: none. */
  signal?: AbortSignal | undefined;
  /** Statuses to try again from the start, once, if the task started no call with effects. Default: none. */
  retry?: readonly Status[] | undefined;
  /**
   * Sends a turn through the Message Batches API when that is the cheaper way. `pollMs` is the time between two looks
   * at a batch, which by default grows from a second to a minute. Default: false.
   */
  batch?: boolean | { pollMs?: number | undefined } | undefined;
  onProgress?: ((progress: Progress) => void) | undefined;
}

export const STATUSES: readonly Status[] = [
  'completed',
  'truncated',
  'refused',
  'limit',
  'aborted',
  'waiting',
  'failed',
];

const OPTIONS: Rules<RunAllOptions> = {
  concurrency: whole(1),
  budget: aBudget,
  limits: anObject,
  signal: aSignal,
  retry: [
    `an array of statuses, from ${STATUSES.join(', ')}`,
    (value) => Array.isArray(value) && value.every((status) => STATUSES.includes(status)),
  ],
  batch: aBatchOption,
  onProgress: aFunction,
};

/**
 * Runs the agent on each item, and gives each outcome as it comes. Items are read as they are needed. With a store,
 * running the same job again gives finished items their outcome for nothing, and carries the others on.
 */
export function runAll<Output, Deps, Final>(
  agent: Agent<Output, Deps, Final>,
  items: Iterable<Item<NoInfer<Deps>>> | AsyncIterable<Item<NoInfer<Deps>>>,
  options?: RunAllOptions,
): AsyncIterable<ItemResult<Output, Final>>;
export async function* runAll(
  given: Agent<unknown>,
  items: Iterable<Item> | AsyncIterable<Item>,
  options: RunAllOptions = {},
): AsyncIterable<ItemResult<unknown>> {
  const config = configOf(given);
  if (!config) throw invalidOption('runAll() takes an agent first, from createAgent().');
  if (typeof items !== 'object' || !items || !(Symbol.iterator in items || Symbol.asyncIterator in items))
    throw invalidOption('runAll() takes an array or another iterable of { id, input }.');
  check(options, OPTIONS, 'runAll()');
  storedLimits(options.limits);
  if (!config.store) checkApprovals(config);

  // A task is read back from its journal after a batch, and before a retry.
  const isTemporary = !config.store && Boolean(options.batch || options.retry?.length);
  const store: Store | undefined = isTemporary ? memoryStore() : config.store;
  const agent = isTemporary ? given.with({ store }) : given;
  const size = sizeOf(items);
  const tally = new Tally(size);
  const report = (): void => {
    try {
      options.onProgress?.(tally.progressOf(job));
    } catch (error) {
      fail(error);
    }
  };
  const { concurrency, batch, signal } = options;
  const job: Job = new Job({
    concurrency,
    batch,
    signal,
    size,
    isTemporary,
    onChange: () => job.inBatches > 0 && report(),
  });
  const ready: ItemResult<unknown>[] = [];
  const running = new Map<string, Promise<void>>();
  const changes = new Changes();
  let failure: { error: unknown } | undefined;
  let isRead = false;

  function fail(error: unknown): void {
    failure ??= { error };
    job.stop();
  }

  function begin(item: Item): void {
    const { id } = item;
    const run = () => runItem({ job, agent, store, isTemporary, options }, item);
    // An id that comes twice is one run, which has one owner at a time.
    const task = (running.get(id)?.then(run) ?? run())
      .then((outcome) => {
        // The job's own fault is thrown, and is no outcome of the items that it cut short.
        if (job.fault && ['failed', 'aborted'].includes(outcome.status)) return;
        ready.push({ id, outcome });
        tally.add(outcome.status);
        report();
      }, fail)
      .finally(() => {
        if (running.get(id) === task) running.delete(id);
        changes.tell();
      });
    running.set(id, task);
  }

  async function feed(): Promise<void> {
    const source = Symbol.asyncIterator in items ? items[Symbol.asyncIterator]() : items[Symbol.iterator]();
    try {
      for (let count = 0; await job.hasRoom(); ) {
        // Outcomes that nobody has taken yet would pile up.
        if (ready.length >= (concurrency ?? 20)) {
          await changes.next();
          continue;
        }
        const { done, value } = await job.reading(
          (count + 1) % BREATHE_EVERY ? source.next() : breathe().then(() => source.next()),
        );
        if (done) return void tally.setTotal(count);
        count++;
        if (!isObject(value) || !aName[1](value.id))
          throw invalidOption(`Item ${count} of runAll() needs an id that is a string, as in { id: 'a', input: '…' }.`);
        begin(value as Item);
      }
    } catch (error) {
      // The tasks under way finish first, so that a bad item loses none of the work before it.
      if (!job.isStopped) failure ??= { error };
    }
    // This is not awaited, since a source that waits for its next item would hold it up.
    void Promise.resolve(source.return?.()).catch(() => undefined);
  }

  const feeding = feed().finally(() => {
    isRead = true;
    changes.tell();
  });
  try {
    while (!isRead || running.size + ready.length > 0) {
      const result = ready.shift();
      if (!result) await changes.next();
      else {
        changes.tell();
        yield result;
      }
    }
  } finally {
    const { fault } = job;
    job.stop();
    changes.tell();
    await feeding;
    await Promise.all(running.values());
    await job.close();
    if (fault) failure = { error: fault };
  }
  if (failure) throw failure.error;
}

/** Taken now, so that a test which fakes its timers later does not stall the job. Browsers have none. */
const { setImmediate } = globalThis as Partial<typeof globalThis>;
const BREATHE_EVERY = 100;

/** Items that need no I/O would never let the event loop go round, and so keep signals, timers and memory waiting. */
const breathe = (): Promise<void> => new Promise((resolve) => (setImmediate ? setImmediate(resolve) : resolve()));

function sizeOf(items: object): number | undefined {
  const { length, size = length } = items as { length?: unknown; size?: unknown };
  return typeof size === 'number' ? size : undefined;
}

class Changes {
  #waiters: (() => void)[] = [];

  next(): Promise<void> {
    return new Promise((wake) => this.#waiters.push(wake));
  }

  tell(): void {
    for (const wake of this.#waiters.splice(0)) wake();
  }
}

class Tally {
  readonly #counts = Object.fromEntries(STATUSES.map((status) => [status, 0])) as Progress['counts'];
  readonly #since = now();
  #done = 0;
  #total: number | undefined;

  constructor(total: number | undefined) {
    this.#total = total;
  }

  setTotal(total: number): void {
    this.#total = total;
  }

  add(status: Status): void {
    this.#done++;
    this.#counts[status]++;
  }

  progressOf({ usd, inBatches, worked }: Job): Progress {
    const [done, total] = [this.#done, this.#total];
    const left = total === undefined ? undefined : total - done;
    // Items that an earlier run of the job finished took no time, so they say nothing of the pace.
    const remainingMs = left && (worked > 0 ? Math.round(((now() - this.#since) * left) / worked) : undefined);
    return { done, counts: { ...this.#counts }, inBatches, usd, ...defined({ total, remainingMs }) } as Progress;
  }
}
