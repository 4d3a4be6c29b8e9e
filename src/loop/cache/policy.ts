// What `cache: 'auto'` does, as pure functions of prices, sizes and the pauses that this run has seen.
//
// A token that has dropped out of the cache must be written again, at 12 to 50 times the price of reading it. There are
// three ways to avoid that, and each is taken only while it costs less than the miss that it prevents:
//
// 1. A 1h entry costs more to write, and outlasts most pauses, even those in which nothing runs.
// 2. A refresh costs a read, and gives an entry its lifetime again.
// 3. A summary that is nearly due can be written from the cache, and then what it replaces is not needed again.
//
// Each is a bet on the pauses to come. None is made if, were it lost, the run would have cost more than `MOST_LOSS`
// times what fixed 5m entries would have.
import { LIFETIME_MS, type Ttl } from '../../claude/cache.js';
import { type Spend, WRITE_FACTOR } from '../../claude/cost.js';
import type { Prices } from '../../claude/models.js';

/** An entry in the API's cache, which holds the first `messages` of the history. */
export interface CacheEntry {
  ttl: Ttl;
  tokens: number;
  messages: number;
  /** When the last request that wrote or read it began. */
  at: number;
  /** How often it has been refreshed since the last turn. */
  refreshes: number;
}

/** The time from the start of one turn to the start of the next. It is `idle` if the task was not running throughout. */
export interface Pause {
  ms: number;
  idle: boolean;
}

/** What a conversation has been like: over so many turns it grew by so many tokens, and had these long pauses. */
export interface Pace {
  turns: number;
  growth: number;
  pauses: Pause[];
}

/** A bill without its prices. A token that was written to the cache counts as so many of plain input. */
type Tokens = Record<keyof Prices, number>;

/** What the turns and refreshes have cost so far, and what the turns would have with fixed 5m entries. */
export interface Bills {
  own: Tokens;
  fixed: Tokens;
  /** When the last turn began. */
  at: number;
}

const NO_TOKENS: Tokens = { input: 0, cacheRead: 0, output: 0 };
export const newBills = (): Bills => ({ own: { ...NO_TOKENS }, fixed: { ...NO_TOKENS }, at: 0 });

const plus = (bill: Tokens, { input, read, write, output }: Spend, ttl: Ttl): Tokens => ({
  input: bill.input + input + write * WRITE_FACTOR[ttl],
  cacheRead: bill.cacheRead + read,
  output: bill.output + output,
});

/** Adds a turn that began `at` a time and wrote with `ttl`, when the run's cache had these `entries`. */
export function billTurn(bills: Bills, spend: Spend, at: number, ttl: Ttl, entries: readonly CacheEntry[]): Bills {
  const cached = spend.read + spend.write;
  const held = Math.min(cached, entries.findLast((entry) => livesAt(entry, at))?.tokens ?? 0);
  // Fixed entries would have lost what the policy kept through a pause, and would not have been written again as 1h.
  const read = held > 0 && at - bills.at >= LIFETIME_MS['5m'] ? 0 : Math.max(spend.read, ttl === '1h' ? held : 0);
  return {
    own: plus(bills.own, spend, ttl),
    fixed: plus(bills.fixed, { ...spend, read, write: cached - read }, '5m'),
    at,
  };
}

export const billRefresh = (bills: Bills, spend: Spend): Bills => ({ ...bills, own: plus(bills.own, spend, '5m') });

export interface Situation {
  now: number;
  /** Only their ratios matter. */
  prices: Prices;
  /** In tokens: the context, its system prompt and tools, the size at which it is distilled, and the rounds then kept. */
  size: number;
  prefix: number;
  threshold: number;
  kept: number;
  /** The shorter prefix comes first. Some may have expired. */
  entries: readonly CacheEntry[];
  pace: Pace;
  bills: Bills;
  canRefresh: boolean;
  keepWarmMs: number;
}

