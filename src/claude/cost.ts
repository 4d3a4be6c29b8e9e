// From the API's usage to tokens and dollars.
import type { BetaUsage } from '@anthropic-ai/sdk/resources/beta/messages/messages';
import type { Params } from '../util/api.js';
import { findModel, type Prices } from './models.js';
import type { Target } from './target.js';

export interface Spend {
  input: number;
  output: number;
  read: number;
  write: number;
  /** Dollars, in parts. Absent when the price is unknown. */
  usd?: [uncached: number, cached: number, output: number];
}

export type ApiUsage = Partial<BetaUsage>;
type Counts = Pick<
  ApiUsage,
  'input_tokens' | 'output_tokens' | 'cache_read_input_tokens' | 'cache_creation_input_tokens' | 'cache_creation'
> & { type?: string; model?: string | null };

/** The price of writing a token to the cache, over that of plain input. */
export const WRITE_FACTOR = { '5m': 1.25, '1h': 2 };
/** The ratios that most models' prices have, for choices about a model whose own are unknown. */
export const usualPrices: Prices = { input: 1, output: 5, cacheRead: 0.1 };
/** What multiplies the price of every token. */
const FACTOR = { regional: 1.1, longPrompt: 5, fast: 2, batch: 0.5 };
const SEARCH_USD = 0.01;

const count = (value: unknown): number => (typeof value === 'number' && value > 0 ? value : 0);

export const promptOf = (usage: Counts): number =>
  count(usage.input_tokens) + count(usage.cache_read_input_tokens) + count(usage.cache_creation_input_tokens);

/** Prices are whole picodollars, so this removes the drift of floating point and nothing else. */
export const roundUsd = (usd: number): number => Math.round(usd * 1e12) / 1e12;

/** The model calls that read the conversation itself, as opposed to compacting it or advising on it. */
export function callsOf(usage: ApiUsage): Counts[] {
  if (!usage.iterations) return [usage];
  const calls = usage.iterations.filter(({ type }) => type === 'message' || type === 'fallback_message');
  return calls.length > 0 ? calls : [usage];
}

/** What bears on the price of a request. */
export interface Tariff {
  target: Target;
  params: Params;
  /** Whether it goes in a message batch. */
  batch?: boolean | undefined;
  /** The longest lifetime among the request's cache markers. */
  ttl: '5m' | '1h' | undefined;
}

/** On Foundry, fast mode is a model's id and not a parameter. */
const FAST_MODEL = /[-_]fast(?![a-z])/i;

export const isFast = (model: string, { speed }: Params): boolean =>
  speed ? speed === 'fast' : FAST_MODEL.test(model);

/** Dollars a token, for a prompt of this size, answered by this model. */
export function pricesOf({ target, params, batch }: Tariff, prompt: number, model?: string | null): Prices | undefined {
  const other = model && model !== target.model ? findModel(model) : undefined;
  const priced = other?.prices ? other : target;
  const prices = target.ownPrices ?? priced.prices;
  if (!prices) return undefined;
  const premium =
    (target.regional || params.inference_geo === 'us' ? FACTOR.regional : 1) *
    (prompt > priced.longPromptTokens ? FACTOR.longPrompt : 1) *
    (isFast(target.model, params) ? FACTOR.fast : 1);
  // Prices from `modelInfo` are what this agent pays for a direct request, so they already hold any premium.
  const scale = ((target.ownPrices ? 1 : premium) * (batch ? FACTOR.batch : 1)) / 1e6;
  return { input: prices.input * scale, output: prices.output * scale, cacheRead: prices.cacheRead * scale };
}

/** The reply's word counts over the request's: a deployment can be fast, and a workspace US-only, with no parameter. */
function asServed(asked: Tariff, { speed, inference_geo, service_tier }: ApiUsage): Tariff {
  const differs = (speed && speed !== asked.params.speed) || inference_geo === 'us';
  const served = differs && { ...(speed && { speed }), ...(inference_geo === 'us' && { inference_geo }) };
  const batch = service_tier ? service_tier === 'batch' : asked.batch;
  return {
    target: asked.target,
    params: served ? { ...asked.params, ...served } : asked.params,
    ttl: asked.ttl,
    batch,
  };
}

