import { imageMeta } from 'image-meta';

export interface Image {
  mediaType: string;
  width: number;
  height: number;
}

/** Enough for the header of nearly any image. It is a multiple of four, so it decodes as base64. */
const HEAD_CHARS = 16_384;

/** What the bytes really are, or nothing if they are not an image. */
export function readImage(base64: string): Image | undefined {
  return sniff(base64.slice(0, HEAD_CHARS)) ?? (base64.length > HEAD_CHARS ? sniff(base64) : undefined);
}

function sniff(base64: string): Image | undefined {
  try {
    const binary = atob(base64);
    const bytes = new Uint8Array(binary.length);
    for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
    const { type, width, height } = imageMeta(bytes);
    return { mediaType: `image/${type === 'jpg' ? 'jpeg' : type}`, width, height };
  } catch {
    return undefined;
  }
}

/** The number of pages, or 0 if it is not a PDF. Pages in compressed object streams are out of sight, and count as one. */
export function countPages(base64: string): number {
  try {
    const pdf = atob(base64);
    return pdf.slice(0, 1024).includes('%PDF-') ? (pdf.match(/\/Type\s*\/Page\b/g)?.length ?? 1) : 0;
  } catch {
    return 0;
  }
}
