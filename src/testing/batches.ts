// The Message Batches API. It sets no timers: each request to the mock first brings the batches up to `Date.now()`.
import { errorResponse } from './errors.js';
import { parseOr } from './events.js';
import { hash } from './hash.js';
import type { Call } from './routes.js';
import { asArray, asObject, asString, isObject, type Json, newId, Rejection, reject } from './wire.js';

export interface BatchOptions {
  /**
   * How long a batch takes, in milliseconds. Its items are answered half way through, so a long batch shares no 5m
   * cache entry with the requests before and after it. Past 24 hours every item expires. Default: 0.
   */
  delayMs?: number;
  /** The chance, from 0 to 1, that an item can read the cache. The draws are the same on every run. Default: 1. */
  hitRate?: number;
}

/** A batch that the mock has accepted. */
export interface MockBatch {
  id: string;
  /** In the order in which they were sent. */
  customIds: string[];
}

/** One request of a batch, as it is answered. */
export interface Item {
  batch: { id: string; customId: string };
  /** The request that created the batch, with this item's parameters as its body. */
  call: Call;
  at: number;
  readsCache: boolean;
}

/** `json` is the `message` of an item that succeeded, or the `error` of one that errored. */
export type Result = { type: 'succeeded' | 'errored'; json: string } | { type: 'canceled' | 'expired' };

interface Batch extends MockBatch {
  createdAt: number;
  endsAt: number;
  canceledAt?: number;
  results?: Promise<Result[]>;
}

const ROUTE = /^(.*\/v1\/messages\/batches)(?:\/([^/]+)(\/cancel|\/results)?)?$/;
const CUSTOM_ID = /^[a-zA-Z0-9_-]{1,64}$/;
const MAX = { items: 100_000, bytes: 256e6 };
const DAY_MS = 86_400_000;
const RESULTS_LAST_MS = 29 * DAY_MS;

export const isBatchRoute = ({ url }: Call): boolean => ROUTE.test(url.pathname);

export class Batches {
  readonly accepted: MockBatch[] = [];
  readonly #byId = new Map<string, Batch>();
  readonly #unanswered = new Map<Batch, Omit<Item, 'readsCache'>[]>();
  readonly #delayMs: number;
  readonly #hitRate: number;
  #draws = 0;

  constructor(
    { delayMs = 0, hitRate = 1 }: BatchOptions,
    private readonly answerItem: (item: Item) => Promise<Result>,
  ) {
    if (!(delayMs >= 0)) throw new TypeError(`mockClaude's batch.delayMs must be 0 or more, not ${delayMs}.`);
    if (!(hitRate >= 0 && hitRate <= 1))
      throw new TypeError(`mockClaude's batch.hitRate must be from 0 to 1, not ${hitRate}.`);
    this.#delayMs = delayMs;
    this.#hitRate = hitRate;
  }

