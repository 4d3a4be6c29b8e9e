// The report: one HTML file that needs no network, and whose policy forbids it one.
import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { toneOf } from '../view/format.js';
import type { Story } from '../view/turns.js';
import { callsSection } from './calls.js';
import { givenSection } from './given.js';
import { heading, titleOf, totals } from './heading.js';
import { Html, html, type Part } from './html.js';
import { moneySection } from './money.js';
import { commandsHtml, outcomeSection } from './outcome.js';
import { transcriptSection } from './transcript.js';

/** The build makes these from browser/ and styles/. */
export const asset = (name: string): Promise<string> => readFile(new URL(`assets/${name}`, import.meta.url), 'utf8');

export const documentOf = (title: string, head: Part, body: Part): string =>
  html`<!doctype html>
<html lang="en"><head><meta charset="utf-8">${head}
<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
<title>${title} · stopwise</title></head><body>${body}</body></html>
`.markup;

/** A file that carries the report's styles, and may load nothing. Only `script` can run in it. */
export async function standalonePage(title: string, body: Part, script = ''): Promise<string> {
  const hash = createHash('sha256').update(script).digest('base64');
  const policy = `default-src 'none'; script-src 'sha256-${hash}'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'`;
  const head = html`<meta http-equiv="Content-Security-Policy" content="${policy}">
<link rel="expect" href="#end" blocking="render"><style>${new Html(await asset('page.css'))}</style>`;
  return documentOf(title, head, html`${body}<script id="end">${new Html(script)}</script>`);
}

export const pageTitle = (story: Story): string => `${story.run.status} · ${titleOf(story, 60)}`;

export const sectionLinks = ({ thread: { turns, setups } }: Story): Html =>
  html`<nav aria-label="Sections"><a href="#outcome">Outcome</a>${turns.length > 0 && html`<a href="#money">Cost</a><a href="#calls">Calls</a>`}${setups.length > 0 && html`<a href="#given">Prompt</a>`}<a href="#transcript">Transcript</a></nav>`;

export const SEARCH = html`<div class="search" role="search"><input id="search" type="search" placeholder="Search" aria-label="Search the prompt and the transcript" aria-keyshortcuts="/" enterkeyhint="search" autocomplete="off"><span id="found" role="status"></span><button id="previous" aria-label="Previous match" disabled>↑</button><button id="next" aria-label="Next match" disabled>↓</button></div>`;

/** All that the report says below its heading. `next` is what it offers the reader to do. */
export const panelsOf = (story: Story, next: Part): Html => html`${outcomeSection(story, next)}
${totals(story)}
${story.thread.turns.length > 0 && [moneySection(story), callsSection(story)]}
${story.thread.setups.length > 0 && givenSection(story)}
${transcriptSection(story)}`;

/** `flags` are those that a command needs to find the run. */
export async function reportOf(story: Story, flags: string[]): Promise<string> {
  const toolbar = html`<div class="toolbar"><div><a class="brand ${toneOf(story.run.status)}" href="#top">stopwise</a>${sectionLinks(story)}${SEARCH}</div></div>`;
  const body = html`${toolbar}<main>${heading(story)}${panelsOf(story, commandsHtml(story, flags))}</main>`;
  return standalonePage(pageTitle(story), body, await asset('page.js'));
}
