// Searching long texts for the few passages that a model asked about.
import { head } from '../util/text.js';
import { rank } from './rank.js';

/** Texts are searched in windows of this many characters. They overlap, so that no phrase is split in all of them. */
const [WINDOW, OVERLAP] = [400, 100];

/** A text that can be searched. */
export interface Source {
  /** For a result, the id of its call. */
  id: string;
  /** What it was, in a few words for the model. */
  label: string;
  text: string;
}

export interface Passage {
  source: Source;
  /** Where `text` begins in its source. */
  offset: number;
  text: string;
}

export interface Search {
  query: string;
  /** Text before this offset is not searched. */
  from: number;
  /** The most passages to give, and the characters in each. */
  count: number;
  length: number;
}

/** The best passages, none overlapping another, and whether there are more. */
export function findPassages(
  sources: readonly Source[],
  { query, from, count, length }: Search,
): { passages: Passage[]; more: boolean } {
  const windows: Passage[] = [];
  for (const source of sources) {
    for (let offset = from; offset < source.text.length; offset += WINDOW - OVERLAP)
      windows.push({ source, offset, text: source.text.slice(offset, offset + WINDOW) });
  }
  const passages: Passage[] = [];
  const texts = windows.map(({ text }) => text);
  for (const { index, at } of rank(query, texts)) {
    const { source, offset } = windows[index] as Passage;
    const hit = offset + at;
    const shows = (passage: Passage): boolean =>
      passage.source === source && passage.offset <= hit && hit < passage.offset + length * 0.8;
    if (passages.some(shows)) continue;
    if (passages.length === count) return { passages, more: true };
    passages.push(passageAt(source, Math.max(0, hit - Math.floor(length / 3)), length));
  }
  return { passages, more: false };
}

/** Up to `length` characters from `start`, with no surrogate pair split at either end. */
export function passageAt(source: Source, start: number, length: number): Passage {
  const offset = head(source.text.slice(0, start), start).length;
  // A slice would keep the whole of a huge source alive.
  return { source, offset, text: structuredClone(head(source.text.slice(offset), length)) };
}
