// Images and documents: what the API takes of one, and of a whole request.
import { imageMeta } from 'image-meta';
import { type Block, blocksOf, isMedia, type MediaBlock, type Message, textBlock, withBlocks } from '../util/api.js';
import { isObject } from '../util/json.js';
import { clip, figure } from '../util/text.js';

export interface MediaLimits {
  /** Base64 characters in one image. */
  imageBytes: number;
  requestBytes: number;
  /** Images in a request, and likewise PDF pages. */
  count: number;
}

/** The most that any model takes on any platform. */
export const WIDEST: MediaLimits = { imageBytes: 10 * 2 ** 20, requestBytes: 128e6, count: 600 };

const MAX_PIXELS = 8000;
/** Past this many images, none may be larger than `CROWDED_PIXELS`. */
const CROWD = 20;
const CROWDED_PIXELS = 2000;
const IMAGE_TYPES: Record<string, string> = {
  jpg: 'image/jpeg',
  png: 'image/png',
  gif: 'image/gif',
  webp: 'image/webp',
};

interface Facts {
  /** The type that the bytes really are, if the API takes it. */
  type: string | undefined;
  bytes: number;
  pixels: number;
  pages: number;
}

const known = new WeakMap<object, Facts>();

/** `undefined` for a source whose bytes are not in the request, or are plain text. */
export function factsOf({ type, source }: MediaBlock): Facts | undefined {
  if (source?.type !== 'base64') return undefined;
  const facts = known.get(source) ?? sniff(type, String(source.data));
  known.set(source, facts);
  return facts;
}

function sniff(kind: MediaBlock['type'], data: string): Facts {
  const unusable = { type: undefined, bytes: data.length, pixels: 0, pages: 0 };
  try {
    const binary = atob(data);
    if (kind === 'document') {
      if (!binary.slice(0, 1024).includes('%PDF-')) return unusable;
      // Compressed object streams hide their pages, which leaves only the size to go by.
      const pages = binary.match(/\/Type\s*\/Page\b/g)?.length ?? Math.min(100, Math.ceil(binary.length / 50_000));
      return { ...unusable, type: 'application/pdf', pages };
    }
    const bytes = new Uint8Array(binary.length);
    for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
    const { type = '', width = 0, height = 0 } = imageMeta(bytes);
    return { ...unusable, type: IMAGE_TYPES[type], pixels: Math.max(width, height) };
  } catch {
    return unusable;
  }
}

export function mediaNote(block: MediaBlock, why: string): Block & { type: 'text' } {
  return textBlock(`[${block.type === 'image' ? 'An image' : 'A document'} was left out here: ${why}.]`);
}

/** The block itself if the API takes it; else the block under its real type, or a note in its place. */
export function usableMedia(block: MediaBlock, limits: MediaLimits): { block: Block; why?: string } {
  const { type, data } = (block.source ?? {}) as { type?: unknown; data?: unknown };
  const sourced = type === 'base64' || type === 'text' ? typeof data === 'string' : Boolean(type);
  const facts = sourced ? factsOf(block) : undefined;
  const why = sourced ? facts && flawOf(block, facts, limits) : 'it has no source';
  if (why) return { block: mediaNote(block, why), why };
  if (!facts || ('media_type' in block.source && block.source.media_type === facts.type)) return { block };
  const relabelled = { ...block, source: { ...block.source, media_type: facts.type } } as MediaBlock;
  return { block: relabelled, why: `it is labelled as another type than the ${facts.type} that it is` };
}

/** Names the first image or document of an input that cannot be sent, and says why. */
export function unreadableIn(input: readonly unknown[], limits: MediaLimits): string | undefined {
  for (const [index, given] of input.entries()) {
    const block = given as Block;
    if (!isObject(given) || typeof given.type !== 'string' || !isMedia(block)) continue;
    const usable = usableMedia(block, limits);
    if (usable.block.type === 'text') return `It is ${nameOfMedia(block, index)}: ${usable.why}`;
  }
  return undefined;
}

