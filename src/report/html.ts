// Markup is made only by this template, which escapes whatever is not already markup.

import { plain } from '../view/escape.js';
import type { Label } from '../view/wording.js';

export class Html {
  constructor(readonly markup: string) {}
}

export type Part = Html | string | number | false | undefined | readonly Part[];

const ENTITIES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;' };

function render(part: Part): string {
  if (part instanceof Html) return part.markup;
  if (Array.isArray(part)) return part.map(render).join('');
  if (part === false || part === undefined) return '';
  return plain(String(part)).replace(/[&<>"]/g, (character) => ENTITIES[character] as string);
}

/** Attributes must be in double quotes. */
export function html(strings: TemplateStringsArray, ...parts: Part[]): Html {
  return new Html(strings.reduce((markup, string, i) => markup + render(parts[i - 1]) + string));
}

export const percent = (share: number): string => `${Number((share * 100).toFixed(4))}%`;

export const legend = (...keys: [kind: string, label: string][]): Html =>
  html`<ul class="legend">${keys.map(([kind, label]) => html`<li><i class="key ${kind}"></i>${label}</li>`)}</ul>`;

/**
 * Markup that stays in a comment until the page has opened, which spares the browser building it first. It keeps room
 * for `rows` rows of the transcript. No text can end the comment, because every `>` in text is escaped.
 */
export const packed = (markup: Part, rows: number): Html =>
  html`<div class="packed" style="--rows:${rows}"><!-- ${markup} --></div>`;

/** One of the page's panels. Its title is the question that it answers. */
export const section = (id: string, title: string, body: Part, aside?: Part): Html =>
  html`<section class="card" id="${id}" aria-labelledby="${id}-title"><header><h2 id="${id}-title">${title}</h2>${aside}</header>${body}</section>`;

export const badge = ({ text, tone }: Label): Html => html`<span class="badge ${tone}">${text}</span>`;

export const fold = (title: Part, body: Part): Html =>
  html`<details class="aside"><summary>${title}</summary>${body}</details>`;

/** The rows of a list past its first few stay folded. */
export function shortList(rows: readonly Html[], shown = 5): Html {
  const list = (some: readonly Html[]): Html => html`<ul class="rows">${some.map((row) => html`<li>${row}</li>`)}</ul>`;
  if (rows.length <= shown + 1) return list(rows);
  return html`${list(rows.slice(0, shown))}${fold(`${rows.length - shown} more`, list(rows.slice(shown)))}`;
}
