// Markup is made only by this template, which escapes whatever is not already markup.
import { plain } from '../terminal.js';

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
