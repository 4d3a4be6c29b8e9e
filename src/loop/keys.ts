// Business keys: how one is written down, and which call holds it. call.ts says when a key is taken and kept.
import { isObject } from '../util/json.js';
import type { Call, State } from './state.js';

/** `undefined` for a call that has no key. Throws for a value under which different keys would look alike. */
export function keyOf(toolName: string, value: unknown): string | undefined {
  if (value === undefined || value === null) return undefined;
  const text = typeof value === 'object' ? JSON.stringify(value, distinctly) : String(distinctly('', value));
  return isMissing(value) ? undefined : JSON.stringify([toolName, inOrder(text)]);
}

/** A key such as `{ id: input.id }`, for an input with no id, would otherwise be shared by every such call. */
function isMissing(value: unknown): boolean {
  if (value === undefined || value === null) return true;
  const parts = typeof value === 'object' && !('toJSON' in value) ? Object.values(value) : [];
  return parts.length > 0 && parts.every(isMissing);
}

function distinctly(this: unknown, name: string, value: unknown): unknown {
  // By now `toJSON` has turned an invalid date into null, so the original is looked at too.
  const original = (this as Record<string, unknown> | undefined)?.[name];
  const prototype = isObject(value) ? Object.getPrototypeOf(value) : null;
  const isOpaque = prototype !== null && prototype !== Object.prototype && Object.keys(value as object).length === 0;
  const unfit =
    isOpaque ||
    typeof value === 'function' ||
    typeof value === 'symbol' ||
    (typeof value === 'number' && !Number.isFinite(value)) ||
    (original instanceof Date && Number.isNaN(original.getTime()));
  if (unfit) throw new Error(`its key holds ${String(original ?? value)}, which cannot tell one call from another`);
  return typeof value === 'bigint' ? String(value) : value;
}

/** JSON with each object's properties in order. Any other text, and JSON that parsing would change, stays as it is. */
export function inOrder(text: string): string {
  if (text[0] !== '{' && text[0] !== '[') return text;
  try {
    const value: unknown = JSON.parse(text);
    return JSON.stringify(value) === text ? JSON.stringify(value, sorted) : text;
  } catch {
    return text;
  }
}

const sorted = (_: string, value: unknown): unknown =>
  isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;

/**
 * `namesakes` are the fingerprints of the other tools that have this tool's name, whose keys are their own. A holder
 * from any other tool counts, since it is this tool as it was before a deployment changed its description.
 */
export function holderOf({ keys }: State, key: string, namesakes: readonly string[]): Call | undefined {
  return keys.get(key)?.find((call) => !namesakes.includes(call.key?.tool ?? ''));
}

export function takeKey(state: State, call: Call, value: string, tool: string | undefined): void {
  // An approver may have edited the input, and so the key.
  freeKey(state, call);
  call.key = { value, tool };
  state.keys.set(value, [...(state.keys.get(value) ?? []), call]);
}

export function freeKey({ keys }: State, call: Call): void {
  if (!call.key) return;
  const others = keys.get(call.key.value)?.filter((other) => other !== call) ?? [];
  if (others.length > 0) keys.set(call.key.value, others);
  else keys.delete(call.key.value);
  call.key = undefined;
}
