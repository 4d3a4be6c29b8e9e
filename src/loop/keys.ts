// Business keys: how one is written down, and which call holds it. call.ts says when a key is taken and kept.
import { isObject } from '../util/json.js';
import type { Call, Holder, State } from './state.js';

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

/** How many answered holders keep their calls at hand. */
const RECENT_HOLDERS = 10;

/** `isRival` says whether a holder is a call to the same tool, and not to a namesake. */
export const holderOf = ({ keys }: State, key: string, isRival: (holder: Holder) => boolean): Holder | undefined =>
  keys.get(key)?.find(isRival);

export const holdingOf = ({ keys }: State, { id, key }: Call): Holder | undefined =>
  key && keys.get(key.value)?.find((holder) => holder.id === id);

export function takeKey(state: State, call: Call, value: string, tool: string | undefined): void {
  // An approver may have edited the input, and so the key.
  freeKey(state, call);
  call.key = { value, tool };
  state.keys.set(value, [...(state.keys.get(value) ?? []), { id: call.id, tool, owner: call.owner, call }]);
}

/** The call is answered, and holds its key for good. */
export function settleKey(state: State, call: Call): void {
  const holder = holdingOf(state, call);
  if (holder) state.recentHolders.push(holder);
  if (state.recentHolders.length > RECENT_HOLDERS) delete state.recentHolders.shift()?.call;
}

export function freeKey({ keys }: State, call: Call): void {
  if (!call.key) return;
  const others = keys.get(call.key.value)?.filter(({ id }) => id !== call.id) ?? [];
  if (others.length > 0) keys.set(call.key.value, others);
  else keys.delete(call.key.value);
  call.key = undefined;
}

/** Two calls cannot carry on one conversation at once, so a session is taken as a key is, but only while it is in use. */
export const lockOf = (parentCallId: string | undefined, session: string): string =>
  JSON.stringify(['session', parentCallId, session]);

export const holdsLock = ({ key }: Call): boolean =>
  key !== undefined && /^\["session",(null|"[\w-]*"),"/.test(key.value);