/** The most that a token can cost: any input may have to be written to the cache. */
export function worstPrices(tariff: Tariff, prompt: number): { input: number; output: number } | undefined {
  const prices = pricesOf(tariff, prompt);
  return prices && { input: prices.input * (tariff.ttl ? WRITE_FACTOR[tariff.ttl] : 1), output: prices.output };
}

/** The dollars that it cost to write `tokens` of a prompt, over those that it would have cost to read them. */
export function costOfMiss(tariff: Tariff, prompt: number, tokens: number, ttl: '5m' | '1h'): number | undefined {
  const prices = pricesOf(tariff, prompt);
  return prices && roundUsd(tokens * (prices.input * WRITE_FACTOR[ttl] - prices.cacheRead));
}

export function addSpend(a: Spend, b: Spend): Spend {
  const usd = a.usd && b.usd && (a.usd.map((part, i) => roundUsd(part + (b.usd?.[i] ?? 0))) as Spend['usd']);
  return {
    input: a.input + b.input,
    output: a.output + b.output,
    read: a.read + b.read,
    write: a.write + b.write,
    ...(usd && { usd }),
  };
}

/** The refusals within one reply, by category. */
export interface Refusals {
  /** One for each model that declined and passed the request on to a fallback, in order. */
  passedOn: readonly (string | null | undefined)[];
  /** Set if the reply itself is a refusal that came before any output. */
  final?: { category: string | null | undefined } | undefined;
}

/** A refusal that comes before any output is free, except in these categories. */
const BILLED_REFUSALS: readonly unknown[] = ['bio', 'frontier_llm', 'reasoning_extraction'];

/** The attempts that a model declined at no charge. Each model's entries come together, and its last one declined. */
function freeAttemptsOf(entries: readonly Counts[], { passedOn }: Refusals): Set<Counts> {
  if (!entries.some(({ type }) => type === 'fallback_message')) return new Set();
  const attempts = entries.filter(({ type }) => type === 'message' || type === 'fallback_message');
  const declined = attempts.filter(
    ({ type, model }, i) => type === 'message' && (!model || model !== attempts[i + 1]?.model),
  );
  return new Set(declined.filter((entry, i) => !entry.output_tokens && !BILLED_REFUSALS.includes(passedOn[i])));
}

/** The model calls that count. Top-level usage leaves out compaction, advisors and declined attempts. */
function countedCalls(usage: ApiUsage, refusals: Refusals): Counts[] {
  if (!usage.iterations?.length) return [usage];
  const free = freeAttemptsOf(usage.iterations, refusals);
  return usage.iterations.filter((entry) => !free.has(entry));
}

function addTokens(spend: Spend, call: Counts): Spend {
  return {
    input: spend.input + count(call.input_tokens),
    output: spend.output + count(call.output_tokens),
    read: spend.read + count(call.cache_read_input_tokens),
    write: spend.write + count(call.cache_creation_input_tokens),
  };
}

export function tokensOf(usage: ApiUsage, refusals: Refusals): Spend {
  return countedCalls(usage, refusals).reduce(addTokens, { input: 0, output: 0, read: 0, write: 0 });
}

export function spendOf(
  usage: ApiUsage,
  model: string | undefined,
  asked: Tariff,
  refusals: Refusals = { passedOn: [] },
): Spend {
  const tariff = asServed(asked, usage);
  const calls = countedCalls(usage, refusals);
  const { final } = refusals;
  const freeRefusal = final && !BILLED_REFUSALS.includes(final.category) ? calls.at(-1) : undefined;
  const spend = tokensOf(usage, refusals);
  let uncached = count(usage.server_tool_use?.web_search_requests) * SEARCH_USD;
  let cached = 0;
  let output = 0;
  for (const call of calls) {
    const prices = pricesOf(tariff, promptOf(call), call.model ?? model);
    if (!prices) return spend;
    if (call === freeRefusal) continue;
    const write = count(call.cache_creation_input_tokens);
    const long = Math.min(write, call.cache_creation?.ephemeral_1h_input_tokens ?? (tariff.ttl === '1h' ? write : 0));
    const writeAsInput = (write - long) * WRITE_FACTOR['5m'] + long * WRITE_FACTOR['1h'];
    uncached += (count(call.input_tokens) + writeAsInput) * prices.input;
    cached += count(call.cache_read_input_tokens) * prices.cacheRead;
    output += count(call.output_tokens) * prices.output;
  }
  spend.usd = [roundUsd(uncached), roundUsd(cached), roundUsd(output)];
  return spend;
}
