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

/**
 * Best first, and in their own order where they tie. A word counts for more the fewer texts have it, and the whole
 * query, spelt as given, counts for as much as all its words. Texts that match less than half as well as the best are
 * left out.
 */
export function rank(query: string, texts: readonly string[]): Match[] {
  const phrase = query.slice(0, MAX_QUERY_CHARS).trim().toLowerCase();
  if (!phrase) return [];
  const lowered = texts.map((text) => text.toLowerCase());
  const found = wordsOf(phrase).map((word) => matchesOf(word, lowered));
  const weights = found.map(({ length }) => Math.log(1 + texts.length / Math.max(1, length)));
  const phraseWeight = 1 + weights.reduce((sum, weight) => sum + weight, 0);

  const totals = new Map<number, Match & { best: number }>();
  [...found, matchesOf(phrase, lowered)].forEach((matches, i) => {
    for (const { index, at, score: share } of matches) {
      const gain = share * (weights[i] ?? phraseWeight);
      const total = totals.get(index) ?? { index, at, score: 0, best: 0 };
      totals.set(index, { ...total, score: total.score + gain, ...(gain > total.best && { at, best: gain }) });
    }
  });
  const ranked = [...totals.values()].sort((a, b) => b.score - a.score || a.index - b.index);
  return ranked.filter(({ score }) => score >= (ranked[0]?.score ?? 0) / 2);
}

/** A plural's `s` is dropped, so that "invoices" finds "invoice". */
function wordsOf(phrase: string): string[] {
  const words = (phrase.match(/[\p{L}\p{M}\p{N}]+/gu) ?? []).map((word) => word.replace(/(?<=\p{L}{3})s$/u, ''));
  return [...new Set(words)].slice(0, MAX_WORDS);
}

/** A whole word scores 1. Part of one, such as "12" in "120", scores a third. */
function matchesOf(word: string, texts: readonly string[]): Match[] {
  const literal = word.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
  const whole = new RegExp(`(?<![a-z\\d])${literal}s?(?![a-z\\d])`);
  return texts.flatMap((text, index) => {
    const partly = text.indexOf(word);
    if (partly < 0) return [];
    const at = text.search(whole);
    return at < 0 ? { index, at: partly, score: 1 / 3 } : { index, at, score: 1 };
  });
}
