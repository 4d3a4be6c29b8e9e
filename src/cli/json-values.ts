// Splits a file into its JSON values. `JSON.parse` decides what is valid, and jsonc-parser says where a fault is.
import { createScanner, type ParseError, parse, printParseErrorCode } from 'jsonc-parser';
import { UsageError } from './exit.js';
import { placeOf } from './input.js';

const MAX_DEPTH = 200;

/** A file has one, or several as in JSON Lines. */
export interface JsonValue {
  value: unknown;
  /** Where it starts in the file. */
  offset: number;
}

/**
 * `standIn` is given each number that would not be printed as it was written, and returns the number to read in its
 * place. Throws a `UsageError` with the place and cause of the first fault.
 */
export function jsonValues(text: string, name: string, standIn: (number: string) => string): JsonValue[] {
  const refuse = (offset: number, cause: string): never => {
    throw new UsageError(`${placeOf(name, text, offset)}: ${cause}`);
  };
  const values: JsonValue[] = [];
  const scanner = createScanner(text);
  let [depth, start, copied, source] = [0, 0, 0, ''];

  function finish(end: number): void {
    try {
      values.push({ value: JSON.parse(source + text.slice(copied, end)), offset: start });
    } catch {
      const [offset, cause] = faultIn(text.slice(start, end).trimEnd());
      refuse(start + offset, `Not valid JSON: ${cause}`);
    }
  }

  while (scanner.getPosition() < text.length) {
    scanner.scan();
    const [at, end] = [scanner.getTokenOffset(), scanner.getPosition()];
    const token = text.slice(at, end);
    if (token === '[' || token === '{') {
      if (depth === 0) [start, copied, source] = [at, at, ''];
      if (++depth > MAX_DEPTH) refuse(at, `This is nested past the limit of ${MAX_DEPTH} levels. Flatten it.`);
    } else if (depth === 0) {
      // Files that were joined end to end have a byte order mark at each seam, which `trim` takes for a space.
      if (token.trim() !== '') refuse(at, `Not valid JSON: ${unexpected('[ or {', text.slice(at))}`);
    } else if (token === ']' || token === '}') {
      if (--depth === 0) finish(end);
    } else if (/^-?\d/.test(token) && !Number.isNaN(Number(token)) && !token.endsWith('.') && isInexact(token)) {
      source += `${text.slice(copied, at)} ${standIn(token)} `;
      copied = end;
    }
  }
  if (depth > 0) finish(text.length);
  if (values.length === 0) throw new UsageError(`${name} is empty. It should hold JSON.`);
  return values;
}

const isInexact = (number: string): boolean => String(Number(number)) !== number;

const EXPECTED: Record<string, string> = {
  PropertyNameExpected: 'a name in double quotes',
  ColonExpected: 'a colon',
  CommaExpected: 'a comma',
  CloseBraceExpected: 'a comma or }',
  CloseBracketExpected: 'a comma or ]',
};

function faultIn(json: string): [offset: number, cause: string] {
  const errors: ParseError[] = [];
  parse(json, errors, { disallowComments: true });
  const [first] = errors;
  if (!first) return [0, 'it holds a character that JSON does not allow.'];
  const { offset, length } = first;
  const code = printParseErrorCode(first.error);
  if (code === 'UnexpectedEndOfString') {
    return offset + length >= json.length
      ? [offset, 'this string never ends. Was it cut short?']
      : [offset + length, 'the line ends inside a string. Close it, or write \\n.'];
  }
  if (code === 'InvalidCharacter') return [offset, 'this string holds a raw tab or control character. Escape it.'];
  if (code === 'InvalidEscapeCharacter' || code === 'InvalidUnicode')
    return [offset, 'a backslash in this string starts no escape. Write it as \\\\.'];
  if (offset >= json.length) return [offset, 'it ends too soon. Was it cut short?'];
  const [before, rest] = [json.slice(0, offset).trimEnd(), json.slice(offset)];
  if (before.endsWith(',') && /^[\]}]/.test(rest))
    return [before.length - 1, `a comma cannot come before ${rest[0]}. Remove it.`];
  // A word that is not JSON is reported twice: as a bad symbol, and then as what should have been there.
  const expected = errors.slice(0, 2).map(({ error }) => EXPECTED[printParseErrorCode(error)]);
  const afterColon = before.endsWith(':');
  return [offset, unexpected((!afterColon && expected.find(Boolean)) || 'a value', rest)];
}

function unexpected(expected: string, rest: string): string {
  if (/^\/[/*]/.test(rest)) return 'it cannot have comments. Remove this one.';
  if (rest.startsWith('```')) return 'it is inside a Markdown fence. Remove the ``` lines.';
  // Any other word is cut to its first letter, since it may be a secret.
  const found = /^(?:(?:None|True|False|NaN|-?Infinity|undefined)\b|.)/su.exec(rest)?.[0] ?? '';
  const code = `U+${found.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}`;
  return `expected ${expected}, but found ${/[\p{C}\p{Z}]/u.test(found) ? code : found}`;
}
