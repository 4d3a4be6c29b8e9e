// A schema may give another value each time that it is asked, as one with a date for a default does. What runs must be
// the value that the approver saw, which was stored as JSON.
import { isObject, parse, same, stringify } from '../util/json.js';

const DIFFERS = Symbol('differs');

/**
 * `fresh`, which the schema has just made of `given`, with each part that differs from `shown` put back. A part that the
 * model wrote is put back only if it is a date, or with `anyPart`: a schema that now reads it otherwise may mean another
 * unit. There is no value if the shapes differ.
 */
export function asShown(
  fresh: unknown,
  shown: unknown,
  given: unknown,
  anyPart: boolean,
): { value: unknown } | undefined {
  function pin(now: unknown, then: unknown, wrote: unknown): unknown {
    if (same(now === undefined ? now : parse(stringify(now)), then)) return now;
    if (now instanceof Date && typeof then === 'string' && !Number.isNaN(Date.parse(then))) return new Date(then);
    if (typeof now !== 'object' || now === null)
      return (wrote === undefined || anyPart) && typeof now === typeof then ? then : DIFFERS;
    const isPlain = Array.isArray(now) ? Array.isArray(then) : now.constructor === Object && isObject(then);
    const fields = Object.entries(now).filter(([, field]) => field !== undefined);
    if (!isPlain || fields.length !== Object.keys(then as object).length) return DIFFERS;
    const at = (parent: unknown, key: string): unknown => (parent as Record<string, unknown> | undefined)?.[key];
    const pinned = fields.map(([key, field]) => [key, pin(field, at(then, key), at(wrote, key))] as const);
    if (pinned.some(([, field]) => field === DIFFERS)) return DIFFERS;
    return Array.isArray(now) ? pinned.map(([, field]) => field) : Object.fromEntries(pinned);
  }
  const value = pin(fresh, shown, given);
  return value === DIFFERS ? undefined : { value };
}
