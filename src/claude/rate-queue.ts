// The line in which runs that share a client and a rate limit wait for it.
//
// 1. Nobody waits until a 429 comes. Then everybody waits out its `retry-after`, and leaves in order of first arrival.
// 2. If the 429's headers show which limit was short, each leaves once the allowance covers its tokens. If they do not,
//    they leave at an even pace, which settles just under the limit.
// 3. A 429 counts against a run only if the run was alone, or was first out after the pause, and its wait is no
//    shorter than last time. After any other the run goes back to its place. So a run still ends if the 429s never do.
import type { Params } from '../util/api.js';
import { now } from '../util/clock.js';
import { isObject } from '../util/json.js';
import type { Scope } from '../util/scope.js';
import { Allowance, type Amounts, type Draw, type Size, shortLimit, sizeShownBy } from './allowance.js';
import type { Client } from './client.js';
import { type ApiUsage, isFast } from './cost.js';
import { errorIn } from './error-body.js';
import { Pacer } from './pace.js';

/** Leave to send one request. Tell it how the request ended. */
export interface Permit {
  /** The API has taken the request. */
  accepted(headers: Headers): void;
  /** The reply has ended, and reported this. */
  used(usage: ApiUsage): void;
  /** The API answered with `error`, a 429. Returns whether that counts as one of the run's attempts. */
  limited(retryAfterMs: number | undefined, backoffMs: number, error?: unknown): boolean;
  /** The request has ended, however it did, or was never sent. */
  close(): void;
}

export interface Joining {
  /** A low estimate of the input tokens that the request will not read from the cache. */
  tokens?(): number;
  /** Called once if the run waits for a noticeable time, unless a 429 of its own has told it why. */
  onWait?(): void;
}

/** A request that has not been accepted yet. It keeps its place over any number of tries. */
interface Ticket {
  place: number;
  tokens(): number;
  shown?: Size | undefined;
  /** That of its latest 429. */
  retryAfterMs?: number | undefined;
}

interface Waiter {
  ticket: Ticket;
  maxWaitMs: number;
  leave(first: boolean): void;
}

/** Without `retry-after`, a line pauses for this long at least: one run's backoff may be far too short for many. */
const SHORTEST_PAUSE_MS = 1000;
/** A longer `retry-after` is a quota's, which somebody may lift. It holds back only the run that got it. */
const LONGEST_PAUSE_MS = 300_000;
const NOTICEABLE_MS = 1000;
/** This long after a 429, every bucket could be full again. */
const REFILL_MS = 60_000;
/** This limit is on new schemas, and holds back no other request. */
const SCHEMA_LIMIT = 'schema_compilation_rate_limit_exceeded';
const NOTHING: Amounts = { requests: 0, 'input-tokens': 0, 'output-tokens': 0 };

export class RateQueue {
  readonly #line: Waiter[] = [];
  readonly #tickets = new WeakMap<object, Ticket>();
  readonly #pacer = new Pacer();
  /** Kept from a 429 until the line is gone and the buckets could have refilled. */
  #allowance: Allowance | undefined;
  #joined = 0;
  #sent = 0;
  #inFlight = 0;
  /** A running mean over the latest replies. */
  #outputTokens = 0;
  #pausedUntil = 0;
  /** Whether nobody has left since the last pause. */
  #resuming = false;
  /** Pauses in a row after which every request got a 429, and the requests since the last that have had none. */
  #fruitless = -1;
  #passed = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;

