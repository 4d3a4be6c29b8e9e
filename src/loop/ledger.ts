// The rules of a shared budget. Its ledger holds what has been spent, and the worst case of each request in flight.
// A request is sent only once its reservation is in the ledger, so the two together never pass the ceiling.
import { roundUsd } from '../claude/cost.js';
import type { Reached } from './entries.js';
import type { Admission, Quote } from './limits.js';

/** Amounts are in US dollars, and times in milliseconds since 1970. */
export interface Ledger {
  spent: number;
  /** A reservation whose process has not renewed it by `until` has lapsed, and counts as spent. */
  reserved: Record<string, { usd: number; until: number }>;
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
}

/** A budget's answer to one request. */
export interface Grant {
  /** What is reserved for the request. It is absent if the budget cannot pay for a useful reply. */
  usd?: number;
  /** All that is not yet spent, including what requests in flight may give back. */
  left: number;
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

/**
 * Nobody can learn what the requests of a killed process cost, so their reservations are lost in full. To keep that
 * loss small, a process reserves at most this part of the ceiling at once, unless a single request needs more.
 */
const PROCESS_SHARE = 0.2;

/** A frozen process may still wake and settle. After a day it will not, and its reservation need not be kept apart. */
const SETTLE_WITHIN_MS = 86_400_000;

/** In tokens. Few replies are longer, so a request that is held to this is seldom cut. */
const RATION = 4096;

export type PricedQuote = Quote & { prices: NonNullable<Quote['prices']> };
type Send = Extract<Admission, { type: 'send' }>;

/** `output` is the `max_tokens` that the run's own limits allow. */
export function askOf(
  { prompt, prices, least }: PricedQuote,
  output: number,
  mayRation: boolean,
): Omit<Ask, 'ceiling'> {
  const cost = (tokens: number): number => prompt * prices.input + Math.min(tokens, output) * prices.output;
  return { least: cost(least), ration: cost(mayRation ? least + RATION : output), most: cost(output) };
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

export function grant(ledger: Ledger, ask: Ask, demand: Demand, now: number): Grant | 'wait' {
  const left = ask.ceiling - ledger.spent - sumOf(ledger, (until) => until <= now);
  if (left < ask.least) return { left };
  const unreserved = ask.ceiling - totalOf(ledger);
  const all = Math.min(ask.most, left);
  const needed = Math.min(ask.ration, all);
  const allowance = ask.ceiling * PROCESS_SHARE;
  const allowed = demand.reserved > 0 ? allowance - demand.reserved : Infinity;
  if (needed > Math.min(unreserved, allowed) + ROUNDING) return 'wait';
  // Even a request that is alone leaves room for a second, which would otherwise wait for the whole of its reply.
  const share = Math.min(allowance / Math.max(2, demand.requests), unreserved, allowed);
  return { usd: Math.min(all, Math.max(needed, share)), left };
}

/** Replaces a reservation with what its request cost. Repeating this changes nothing. */
export function settle(ledger: Ledger, id: string, usd: number): void {
  if (!ledger.reserved[id]) return;
  delete ledger.reserved[id];
  ledger.spent = roundUsd(ledger.spent + usd);
}

export function settleAbandoned(ledger: Ledger, now: number): void {
  for (const [id, { usd, until }] of Object.entries(ledger.reserved))
    if (until + SETTLE_WITHIN_MS < now) settle(ledger, id, usd);
}

/** The most that can have been billed. */
export const totalOf = (ledger: Ledger): number => ledger.spent + sumOf(ledger, () => true);

function sumOf({ reserved }: Ledger, counts: (until: number) => boolean): number {
  return Object.values(reserved).reduce((sum, { usd, until }) => (counts(until) ? sum + usd : sum), 0);
}
