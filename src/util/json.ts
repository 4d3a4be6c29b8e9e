export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };

/** Far past any real value, and far short of the stack that `JSON.stringify` has. */
const MAX_DEPTH = 500;

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/**
 * A private copy that reads the same after a trip through JSON, with no lone surrogate, which the API rejects.
 * Strings are shared, so the cost follows the number of values and not their size. Throws on a cycle.
 */
export function copy<T>(value: T, depth = 0): T {
  if (typeof value === 'string') return value.toWellFormed() as T;
  if (typeof value === 'bigint') return String(value) as T;
  if (typeof value !== 'object' || value === null) return value;
  if (depth > MAX_DEPTH) throw new RangeError(`The value is nested more than ${MAX_DEPTH} levels deep.`);
  if (Array.isArray(value)) return value.map((item) => copy(item ?? null, depth + 1)) as T;
  if ('toJSON' in value && typeof value.toJSON === 'function') return copy(value.toJSON(), depth + 1);
  const fields: Record<string, unknown> = {};
  for (const key of Object.keys(value)) {
    const field = (value as Record<string, unknown>)[key];
    if (field === undefined || typeof field === 'function') continue;
    // Assigning to this one key would set the prototype.
    if (key === '__proto__')
      Object.defineProperty(fields, key, { value: copy(field, depth + 1), enumerable: true, writable: true });
    else fields[key.toWellFormed()] = copy(field, depth + 1);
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
    return copy(JSON.parse(text));
  } catch {
    return undefined;
  }
}

/** JSON for any value at all. It never throws, because the tool that returned the value has already had its effect. */
export function stringify(value: unknown): string {
  const ancestors: unknown[] = [];
  function replace(this: unknown, _key: string, field: unknown): unknown {
    if (typeof field === 'bigint' || typeof field === 'symbol') return field.toString();
    if (typeof field !== 'object' || field === null) return field;
    ancestors.length = ancestors.indexOf(this) + 1;
    if (ancestors.includes(field)) return '[circular]';
    const plain = plainly(field);
    ancestors.push(field, plain);
    return plain;
  }
  try {
    return JSON.stringify(value, replace) ?? `[${typeof value}]`;
  } catch {
    return '[a value that cannot be written as JSON]';
  }
}

/** JSON would write these as `{}`. */
function plainly(value: object): unknown {
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  return value instanceof Error ? { name: value.name, message: value.message } : value;
}

export function omit<T extends object, K extends string>(value: T, ...keys: readonly K[]): Omit<T, K> {
  return Object.fromEntries(Object.entries(value).filter(([key]) => !keys.includes(key as K))) as Omit<T, K>;
}

/** Without its `undefined` fields, so that spreading it overrides only what was really set. */
export function defined<T extends object>(value: T | undefined): Partial<T> {
  const fields: Partial<T> = {};
  for (const key in value) if (value[key] !== undefined) fields[key] = value[key];
  return fields;
}
