// `JSON.parse` takes one value, of any depth, rounds long numbers, and on Node 20 seldom says where a fault is.
// One pass ahead of it finds all four.
import { UsageError } from './exit.js';
import { placeOf } from './input.js';

const MAX_DEPTH = 200;

type Span = [start: number, end: number];

/** A top-level value. A file has one, or several as in JSON Lines. */
interface Value {
  span: Span;
  /** The numbers that have more digits than a double is sure to keep. */
  longNumbers: Span[];
}

const SCALAR = /true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;
// biome-ignore lint/suspicious/noControlCharactersInRegex: JSON forbids exactly these in a string.
const STRING_PART = /[^"\\\x00-\x1f]*(?:\\(?:["\\/bfnrt]|u[\da-fA-F]{4}))?/y;
const SPACE = /[ \t\r\n]*/y;
/** Files that were joined end to end have a byte order mark at each seam. */
const BETWEEN = /\s*/y;

/** Throws a `UsageError` with the place and cause of the first fault. */
export function scanJson(text: string, name: string): Value[] {
  const values: Value[] = [];
  const longNumbers: Span[] = [];
  let at = 0;

  function fail(cause: string, offset = at): never {
    throw new UsageError(`${placeOf(name, text, offset)}: ${cause}`);
  }

  function take(pattern: RegExp): boolean {
    const from = at;
    pattern.lastIndex = at;
    if (pattern.test(text)) at = pattern.lastIndex;
    return at > from;
  }

  function peek(): string | undefined {
    if (text.charCodeAt(at) <= 32) take(SPACE);
    return text[at];
  }

  function expected(what: string): never {
    if (at >= text.length)
      fail(`Not valid JSON: it ends where ${what} should be. Was it cut short?`, text.trimEnd().length);
    if (/^\/[/*]/.test(text.slice(at, at + 2))) fail('Not valid JSON: it cannot have comments. Remove this one.');
    if (text.startsWith('```', at)) fail('Not valid JSON: it is inside a Markdown fence. Remove the ``` lines.');
    // Any other word is cut to its first letter, since in a configuration it may be a secret.
    const found = /^(?:(?:None|True|False|NaN|-?Infinity|undefined)\b|.)/su.exec(text.slice(at, at + 20))?.[0] ?? '';
    const code = `U+${found.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}`;
    fail(`Not valid JSON: expected ${what}, but found ${/[\p{C}\p{Z}]/u.test(found) ? code : found}`);
  }

  function string(): void {
    const start = at++;
    while (text[at] !== '"' && take(STRING_PART));
    if (text[at] === '"') at++;
    else if (text[at] === '\\') fail('Not valid JSON: this backslash starts no escape. Write it as \\\\.');
    else if (at >= text.length) fail('Not valid JSON: this string never ends. Was it cut short?', start);
    else if (/[\r\n]/.test(text[at] ?? ''))
      fail('Not valid JSON: the line ends inside a string. Close it, or write \\n.');
    else fail('Not valid JSON: a string cannot hold a raw tab or control character. Escape it.');
  }

  function members(close: string, depth: number): void {
    if (depth > MAX_DEPTH) fail(`This is nested past the limit of ${MAX_DEPTH} levels. Flatten it.`);
    at++;
    for (let first = true; peek() !== close; first = false) {
      if (!first) {
        if (peek() !== ',') expected(`a comma or ${close}`);
        const comma = at++;
        if (peek() === close) fail(`Not valid JSON: a comma cannot come before ${close}. Remove it.`, comma);
      }
      if (close === '}') {
        if (peek() !== '"') expected('a name in double quotes');
        string();
        if (peek() !== ':') expected('a colon');
        at++;
      }
      value(depth);
    }
    at++;
  }

  function value(depth: number): void {
    const first = peek();
    const start = at;
    if (first === '"') string();
    else if (first === '[' || first === '{') members(first === '[' ? ']' : '}', depth + 1);
    else if (!take(SCALAR)) expected('a value');
    else if (at - start > 15) longNumbers.push([start, at]);
  }

  for (take(BETWEEN); at < text.length; take(BETWEEN)) {
    const start = at;
    if (text[at] !== '[' && text[at] !== '{') expected('[ or {');
    value(0);
    values.push({ span: [start, at], longNumbers: longNumbers.splice(0) });
  }
  if (values.length === 0) throw new UsageError(`${name} is empty. It should hold JSON.`);
  return values;
}