  /** How much longer nothing may be sent. */
  get pausedMs(): number {
    return Math.max(0, this.#pausedUntil - now());
  }

  /**
   * Waits for the turn of `run`, which is any object that stands for it. A run that has somewhere else to go gives a
   * `maxWaitMs`, and is let through a longer pause to hear the 429 for itself.
   */
  enter(run: object, scope: Scope, maxWaitMs: number, joining: Joining = {}): Permit | Promise<Permit> {
    const held = this.#tickets.get(run);
    const ticket = { place: this.#joined++, ...held, tokens: once(joining.tokens) };
    this.#tickets.set(run, ticket);
    const isClear = this.#line.length === 0 && this.pausedMs === 0;
    if (isClear && now() > this.#pausedUntil + REFILL_MS) this.#allowance = undefined;
    if (!isClear || this.#shortMs(ticket) > 0) return this.#wait(run, ticket, scope, maxWaitMs, held ? {} : joining);
    this.#pacer.forget();
    this.#resuming = false;
    this.#fruitless = -1;
    return this.#permit(run, ticket, held !== undefined);
  }

  async #wait(run: object, ticket: Ticket, scope: Scope, maxWaitMs: number, { onWait }: Joining): Promise<Permit> {
    let permit: Permit | undefined;
    const left = new Promise<Permit>((resolve) => {
      const leave = (first: boolean): void => {
        permit = this.#permit(run, ticket, first);
        resolve(permit);
      };
      const ahead = this.#line.findLastIndex((other) => other.ticket.place < ticket.place);
      this.#line.splice(ahead + 1, 0, { ticket, maxWaitMs, leave });
    });
    this.#advance();
    const telling = onWait && setTimeout(() => scope.reason ?? onWait(), NOTICEABLE_MS);
    try {
      return await scope.race(left);
    } catch (reason) {
      permit?.close();
      this.#remove((waiter) => waiter.ticket === ticket);
      this.#advance();
      throw reason;
    } finally {
      clearTimeout(telling);
    }
  }

  #remove(chosen: (waiter: Waiter) => boolean): Waiter[] {
    const removed = this.#line.filter(chosen);
    for (const waiter of removed) this.#line.splice(this.#line.indexOf(waiter), 1);
    return removed;
  }

  #amountsOf(inputTokens: number): Amounts {
    return { requests: 1, 'input-tokens': inputTokens, 'output-tokens': this.#outputTokens };
  }

  /** How long until the allowance covers the most that this request may take. */
  #shortMs({ shown, tokens }: Ticket): number {
    return this.#allowance?.waitMs(this.#amountsOf(shown?.most ?? tokens()), now()) ?? 0;
  }

  #permit(run: object, ticket: Ticket, first: boolean): Permit {
    // Those behind the first must leave it all that it may need, or they could take its tokens for ever.
    const amounts = this.#allowance ? this.#amountsOf((first && ticket.shown?.most) || likelyTokens(ticket)) : NOTHING;
    const draw: Draw = { order: this.#sent++, at: now(), amounts };
    this.#allowance?.add(draw);
    const paced = this.#pacer.send();
    let open = true;
    this.#inFlight++;
    this.#passed++;
    const close = (): void => {
      if (open) this.#inFlight--;
      open = false;
    };
    const accepted = (headers: Headers): void => {
      paced.accepted();
      this.#tickets.delete(run);
      this.#allowance?.update(draw, headers, draw.at);
      if (this.#allowance) this.#advance();
    };
    const used = ({ input_tokens, cache_creation_input_tokens, output_tokens = 0 }: ApiUsage): void => {
      this.#outputTokens += (output_tokens - this.#outputTokens) / (this.#outputTokens > 0 ? 8 : 1);
      if (!this.#allowance) return;
      const input = (input_tokens ?? 0) + (cache_creation_input_tokens ?? 0);
      draw.amounts = { requests: 1, 'input-tokens': input, 'output-tokens': output_tokens };
      this.#advance();
    };
    const limited: Permit['limited'] = (retryAfterMs, backoffMs, error) => {
      close();
      draw.amounts = NOTHING;
      const { headers, message, code } = refusalIn(error);
      if (code === SCHEMA_LIMIT || (retryAfterMs ?? 0) > LONGEST_PAUSE_MS) return true;
      const alone = this.#inFlight === 0 && this.#line.length === 0 && this.pausedMs === 0;
      const short = code === 'ramp_limit_exceeded' ? undefined : shortLimit(headers, message, ticket.tokens());
      if (short === 'input-tokens' && retryAfterMs !== undefined) ticket.shown = sizeShownBy(headers, retryAfterMs);
      if (!short) paced.limited();
      this.#allowance ??= new Allowance();
      this.#allowance.update(draw, headers, now());
      // The bucket is filling, only more slowly than it would if no other process drew on it.
      const isNearer = short && retryAfterMs !== undefined && retryAfterMs < (ticket.retryAfterMs ?? 0);
      ticket.retryAfterMs = retryAfterMs;
      if (!isNearer) this.#passed--;
      this.#pause(retryAfterMs ?? Math.max(backoffMs, alone ? 0 : SHORTEST_PAUSE_MS));
      return (alone || first) && !isNearer;
    };
    return { accepted, used, limited, close };
  }

  #pause(ms: number): void {
    this.#pausedUntil = Math.max(this.#pausedUntil, now() + ms);
    this.#resuming = true;
    this.#advance();
  }

  /** Lets go whoever may leave now, and sets a timer for the next. */
  #advance(): void {
    clearTimeout(this.#timer);
    const { pausedMs } = this;
    for (const waiter of this.#remove(({ maxWaitMs }) => pausedMs > 0 && maxWaitMs < pausedMs)) waiter.leave(true);
    for (let next = this.#line[0]; next; next = this.#line[0]) {
      const ms = pausedMs || Math.max(this.#shortMs(next.ticket), this.#resuming ? 0 : this.#pacer.waitMs);
      if (ms > 0) {
        this.#timer = setTimeout(() => this.#advance(), Math.min(ms, LONGEST_PAUSE_MS));
        return;
      }
      if (this.#resuming) this.#resume();
      else this.#line.shift()?.leave(false);
    }
  }

  #resume(): void {
    // An acceptance takes longer to arrive than a 429, so a request that has had no 429 by now has passed.
    this.#fruitless = this.#fruitless >= 0 && this.#passed <= 0 ? this.#fruitless + 1 : 0;
    this.#passed = 0;
    this.#resuming = false;
    this.#pacer.learn();
    // While nothing passes, twice as many go each time, so that a long line does not fail one run at a time.
    for (const waiter of this.#line.splice(0, 2 ** this.#fruitless)) waiter.leave(true);
    this.#pacer.restart();
  }
}

/** The run's own estimate, within what its 429s have shown. */
function likelyTokens({ tokens, shown }: Ticket): number {
  return shown ? Math.min(Math.max(tokens(), shown.least), shown.most) : tokens();
}

/** Estimating a prompt takes time, and most requests never need it. */
function once(estimate: (() => number) | undefined): () => number {
  let value: number | undefined;
  return () => (value ??= estimate?.() ?? 0);
}

function refusalIn(error: unknown): { headers: Headers; message: string; code: string | undefined } {
  const { headers, error: body } = isObject(error) ? error : ({} as Record<string, unknown>);
  const { message = '', code } = errorIn(body) ?? {};
  return { headers: new Headers(headers as Headers | undefined), message, code };
}

const queues = new WeakMap<Client, Map<string, RateQueue>>();

/** Opus 4.5 to 4.8 share one limit, and fast mode has its own. */
export function queueFor(client: Client, model: string, params: Params = {}): RateQueue {
  const limit = `${model.replace(/opus-4-[5-8].*/, 'opus-4')}${isFast(model, params) ? ' fast' : ''}`;
  const known = queues.get(client)?.get(limit);
  if (known) return known;
  const queue = new RateQueue();
  queues.set(client, (queues.get(client) ?? new Map()).set(limit, queue));
  return queue;
}
