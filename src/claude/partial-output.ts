import { same } from '../util/json.js';
import { readSoFar } from './salvage.js';

/** Parsing the whole text after every delta would take quadratic time, so it is parsed when it has grown by this factor. */
const GROWTH = 1 + 1 / 32;

/** Follows a structured answer as it streams, and gives a fresh copy of its value so far whenever that has changed. */
export class PartialOutput {
  readonly #show: (value: unknown) => void;
  #text = '';
  #readLength = 0;
  #shown: unknown;

  constructor(show: (value: unknown) => void) {
    this.#show = show;
  }

  add(text: string): void {
    this.#text += text;
    if (this.#text.length >= this.#readLength * GROWTH) this.flush();
  }

  /** Gives the value for all the text that has arrived. */
  flush(): void {
    if (this.#text.length === this.#readLength) return;
    this.#readLength = this.#text.length;
    // Where the API does not enforce the schema, the model may put its answer in a code fence.
    const json = this.#text.trimStart().replace(/^```\w*\s*/, '');
    const value = /^[[{"]/.test(json) ? readSoFar(json) : undefined;
    if (value === undefined || same(value, this.#shown)) return;
    this.#shown = value;
    this.#show(structuredClone(value));
  }
}