/** The API's advice is to refresh within four minutes of the five, since a late refresh pays for a whole write. */
const MARGIN_MS = 60_000;
/** With less than this left, as after a computer has slept, a request may well arrive too late. */
const TOO_LATE_MS = 10_000;
/** The share of the threshold from which a distillation is nearly due. `keepWarmMs` opts in to more. */
const NEARLY_DUE = { running: 4 / 5, idle: 2 / 3 };
/** A refresh that failed in passing, or had no room, is tried again after this while its entry lives. */
export const RETRY_MS = 20_000;
const MOST_LOSS = 1.3;
/** In tokens. A turn is taken to write at least this much. */
const SHORT_REPLY = 10;
/** A few pages. */
export const SUMMARY_TOKENS = 2000;

export const refreshIntervalOf = (ttl: Ttl): number => LIFETIME_MS[ttl] - MARGIN_MS;
/** No refresh of an entry is made sooner than this. */
export const dueAt = ({ at, ttl }: CacheEntry): number => at + refreshIntervalOf(ttl);
export const livesAt = ({ at, ttl }: CacheEntry, time: number): boolean => time < at + LIFETIME_MS[ttl];

const writePrice = ({ input }: Prices, ttl: Ttl): number => input * WRITE_FACTOR[ttl];
/** What a token costs extra when it is written in the place of being read. */
const missPrice = (prices: Prices, ttl: Ttl = '5m'): number => writePrice(prices, ttl) - prices.cacheRead;

/** Whether the run stays within its bound if it goes on to pay `own`, where fixed 5m entries would pay `fixed`. */
function canAfford({ prices, bills }: Situation, own: number, fixed: number): boolean {
  const costOf = ({ input, cacheRead, output }: Tokens): number =>
    input * prices.input + cacheRead * prices.cacheRead + output * prices.output;
  return costOf(bills.own) + own <= MOST_LOSS * (costOf(bills.fixed) + fixed);
}

/** The next turn, if it `reads` this many tokens and writes the rest to a 5m entry. */
const costOfTurn = ({ prices, size }: Situation, reads: number): number =>
  reads * prices.cacheRead + Math.max(1, size - reads) * writePrice(prices, '5m') + SHORT_REPLY * prices.output;

/** The lifetime for what the next turn writes. A run that has never paused gets 5m, and so pays no premium. */
export function lifetimeFor(situation: Situation): Ttl {
  const { now, prices, size, threshold, entries, pace, bills } = situation;
  if (pace.pauses.length === 0) return '5m';
  const live = entries.filter((entry) => livesAt(entry, now));
  const cached = live.at(-1)?.tokens ?? 0;
  // A 5m entry cannot be upgraded, so what it holds would be written again.
  const rewritten = cached - (live.find(({ ttl }) => ttl === '1h')?.tokens ?? 0);
  const added = Math.max(1, size - cached);
  const cost = added * (writePrice(prices, '1h') - writePrice(prices, '5m')) + rewritten * missPrice(prices, '1h');
  const fixedReads = now - bills.at < LIFETIME_MS['5m'] ? cached : 0;
  if (!canAfford(situation, costOfTurn(situation, cached) + cost, costOfTurn(situation, fixedReads))) return '5m';

  // A token is of use until the next distillation, and a run is expected to last as long again as it has.
  const turnsLeft = Math.min(pace.turns, ((threshold - size) * pace.turns) / Math.max(1, pace.growth));
  const savedSoFar = pace.pauses.reduce((sum, pause) => sum + savingOver(pause, situation), 0);
  return (added + rewritten) * (savedSoFar / pace.turns) * turnsLeft > cost ? '1h' : '5m';
}

/** What a token costs less over this pause in a 1h entry than in a 5m one. */
function savingOver({ ms, idle }: Pause, { prices, canRefresh, keepWarmMs }: Situation): number {
  if (!canRefresh || (idle && ms > keepWarmMs))
    return ms >= LIFETIME_MS['5m'] && ms < LIFETIME_MS['1h'] ? missPrice(prices) : 0;
  const refreshes = (ttl: Ttl): number => Math.floor(ms / refreshIntervalOf(ttl));
  return Math.min(missPrice(prices), (refreshes('5m') - refreshes('1h')) * prices.cacheRead);
}

/** A request that reads `entry` `at` a time before it expires. That of the type `summary` also asks for a summary. */
export interface Refresh {
  type: 'refresh' | 'summary';
  entry: CacheEntry;
  at: number;
}

