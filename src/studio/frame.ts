// What every screen has around it.
import { type Html, html, type Part } from '../report/html.js';
import { documentOf } from '../report/page.js';
import type { Store } from '../stores/store.js';
import type { Desk } from './desk.js';
import type { Readings } from './readings.js';

/** What a screen is made from. */
export interface Site {
  store: Store;
  label: string;
  token: string;
  readings: Readings;
  desk: Desk;
  /** An address in the studio. Parameters that are empty are left out. */
  href(path: string, query?: Record<string, string | undefined>): string;
}

export const siteOf = (parts: Omit<Site, 'href'>): Site => ({
  ...parts,
  href(path, query = {}) {
    const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []));
    return `${path}?${new URLSearchParams([...given, ['token', parts.token]])}`;
  },
});

export interface Screen {
  title: string;
  /** The tab that it is under. */
  tab?: string;
  /** What takes the place of the store's name in the toolbar. */
  tools?: Part;
  /**
   * While the page is open, each child with an id is kept up to date. One that is `held` gains and loses no item until
   * the reader asks. browser/live.ts has the rules.
   */
  main: Part;
  /** It is dear to make, so the page asks for it less often. */
  isSlow?: boolean;
}

const TABS = { '/': 'Inbox', '/runs': 'Runs', '/spend': 'Spend' };

export function frame({ href, label }: Site, { title, tab, tools, main, isSlow }: Screen): string {
  const head = html`<link rel="stylesheet" href="${href('/studio.css')}"><script defer src="${href('/studio.js')}"></script>`;
  const tabs = Object.entries(TABS).map(
    ([path, name]) => html`<a href="${href(path)}"${path === tab && html` aria-current="page"`}>${name}</a>`,
  );
  return documentOf(
    title,
    head,
    html`<div class="toolbar studio"><div><a class="brand blue" href="${href('/')}">stopwise</a><nav class="tabs" aria-label="Screens">${tabs}</nav>${tools ?? html`<span class="store">${label}</span>`}</div>
<div id="notices" aria-live="polite"><button id="more" hidden></button><p id="trouble" hidden></p></div></div>
<main${isSlow && html` data-slow`}>${main}</main>`,
  );
}

/** A screen's heading, and a line that sums it up. */
export const top = (title: string, line: Part): Html =>
  html`<header class="top" id="summary"><h1>${title}</h1><p class="line">${line}</p></header>`;

/** What stands in the place of a list that has nothing in it. */
export const empty = (title: string, next: Part): Html =>
  html`<div class="empty"><h2>${title}</h2><p>${next}</p></div>`;

export const problemScreen = ({ href }: Site, message: string): Screen => ({
  title: 'Cannot show this',
  main: html`<section class="card" id="problem">${empty('This cannot be shown', html`<span>${message}</span> This page will try again by itself, or you can <a href="${href('/runs')}">see all runs</a>.`)}</section>`,
});
