import { markable, ttlOf } from '../prompt.js';
import { asObject, blocksOf, isCleared, type Json, reject } from '../wire.js';
import type { Subject } from './subject.js';

const MAX_MARKERS = 4;

export function checkMarkers({ body, blocks }: Subject): void {
  const allowed = new Set(markable(body, blocks));
  for (const located of blocks) {
    if (!located.block.cache_control || allowed.has(located)) continue;
    const what = isCleared(body.messages[located.message])
      ? 'a system message with `clear_at`'
      : `\`${located.block.type}\` blocks for tools called by code execution`;
    reject(`${located.path}: ${what} cannot have cache_control`);
  }
  const places: { block: Json; path: string }[] = [
    ...(body.tools ?? []).map((block, index) => ({ block, path: `tools.${index}` })),
    ...blocksOf(body.system).map((block, index) => ({ block, path: `system.${index}` })),
    ...allowed,
  ];
  const markers = places
    .filter(({ block }) => block.cache_control)
    .map(({ block, path }) => ({ marker: block.cache_control, path: `${path}.cache_control` }));

  if (body.cache_control) {
    const own = places.at(-1)?.block.cache_control;
    if (!own) markers.push({ marker: body.cache_control, path: 'cache_control' });
    else if (ttlOf(own) !== ttlOf(body.cache_control)) {
      reject('cache_control: the top-level ttl must match the ttl of the cache_control on the last cacheable block');
    }
  }
  if (markers.length > MAX_MARKERS) {
    reject(`A maximum of ${MAX_MARKERS} blocks with cache_control may be provided. Found ${markers.length}.`);
  }
  let short = false;
  for (const { marker, path } of markers) {
    const { type, ttl = '5m' } = asObject(marker);
    if (type !== 'ephemeral') reject(`${path}.type: Input should be 'ephemeral'`);
    if (ttl !== '5m' && ttl !== '1h') reject(`${path}.ttl: Input should be '5m' or '1h'`);
    if (ttl === '1h' && short) {
      reject(`${path}.ttl: a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block.`);
    }
    short ||= ttl === '5m';
  }
}