  /** Answers the items whose time has come. They are billed whether or not anybody collects them. */
  catchUp(): void {
    if (this.#delayMs > DAY_MS) return;
    for (const [batch, items] of this.#unanswered) {
      if (Date.now() < batch.createdAt + this.#delayMs / 2) return;
      this.#unanswered.delete(batch);
      batch.results = Promise.all(items.map((item) => this.answerItem({ ...item, readsCache: this.#drawHit() })));
    }
  }

  #drawHit(): boolean {
    return hash('hit', this.#draws++) / 2 ** 53 < this.#hitRate;
  }

  async answer(call: Call): Promise<Response> {
    try {
      const answer = await this.#route(call);
      return answer instanceof Response ? answer : Response.json(answer);
    } catch (error) {
      if (!(error instanceof Rejection)) throw error;
      return errorResponse('anthropic', error.status, { message: error.message });
    }
  }

  async #route(call: Call): Promise<Json | Response> {
    const { method, url } = call;
    const [, path, id, action = ''] = ROUTE.exec(url.pathname) ?? [];
    const base = url.origin + path;
    if (!id) return method === 'POST' ? describe(this.#create(call), base) : this.#list(url.searchParams, base);
    const batch = this.#byId.get(id) ?? reject(`No message batch has the id ${id}.`, 404);
    switch (`${method} ${action}`.trim()) {
      case 'GET':
        return status(batch, base);
      case 'GET /results':
        return resultLines(batch);
      case 'POST /cancel':
        return hasEnded(batch) ? status(batch, base) : describe(this.#cancel(batch), base);
      case 'DELETE':
        if (!hasEnded(batch)) reject(`Batch ${id} cannot be deleted while it is still in progress.`);
        this.#byId.delete(id);
        return { id, message_batch_id: id, type: 'message_batch_deleted' };
      default:
        return reject('Method not allowed', 405);
    }
  }

  #create(call: Call): Batch {
    const requests = checkedRequests(call.raw);
    const [id, now] = [newId('msgbatch'), Date.now()];
    const customIds = requests.map(({ custom_id }) => asString(custom_id));
    const batch: Batch = { id, customIds, createdAt: now, endsAt: now + Math.min(this.#delayMs, DAY_MS) };
    const items = requests.map(({ custom_id, params }) => ({
      batch: { id, customId: asString(custom_id) },
      call: { ...call, raw: JSON.stringify(params) },
      at: now + this.#delayMs / 2,
    }));
    this.accepted.push({ id, customIds });
    this.#byId.set(id, batch);
    this.#unanswered.set(batch, items);
    return batch;
  }

  /** Items that have been answered by now still succeed, and are billed. */
  #cancel(batch: Batch): Batch {
    batch.canceledAt = batch.endsAt = Date.now();
    this.#unanswered.delete(batch);
    return batch;
  }

  async #list(query: URLSearchParams, base: string): Promise<Json> {
    const limit = Number(query.get('limit') ?? 20);
    if (!(limit >= 1 && limit <= 1000)) reject('limit: Input should be between 1 and 1000');
    const newestFirst = [...this.#byId.values()].reverse();
    const indexOf = (cursor: string): number => newestFirst.findIndex(({ id }) => id === query.get(cursor));
    const backwards = query.has('before_id');
    const rest = backwards ? newestFirst.slice(0, indexOf('before_id')) : newestFirst.slice(indexOf('after_id') + 1);
    const page = backwards ? rest.slice(-limit) : rest.slice(0, limit);
    return {
      data: await Promise.all(page.map((batch) => status(batch, base))),
      has_more: rest.length > limit,
      first_id: page[0]?.id ?? null,
      last_id: page.at(-1)?.id ?? null,
    };
  }
}

/** Only the envelope is checked at once. A bad item shows at the end. */
function checkedRequests(raw: string): Json[] {
  if (raw.length * 3 > MAX.bytes && new TextEncoder().encode(raw).length > MAX.bytes) {
    reject('Request exceeds the maximum size', 413);
  }
  const { requests: given, ...others } = asObject(parseOr(raw, {}));
  for (const name of Object.keys(others)) reject(`${name}: Extra inputs are not permitted`);
  const requests = asArray(given).map(asObject);
  if (requests.length === 0) reject('requests: List should have at least 1 item');
  if (requests.length > MAX.items) reject(`requests: List should have at most ${MAX.items} items`);
  const seen = new Set<unknown>();
  requests.forEach(({ custom_id, params }, i) => {
    if (!CUSTOM_ID.test(asString(custom_id)))
      reject(`requests.${i}.custom_id: String should match pattern '${CUSTOM_ID.source}'`);
    if (seen.has(custom_id)) reject(`requests.${i}.custom_id: Must be unique in its batch`);
    if (!isObject(params)) reject(`requests.${i}.params: Field required`);
    seen.add(custom_id);
  });
  return requests;
}

const hasEnded = ({ endsAt }: Batch): boolean => Date.now() >= endsAt;

const resultsOf = async ({ results, customIds, canceledAt }: Batch): Promise<Result[]> =>
  results ?? customIds.map(() => ({ type: canceledAt === undefined ? 'expired' : 'canceled' }));

const status = async (batch: Batch, base: string): Promise<Json> =>
  describe(batch, base, hasEnded(batch) ? await resultsOf(batch) : undefined);

/** A batch shows no progress: until it has `results`, every item counts as processing. */
function describe({ id, customIds, createdAt, endsAt, canceledAt }: Batch, base: string, results?: Result[]): Json {
  const time = (ms: number | undefined): string | null => (ms === undefined ? null : new Date(ms).toISOString());
  const counts = { processing: results ? 0 : customIds.length, succeeded: 0, errored: 0, canceled: 0, expired: 0 };
  for (const { type } of results ?? []) counts[type]++;
  return {
    id,
    type: 'message_batch',
    processing_status: results ? 'ended' : canceledAt === undefined ? 'in_progress' : 'canceling',
    request_counts: counts,
    created_at: time(createdAt),
    expires_at: time(createdAt + DAY_MS),
    ended_at: time(results && endsAt),
    cancel_initiated_at: time(canceledAt),
    archived_at: null,
    results_url: results ? `${base}/${id}/results` : null,
  };
}

/** The API promises no order, so the last item comes first. */
async function resultLines(batch: Batch): Promise<Response> {
  const { id, customIds, createdAt } = batch;
  if (!hasEnded(batch)) reject(`Batch ${id} has no results yet.`);
  if (Date.now() > createdAt + RESULTS_LAST_MS) reject(`The results of batch ${id} are no longer available.`, 404);
  const results = await resultsOf(batch);
  let left = results.length;
  const body = new ReadableStream<Uint8Array>({
    pull(controller) {
      const result = results[--left];
      if (!result) return controller.close();
      const rest = 'json' in result ? `,"${result.type === 'errored' ? 'error' : 'message'}":${result.json}` : '';
      const line = `{"custom_id":"${customIds[left]}","result":{"type":"${result.type}"${rest}}}\n`;
      controller.enqueue(new TextEncoder().encode(line));
    },
  });
  return new Response(body, { headers: { 'content-type': 'application/x-jsonl' } });
}
