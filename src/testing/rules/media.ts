import { countPages, readImage } from '../media.js';
import { asObject, asString, type Block, blocksOf, type Json, reject, rejectAs } from '../wire.js';
import type { Subject } from './subject.js';

const IMAGE_TYPES = ['image/jpeg', 'image/png', 'image/gif', 'image/webp'];
const MAX_PIXELS = 8000;
const MANY_IMAGES = 20;
const MAX_PIXELS_OF_MANY = 2000;
const MEGABYTE = 1024 * 1024;

interface MediaSource {
  type: string;
  source: Json;
  /** As an error's message gives it. */
  path: string;
  /** The block's place, as `error.details.paths` gives it. */
  at: string;
}

export function checkMedia({ blocks, model, platform, counting }: Subject): void {
  const sources = blocks
    .filter(({ block }) => mayHoldMedia(block))
    .flatMap(({ block, path }) => sourcesIn(block, path, path));
  const images = sources.filter(({ type }) => type === 'image').length;
  const resold = platform === 'bedrock' || platform === 'mantle' || platform === 'vertex';
  const most = model.window > 200_000 ? 600 : 100;
  if (images > most) reject(`Too much media: ${images} images > ${most}. A maximum of ${most} images may be provided.`);

  const sides = new Map<MediaSource, number>();
  let pages = 0;
  for (const found of sources) {
    const { type, source, path } = found;
    const tags = ['base64', ...(type === 'document' ? ['content', 'text'] : []), ...(resold ? [] : ['file', 'url'])];
    if (!tags.includes(asString(source.type))) {
      const expected = tags.map((tag) => `'${tag}'`).join(', ');
      reject(
        `${path}: Input tag '${source.type}' found using 'type' does not match any of the expected tags: ${expected}`,
      );
    }
    if (counting && (source.type === 'url' || source.type === 'file')) {
      reject(`${path}: \`${source.type}\` sources are not supported in the count_tokens endpoint`);
    }
    if (source.type !== 'base64') continue;
    if (type === 'image') sides.set(found, checkImage(found, resold ? 5 : 10));
    else pages += checkPdf(found);
    if (pages > most) reject(`${path}.base64.data: A maximum of ${most} PDF pages may be provided.`);
  }
  checkSides(sides, images > MANY_IMAGES);
}

const mayHoldMedia = ({ type, content }: Block): boolean =>
  type === 'image' || type === 'document' || Array.isArray(content);

function sourcesIn(block: Block, path: string, at: string): MediaSource[] {
  const { type } = block;
  if (type === 'image' || type === 'document')
    return [{ type, source: asObject(block.source), path: `${path}.${type}.source`, at }];
  if (type !== 'tool_result') return [];
  return blocksOf(block.content).flatMap((inner, index) =>
    sourcesIn(inner, `${path}.tool_result.content.${index}`, `${at}.content.${index}`),
  );
}

/** Gives its longer side, in pixels. */
function checkImage({ source, path: sourcePath, at }: MediaSource, maxMegabytes: number): number {
  const path = `${sourcePath}.base64`;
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
  const image =
    readImage(data) ?? rejectAs('media_processing_failed', `${path}.data: Could not process image`, { paths: [at] });
  if (image.mediaType !== source.media_type) {
    reject(`${path}.data: Image does not match the provided media type ${source.media_type}`);
  }
  return Math.max(image.width, image.height);
}

/** The error names every image that is too large, so that one repair can deal with them all. */
function checkSides(sides: Map<MediaSource, number>, many: boolean): void {
  const most = many ? MAX_PIXELS_OF_MANY : MAX_PIXELS;
  const large = [...sides].filter(([, side]) => side > most);
  if (!large[0]) return;
  const [{ path }, side] = large[0];
  const limit = side > MAX_PIXELS ? `: ${MAX_PIXELS}` : ` for many-image requests: ${MAX_PIXELS_OF_MANY}`;
  rejectAs(
    'image_dimensions_too_large',
    `${path}.base64.data: At least one of the image dimensions exceed max allowed size${limit} pixels`,
    { paths: large.map(([{ at }]) => at), max_side_length_pixels: most },
  );
}

function checkPdf({ source, path, at }: MediaSource): number {
  if (source.media_type !== 'application/pdf') reject(`${path}.base64.media_type: Input should be 'application/pdf'`);
  const invalid = `${path}.base64.data: The PDF specified was not valid.`;
  return countPages(asString(source.data)) || rejectAs('media_processing_failed', invalid, { paths: [at] });
}
