export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };

/** How deeply a value from outside may nest: far past any real value, and far short of the stack's limit. */
export const MAX_DEPTH = 500;
/** A value that was accepted is later copied inside a block, a message and an event, which must not make it fail. */
const ROOM_FOR_WRAPPERS = 50;
const MAX_PARTS = 1_000_000;
/** Writing out all of a huge value would block the process. A hundred characters of text count as one value. */
export const MAX_VALUES = 500_000;

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/**
 * A private copy that reads the same after a trip through JSON, with no lone surrogate, which the API rejects.
 * Strings are shared, so the cost follows the number of values and not their size. Throws on a cycle.
 */
export const copy = <T>(value: T): T => copyAt(value, -ROOM_FOR_WRAPPERS, undefined);

/**
 * As `copy`, for a value from outside that will be kept. It throws past `MAX_DEPTH`, so that no later copy can, and
 * past `MAX_PARTS`, which a small graph with much sharing soon reaches.
 */
export const adopt = <T>(value: T): T => copyAt(value, 0, { parts: MAX_PARTS });

function copyAt<T>(value: T, depth: number, left: { parts: number } | undefined): T {
  if (typeof value === 'string') return value.toWellFormed() as T;
  if (typeof value === 'bigint') return String(value) as T;
  if (typeof value !== 'object' || value === null) return value;
  const note = noteForBinary(value);
  if (note) return note as T;
  if (depth > MAX_DEPTH) throw new RangeError(`The value is nested more than ${MAX_DEPTH} levels deep.`);
  if (left && --left.parts < 0) throw new RangeError(`The value has more than ${MAX_PARTS} arrays and objects.`);
  if (Array.isArray(value)) return value.map((item) => copyAt(item ?? null, depth + 1, left)) as T;
  if ('toJSON' in value && typeof value.toJSON === 'function') return copyAt(value.toJSON(), depth + 1, left);
  const fields: Record<string, unknown> = {};
  for (const key of Object.keys(value)) {
    const field = (value as Record<string, unknown>)[key];
    if (field === undefined || typeof field === 'function') continue;
    const own = copyAt(field, depth + 1, left);
    // Assigning to this one key would set the prototype.
    if (key === '__proto__') Object.defineProperty(fields, key, { value: own, enumerable: true, writable: true });
    else fields[key.toWellFormed()] = own;
  }
  return fields as T;
}

/** Deep equality of JSON values, in any key order. */
export function same(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (Array.isArray(a)) return Array.isArray(b) && a.length === b.length && a.every((item, i) => same(item, b[i]));
  if (!isObject(a) || !isObject(b)) return false;
  const keys = Object.keys(a);
  return keys.length === Object.keys(b).length && keys.every((key) => same(a[key], b[key]));
}

/** `undefined` when the text is not JSON, or nests too deeply to be sent back. */
export function parse(text: string): unknown {
  try {
    return copyAt(JSON.parse(text), 0, undefined);
  } catch {
    return undefined;
  }
}

/**
 * JSON for any value at all. It never throws, because the tool that returned the value has already had its effect.
 * Past `maxValues` values, and past `MAX_DEPTH`, a note stands for the rest of each array and object.
 */
export function stringify(value: unknown, maxValues = MAX_VALUES): string {
  const ancestors: unknown[] = [];
  let valuesLeft = maxValues;
  function replace(this: unknown, _key: string, field: unknown): unknown {
    valuesLeft--;
    if (typeof field === 'bigint' || typeof field === 'symbol') return field.toString();
    if (typeof field === 'string' && field.length > 100) {
      if (valuesLeft < 0) return '[left out]';
      valuesLeft -= Math.floor(field.length / 100);
    }
    if (typeof field !== 'object' || field === null) return field;
    // Bytes that a `toJSON` returned had no parent to replace them.
    const note = noteForBinary(field);
    if (note) return note;
    ancestors.length = ancestors.indexOf(this) + 1;
    if (ancestors.includes(field)) return '[circular]';
    if (valuesLeft < 0 || ancestors.length >= 2 * MAX_DEPTH) return '[left out]';
    const data = asPlainData(field);
    if (typeof data === 'string') return data;
    const plain = withoutLongBinaries(shortened(data, valuesLeft));
    ancestors.push(field, plain);
    return plain;
  }
  try {
    return JSON.stringify(noteForBinary(value) ?? value, replace) ?? `[${typeof value}]`;
  } catch {
    return '[a value that cannot be written as JSON]';
  }
}

/** Jest runs code in a realm of its own, where an error from Node's `fs` or `fetch` is not `instanceof Error`. */
export function isError(value: unknown): value is Error {
  return value instanceof Error || Object.prototype.toString.call(value) === '[object Error]';
}

/** JSON would write each of these as `{}`, which says that there was nothing. */
function asPlainData(value: object): object | string {
  if (Array.isArray(value) || value.constructor === Object) return value;
  if (value instanceof Map) return Object.fromEntries(value);
  if (isError(value)) return { name: value.name, message: value.message };
  if (value instanceof ArrayBuffer) return [...new Uint8Array(value)];
  const kind = value.constructor?.name;
  if (kind === undefined || kind === 'Object' || Object.keys(value).length > 0) return value;
  // An iterator may never end, and a collection does.
  if (Symbol.iterator in value && !('next' in value)) return [...(value as Iterable<unknown>)];
  const text = String(value);
  return text.startsWith('[object ') ? `[${kind || 'an object'}, whose contents cannot be shown]` : text;
}

function shortened(value: object, maxItems: number): object {
  if (!Array.isArray(value) || value.length <= maxItems) return value;
  return [...value.slice(0, maxItems), `[${value.length - maxItems} more items left out]`];
}

/** In bytes. JSON writes binary data as a list of numbers, which is slow and of no use to a model. */
const LONGEST_BINARY = 10_000;

export function noteForBinary(value: unknown): string | undefined {
  const isBinary = ArrayBuffer.isView(value) || value instanceof ArrayBuffer;
  if (!isBinary || value.byteLength <= LONGEST_BINARY) return undefined;
  return `[${value.byteLength} bytes of binary data, which cannot be shown]`;
}

/** A Buffer's `toJSON` runs before a replacer sees it, so a long one has to be replaced while visiting its parent. */
function withoutLongBinaries(parent: object): object {
  const fields: unknown[] = Array.isArray(parent) ? parent : Object.values(parent);
  if (!fields.some(noteForBinary)) return parent;
  if (Array.isArray(parent)) return parent.map((item) => noteForBinary(item) ?? item);
  return Object.fromEntries(Object.entries(parent).map(([key, field]) => [key, noteForBinary(field) ?? field]));
}

/**
 * `{ ...value, ...more }`, for the path that every turn takes. Node 20 gives an object that began as a spread, and then
 * gained a field, a hidden class of its own, which makes it slow to build and slows all the code that reads it.
 */
export const extended = <T extends object, More extends object>(value: T, more: More): T & More =>
  Object.assign({}, value, more);

export function omit<T extends object, K extends string>(value: T, ...keys: readonly K[]): Omit<T, K> {
  return Object.fromEntries(Object.entries(value).filter(([key]) => !keys.includes(key as K))) as Omit<T, K>;
}

/** Without its `undefined` fields, so that spreading it overrides only what was really set. */
export function defined<T extends object>(value: T | undefined): Partial<T> {
  const fields: Partial<T> = {};
  for (const key in value) if (value[key] !== undefined) fields[key] = value[key];
  return fields;
}
