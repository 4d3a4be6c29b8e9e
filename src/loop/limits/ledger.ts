// The rules of a shared budget. Its ledger holds what has been spent, and the worst case of each request in flight.
// A request is sent only once its reservation is in the ledger, so the two together never pass the ceiling.
import { roundUsd } from '../../claude/cost.js';
import type { Reached } from '../entries.js';
import type { Admission, Quote } from './limits.js';

/** Amounts are in US dollars, and times in milliseconds since 1970. */
export interface Ledger {
  spent: number;
  /** A reservation whose process has not renewed it by `until` has lapsed, and counts as spent. */
  reserved: Record<string, { usd: number; until: number; batch?: true }>;
}

/** What a ledger adds up to. */
export interface Balance {
  /** With the reservations that have lapsed. */
  spent: number;
  /** What is reserved for requests in batches, and for the other requests in flight. */
  batched: number;
  inFlight: number;
}

/** What one request could cost, at three values of `max_tokens`. */
export interface Ask {
  ceiling: number;
  /** The least that is of any use. */
  least: number;
  /** The least that it may be held to for the sake of other requests. */
  ration: number;
  /** All that it asked for. */
  most: number;
  /** The request goes into a batch. */
  batch: boolean;
}

/** A budget's answer to one request. */
export interface Grant {
  /** What is reserved for the request. It is absent if the budget cannot pay for a useful reply. */
  usd?: number;
  /** All that is not yet spent, including what requests in flight may give back. Nobody waits for a batch to do so. */
  left: number;
  /** What batches have reserved. */
  batched: number;
}

/** The requests of one process. */
export interface Demand {
  /** What those in flight have reserved. */
  reserved: number;
  /** How many are in flight or waiting. */
  requests: number;
}

/** Sums of the same amounts in another order differ by less than this. */
const ROUNDING = 1e-12;

export const LEASE_MS = 8_000;
const DAY_MS = 86_400_000;

/**
 * Nobody can learn what the requests of a killed process cost, so their reservations are lost in full. To keep that
 * loss small, a process reserves at most this part of the ceiling at once, unless a single request needs more.
 */
const PROCESS_SHARE = 0.2;

/** A batch holds its reservations for hours. Together batches take at most this part of what is left, so others can run. */
const BATCH_SHARE = 0.8;
/** A request in a batch is given more than its ration only if this many like it could be. */
const BATCH_SHARERS = 10_000;

/**
 * After these times nobody will settle a lapsed reservation, so it need not be kept apart. A frozen process may wake
 * within a day, and the API keeps a batch's results for 29.
 */
const SETTLE_WITHIN_MS = { direct: DAY_MS, batch: 29 * DAY_MS };

/** In tokens. Few replies are longer, so a request that is held to this is seldom cut. */
const RATION = 4096;

export type PricedQuote = Quote & { prices: NonNullable<Quote['prices']> };
type Send = Extract<Admission, { type: 'send' }>;

/** `output` is the `max_tokens` that the run's own limits allow. */
export function askOf(
  { prompt, prices, least }: PricedQuote,
  output: number,
  { mayRation, batch }: { mayRation: boolean; batch: boolean },
): Omit<Ask, 'ceiling'> {
  const cost = (tokens: number): number => prompt * prices.input + Math.min(tokens, output) * prices.output;
  return { least: cost(least), ration: cost(mayRation ? least + RATION : output), most: cost(output), batch };
}

/** How many tokens of output `usd` pays for, after the prompt. */
export function outputFor(usd: number, { prompt, prices }: PricedQuote): number {
  return Math.max(0, Math.floor((usd + ROUNDING - prompt * prices.input) / prices.output));
}

/** Lowers `max_tokens` to what a grant pays for. `reached` names the budget, in case it is what stops the task. */
export function admitWithin(send: Send, quote: PricedQuote, { usd, left }: Grant, reached: Reached): Admission {
  if (usd === undefined) return { type: 'limit', reached };
  const maxTokens = outputFor(usd, quote);
  if (maxTokens >= send.maxTokens) return send;
  const why = usd < left ? ({ rationed: true } as const) : { lowered: reached };
  return { type: 'send', maxTokens, ...why, ...(send.hold && { hold: send.hold }) };
}

export function grant({ spent, batched, inFlight }: Balance, ask: Ask, demand: Demand): Grant | 'wait' {
  const left = ask.ceiling - spent - batched;
  if (left < ask.least) return { left, batched };
  const unreserved = left - inFlight;
  const all = Math.min(ask.most, left);
  const needed = Math.min(ask.ration, all);
  if (ask.batch && batched > 0 && batched + needed > BATCH_SHARE * (left + batched)) return { left, batched };
  const allowance = ask.ceiling * PROCESS_SHARE;
  const allowed = demand.reserved > 0 && !ask.batch ? allowance - demand.reserved : Infinity;
  if (needed > Math.min(unreserved, allowed) + ROUNDING) return 'wait';
  // Even a request that is alone leaves room for a second, which would otherwise wait for the whole of its reply.
  const share = ask.batch ? left / BATCH_SHARERS : allowance / Math.max(2, demand.requests);
  return { usd: Math.min(all, Math.max(needed, Math.min(share, unreserved, allowed))), left, batched };
}

/** Puts a grant into the ledger. No process renews a batch's reservation, which lasts as long as a batch can. */
export function addReservation(ledger: Ledger, id: string, usd: number, { batch }: Ask, now: number): void {
  ledger.reserved[id] = batch ? { usd, until: now + DAY_MS, batch } : { usd, until: now + LEASE_MS };
}

/** Replaces a reservation with what its request cost, or spends it all if that is unknown. It is safe to repeat. */
export function settle(ledger: Ledger, id: string, usd: number | undefined): void {
  const reservation = ledger.reserved[id];
  if (!reservation) return;
  delete ledger.reserved[id];
  ledger.spent = roundUsd(ledger.spent + (usd ?? reservation.usd));
}

export function settleAbandoned(ledger: Ledger, now: number): void {
  for (const [id, { until, batch }] of Object.entries(ledger.reserved))
    if (until + SETTLE_WITHIN_MS[batch ? 'batch' : 'direct'] < now) settle(ledger, id, undefined);
}

export function balanceOf({ spent, reserved }: Ledger, now: number): Balance {
  const balance = { spent, batched: 0, inFlight: 0 };
  for (const { usd, until, batch } of Object.values(reserved))
    balance[until <= now ? 'spent' : batch ? 'batched' : 'inFlight'] += usd;
  return balance;
}

/** The most that can have been billed. */
export const totalOf = ({ spent, reserved }: Ledger): number =>
  roundUsd(Object.values(reserved).reduce((sum, { usd }) => sum + usd, spent));
