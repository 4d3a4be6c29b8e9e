// One HTML file that needs no network, and whose policy forbids it one.
import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { toneOf } from '../view/format.js';
import type { Story } from '../view/turns.js';
import { callsSection } from './calls.js';
import { givenSection } from './given.js';
import { heading, titleOf, totals } from './heading.js';
import { Html, html } from './html.js';
import { moneySection } from './money.js';
import { outcomeSection } from './outcome.js';
import { transcriptSection } from './transcript.js';

/** The build makes these from browser/ and styles/. */
const asset = (name: string): Promise<string> => readFile(new URL(`assets/${name}`, import.meta.url), 'utf8');

/** `flags` are those that a command needs to find the run. */
export async function reportOf(story: Story, flags: string[]): Promise<string> {
  const [script, style] = await Promise.all([asset('page.js'), asset('page.css')]);
  const hash = createHash('sha256').update(script).digest('base64');
  const policy = `default-src 'none'; script-src 'sha256-${hash}'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'`;
  const { status } = story.run;
  const hasTurns = story.thread.turns.length > 0;
  const hasSetup = story.thread.setups.length > 0;
  return html`<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
<link rel="expect" href="#end" blocking="render">
<title>${status} · ${titleOf(story, 60)} · stopwise</title>
<style>${new Html(style)}</style></head><body>
<div class="toolbar"><div><a class="brand ${toneOf(status)}" href="#top">stopwise</a>
<nav aria-label="Sections"><a href="#outcome">Outcome</a>${hasTurns && html`<a href="#money">Cost</a><a href="#calls">Calls</a>`}${hasSetup && html`<a href="#given">Prompt</a>`}<a href="#transcript">Transcript</a></nav>
<div class="search" role="search"><input id="search" type="search" placeholder="Search" aria-label="Search the prompt and the transcript" aria-keyshortcuts="/" enterkeyhint="search" autocomplete="off"><span id="found" role="status"></span><button id="previous" aria-label="Previous match" disabled>↑</button><button id="next" aria-label="Next match" disabled>↓</button></div></div></div>
<main>${heading(story)}
${outcomeSection(story, flags)}
${totals(story)}
${hasTurns && [moneySection(story), callsSection(story)]}
${hasSetup && givenSection(story)}
${transcriptSection(story)}
</main><script id="end">${new Html(script)}</script></body></html>
`.markup;
}
