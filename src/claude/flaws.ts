// Whether a call's input, as it was read, is what the model meant. A flawed call is answered with an error.
import type { ToolDefinition } from '../util/api.js';
import { isObject, parse } from '../util/json.js';
import { clip } from '../util/text.js';
import { salvage } from './salvage.js';

export type Flaw =
  /** The reply ended inside the call. Only this flaw may be overlooked, by `onCutCall: 'run'`. */
  | 'cut'
  | 'malformed'
  | 'too_deep'
  /** Reading a number changed it, as it does a 19-digit id. */
  | 'inexact_number'
  /** The model closed a string with the wrong tag, so that the markup which follows became part of it. */
  | 'swallowed_parameter';

type Input = Record<string, unknown>;

/** `input` is what goes into the history. */
export interface Reading {
  input: Input;
  flaw?: Flaw | undefined;
}

/** `undefined` if the text is not a whole JSON object. */
export function readWhole(json: string, tool: ToolDefinition | undefined): Reading | undefined {
  const input = parse(json);
  if (!isObject(input)) return undefined;
  const exact = quoteInexact(json);
  // The model is shown the digits that it wrote, and not the number that they were rounded to.
  if (exact !== json) return { input: parse(exact) as Input, flaw: 'inexact_number' };
  return { input, flaw: swallowsParameter(input, tool) ? 'swallowed_parameter' : undefined };
}

/** The values that arrived whole may be run, so they must have no flaw of their own. */
export function readCut(json: string, tool: ToolDefinition | undefined): Reading {
  const { input = {}, flaw = 'cut' } = readWhole(salvage(json), tool) ?? {};
  return { input, flaw };
}

export function readInvalid(json: string): Reading {
  return { input: { INVALID_JSON: clip(json, 2000) }, flaw: isObjectJson(json) ? 'too_deep' : 'malformed' };
}

function isObjectJson(json: string): boolean {
  try {
    return isObject(JSON.parse(json));
  } catch {
    return false;
  }
}

/** A number with up to 15 digits and an exponent of up to two always survives, so most JSON needs no closer look. */
const LONG_NUMBER = /\d[\d.]{15}|\d[eE][+-]?\d{3}/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"?|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?/g;

/** The same JSON, with each number that reading would change put in quotes. */
export function quoteInexact(json: string): string {
  if (!LONG_NUMBER.test(json)) return json;
  return json.replace(STRING_OR_NUMBER, (token) => (token[0] === '"' || survives(token) ? token : `"${token}"`));
}

/** A fraction is expected to lose its last digits, as pi does. It must not become a whole number that it was not. */
function survives(literal: string): boolean {
  const value = Number(literal);
  return Number.isFinite(value) && (!Number.isInteger(value) || digitsOf(literal) === digitsOf(String(value)));
}

/** The significant digits: `12` for both 1200 and 1.2e3. */
function digitsOf(literal: string): string {
  const [mantissa = ''] = literal.split(/e/i);
  return /[1-9](\d*[1-9])?/.exec(mantissa.replace('.', ''))?.[0] ?? '';
}

/** Markup inside code is being quoted. */
const CODE = /```[\s\S]*?```|`[^`\n]*`/g;
const TAG = /<(\/?)(?:\w{1,20}:)?([\w.-]{1,64})(?:\s+name\s*=\s*["']([\w.-]{1,64})["'])?[^<>]{0,200}>/g;

function swallowsParameter(input: Input, tool: ToolDefinition | undefined): boolean {
  const declared = tool && 'input_schema' in tool ? tool.input_schema.properties : undefined;
  const isDeclared = isObject(declared) ? (name: string): boolean => declares(declared, name) : undefined;
  const search = (value: unknown, key: string, holder: Input): boolean => {
    if (Array.isArray(value)) return value.some((item) => search(item, key, holder));
    if (isObject(value)) return Object.entries(value).some(([name, field]) => search(field, name, value));
    if (typeof value !== 'string' || !value.includes('<')) return false;
    const isMissing = (name: string): boolean => !Object.hasOwn(input, name) && !Object.hasOwn(holder, name);
    return holdsCallMarkup(value, key, isMissing, isDeclared);
  };
  return search(input, '', input);
}

/** Whether these properties, or those of an object inside them, include this name. */
function declares(properties: Input, name: string): boolean {
  if (Object.hasOwn(properties, name)) return true;
  return Object.values(properties).some((schema) => {
    const inner = isObject(schema) && isObject(schema.items) ? schema.items : schema;
    return isObject(inner) && isObject(inner.properties) && declares(inner.properties, name);
  });
}

/**
 * Honest text may hold any markup, even a whole call or a fragment of XML. What gives a swallowed parameter away is a
 * tag that closes something the text never opened, followed by the start of a parameter that this call lacks.
 */
function holdsCallMarkup(
  value: string,
  key: string,
  isMissing: (name: string) => boolean,
  isDeclared: ((name: string) => boolean) | undefined,
): boolean {
  const text = value.replace(CODE, '…').trimEnd();
  const opened = new Set<string>();
  let strayClose: { name: string; end: number } | undefined;
  for (const { 0: whole, 1: slash, 2: name = '', 3: parameter, index } of text.matchAll(TAG)) {
    const end = index + whole.length;
    const closed = strayClose && !/\S/.test(text.slice(strayClose.end, index)) ? strayClose.name : undefined;
    const closesValue = closed === key || closed === 'parameter';
    strayClose = slash && !opened.has(name) ? { name, end } : undefined;
    if (slash) {
      // The last parameter has nothing to swallow but the end of the call.
      const endsCall = name === 'invoke' && /^\s*(<\/[\w:]+>)?$/.test(text.slice(end, end + 100));
      if (strayClose && closesValue && endsCall) return true;
      continue;
    }
    const next = name === 'parameter' ? parameter : name;
    if (next !== undefined && isMissing(next)) {
      // A lone opening tag counts only as the text's first, and at the start of a line.
      const standsAlone = opened.size === 0 && index > 0 && text[index - 1] === '\n';
      const fits = name === 'parameter' ? closed !== undefined || standsAlone : closesValue;
      // With no list of parameters to go by, only the surest sign counts.
      if (isDeclared ? fits && isDeclared(next) : name === 'parameter' && closed === key) return true;
    }
    opened.add(name);
  }
  return false;
}
