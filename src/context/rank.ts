// Finds the texts that best match a model's query. The query is read as plain words and never as a pattern, so the time
// that a search takes grows only with the size of the texts.

const MAX_QUERY_CHARS = 500;
const MAX_WORDS = 16;

export interface Match {
  /** Which of the texts. */
  index: number;
  /** Where in it the most telling word is. */
  at: number;
  score: number;
}

/** One spelling to look for, and how much it counts beside the others. */
interface Term {
  pattern: RegExp;
  share: number;
}

/**
 * Best first, and in their own order where they tie. A term counts for more the fewer texts have it. Texts that match
 * less than half as well as the best are left out.
 */
export function rank(query: string, texts: readonly string[]): Match[] {
  const totals = new Map<number, Match & { best: number }>();
  for (const { pattern, share } of termsOf(query.slice(0, MAX_QUERY_CHARS).trim())) {
    const places = texts.map((text) => text.search(pattern));
    const gain = share * Math.log(1 + texts.length / places.filter((at) => at >= 0).length);
    for (const [index, at] of places.entries()) {
      if (at < 0) continue;
      const total = totals.get(index) ?? { index, at, score: 0, best: 0 };
      totals.set(index, { ...total, score: total.score + gain, ...(gain > total.best && { at, best: gain }) });
    }
  }
  const ranked = [...totals.values()].sort((a, b) => b.score - a.score || a.index - b.index);
  return ranked.filter(({ score }) => score >= (ranked[0]?.score ?? 0) / 2);
}

/** Each word, and the whole query as a phrase, which counts for as much as all its words. */
function termsOf(query: string): Term[] {
  const words = [...new Set(query.match(/[\p{L}\p{M}\p{N}]+/gu))].slice(0, MAX_WORDS);
  const phrase = { pattern: new RegExp(escaped(query), 'i'), share: Math.max(1, words.length) };
  return [...words.flatMap(spellingsOf), ...(query && query !== words[0] ? [phrase] : [])];
}

/** Each spelling is a term of its own, so that one `ERROR` stands out in a log where every line says `errors=0`. */
function spellingsOf(word: string): Term[] {
  const singular = word.replace(/(?<=\p{L}{3})s$/iu, '');
  const hasCapitals = word !== word.toLowerCase();
  return [
    { pattern: wholeWord(word, 'i'), share: 1 },
    ...(hasCapitals ? [{ pattern: wholeWord(word), share: 1 / 2 }] : []),
    { pattern: wholeWord(singular === word ? `${word}s` : singular, 'i'), share: 2 / 3 },
    // Part of a word, such as "Error" in "TypeError".
    { pattern: new RegExp(singular, 'i'), share: 1 / 2 },
  ];
}

const wholeWord = (word: string, flags?: string): RegExp => new RegExp(`(?<![a-zA-Z\\d])${word}(?![a-zA-Z\\d])`, flags);
const escaped = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
