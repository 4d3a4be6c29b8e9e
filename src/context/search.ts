// Ranks tools and texts against a model's query, by BM25. The query is read as plain words, and never as a pattern.
import MiniSearch from 'minisearch';
import { stemmer } from 'stemmer';

const MAX_QUERY_CHARS = 500;
const MAX_QUERY_WORDS = 16;

const RUN = /[\p{L}\p{M}\p{N}]{1,200}/gu;
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/u;
const HUMP = /(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})/u;
/** English words and Japanese or Chinese particles that say nothing of what is wanted. */
const FILLER =
  /^(an?|and|are|as|at|by|do|for|from|how|i|in|is|it|me|my|of|on|or|that|the|this|to|was|what|with|\p{sc=Hiragana}|[的了])$/iu;

let segmenter: Intl.Segmenter | undefined;

/** `getURL` gives itself, `get` and `URL`. Only text with no spaces goes to the segmenter, which is slow. */
function wordsOf(text: string): string[] {
  return (text.normalize('NFKC').match(RUN) ?? []).flatMap((run) => {
    if (!UNSPACED.test(run)) return [...new Set([run, ...run.split(HUMP)])];
    segmenter ??= new Intl.Segmenter(undefined, { granularity: 'word' });
    return Array.from(segmenter.segment(run), ({ segment }) => segment);
  });
}

function queryWordsOf(query: string): string[] {
  const words = [...new Set(wordsOf(query.slice(0, MAX_QUERY_CHARS)))];
  const telling = words.filter((word) => !FILLER.test(word));
  return (telling.length > 0 ? telling : words).slice(0, MAX_QUERY_WORDS);
}

const stemOf = (word: string): string =>
  stemmer(
    word
      .normalize('NFD')
      .replace(/[\u0300-\u036f]/g, '')
      .normalize(),
  );

/** The segmenter may cut a query and a text in different places, so pairs of characters are matched too. */
function pairsOf(text: string): string[] {
  const characters = UNSPACED.test(text) ? [...text.normalize('NFKC')] : [];
  return characters.flatMap((first, i) => {
    const second = characters[i + 1] ?? '';
    return UNSPACED.test(first) && UNSPACED.test(second) ? `${first}+${second}` : [];
  });
}

/** So that "PR" finds `merge_pull_request`. */
function initialsOf(name: string): string {
  const words = name.split(/[\W_]+/).flatMap((word) => word.split(HUMP));
  const letters = words.map((word) => word.charAt(0)).join('');
  return words.flatMap((_, i) => [letters.slice(i, i + 2), letters.slice(i, i + 3)]).join(' ');
}

export interface Searchable {
  name: string;
  description: string;
  /** The names and descriptions of its parameters. */
  parameters: string;
}

/** The indexes of the tools that match, best first. Those that match far worse than the best are left out. */
export function rankTools(query: string, tools: readonly Searchable[]): number[] {
  const index = new MiniSearch({
    fields: ['name', 'description', 'parameters', 'initials'],
    tokenize: (text) => [...wordsOf(text).map(stemOf), ...pairsOf(text)],
  });
  index.addAll(tools.map((tool, id) => ({ ...tool, id, initials: initialsOf(tool.name) })));
  const words = queryWordsOf(query);
  const terms = [...new Set([...words.map(stemOf), ...pairsOf(query.slice(0, MAX_QUERY_CHARS))])];
  const capitals = words.flatMap((word) => /^[A-Z]{2,3}(?=s?$)/.exec(word) ?? []);
  const queries = [
    { queries: terms, fields: ['name', 'description', 'parameters'] },
    { queries: capitals, fields: ['initials'], prefix: false },
  ];
  const found = index.search(
    { queries: queries.filter((each) => each.queries.length > 0) },
    { tokenize: (term) => [term], boost: { name: 3, parameters: 0.5 }, prefix: (term) => term.length > 3 },
  );
  return best(found, 0.2).map(({ id }) => id);
}

export interface Match {
  /** Which of the texts. */
  index: number;
  /** Where in it the most telling word is. */
  at: number;
}

