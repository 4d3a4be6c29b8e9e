import { countPages, readImage } from '../media.js';
import { asObject, asString, type Block, blocksOf, type Json, reject } from '../wire.js';
import type { Subject } from './subject.js';

const IMAGE_TYPES = ['image/jpeg', 'image/png', 'image/gif', 'image/webp'];
const MAX_PIXELS = 8000;
const MANY_IMAGES = 20;
const MAX_PIXELS_OF_MANY = 2000;
const MEGABYTE = 1024 * 1024;

interface Source {
  type: string;
  source: Json;
  path: string;
}

export function checkMedia({ blocks, model, platform }: Subject): void {
  const sources = blocks
    .filter(({ block }) => mayHoldMedia(block))
    .flatMap(({ block, path }) => sourcesIn(block, path));
  const images = sources.filter(({ type }) => type === 'image').length;
  const resold = platform === 'bedrock' || platform === 'mantle' || platform === 'vertex';
  const most = model.window > 200_000 ? 600 : 100;
  if (images > most) reject(`Too much media: ${images} images > ${most}. A maximum of ${most} images may be provided.`);

  let pages = 0;
  for (const { type, source, path } of sources) {
    const tags = ['base64', ...(type === 'document' ? ['content', 'text'] : []), ...(resold ? [] : ['file', 'url'])];
    if (!tags.includes(asString(source.type))) {
      const expected = tags.map((tag) => `'${tag}'`).join(', ');
      reject(
        `${path}: Input tag '${source.type}' found using 'type' does not match any of the expected tags: ${expected}`,
      );
    }
    if (source.type !== 'base64') continue;
    if (type === 'image') checkImage(source, `${path}.base64`, resold ? 5 : 10, images > MANY_IMAGES);
    else pages += checkPdf(source, `${path}.base64`);
    if (pages > most) reject(`${path}.base64.data: A maximum of ${most} PDF pages may be provided.`);
  }
}

const mayHoldMedia = ({ type, content }: Block): boolean =>
  type === 'image' || type === 'document' || Array.isArray(content);

function sourcesIn(block: Block, path: string): Source[] {
  const { type } = block;
  if (type === 'image' || type === 'document')
    return [{ type, source: asObject(block.source), path: `${path}.${type}.source` }];
  if (type !== 'tool_result') return [];
  return blocksOf(block.content).flatMap((inner, index) => sourcesIn(inner, `${path}.tool_result.content.${index}`));
}

function checkImage(source: Json, path: string, maxMegabytes: number, many: boolean): void {
  const data = asString(source.data);
  if (!IMAGE_TYPES.includes(asString(source.media_type))) {
    reject(`${path}.media_type: Input should be 'image/jpeg', 'image/png', 'image/gif' or 'image/webp'`);
  }
  if (data.length > maxMegabytes * MEGABYTE) {
    reject(
      `${path}: image exceeds ${maxMegabytes} MB maximum: ${data.length} bytes > ${maxMegabytes * MEGABYTE} bytes`,
    );
  }
  if (/[^A-Za-z0-9+/=]/.test(data)) reject(`${path}: invalid base64 data`);
  const image = readImage(data) ?? reject(`${path}.data: Could not process image`);
  if (image.mediaType !== source.media_type) {
    reject(`${path}.data: Image does not match the provided media type ${source.media_type}`);
  }
  const side = Math.max(image.width, image.height);
  const tooLarge = `${path}.data: At least one of the image dimensions exceed max allowed size`;
  if (side > MAX_PIXELS) reject(`${tooLarge}: ${MAX_PIXELS} pixels`);
  if (many && side > MAX_PIXELS_OF_MANY) reject(`${tooLarge} for many-image requests: ${MAX_PIXELS_OF_MANY} pixels`);
}

function checkPdf(source: Json, path: string): number {
  if (source.media_type !== 'application/pdf') reject(`${path}.media_type: Input should be 'application/pdf'`);
  return countPages(asString(source.data)) || reject(`${path}.data: The PDF specified was not valid.`);
}
