// Cache markers go on a copy of each request, so that the history itself never changes.
import { type Block, type Body, blocksOf, type Message, roleOf, textBlock, withBlocks } from '../util/api.js';
import { extended, omit } from '../util/json.js';

export type Ttl = '5m' | '1h';

/** An entry lives this long from the start of the last request that wrote or read it. */
export const LIFETIME_MS: Record<Ttl, number> = { '5m': 300_000, '1h': 3_600_000 };

interface Markable {
  cache_control?: { ttl?: Ttl } | null;
}

/** A block's place in the prefix. `message` is an index, or one of the three constants below. */
interface Place {
  message: number;
  block: number;
}

type Marker = Place & { ttl: Ttl };

const [TOOLS, SYSTEM, TOP_LEVEL] = [-2, -1, Infinity];
const MAX_MARKERS = 4;
const MARKABLE = ['text', 'media', 'call', 'result', 'server_call', 'server_result'];

/** Where a request's markers go. */
export interface Marks {
  ttl: Ttl;
  /** How many messages are cached. Default: all. */
  messages?: number;
  /** How many of those a 1h entry already holds. Default: none. */
  hourMessages?: number;
}

export interface Marked {
  /** The longest lifetime in the request, which bounds its price. */
  longest: Ttl | undefined;
  /** The lifetime of the marker that ends the messages, if they have one. */
  last: Ttl | undefined;
}

/**
 * Adds markers beside the caller's own. In order of worth, they go:
 *
 * 1. At the end of the messages that are to be cached.
 * 2. Where a 1h entry ends. A marker looks back only 20 blocks, so without this one the entry would be out of reach
 *    once the 5m entries after it had expired.
 * 3. At the previous request's end, which a wide round of calls can also put out of reach.
 * 4. After the system prompt, which outlasts a distillation.
 */
export function markCache(body: Body, marks: Marks | undefined): Marked {
  body.messages = body.messages.slice();
  const markers = validMarkersIn(body);
  const messages = marks?.messages ?? body.messages.length;
  const end = lastPlaceBefore(body, messages, 0);
  if (marks) {
    const { ttl, hourMessages } = marks;
    const lastReply = body.messages.findLastIndex(({ role }, index) => index < messages && role === 'assistant');
    if (!body.cache_control) addMarker(body, markers, end, ttl);
    if (hourMessages) addMarker(body, markers, lastPlaceBefore(body, hourMessages, 0), '1h');
    addMarker(body, markers, lastPlaceBefore(body, lastReply, 0), ttl);
    addMarker(body, markers, lastPlaceBefore(body, 0, TOOLS), ttl);
  }
  return {
    longest: markers.some((marker) => marker.ttl === '1h') ? '1h' : markers[0]?.ttl,
    last: markers.findLast(({ message }) => end && message >= end.message)?.ttl,
  };
}

/** Every 1h marker must come before every 5m one, so those already there may overrule the lifetime that is wanted. */
function addMarker(body: Body, markers: Marker[], place: Place | undefined, wanted: Ttl): void {
  if (!place || markers.length >= MAX_MARKERS) return;
  const { message, block } = place;
  let shortBefore = false;
  let longAfter = false;
  for (const other of markers) {
    const order = other.message - message || other.block - block;
    if (order === 0) return;
    shortBefore ||= order < 0 && other.ttl === '5m';
    longAfter ||= order > 0 && other.ttl === '1h';
  }
  const ttl = longAfter ? '1h' : shortBefore ? '5m' : wanted;
  markers.push({ message, block, ttl });
  setMarker(body, place, ttl);
}

const hasMarker = ({ cache_control }: Markable): boolean => Boolean(cache_control);

/** The caller's markers, once those that the API would reject have been removed or shortened. */
function validMarkersIn(body: Body): Marker[] {
  const markers: Marker[] = [];
  for (let message = TOOLS; message < body.messages.length; message++) {
    const blocks: readonly Markable[] = blocksAt(body, message);
    if (!blocks.some(hasMarker)) continue;
    blocks.forEach(({ cache_control }, block) => {
      if (!cache_control) return;
      const place = { message, block };
      if (rejectsMarker(body, place)) setMarker(body, place, undefined);
      else markers.push({ ...place, ttl: cache_control.ttl ?? '5m' });
    });
  }
  if (body.cache_control) markers.push({ message: TOP_LEVEL, block: 0, ttl: body.cache_control.ttl ?? '5m' });
  if (markers.length <= 1) return markers;
  // Markers that the caller put on inputs pile up over a conversation, so the oldest give way.
  while (markers.length > MAX_MARKERS) {
    const oldest = markers.findIndex(({ message }) => message >= 0 && message !== TOP_LEVEL);
    if (oldest < 0) break;
    setMarker(body, markers.splice(oldest, 1)[0] as Marker, undefined);
  }
  // Every 1h marker must come before every 5m one.
  markers.forEach((marker, i) => {
    if (marker.ttl === '5m' || markers[i - 1]?.ttl !== '5m' || marker.message === TOP_LEVEL) return;
    marker.ttl = '5m';
    setMarker(body, marker, '5m');
  });
  return markers;
}

/** The last block that can take a marker, in the messages from `first` up to but not including `end`. */
function lastPlaceBefore(body: Body, end: number, first: number): Place | undefined {
  for (let message = Math.min(end, body.messages.length) - 1; message >= first; message--) {
    // A system message is short, and is cached with the turn that follows it.
    if (body.messages[message]?.role === 'system') continue;
    const block = blocksAt(body, message).findLastIndex(
      (item, block) =>
        (message === TOOLS || MARKABLE.includes(roleOf(item as Block))) && !rejectsMarker(body, { message, block }),
    );
    if (block >= 0) return { message, block };
  }
  return undefined;
}

/** The API takes no marker on a deferred tool, a message with `clear_at`, or a programmatic call or its result. */
function rejectsMarker(body: Body, { message, block }: Place): boolean {
  const item = blocksAt(body, message)[block] as object;
  if (message < 0) return 'defer_loading' in item && Boolean(item.defer_loading);
  const holder = body.messages[message] as Message;
  if ((holder.role === 'system' && holder.clear_at === 'next_user_message') || isProgrammatic(item)) return true;
  if (!('tool_use_id' in item)) return false;
  const reply = body.messages.findLast(({ role }, index) => index <= message && role === 'assistant');
  const isItsCall = (call: Block): boolean => 'id' in call && call.id === item.tool_use_id && isProgrammatic(call);
  return reply !== undefined && blocksOf(reply).some(isItsCall);
}

const isProgrammatic = ({ caller }: { caller?: { type: string } | null | undefined; type?: string }): boolean =>
  Boolean(caller) && caller?.type !== 'direct';

function blocksAt({ tools, system, messages }: Body, message: number): readonly object[] {
  if (message === TOOLS) return tools ?? [];
  if (message === SYSTEM) return typeof system === 'string' ? [textBlock(system)] : (system ?? []);
  return blocksOf(messages[message] as Message);
}

function setMarker(body: Body, { message, block }: Place, ttl: Ttl | undefined): void {
  const items = blocksAt(body, message);
  const item = items[block] as object;
  const cache_control = ttl === '1h' ? { type: 'ephemeral', ttl } : { type: 'ephemeral' };
  const marked = items.with(block, ttl ? extended(item, { cache_control }) : omit(item, 'cache_control')) as never[];
  if (message === TOOLS) body.tools = marked;
  else if (message === SYSTEM) body.system = marked;
  else body.messages[message] = withBlocks(body.messages[message] as Message, marked);
}