export interface Outlook {
  /** Once the task has ended or begun to wait: when that was, and whether it is over. */
  idle: { since: number; finished: boolean } | undefined;
  /** Whether a summary could be written now, and would free enough. Asked only when one is nearly due. */
  canSummarize(entry: CacheEntry): boolean;
}

/**
 * The next refresh, should the pause last until then. Nobody knows how long it will last, so an entry is refreshed until
 * the refreshes have cost what its miss would. No pause then costs more than twice what foresight would have paid.
 */
export function refreshFor(situation: Situation, { idle, canSummarize }: Outlook): Refresh | undefined {
  const { now, prices, size, threshold, canRefresh, keepWarmMs } = situation;
  const until = idle ? idle.since + keepWarmMs : Infinity;
  const live = situation.entries.filter((entry) => livesAt(entry, now + TOO_LATE_MS));
  // A task that runs or waits will go on. A finished conversation is as likely to be over as not.
  const odds = idle?.finished ? 1 / 2 : 1;
  const rentOf = ({ refreshes, tokens }: CacheEntry): number => ((refreshes + 1) * tokens * prices.cacheRead) / odds;

  // A refresh reads the whole prefix, but saves only what no longer-lived entry holds.
  const worthKeeping = (entry: CacheEntry, i: number): boolean =>
    rentOf(entry) <= (entry.tokens - (live[i - 1]?.tokens ?? 0)) * missPrice(prices);
  const refreshed = canRefresh ? live.findLast(worthKeeping) : undefined;
  const entry = refreshed ?? live[0];
  if (!entry || Math.max(now, dueAt(entry)) > until) return undefined;

  // A pause that ends before the first five minutes are up has cost fixed entries no miss.
  const isTooSoon = entry.ttl === '5m' && entry.refreshes === 0;
  const nextTurn = entry.tokens * (isTooSoon ? prices.cacheRead : writePrice(prices, '5m'));
  // What `keepWarmMs` allows is a bet of the caller's own.
  const mayRisk = (cost: number): boolean => idle !== undefined || canAfford(situation, cost + nextTurn, nextTurn);

  const saved = refreshed ? rentOf(entry) : odds * freedBy(situation) * missPrice(prices);
  const isNearlyDue = size >= threshold * NEARLY_DUE[idle ? 'idle' : 'running'];
  if (isNearlyDue && saved >= costOfHaste(situation) && mayRisk(costOfDistilling(situation)) && canSummarize(entry))
    return { type: 'summary', entry, at: dueAt(entry) };
  return refreshed && mayRisk(entry.tokens * prices.cacheRead)
    ? { type: 'refresh', entry, at: dueAt(entry) }
    : undefined;
}

export const hasExpired = (entries: readonly CacheEntry[], now: number): boolean =>
  entries.length > 0 && !entries.some((entry) => livesAt(entry, now));

/** After the cache has expired: whether to distil now, and not write again what would soon be replaced. */
export function distilsAfterExpiry(situation: Situation): boolean {
  const { prices, size, threshold } = situation;
  if (size < threshold * NEARLY_DUE.running) return false;
  // The summary reads those tokens too, at the price of plain input.
  if (!canAfford(situation, size * prices.input + costOfDistilling(situation), size * writePrice(prices, '5m')))
    return false;
  return freedBy(situation) * (writePrice(prices, lifetimeFor(situation)) - prices.input) >= costOfHaste(situation);
}

const freedBy = ({ size, prefix, kept }: Situation): number => size - prefix - kept - SUMMARY_TOKENS;

const costOfDistilling = ({ prices, size, kept }: Situation): number =>
  size * prices.cacheRead + SUMMARY_TOKENS * prices.output + (kept + SUMMARY_TOKENS) * missPrice(prices);

/** To distil early gives up the rest of the way to the threshold, and so that share of a distillation's cost. */
function costOfHaste(situation: Situation): number {
  const { size, threshold } = situation;
  return (costOfDistilling(situation) * (threshold - size)) / Math.max(1, freedBy({ ...situation, size: threshold }));
}