/** What a word in a text counts for, by how it matches: with its capitals, in any case, by its stem, or in part. */
const WEIGHTS: Record<string, number> = { '=': 0.5, '-': 1, '~': 1, '*': 0.5 };

/** Each is a term of its own, so that one `ERROR` stands out in a log where every line says `errors=0`. */
function spellingsOf(word: string): string[] {
  const lower = word.toLowerCase();
  return [...(word === lower ? [] : [`=${word}`]), `-${lower}`, `~${stemOf(word)}`];
}

const escaped = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');

/** What every form of a word begins with. A stem may not be that: the stem of "retry" is "retri". */
function rootOf(word: string): string {
  const [lower, stem] = [word.toLowerCase(), stemmer(word)];
  const root = lower.startsWith(stem) ? stem.replace(/(?<=...)i$/, '') : stem.slice(0, -1);
  return root.length >= 3 && lower.startsWith(root) ? root : lower;
}

/**
 * The texts that match, best first, and in their own order where they tie. There may be tens of megabytes, each searched
 * once. So one pass finds the words that could match, and only those are indexed.
 */
export function* rankTexts(query: string, texts: readonly string[]): Generator<Match> {
  const words = queryWordsOf(query);
  const phrase = new RegExp(escaped(query.slice(0, MAX_QUERY_CHARS).trim()), 'i');
  const roots = [...new Set(words.map(rootOf))].sort((a, b) => b.length - a.length);
  // It captures a root, and then looks back for the whole of an ASCII word that holds it.
  const finder = new RegExp(`(${roots.map(escaped).join('|') || '(?!)'})[a-z\\d]{0,30}(?<=([a-z\\d]{0,60}))`, 'gi');
  const wanted = new Set(words.flatMap((word) => [...spellingsOf(word), `-${stemOf(word)}`, `*${rootOf(word)}`]));
  const known = new Map<string, string[]>();

  function termsAt({ 0: tail, 1: root = '', 2: ascii = '' }: RegExpMatchArray): string[] {
    const word = ascii.length >= tail.length ? ascii : tail;
    const key = `${root} ${word}`;
    const terms =
      known.get(key) ??
      [...wordsOf(word).flatMap(spellingsOf), `*${root.toLowerCase()}`].filter((term) => wanted.has(term));
    known.set(key, terms);
    return terms;
  }

  // The whole query is one more term, which counts for as much as all its words.
  const isPhrase = query.trim() !== words[0];
  const index = new MiniSearch({ fields: ['terms'], tokenize: (terms) => terms.split(' '), processTerm: String });
  const counts = new Map<string, number>();
  for (const [id, text] of texts.entries()) {
    const terms = new Set(isPhrase && phrase.test(text) ? ['"'] : []);
    for (const hit of text.matchAll(finder)) for (const term of termsAt(hit)) terms.add(term);
    for (const term of terms) counts.set(term, (counts.get(term) ?? 0) + 1);
    // A text with no term is added too, since a term is worth more the more texts lack it.
    index.add({ id, terms: terms.size > 0 ? [...terms].join(' ') : undefined });
  }
  const weightOf = (term: string): number => WEIGHTS[term.charAt(0)] ?? 2 * Math.max(1, words.length);
  const found = index.search([...wanted, '"'].join(' '), { boostTerm: weightOf, bm25: { k: 1.2, b: 0, d: 0.5 } });
  for (const { id, terms } of best(found, 0.5)) {
    const text = texts[id] as string;
    const [rarest = ''] = terms.toSorted((a, b) => (counts.get(a) ?? 0) - (counts.get(b) ?? 0));
    const hit = terms.includes('"')
      ? phrase.exec(text)
      : [...text.matchAll(finder)].find((each) => termsAt(each).includes(rarest));
    yield { index: id, at: hit?.index ?? 0 };
  }
}

/** MiniSearch multiplies a score by the number of terms that matched, which lets common words outweigh a rare one. */
function best<Found extends { id: number; score: number; queryTerms: string[] }>(
  found: Found[],
  share: number,
): Found[] {
  for (const each of found) each.score /= each.queryTerms.length || 1;
  found.sort((a, b) => b.score - a.score || a.id - b.id);
  return found.filter(({ score }) => score >= (found[0]?.score ?? 0) * share);
}
