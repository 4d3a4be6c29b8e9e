// A message's files as the API's blocks, and back.
import type { Block } from '../util/api.js';
import { defined } from '../util/json.js';
import { clip, isBlank } from '../util/text.js';
import type { UIPart } from './parts.js';

const IMAGE = /^image\/(jpeg|png|gif|webp)$/;

/** Returns the block, or why the file is refused. A file at a web address is fetched by the API, never by this server. */
export function fileBlock({ url, mediaType, filename }: Record<string, unknown>): Block | string {
  const [address, type] = [String(url), String(mediaType).replace(/;.*/s, '').toLowerCase()];
  const name = typeof filename === 'string' && !isBlank(filename) ? clip(filename, 200) : undefined;
  const file = `The file${name ? ` ${JSON.stringify(name)}` : ''}`;
  const data = /^data:[^,]*;base64,/.test(address) ? address.slice(address.indexOf(',') + 1) : undefined;
  if (data === undefined && !/^https?:\/\//.test(address))
    return `${file} must be a base64 data: URL or a web address.`;
  const source = data === undefined ? { type: 'url', url: address } : { type: 'base64', media_type: type, data };
  if (IMAGE.test(type)) return { type: 'image', source } as Block;
  if (type === 'application/pdf') return { type: 'document', source, title: name } as Block;
  // Text is told by its content. A browser goes by the extension, and calls `.ts` a video and `.md` nothing at all.
  const text = data === undefined ? undefined : decode(data);
  if (text === undefined || text.includes('\0'))
    return `${file} cannot be read: it is not UTF-8 text, nor a JPEG, PNG, GIF, WebP or PDF.`;
  if (isBlank(text)) return `${file} is empty.`;
  return { type: 'document', source: { type: 'text', media_type: 'text/plain', data: text }, title: name };
}

/** `undefined` for a block that a page cannot show, such as a file in the Files API. */
export function filePart(block: Block): (UIPart & { type: 'file' }) | undefined {
  if (block.type !== 'image' && block.type !== 'document') return undefined;
  const { source } = block;
  const named = defined({ filename: block.type === 'document' ? (block.title ?? undefined) : undefined });
  if (source.type === 'url') {
    // The type of an image at a web address is not in its block. Any type will do when the page sends it back.
    const mediaType = block.type === 'image' ? 'image/png' : 'application/pdf';
    return { type: 'file', mediaType, url: source.url, ...named };
  }
  if (source.type !== 'base64' && source.type !== 'text') return undefined;
  const data = source.type === 'text' ? encode(source.data) : source.data;
  return { type: 'file', mediaType: source.media_type, url: `data:${source.media_type};base64,${data}`, ...named };
}

function decode(base64: string): string | undefined {
  try {
    const bytes = Uint8Array.from(atob(base64), (char) => char.charCodeAt(0));
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    return undefined;
  }
}

const encode = (text: string): string =>
  btoa(Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join(''));
