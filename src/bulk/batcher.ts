// Gathers a job's requests into batches, and watches those until they end. It knows nothing of runs or stores.
import { classify, explain } from '../claude/errors.js';
import { mayHaveArrived } from '../claude/network.js';
import { StopwiseError } from '../errors.js';
import {
  type Account,
  advance,
  type BatchSettings,
  batchesBetween,
  batchSettingsOf,
  cancelBatch,
  createBatch,
  type News,
  type Search,
} from '../run/request/batches.js';
import type { Body } from '../util/api.js';
import { now } from '../util/clock.js';
import type { Scope } from '../util/scope.js';

/** A ticket whose result is awaited. It gets nothing if the job stops first. */
interface Waiter {
  /** When the ticket was recorded. */
  at: number;
  resolve(news: News | undefined): void;
  /** Why the creation of its batch seemed to fail. */
  failure?: News;
}

interface Gathering {
  account: Account;
  settings: BatchSettings;
  bodies: Map<string, Body>;
  waiters: Map<string, Waiter>;
  bytes: number;
}

/** The tickets in one batch, or those of one account whose batch is unknown. */
interface Watch {
  account: Account;
  id: string | undefined;
  waiters: Map<string, Waiter>;
}

/** The API takes 100,000 requests and 256 MB. A batch is in memory several times over as it is sent, so these are lower. */
const MOST = { requests: 10_000, bytes: 64e6 };
/** By default a batch is polled after a tenth of the time that it has been watched, within these bounds. */
const POLL_MS = { least: 1000, most: 60_000 };
/** The job ends once a batch could not be read this many times in a row. */
const MAX_FAILURES = 20;

export class Batcher {
  /** Why the API takes no batches from this account, once it has said so. */
  refusal: string | undefined;
  readonly #scope: Scope;
  readonly #pollMs: number | undefined;
  #gatherings: Gathering[] = [];
  #watches: Watch[] = [];
  /** The batches that are open, with those that this process created marked as such. */
  readonly #open = new Map<string, { account: Account; isOwn: boolean }>();

  /** A fault that keeps batches from being read stops `scope`. */
  constructor(scope: Scope, pollMs: number | undefined) {
    this.#scope = scope;
    this.#pollMs = pollMs;
  }

  /** Something waits for `flush`. */
  get isHolding(): boolean {
    return this.#gatherings.length + this.#watches.length > 0;
  }

