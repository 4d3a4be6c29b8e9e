// Cache markers go on a copy of each request, so that the history itself never changes.
import { type Block, type Body, blocksOf, type Message, roleOf, textBlock, withBlocks } from '../util/api.js';
import { omit } from '../util/json.js';

export type Ttl = '5m' | '1h';

interface Markable {
  cache_control?: { ttl?: Ttl } | null;
}

/** A marker's place in the prefix: tools are message -2, and the system prompt -1. */
interface Marker {
  message: number;
  block: number;
  ttl: Ttl;
}

const MAX_MARKERS = 4;
const MARKABLE = ['text', 'media', 'call', 'result', 'server_call', 'server_result'];

/**
 * Adds markers beside the caller's own, and returns the longest lifetime in the request. In order of worth, they go at
 * the end; at the previous request's end, since a marker looks back only 20 blocks; and after the system prompt, which
 * outlasts a distillation. With `readOnly` the end is left unmarked, so that nothing new is written.
 */
export function markCache(body: Body, ttl: Ttl | false, readOnly: boolean): Ttl | undefined {
  const markers = markersIn(body);
  body.messages = [...body.messages];
  const top = body.cache_control && (body.cache_control.ttl ?? '5m');
  if (top) markers.push({ message: Infinity, block: 0, ttl: top });
  // Markers that the caller put on inputs pile up over a conversation.
  while (markers.length > MAX_MARKERS) {
    const oldest = markers.findIndex(({ message }) => message >= 0 && message < Infinity);
    if (oldest < 0) break;
    setMarker(body, markers.splice(oldest, 1)[0] as Marker, undefined);
  }
  // They can also break the rule that every 1h marker comes before every 5m one.
  markers.forEach((marker, i) => {
    if (marker.ttl === '5m' || markers[i - 1]?.ttl !== '5m' || marker.message === Infinity) return;
    marker.ttl = '5m';
    setMarker(body, marker, '5m');
  });
  const last = body.messages.length - 1;
  const previous = body.messages.findLastIndex(({ role }) => role === 'assistant') - 1;
  const wanted = [...(readOnly || top ? [] : [last]), ...(previous < 0 ? [] : [previous]), body.system ? -1 : -2];
  for (const message of ttl ? wanted : []) {
    const block = blocksAt(body, message).findLastIndex((item) => isMarkable(item, message));
    const order = (other: Marker): number => other.message - message || other.block - block;
    if (block < 0 || markers.length >= MAX_MARKERS || markers.some((other) => order(other) === 0)) continue;
    const short = markers.some((other) => order(other) < 0 && other.ttl === '5m');
    const long = markers.some((other) => order(other) > 0 && other.ttl === '1h');
    const marker = { message, block, ttl: long ? '1h' : short ? '5m' : ttl } as Marker;
    markers.push(marker);
    setMarker(body, marker, marker.ttl);
  }
  return markers.some((marker) => marker.ttl === '1h') ? '1h' : markers[0]?.ttl;
}

function blocksAt({ tools, system, messages }: Body, message: number): readonly object[] {
  if (message === -2) return tools ?? [];
  if (message === -1) return typeof system === 'string' ? [textBlock(system)] : (system ?? []);
  return blocksOf(messages[message] as Message);
}

function isMarkable(item: object, message: number): boolean {
  return message === -2 ? !('defer_loading' in item && item.defer_loading) : MARKABLE.includes(roleOf(item as Block));
}

function markersIn(body: Body): Marker[] {
  const markers: Marker[] = [];
  for (let message = -2; message < body.messages.length; message++) {
    blocksAt(body, message).forEach(({ cache_control }: Markable, block) => {
      if (cache_control) markers.push({ message, block, ttl: cache_control.ttl ?? '5m' });
    });
  }
  return markers;
}

function setMarker(body: Body, { message, block }: Marker, ttl: Ttl | undefined): void {
  const items = blocksAt(body, message);
  const item = items[block] as object;
  const cache_control = { type: 'ephemeral', ...(ttl === '1h' && { ttl }) };
  const marked = items.with(block, ttl ? { ...item, cache_control } : omit(item, 'cache_control')) as never[];
  if (message === -2) body.tools = marked;
  else if (message === -1) body.system = marked;
  else body.messages[message] = withBlocks(body.messages[message] as Message, marked);
}
