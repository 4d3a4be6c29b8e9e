// Keeps the page up to date, by asking the server for it again and changing what differs.
//
// Nothing that a person might click may move. So a list that is `held` keeps its items where they are: one that has gone
// is marked in its place, and new ones wait behind a count until the reader asks for them.
import { Idiomorph } from 'idiomorph';
import { all, one, packedBatches, unpackBatch, unpackTranscript } from '../../report/browser/dom.js';
import { watchContent } from '../../report/browser/page.js';
import type { Answer } from '../desk.js';

const POLL_MS = 500;
/** A slow screen is asked for at most this share of the time. */
const SLOW_SHARE = 0.2;
/** The second click of a double click can come this long after the first. */
const STEADY_MS = 500;

const GONE: Answer = {
  tone: 'yellow',
  text: 'This no longer waits as shown. It was decided elsewhere, or it changed.',
};

let latest: Document = document;
let version = '';
let movedAt = -Infinity;
let wake = (): void => {};

export function refresh(): void {
  version = '';
  wake();
}

/** False just after the list was laid out again, when a click may have been meant for what was there before. */
export const isSteady = (): boolean => performance.now() - movedAt > STEADY_MS;

export async function watchServer(): Promise<void> {
  one('#more').onclick = showLatest;
  addEventListener('visibilitychange', refresh);
  for (let tookMs = 0; ; ) {
    await new Promise<void>((resolve) => {
      wake = resolve;
      setTimeout(resolve, Math.max(POLL_MS, 'slow' in one('main').dataset ? tookMs / SLOW_SHARE : 0));
    });
    if (document.hidden) continue;
    const started = performance.now();
    const trouble = await poll().catch(
      () => 'The studio has stopped. Start it again, and open the address that it prints.',
    );
    tookMs = performance.now() - started;
    const line = one('#trouble');
    if (line.textContent !== trouble) Object.assign(line, { textContent: trouble, hidden: !trouble });
  }
}

/** Resolves to what is wrong, or to ''. */
async function poll(): Promise<string> {
  const response = await fetch(location.pathname + location.search, { headers: { 'If-None-Match': version } });
  if (response.status === 304) return '';
  const page = new DOMParser().parseFromString(await response.text(), 'text/html');
  const showsProblem = document.querySelector('#problem') !== null;
  if (!response.ok) return showsProblem ? '' : ((page.querySelector('#problem span') ?? page.body).textContent ?? '');
  if (showsProblem) location.reload();
  else update(page);
  version = response.headers.get('ETag') ?? '';
  return '';
}

function update(page: Document): void {
  latest = page;
  document.title = page.title;
  unpackTranscript();
  packedBatches(page).forEach(unpackBatch);
  const held = document.querySelector<HTMLElement>('.held');
  // What is above the list may change its height, so that waits until the pointer has left.
  const isPointedAt = held?.matches(':hover') ?? false;
  const main = one('main');
  const above = held ? [...main.children].slice(0, [...main.children].indexOf(held)) : [];
  const heights = isPointedAt ? above.map((each) => each.getBoundingClientRect().height) : [];
  morph(main, one('main', page).cloneNode(true));
  for (const [i, each] of (above as HTMLElement[]).entries()) each.style.height = i in heights ? `${heights[i]}px` : '';
  if (held) holdBack(held, one('.held', page));
  watchContent();
}

/** What the reader has done to the page outlasts an update. */
const READERS_OWN = /^(open|hidden|tabindex|aria-pressed|data-zoom)$/;

function morph(shown: Element, fresh: Node): void {
  Idiomorph.morph(shown, fresh, {
    ignoreActiveValue: true,
    callbacks: {
      beforeNodeMorphed: (node, other) => !node.isEqualNode(other) && !node.matches?.('.held, .filter'),
      beforeAttributeUpdated: (name, element) =>
        !READERS_OWN.test(name) &&
        !(name === 'value' && element.matches('[name="figure"]')) &&
        !(name === 'style' && element.matches('.track')) &&
        !(name === 'class' && element.matches(':has(> .more)')),
    },
  });
}

function holdBack(list: HTMLElement, fresh: HTMLElement): void {
  const waiting = new Map(all('[data-item]', fresh).map((item) => [item.id, item]));
  for (const item of all('[data-item]', list)) {
    const now = waiting.get(item.id);
    // A card that the reader has decided may wait again, unchanged. It then counts as new.
    if (!item.matches('.settled:not(.sending, .retry)')) waiting.delete(item.id);
    if (item.dataset.item !== 'live') {
      if (now) one('.age', item).textContent = one('.age', now).textContent;
      else if (!item.matches('.settled')) settle(item, GONE);
    } else if (now) morph(item, now.cloneNode(true));
    // A row that is missing from a full list may only have been pushed off its end.
    else if (!('full' in fresh.dataset)) item.classList.add('gone');
  }
  const { size } = waiting;
  const textContent = size > 0 ? `Show ${size} new ${list.dataset.noun}${size === 1 ? '' : 's'}` : '';
  if (one('#more').textContent !== textContent) Object.assign(one('#more'), { textContent, hidden: size === 0 });
}

function showLatest(): void {
  const [list, fresh] = [one('.held'), one('.held', latest).cloneNode(true) as HTMLElement];
  const known = new Set(all('[data-item]:not(.settled)', list).map(({ id }) => id));
  const first = all('[data-item]', fresh).find(({ id }) => !known.has(id));
  // A card that stays keeps what has been typed into it, and one that is being decided stays until it is answered.
  for (const card of all('[data-item=""]:is(:not(.settled), .sending, .retry)', list)) {
    const twin = all('[data-item]', fresh).find(({ id }) => id === card.id);
    if (twin) twin.replaceWith(card);
    else fresh.prepend(card);
  }
  list.replaceWith(fresh);
  Object.assign(one('#more'), { textContent: '', hidden: true });
  movedAt = performance.now();
  if (first) Object.assign(first, { tabIndex: -1 }).focus();
}

/** Lays an answer over a card's buttons, so that the card keeps its size. */
export function settle(card: HTMLElement, { tone, text, canRetry, isPending }: Answer & { isPending?: boolean }): void {
  const box = one('.answered', card);
  const cover = (covered: boolean): void => {
    card.classList.toggle('settled', covered);
    for (const control of all('footer > :not(.answered)', card)) control.inert = covered;
  };
  const hadFocus = card.contains(document.activeElement);
  card.classList.toggle('sending', isPending === true);
  card.classList.toggle('retry', canRetry === true);
  cover(true);
  box.className = `answered ${tone}`;
  box.replaceChildren(Object.assign(document.createElement('span'), { textContent: text }));
  if (hadFocus) box.focus({ preventScroll: true });
  if (!canRetry) return;
  const back = box.appendChild(Object.assign(document.createElement('button'), { textContent: 'Back' }));
  back.onclick = () => {
    cover(false);
    box.replaceChildren();
    (card.querySelector<HTMLElement>('.editing textarea') ?? one('footer :is(button, [name="text"])', card)).focus();
  };
}
