// The bill of one run: the mock's prompt cache, at the prices of the model that the traces are played to.
import { PromptCache } from '../../dist/testing/cache.js';

export const MODEL = 'claude-sonnet-5-6';
/** In dollars a million tokens. */
export const PRICE = { input: 2, read: 0.1, write5m: 2.5, write1h: 4, output: 10 };
const LEAST_CACHED = 1024;

/** A summary's length and duration, and the tokens that the model reads again once it has lost the details. */
export const SUMMARY = { tokens: 2500, seconds: 40, reread: 9000 };

export class Meter {
  usd = 0;
  #cache = new PromptCache();
  #prefixes = new Map();

  /** Bills a request, and returns its `usage`. Each block is `{ label, tokens, ttl }`, and equal labels are equal text. */
  charge(blocks, output_tokens) {
    let [tokens, cacheKey] = [0, -1];
    const segments = blocks.map(({ label, tokens: size, ttl }) => {
      const prefix = `${cacheKey} ${label}`;
      if (!this.#prefixes.has(prefix)) this.#prefixes.set(prefix, this.#prefixes.size);
      cacheKey = this.#prefixes.get(prefix);
      tokens += size;
      return { block: {}, tokens, cacheKey, ttl };
    });
    const usage = this.#cache.use({ segments, tokens }, LEAST_CACHED);
    const { ephemeral_5m_input_tokens: short, ephemeral_1h_input_tokens: long } = usage.cache_creation;
    const input = usage.input_tokens * PRICE.input + usage.cache_read_input_tokens * PRICE.read;
    this.usd += (input + short * PRICE.write5m + long * PRICE.write1h + output_tokens * PRICE.output) / 1e6;
    return { ...usage, output_tokens };
  }
}

export const tokensIn = (blocks) => blocks.reduce((sum, { tokens }) => sum + tokens, 0);
