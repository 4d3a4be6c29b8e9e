// What is left of an account's rate limits, as far as the API's headers show. Each limit is a bucket that holds a
// minute's worth and refills evenly.
//
// Every guess here errs on the quick side. A request that leaves too early gets a 429, which is free and brings a new
// reading, whereas nothing would ever show that the line is too slow.

const LIMITS = ['requests', 'input-tokens', 'output-tokens'] as const;
type Limit = (typeof LIMITS)[number];
export type Amounts = Record<Limit, number>;

/** A request that has left. Its `amounts` are corrected as more is known. */
export interface Draw {
  /** Its place among all that have left. */
  order: number;
  at: number;
  amounts: Amounts;
}

/** The input tokens that a request takes, as far as its 429s have shown. */
export interface Size {
  least: number;
  most: number;
}

interface Reading {
  size: number;
  remaining: number;
  at: number;
}

const MINUTE = 60_000;
/** The headers give tokens to the nearest thousand. */
const ROUNDING = 500;

function read(headers: Headers, limit: Limit, at: number): Reading | undefined {
  const figure = (name: string, field: string): number =>
    Number(headers.get(`anthropic-ratelimit-${name}-${field}`) || Number.NaN);
  // A workspace's limit on all tokens is taken for one on input, which is most of them.
  const names = limit === 'input-tokens' ? [limit, 'tokens'] : [limit];
  return names
    .map((name) => ({ size: figure(name, 'limit'), remaining: figure(name, 'remaining'), at }))
    .find(({ size, remaining }) => size > 0 && Number.isFinite(size + remaining));
}

export class Allowance {
  #readings: Partial<Record<Limit, Reading>> = {};
  /** The request whose response gave the readings, and those that have left since. */
  #readOrder = -1;
  #later: Draw[] = [];

  add(draw: Draw): void {
    if (this.#readOrder >= 0) this.#later.push(draw);
  }

  /** Takes the readings in the response to `draw`, which were true at the time `at`. Older ones than it has are ignored. */
  update(draw: Draw, headers: Headers, at: number): void {
    const readings = LIMITS.map((limit) => [limit, read(headers, limit, at)] as const).filter(([, each]) => each);
    if (draw.order < this.#readOrder || readings.length === 0) return;
    this.#readings = Object.fromEntries(readings);
    this.#readOrder = draw.order;
    this.#later = this.#later.filter(({ order }) => order > draw.order);
  }

  /** How long from `now` until every bucket holds what is `needed`. */
  waitMs(needed: Amounts, now: number): number {
    const waits = LIMITS.map((limit) => {
      const reading = this.#readings[limit];
      if (!reading) return 0;
      const { size, remaining, at } = reading;
      const drawn = this.#later.reduce((sum, { amounts }) => sum + amounts[limit], 0);
      return at - now + ((Math.min(size, needed[limit]) + drawn - remaining) * MINUTE) / size;
    });
    return Math.ceil(Math.max(0, ...waits));
  }
}

/** The bucket that a 429 was for. `undefined` if the headers show none that was short, as for a ramp limit. */
export function shortLimit(headers: Headers, message: string, inputTokens: number): Limit | undefined {
  const [requests, input, output] = LIMITS.map((limit) => read(headers, limit, 0));
  if (requests && requests.remaining < 1) return 'requests';
  if (output && (output.remaining < 1 || /output tokens/i.test(message))) return 'output-tokens';
  if (!input || /requests per/i.test(message)) return undefined;
  const isShort = input.remaining < Math.max(inputTokens, input.size / 2) || /tokens per/i.test(message);
  return isShort ? 'input-tokens' : undefined;
}

/** A request takes what the bucket held, and what will flow in during its `retry-after`, which is rounded up to a second. */
export function sizeShownBy(headers: Headers, retryAfterMs: number): Size | undefined {
  const input = read(headers, 'input-tokens', 0);
  if (!input) return undefined;
  const heldAfter = (ms: number): number => input.remaining + (Math.max(0, ms) * input.size) / MINUTE;
  return { least: heldAfter(retryAfterMs - 1000) - ROUNDING, most: heldAfter(retryAfterMs) + ROUNDING };
}
