// Checks options that may come from JavaScript, a config file or a typo.
import { invalidOption } from '../errors.js';
import { isObject, stringify } from './json.js';
import { clip } from './text.js';

export type Rule = readonly [expected: string, holds: (value: unknown) => boolean, required?: true];
export type Rules<Options> = Record<keyof Options, Rule>;

export const aString: Rule = ['a string', (value) => typeof value === 'string'];
export const aName: Rule = ['a string that is not empty', (value) => typeof value === 'string' && value !== ''];
export const aFunction: Rule = ['a function', (value) => typeof value === 'function'];
export const anObject: Rule = ['an object', isObject];
export const anArray: Rule = ['an array', Array.isArray];
export const aSignal: Rule = [
  'an AbortSignal',
  (value) => isObject(value) && typeof value.addEventListener === 'function',
];
export const anything: Rule = ['any value', () => true];
export const positive: Rule = ['a number above 0', (value) => typeof value === 'number' && value > 0];
export const zeroOrMore: Rule = ['a number, 0 or more', (value) => typeof value === 'number' && value >= 0];

export function whole(least: number): Rule {
  const holds = (value: unknown): boolean => (Number.isInteger(value) || value === Infinity) && Number(value) >= least;
  return [`a whole number, ${least} or more`, holds];
}

export function oneOf(...allowed: readonly unknown[]): Rule {
  return [`one of ${allowed.map((value) => stringify(value)).join(', ')}`, (value) => allowed.includes(value)];
}

export const required = ([expected, holds]: Rule): Rule => [expected, holds, true];

/** Throws `invalid_option`. A field that is `undefined` counts as left out. */
export function check(options: unknown, rules: Readonly<Record<string, Rule>>, owner: string): void {
  if (!isObject(options)) throw invalidOption(`${owner} must be given an object, not ${shown(options)}.`);
  for (const name of Object.keys(options)) {
    if (Object.hasOwn(rules, name) || options[name] === undefined) continue;
    throw invalidOption(`${owner} has no option ${JSON.stringify(name)}. It takes ${Object.keys(rules).join(', ')}.`);
  }
  for (const [name, [expected, holds, needed]] of Object.entries(rules)) {
    const value = options[name];
    if (value === undefined ? !needed : holds(value)) continue;
    throw invalidOption(`${owner}.${name} must be ${expected}, not ${shown(value)}.`);
  }
}

/** Objects are not shown, since a client holds its key. */
function shown(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(clip(value, 40));
  if (typeof value === 'function') return 'a function';
  return isObject(value) ? 'this object' : Array.isArray(value) ? 'an array' : String(value);
}
