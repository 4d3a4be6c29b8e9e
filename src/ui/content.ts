// A user's message as the API's blocks, and back.
import { toBase64 } from '@exodus/bytes/base64.js';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { dataUriToBuffer } from 'data-uri-to-buffer';
import { type Block, textBlock } from '../util/api.js';
import { defined, parse } from '../util/json.js';
import { clip, isBlank } from '../util/text.js';
import type { Part, UIPart } from './parts.js';
import type { Chunk } from './writer.js';

const IMAGE = /^image\/(jpeg|png|gif|webp)$/;
const DATA_PART = /^<(data-[^\s<>]+)(?: id=("(?:[^"\\]|\\.)*"))?>(.*)<\/\1>$/s;
/** A text in which a larger share of the characters could not be decoded is of no use. */
const MOST_UNREADABLE = 0.1;
const SAVE_AS = 'Save it as UTF-8 (in Excel, as "CSV UTF-8"), and attach it again.';
const PARTLY_READ = `This file is not UTF-8, so each \ufffd stands for a character that could not be read. Do not guess them. Tell the user where they are, and this: ${SAVE_AS}`;

/** Returns the part's block, or why it is refused. A part with nothing to say has none. */
export function blockOf(part: Part): Block | string | undefined {
  const { type, text, id, data = null } = part;
  if (type === 'file') return fileBlock(part);
  if (type === 'text' && typeof text === 'string') return isBlank(text) ? undefined : textBlock(text);
  if (type === 'step-start') return undefined;
  // As text, so that a guard which reads the words of a message reads these too.
  const tagged = `<${type}${typeof id === 'string' ? ` id=${JSON.stringify(id)}` : ''}>${JSON.stringify(data)}</${type}>`;
  if (DATA_PART.test(tagged)) return textBlock(tagged);
  return `A message can hold text, files and data- parts, and this one has a part of type ${clip(JSON.stringify(type ?? null), 40)}.`;
}

export function partsOf(content: readonly Block[]): UIPart[] {
  const parts = content.flatMap((block) => (block.type === 'text' ? textPart(block.text) : (filePart(block) ?? [])));
  // The client refuses a user's message that has no part.
  return parts.length > 0 ? parts : [{ type: 'text', text: '' }];
}

/** Tells the page of each file in which some characters could not be read, and on which lines the first of those are. */
export function unreadIn(content: readonly Block[]): Chunk[] {
  return content.flatMap((block, i) => {
    if (block.type !== 'document' || block.source.type !== 'text' || block.context !== PARTLY_READ) return [];
    const lines = block.source.data.split(/\r\n?|\n/).flatMap((line, n) => (line.includes('\ufffd') ? n + 1 : []));
    const message = `Some characters could not be read, because the file is not UTF-8. ${SAVE_AS}`;
    return {
      type: 'data-unread',
      id: `file-${i}`,
      data: { filename: block.title, lines: lines.slice(0, 20), message },
    };
  });
}

function textPart(text: string): UIPart {
  const [, type, id, json] = DATA_PART.exec(text) ?? [];
  const data = json && parse(json);
  if (!json || data === undefined) return { type: 'text', text };
  return { type: type as `data-${string}`, ...(id && { id: String(parse(id)) }), data };
}

/** A file at a web address is fetched by the API, never by this server. */
function fileBlock({ url, mediaType, filename }: Part): Block | string {
  const [address, type] = [String(url), String(mediaType).replace(/;.*/s, '').toLowerCase()];
  const title = typeof filename === 'string' && !isBlank(filename) ? clip(filename, 200) : undefined;
  const file = `The file${title ? ` ${JSON.stringify(title)}` : ''}`;
  const media = IMAGE.test(type) ? { type: 'image' } : type === 'application/pdf' && { type: 'document', title };
  if (/^https?:\/\//i.test(address)) {
    if (media) return { ...media, source: { type: 'url', url: address } } as Block;
    return `${file} is at a web address, from which only images and PDFs are read. Attach the file itself.`;
  }
  if (!/^data:[^,]+,|^data:,/i.test(address)) return `${file} must be a data: URL or a web address.`;
  if (media) return { ...media, source: { type: 'base64', media_type: type, data: base64In(address) } } as Block;

  // Anything else is tried as text. A browser goes by the extension, and calls `.ts` a video and `.md` nothing at all.
  const { buffer, typeFull } = dataUriToBuffer(address.replace(/^data:(?=[;,])/i, 'data:text/plain'));
  const charset = /charset="?([\w-]+)/i.exec(`${typeFull};${mediaType}`)?.[1];
  let text: string;
  try {
    text = legacyHookDecode(new Uint8Array(buffer), charset);
  } catch {
    return `${file} is in ${clip(String(charset), 40)}, which cannot be read. ${SAVE_AS}`;
  }
  const unreadable = text.length - text.replaceAll('\ufffd', '').length;
  if (text.includes('\0') || unreadable > text.length * MOST_UNREADABLE)
    return `${file} cannot be read: it is not UTF-8 text, nor a JPEG, PNG, GIF, WebP or PDF. If it is text: ${SAVE_AS}`;
  if (isBlank(text)) return `${file} is empty.`;
  const source = { type: 'text', media_type: 'text/plain', data: text } as const;
  return { type: 'document', source, title, ...(unreadable > 0 && { context: PARTLY_READ }) };
}

function base64In(address: string): string {
  if (/^data:[^,]*;base64,/i.test(address)) return address.slice(address.indexOf(',') + 1);
  return toBase64(new Uint8Array(dataUriToBuffer(address).buffer));
}

/** `undefined` for a block that a page cannot show, such as a file in the Files API. */
function filePart(block: Block): UIPart | undefined {
  if (block.type !== 'image' && block.type !== 'document') return undefined;
  const { source } = block;
  const named = defined({ filename: block.type === 'document' ? (block.title ?? undefined) : undefined });
  if (source.type === 'url') {
    // The type of an image at a web address is not in its block. Any type will do when the page sends it back.
    const mediaType = block.type === 'image' ? 'image/png' : 'application/pdf';
    return { type: 'file', mediaType, url: source.url, ...named };
  }
  if (source.type !== 'base64' && source.type !== 'text') return undefined;
  const data = source.type === 'text' ? toBase64(new TextEncoder().encode(source.data)) : source.data;
  return { type: 'file', mediaType: source.media_type, url: `data:${source.media_type};base64,${data}`, ...named };
}
