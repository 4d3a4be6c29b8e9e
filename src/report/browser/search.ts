// Finds text in the prompts and the transcript, and steps through the matches.
import { all, one, reveal, unpackTranscript } from './dom.js';

/** A common word in a long run has hundreds of thousands of matches, which nobody steps through. */
const MOST_MATCHES = 10_000;
/** How many matches on each side of the current one are highlighted. */
const HIGHLIGHTED = 300;
const TYPING_PAUSE_MS = 150;

interface Match {
  node: Text;
  start: number;
  end: number;
}

/** Leaves out the page's own labels, and the gists, which repeat what is below them. */
function searchedTexts(): Text[] {
  unpackTranscript();
  const skipped = '.gist, .figures, .more, .about > :not(.id), time, h3, h4, .turn > summary > b';
  return all('.searched').flatMap((region) => {
    const walker = document.createTreeWalker(region, NodeFilter.SHOW_TEXT | NodeFilter.SHOW_ELEMENT, (node) => {
      if (!(node instanceof Element)) return NodeFilter.FILTER_ACCEPT;
      return node.matches(skipped) ? NodeFilter.FILTER_REJECT : NodeFilter.FILTER_SKIP;
    });
    const texts: Text[] = [];
    while (walker.nextNode()) texts.push(walker.currentNode as Text);
    return texts;
  });
}

function matchesIn(texts: readonly Text[], pattern: RegExp): Match[] {
  const matches: Match[] = [];
  for (const node of texts) {
    for (const { index, 0: found } of node.data.matchAll(pattern)) {
      if (matches.push({ node, start: index, end: index + found.length }) === MOST_MATCHES) return matches;
    }
  }
  return matches;
}

function rangeOf({ node, start, end }: Match): Range {
  const range = new Range();
  range.setStart(node, start);
  range.setEnd(node, end);
  return range;
}

class Search {
  #texts: Text[] | undefined;
  #query = '';
  #matches: Match[] = [];
  #current = 0;
  /** What was opened only to show the current match. */
  #opened: HTMLDetailsElement[] = [];

  /** Says whether the query was a new one. */
  find(query: string): boolean {
    if (query === this.#query) return false;
    this.#query = query;
    this.#texts ??= searchedTexts();
    // An input or a result that is JSON shows each quote and backslash with another backslash before it.
    const forms = [JSON.stringify(query).slice(1, -1), query];
    const pattern = new RegExp(forms.map((form) => form.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')).join('|'), 'giu');
    const texts = query ? this.#texts.filter(({ data }) => data.search(pattern) >= 0) : [];
    const last = this.#matches[this.#current];
    this.#matches = matchesIn(texts, pattern);

    const items = new Set(texts.map(({ parentElement }) => parentElement?.closest('#items > *')));
    for (const item of all('#items > *')) item.hidden = items.size > 0 && !items.has(item);
    for (const button of all<HTMLButtonElement>('.search button')) button.disabled = this.#matches.length === 0;
    // A reader who ends a search has found what they wanted, so it stays open and in view.
    if (!query) this.#opened = [];
    this.#show(0);
    if (!query && last) scrollToMatch(last);
    return true;
  }

  /** The page has changed, so the next query must look at it afresh. */
  forget(): void {
    this.#texts = undefined;
  }

  /** Ends the search, and leaves the keyboard at the match. */
  end(): void {
    const holder = this.#matches[this.#current]?.node.parentElement;
    this.find('');
    if (!holder) return;
    if (holder.tabIndex < 0) holder.tabIndex = -1;
    holder.focus({ preventScroll: true });
  }

  step(by: 1 | -1): void {
    const { length } = this.#matches;
    if (length > 0) this.#show((this.#current + by + length) % length);
  }

  #show(index: number): void {
    const [matches, match] = [this.#matches, this.#matches[index]];
    this.#current = index;
    const total = `${matches.length.toLocaleString('en')}${matches.length === MOST_MATCHES ? '+' : ''}`;
    one('#found').textContent = this.#query && `${match ? index + 1 : 0} of ${total}`;

    for (const details of this.#opened) details.open = false;
    this.#opened = match?.node.parentElement ? reveal(match.node.parentElement) : [];
    const near = matches.slice(Math.max(0, index - HIGHLIGHTED), index + HIGHLIGHTED);
    CSS.highlights.set('found', new Highlight(...near.map(rangeOf)));
    CSS.highlights.set('current', new Highlight(...(match ? [rangeOf(match)] : [])));
    if (match) scrollToMatch(match);
  }
}

/** A result can be many screens long, so it is the match that is brought into view, and not its element. */
function scrollToMatch(match: Match): void {
  scrollBy(0, rangeOf(match).getBoundingClientRect().top - innerHeight / 3);
}

export function watchSearch(): Search {
  const [search, input] = [new Search(), one<HTMLInputElement>('#search')];
  const find = (): boolean => search.find(input.value.trim());
  let typing: ReturnType<typeof setTimeout> | undefined;
  input.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(find, TYPING_PAUSE_MS);
  };
  input.onkeydown = ({ key, shiftKey, isComposing }) => {
    if (key === 'Enter' && !isComposing) find() || search.step(shiftKey ? -1 : 1);
  };
  one('.search').onkeydown = ({ key }) => {
    if (key !== 'Escape') return;
    input.value = '';
    search.end();
  };
  one('#previous').onclick = () => search.step(-1);
  one('#next').onclick = () => search.step(1);
  document.addEventListener('keydown', (event) => {
    if (event.key !== '/' || (event.target as Element).matches('input, textarea')) return;
    event.preventDefault();
    input.select();
  });
  return search;
}
