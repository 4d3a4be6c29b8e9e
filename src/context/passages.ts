// Searching long texts for the few passages that a model asked about.
import { head } from '../util/text.js';
import { rankTexts } from './search.js';

/** Texts are searched in windows of this many characters. They overlap, so that no phrase is split in all of them. */
const [WINDOW, OVERLAP] = [400, 100];
const LONGEST_WORD = 30;

/** A text that can be searched. */
export interface SearchedText {
  /** For a result, the id of its call. */
  id: string;
  /** What it was, in a few words for the model. */
  label: string;
  text: string;
}

export interface Passage {
  source: SearchedText;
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
  sources: readonly SearchedText[],
  { query, from, count, length }: Search,
): { passages: Passage[]; more: boolean } {
  const windows: Passage[] = [];
  for (const source of sources) {
    for (let offset = from; offset < source.text.length; offset += WINDOW - OVERLAP)
      windows.push(windowAt(source, offset));
  }
  const passages: Passage[] = [];
  const texts = windows.map(({ text }) => text);
  for (const { index, at } of rankTexts(query, texts)) {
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

/** A word that an edge cuts is left to the next window, where it is whole. Otherwise "errors" could match as "error". */
function windowAt(source: SearchedText, start: number): Passage {
  const text = source.text.slice(start, start + WINDOW);
  const isLast = start + WINDOW >= source.text.length;
  const from = start === 0 ? 0 : Math.max(0, text.slice(0, LONGEST_WORD).search(/\W/));
  const cutWord = isLast ? '' : (/\W(\w*)$/.exec(text.slice(-LONGEST_WORD))?.[1] ?? '');
  return { source, offset: start + from, text: text.slice(from, text.length - cutWord.length) };
}

/** Up to `length` characters from `start`, with no surrogate pair split at either end. */
export function passageAt(source: SearchedText, start: number, length: number): Passage {
  const offset = head(source.text.slice(0, start), start).length;
  // A slice would keep the whole of a huge source alive.
  return { source, offset, text: structuredClone(head(source.text.slice(offset), length)) };
}