/** As its sender knows it: by its title, URL or file id, and by its place in the input. */
export function nameOfMedia(block: Block, index: number): string {
  const { title, source = {}, file_id } = block as { title?: string; source?: object | null; file_id?: string };
  const { url, file_id: id = file_id } = (source ?? {}) as { url?: unknown; file_id?: string };
  // A URL can hold a password, and a signed one has its secret in the query.
  const address = typeof url === 'string' && url.replace(/[?#].*/s, '').replace(/\/\/[^/]*@/, '//');
  const names = [title && JSON.stringify(title), address, id].flatMap((name) => (name ? clip(String(name), 200) : []));
  return `the ${[block.type === 'container_upload' ? 'file' : block.type, ...names].join(' ')} (block ${index + 1} of the input)`;
}

function flawOf({ type }: MediaBlock, facts: Facts, limits: MediaLimits): string | undefined {
  const most = type === 'image' ? limits.imageBytes : limits.requestBytes * 0.9;
  if (facts.bytes > most) return `it is ${figure(facts.bytes)} bytes encoded, and the limit is ${figure(most)}`;
  if (!facts.type) return `it is not a valid ${type === 'image' ? 'JPEG, PNG, GIF or WebP' : 'PDF'} in base64`;
  if (facts.pixels > MAX_PIXELS) return `it is ${facts.pixels} pixels on a side, and the limit is ${MAX_PIXELS}`;
  return facts.pages > limits.count ? `it has ${facts.pages} pages, and the limit is ${limits.count}` : undefined;
}

/** Message, block and, inside a tool result, inner block. */
export type MediaPath = [message: number, block: number, inner?: number];

export interface PlacedMedia {
  path: MediaPath;
  block: MediaBlock;
}

/** Oldest first. */
export function mediaIn(messages: readonly Message[]): PlacedMedia[] {
  const found: PlacedMedia[] = [];
  messages.forEach((message, m) => {
    blocksOf(message).forEach((block, b) => {
      if (isMedia(block)) found.push({ path: [m, b], block });
      if (block.type !== 'tool_result' || !Array.isArray(block.content)) return;
      block.content.forEach((inner, i) => {
        if (isMedia(inner)) found.push({ path: [m, b, i], block: inner });
      });
    });
  });
  return found;
}

/** What must go for the rest to fit in `share` of the limits. The newest stay, and the last `first + 1` may fill them. */
export function excessMedia(media: readonly PlacedMedia[], limits: MediaLimits, share = 1, first = 0): PlacedMedia[] {
  const kept = { images: 0, pages: 0, bytes: 0, large: false };
  return media.toReversed().filter(({ block }, age) => {
    const facts = factsOf(block);
    const next = {
      images: kept.images + (block.type === 'image' ? 1 : 0),
      pages: kept.pages + (facts?.pages ?? 0),
      bytes: kept.bytes + (facts?.bytes ?? 0),
      large: kept.large || (facts?.pixels ?? 0) > CROWDED_PIXELS,
    };
    const room = age <= first ? 1 : share;
    const excess =
      (facts && flawOf(block, facts, limits)) ||
      next.images > (next.large ? CROWD : limits.count) * room ||
      next.pages > limits.count * room ||
      next.bytes > limits.requestBytes * room;
    if (!excess) Object.assign(kept, next);
    return excess;
  });
}

export function withoutMedia(messages: readonly Message[], paths: readonly MediaPath[], why: string): Message[] {
  const result = [...messages];
  for (const [m, b, i] of paths) {
    const message = result[m] as Message;
    const blocks = blocksOf(message);
    const block = blocks[b] as Block;
    const replacement =
      block.type === 'tool_result' && Array.isArray(block.content) && i !== undefined
        ? { ...block, content: block.content.with(i, mediaNote(block.content[i] as MediaBlock, why)) }
        : mediaNote(block as MediaBlock, why);
    result[m] = withBlocks(message, blocks.with(b, replacement));
  }
  return result;
}