  /** Resolves once the request is in a batch, or it is known what else has become of it. */
  send(account: Account, ticket: string, body: Body, bytes: number): Promise<News | undefined> {
    const settings = batchSettingsOf(body);
    const key = JSON.stringify(settings);
    let gathering = this.#gatherings.find(
      (each) => each.account.client === account.client && JSON.stringify(each.settings) === key,
    );
    if (gathering && (gathering.bodies.size >= MOST.requests || gathering.bytes + bytes > MOST.bytes)) {
      this.#gatherings.splice(this.#gatherings.indexOf(gathering), 1);
      void this.#create(gathering);
      gathering = undefined;
    }
    if (!gathering) {
      gathering = { account, settings, bodies: new Map(), waiters: new Map(), bytes: 0 };
      this.#gatherings.push(gathering);
    }
    const { waiters } = gathering;
    gathering.bodies.set(ticket, body);
    gathering.bytes += bytes;
    return new Promise((resolve) => waiters.set(ticket, { at: Date.now(), resolve }));
  }

  /** Resolves once the ticket's batch has ended. With no `id`, the batch is looked for among those of its time. */
  resultOf(account: Account, ticket: string, id: string | undefined, at: number): Promise<News | undefined> {
    let watch = this.#watches.find(
      (each) =>
        each.id === id && each.account.client === account.client && each.account.workspace === account.workspace,
    );
    if (!watch) {
      watch = { account, id, waiters: new Map() };
      this.#watches.push(watch);
    }
    if (id !== undefined && !this.#open.has(id)) this.#open.set(id, { account, isOwn: false });
    const { waiters } = watch;
    return new Promise((resolve) => waiters.set(ticket, { at, resolve }));
  }

  /** Creates a batch of all that has been gathered, and begins to watch for the results that have been asked for. */
  flush(): void {
    for (const gathering of this.#gatherings.splice(0)) void this.#create(gathering);
    for (const watch of this.#watches.splice(0)) void this.#follow(watch);
  }

  /** For batches that nobody will be able to collect. One that cannot be canceled only runs its course. */
  async cancelAll(): Promise<void> {
    await Promise.allSettled([...this.#open].map(([id, { account }]) => cancelBatch(account, id)));
  }

  async #create({ account, settings, bodies, waiters }: Gathering): Promise<void> {
    if (this.#scope.reason || this.refusal) return tell(waiters, { type: 'unsent' });
    try {
      const id = await createBatch(account.client, settings, bodies);
      this.#open.set(id, { account, isOwn: true });
      tell(waiters, { type: 'pending', batchId: id });
    } catch (error) {
      const { code, cure, status, message, waitMs } = classify(error);
      const failure: News = { type: 'failed', error };
      if (cure !== 'wait' && code !== 'authentication' && code !== 'spend_limit') {
        // Sent directly, each request either works or shows its own fault.
        this.refusal = `the API refused a batch: ${message}`;
        return tell(waiters, { type: 'unsent' });
      }
      if (cure === 'wait') await this.#scope.sleep(waitMs ?? this.#pollMs ?? POLL_MS.least).catch(() => undefined);
      const mayExist = status === undefined ? mayHaveArrived(error) : status >= 500 && status !== 529;
      if (!mayExist) return tell(waiters, failure);
      for (const waiter of waiters.values()) waiter.failure = failure;
      void this.#follow({ account, id: undefined, waiters });
    }
  }

  async #follow(watch: Watch): Promise<void> {
    const { waiters } = watch;
    const since = now();
    let search: Search | undefined;
    let failures = 0;
    try {
      for (;;) {
        this.#scope.check();
        try {
          search ??= await this.#searchFor(watch);
          await advance(search, this.#scope);
          failures = 0;
        } catch (error) {
          this.#scope.check();
          const fault = classify(error);
          if (++failures >= MAX_FAILURES || fault.code === 'authentication' || fault.code === 'permission')
            this.#scope.stop(new StopwiseError(fault.code, `A batch could not be read. ${explain(fault)}`));
        }
        if (search && deliver(search, watch)) break;
        const { least, most } = POLL_MS;
        await this.#scope.sleep(this.#pollMs ?? Math.min(most, Math.max(least, (now() - since) / 10)));
      }
      if (watch.id !== undefined) this.#open.delete(watch.id);
    } catch {
      // The job has stopped, and these tickets are left for its next run.
      tell(waiters, undefined);
    }
  }

  async #searchFor({ account, id, waiters }: Watch): Promise<Search> {
    const search = { account, tickets: waiters, found: new Map() };
    if (id !== undefined) return { ...search, ids: new Set([id]), isIncomplete: true };
    const times = [...waiters.values()].map(({ at }) => at).sort((a, b) => a - b);
    const listed = await batchesBetween(account, times[0] as number, times.at(-1) as number, this.#scope);
    // Where batches cannot be listed, another task of the same batch may have recorded its id.
    const ids = (listed ?? [...this.#open.keys()]).filter((each) => !this.#open.get(each)?.isOwn);
    return { ...search, ids: new Set(ids), isIncomplete: !listed };
  }
}

function tell(waiters: Map<string, Waiter>, news: News | undefined): void {
  for (const { resolve } of waiters.values()) resolve(news);
}

/** Hands out what has been found. Returns whether every waiter has now had its answer. */
function deliver({ found, ids, isIncomplete }: Search, { waiters }: Watch): boolean {
  for (const [ticket, { resolve, failure }] of waiters) {
    const news = found.get(ticket);
    if (!news && ids.size > 0) continue;
    resolve(news ?? failure ?? { type: isIncomplete ? 'lost' : 'unsent' });
    waiters.delete(ticket);
  }
  found.clear();
  return waiters.size === 0;
}
