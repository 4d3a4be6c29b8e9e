// A run's business keys and ids, as a checkpoint holds them. Both are kept for good, so to read them all in would make
// each message slower than the last. They stay as sorted lines of text, in which one can be found when it is wanted.
import type { Holder, IdSet, State } from '../loop/state.js';
import { fromLine, toLine } from '../stores/line.js';

/** It ends a line's name. No name holds it, and it sorts first, so lines are in the order of their names. */
const END = '\0';

const headOf = (name: string): string => toLine(name) + END;
const nameIn = (line: string): string => fromLine(line.slice(0, line.indexOf(END)));
const linesIn = (text: string): string[] => text.split('\n').slice(0, -1);
const textOf = (lines: string[]): string => (lines.length > 0 ? `${lines.sort().join('\n')}\n` : '');

/** The line that has this name, by a binary search. */
function find(text: string, name: string): string | undefined {
  const head = headOf(name);
  let [low, high] = [0, text.length];
  while (low < high) {
    const start = text.lastIndexOf('\n', Math.floor((low + high) / 2) - 1) + 1;
    const end = text.indexOf('\n', start);
    const line = text.slice(start, end);
    if (line.startsWith(head)) return line;
    if (line < head) low = end + 1;
    else high = start;
  }
  return undefined;
}

export class PackedIds {
  readonly #text: string;
  readonly #added = new Set<string>();

  constructor(text: string) {
    this.#text = text;
  }

  static pack(ids: IdSet): [text: string] {
    const [text, added] = ids instanceof PackedIds ? [ids.#text, ids.#added] : ['', ids];
    return [textOf(linesIn(text).concat(Array.from(added, headOf)))];
  }

  has(id: string): boolean {
    return this.#added.has(id) || find(this.#text, id) !== undefined;
  }

  add(id: string): void {
    if (!this.has(id)) this.#added.add(id);
  }

  *[Symbol.iterator](): Iterator<string> {
    yield* linesIn(this.#text).map(nameIn);
    yield* this.#added;
  }
}

/** A holder that still has its call is shared with the rest of the state, so it cannot be a line of text. */
export type KeysInText = [text: string, others: [key: string, holders: Holder[]][]];

const lineOf = (key: string, holders: Holder[]): string =>
  headOf(key) +
  JSON.stringify(holders.map(({ id, owner, tool }) => (tool === undefined ? [id, owner] : [id, owner, tool])));

function holdersIn(line: string): Holder[] {
  const holders: [Holder['id'], Holder['owner'], Holder['tool']][] = JSON.parse(line.slice(line.indexOf(END) + 1));
  return holders.map(([id, owner, tool]) => ({ id, tool, owner }));
}

export class PackedKeys {
  readonly #text: string;
  /** These stand in for the text's lines. A key that has been freed has no holders. */
  readonly #unpacked: Map<string, Holder[]>;

  constructor([text, others]: KeysInText) {
    this.#text = text;
    this.#unpacked = new Map(others);
  }

  static pack(keys: State['keys']): KeysInText {
    const [text, unpacked] = keys instanceof PackedKeys ? [keys.#text, keys.#unpacked] : ['', keys];
    const outdated = new Set(Array.from(unpacked, ([key]) => find(text, key)));
    const lines = linesIn(text).filter((line) => !outdated.has(line));
    const others: KeysInText[1] = [];
    for (const [key, holders] of unpacked) {
      if (holders.some(({ call }) => call)) others.push([key, holders]);
      else if (holders.length > 0) lines.push(lineOf(key, holders));
    }
    return [textOf(lines), others.sort(([a], [b]) => (a < b ? -1 : 1))];
  }

  get(key: string): Holder[] | undefined {
    const line = this.#unpacked.has(key) ? undefined : find(this.#text, key);
    // The fold may change a holder, so it must get the same one each time.
    if (line) this.#unpacked.set(key, holdersIn(line));
    const holders = this.#unpacked.get(key);
    return holders?.length ? holders : undefined;
  }

  set(key: string, holders: Holder[]): void {
    this.#unpacked.set(key, holders);
  }

  delete(key: string): void {
    this.#unpacked.set(key, []);
  }

  *[Symbol.iterator](): Iterator<[string, Holder[]]> {
    for (const key of new Set([...linesIn(this.#text).map(nameIn), ...this.#unpacked.keys()])) {
      const holders = this.get(key);
      if (holders) yield [key, holders];
    }
  }
}
