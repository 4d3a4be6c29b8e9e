import { findModel } from './models.js';
import { asArray, asNumber, asObject, asString, type Json } from './wire.js';

/** What the API would have charged. */
export interface Bill {
  /** Uncached input, as in the API's `usage`. */
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
  /** In US dollars. `NaN` once a model with no known price has answered. */
  usd: number;
}

export const emptyBill = (): Bill => ({
  inputTokens: 0,
  outputTokens: 0,
  cacheReadTokens: 0,
  cacheWriteTokens: 0,
  usd: 0,
});

const FIELDS = Object.keys(emptyBill()) as (keyof Bill)[];
const WEB_SEARCH_USD = 0.01;
/** A refusal before any output is free, except in these categories. */
const BILLED_REFUSALS: unknown[] = ['bio', 'frontier_llm', 'reasoning_extraction'];

function add(bill: Bill, charge: Bill, sign = 1): void {
  for (const field of FIELDS) bill[field] += sign * charge[field];
  // Every price is a whole number of picodollars, so this removes floating-point drift and nothing else.
  bill.usd = Math.round(bill.usd * 1e12) / 1e12;
}

/** Follows one reply's events, and keeps the bill up to date with what has been delivered. */
export class Meter {
  #charged = emptyBill();
  #usage: Json = {};
  #model = '';
  #chars = 0;
  #hasContent = false;
  #stop: unknown;
  #category: unknown;
  /** The models that declined in a billed category before a fallback answered. */
  readonly #declined: unknown[] = [];
  #final = false;

  constructor(
    private readonly bill: Bill,
    private readonly request: { model: string; premium: boolean; charsPerToken: number },
  ) {}

  deliver(events: Json[]): void {
    for (const event of events) this.#see(event);
    const free = this.#stop === 'refusal' && !this.#hasContent && !BILLED_REFUSALS.includes(this.#category);
    const delivered = Math.ceil(this.#chars / this.request.charsPerToken);
    const usage = this.#final ? this.#usage : { ...this.#usage, output_tokens: delivered };
    const charge = free || !this.#model ? emptyBill() : price(usage, this.#model, this.request.premium, this.#declined);
    add(this.bill, this.#charged, -1);
    add(this.bill, charge);
    this.#charged = charge;
  }

  #see(event: Json): void {
    const delta = asObject(event.delta);
    if (event.type === 'message_start') {
      const message = asObject(event.message);
      this.#usage = { ...asObject(message.usage) };
      this.#model = asString(message.model) || this.request.model;
      // A programmatic call can arrive whole in this one event.
      this.#final = Boolean(message.stop_reason);
    } else if (event.type === 'content_block_start') {
      this.#hasContent = true;
      const { from, trigger } = asObject(event.content_block);
      if (BILLED_REFUSALS.includes(asObject(trigger).category)) this.#declined.push(asObject(from).model);
    } else if (event.type === 'content_block_delta') {
      this.#chars += asString(delta.text ?? delta.thinking ?? delta.partial_json).length;
    } else if (event.type === 'message_delta') {
      for (const [field, value] of Object.entries(asObject(event.usage)))
        this.#usage[field] = value ?? this.#usage[field];
      this.#stop = delta.stop_reason;
      this.#category = asObject(delta.stop_details).category;
      this.#final = true;
    }
  }
}

function price(usage: Json, model: string, premium: boolean, billedDecliners: unknown[]): Bill {
  const total = emptyBill();
  // Top-level usage leaves out compaction, advisors and declined attempts; the entries leave out nothing.
  const iterations = asArray(usage.iterations).map(asObject);
  const fellBack = iterations.some(({ type }) => type === 'fallback_message');
  for (const entry of iterations.length ? iterations : [usage]) {
    const refusedOutright = fellBack && entry.type === 'message' && !entry.output_tokens;
    if (!refusedOutright || billedDecliners.includes(entry.model))
      add(total, priceTokens(entry, asString(entry.model) || model));
  }
  if (premium) total.usd *= 1.1;
  if (usage.speed === 'fast') total.usd *= 2;
  if (usage.service_tier === 'batch') total.usd /= 2;
  total.usd += asNumber(asObject(usage.server_tool_use).web_search_requests) * WEB_SEARCH_USD;
  return total;
}

function priceTokens(usage: Json, modelId: string): Bill {
  const inputTokens = asNumber(usage.input_tokens);
  const outputTokens = asNumber(usage.output_tokens);
  const cacheReadTokens = asNumber(usage.cache_read_input_tokens);
  const cacheWriteTokens = asNumber(usage.cache_creation_input_tokens);
  const tokens = { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens };
  const { name, prices } = findModel(modelId);
  if (!prices) return { ...tokens, usd: Number.NaN };

  const forAnHour = asNumber(asObject(usage.cache_creation).ephemeral_1h_input_tokens);
  const input = inputTokens + 1.25 * (cacheWriteTokens - forAnHour) + 2 * forAnHour;
  const micros = input * prices.input + cacheReadTokens * prices.cacheRead + outputTokens * prices.output;
  const long = name === 'haiku-5-5' && inputTokens + cacheReadTokens + cacheWriteTokens > 100_000;
  return { ...tokens, usd: (micros * (long ? 5 : 1)) / 1e6 };
}
