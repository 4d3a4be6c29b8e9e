// Whether a call's input, as it was read, is what the model meant. A flawed call is answered with an error.
import type { ToolDefinition } from '../util/api.js';
import { isObject, parse } from '../util/json.js';
import { clip, isBlank } from '../util/text.js';
import { salvage } from './salvage.js';

export type Flaw =
  /** The reply ended inside the call. Only this flaw may be overlooked, by `onCutCall: 'run'`. */
  | 'cut'
  /** An earlier call of the reply has the same name and input, and the same id or index, so a gateway has sent one call twice. */
  | 'duplicate'
  | 'malformed'
  | 'too_deep'
  /** Reading a number changed it, as it does a 19-digit id. */
  | 'inexact_number'
  /** An object names a property twice, and reading it would keep only the second value. */
  | 'repeated_property'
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
  if (propertiesWritten(json) > propertiesIn(input)) return { input, flaw: 'repeated_property' };
  const swallows = MAY_HOLD_MARKUP.test(json) && swallowsParameter(input, tool);
  return { input, flaw: swallows ? 'swallowed_parameter' : undefined };
}

const MAY_HOLD_MARKUP = /<|\\u003c/i;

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

const STRING = /"[^"\\]*(?:\\.[^"\\]*)*"/g;

/** Outside its strings, JSON has a colon for each property and no other. */
const propertiesWritten = (json: string): number => json.replace(STRING, '').split(':').length - 1;

function propertiesIn(value: unknown): number {
  if (typeof value !== 'object' || value === null) return 0;
  const fields = Object.values(value);
  return fields.reduce<number>((count, field) => count + propertiesIn(field), isObject(value) ? fields.length : 0);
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
const TAG = /<(\/?)(?:\w{1,20}:)?([\w.-]{1,64})(?:\s+name\s*=\s*\\?["']([\w.-]{1,64})\\?["'])?[^<>]{0,200}>/g;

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

interface Tag {
  name: string;
  /** The parameter that it may start: its own name, or the `name` of a `<parameter>`. */
  starts: string | undefined;
  is: 'opening' | 'closing' | 'stray';
  /** Whether every element before it has been closed. */
  atTopLevel: boolean;
  from: number;
  to: number;
}

/** A closing tag is stray if the text has no such element open. */
function tagsOf(text: string): Tag[] {
  const open = new Map<string, number>();
  let depth = 0;
  return Array.from(text.matchAll(TAG), ({ 0: whole, 1: slash, 2: name = '', 3: parameter, index: from }) => {
    const count = open.get(name) ?? 0;
    const is = !slash ? 'opening' : count > 0 ? 'closing' : 'stray';
    const starts = name === 'parameter' ? parameter : name;
    const tag: Tag = { name, starts, is, atTopLevel: depth === 0, from, to: from + whole.length };
    const change = is === 'closing' ? -1 : is === 'opening' && !whole.endsWith('/>') ? 1 : 0;
    open.set(name, count + change);
    depth += change;
    return tag;
  });
}

/**
 * Honest text may hold any markup, even a whole call or a fragment of XML. What gives a swallowed parameter away is
 * that the text starts a parameter which this call lacks, just where the string should have ended.
 */
function holdsCallMarkup(
  value: string,
  key: string,
  isMissing: (name: string) => boolean,
  isDeclared: ((name: string) => boolean) | undefined,
): boolean {
  const text = value.replace(CODE, '…').trimEnd();
  const tags = tagsOf(text);
  const firstParameter = tags.find(({ name }) => name === 'parameter');
  const lastParameter = tags.findLast(({ name }) => name === 'parameter');
  const proseFollows = lastParameter?.is === 'closing' && !isBlank(text.slice(lastParameter.to).replace(TAG, ''));

  /** With no stray tag before it, a parameter counts only if it is outside the text's own markup and sentences. */
  const standsAlone = (tag: Tag): boolean =>
    tag === firstParameter && tag.atTopLevel && !proseFollows && /[^ "'“‘([]/.test(text[tag.from - 1] ?? '');

  return tags.some((tag, i) => {
    const before = tags[i - 1];
    const strayBefore = before?.is === 'stray' && isBlank(text.slice(before.to, tag.from)) ? before.name : undefined;
    const endedValue = strayBefore === key || strayBefore === 'parameter';
    if (tag.is !== 'opening') {
      // The last parameter has nothing to swallow but the end of the call.
      const endsCall = tag.name === 'invoke' && /^\s*(<\/[\w:]+>)?$/.test(text.slice(tag.to, tag.to + 100));
      return tag.is === 'stray' && endedValue && endsCall;
    }
    if (tag.starts === undefined || !isMissing(tag.starts)) return false;
    // With no list of parameters to go by, only the surest sign counts.
    if (!isDeclared) return tag.name === 'parameter' && strayBefore === key;
    const fits = tag.name === 'parameter' ? strayBefore !== undefined || standsAlone(tag) : endedValue;
    return fits && isDeclared(tag.starts);
  });
}
