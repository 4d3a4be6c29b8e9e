// One HTML file that needs no network, and whose policy forbids it one.
import { createHash } from 'node:crypto';
import type { StoredRun } from '../../index.js';
import { figure } from '../../util/text.js';
import { count, dateOf, dollars, duration, inputOf, needOf, reasonOf, tokens, toneOf } from '../format.js';
import { type Story, storyOf } from '../story.js';
import { brief } from '../terminal.js';
import { behaviour } from './behaviour.js';
import { contextChart, costChart } from './charts.js';
import { Html, html, type Part } from './html.js';
import { STYLE } from './style.js';
import { timeline } from './timeline.js';
import { inputHtml, LONG_TURNS, threadHtml } from './turns.js';

const SCRIPT = `(${behaviour})();`;
const HASH = createHash('sha256').update(SCRIPT).digest('base64');
const POLICY = `default-src 'none'; script-src 'sha256-${HASH}'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'`;

export function reportOf(run: StoredRun): string {
  const story = storyOf(run);
  const models = new Set(story.turns.map(({ request }) => request.model));
  const drawn = story.turns.length > 0;
  return html`<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
<link rel="expect" href="#end" blocking="render">
<title>${run.status} · ${brief(run.task, 60)} · stopwise</title>
<style>${new Html(STYLE)}</style></head><body><main>
<header class="top"><p class="origin"><b>stopwise</b><span>run <code>${brief(run.id, 200)}</code></span><span>${[...models].join(', ')}</span><span>${dateOf(run.createdAt)}</span></p>
<h1 dir="auto">${brief(run.task, 160) || 'A task with no text'}</h1></header>
${outcome(run)}
<dl class="stats">${stats(run, story)}</dl>
${drawn && html`<div class="pair">${contextChart(story)}${costChart(story)}</div>${timeline(run, story)}`}
<section class="card" id="transcript"><header><h2>Transcript</h2><span id="found" role="status"></span>
<input id="search" type="search" placeholder="Search" aria-label="Search the transcript" aria-keyshortcuts="/">
<div class="buttons"><button id="expand">Expand all</button><button id="collapse">Collapse all</button></div></header>
<div id="items"${story.turns.length > LONG_TURNS && html` class="long"`}>${threadHtml(story.thread)}</div></section>
</main><script id="end">${new Html(SCRIPT)}</script></body></html>
`.markup;
}

function outcome(run: StoredRun): Html {
  const { status, pending, text, stopReason } = run;
  const cause = run.error?.code ?? run.limit ?? (['completed', 'truncated', 'refused'].includes(status) && stopReason);
  const answered = text !== '' && (status === 'completed' || status === 'truncated');
  return html`<section class="card outcome ${toneOf(status)}" id="outcome"><p class="verdict"><strong>${status}</strong><span>${reasonOf(run)}</span>${cause ? html`<code>${cause}</code>` : ''}</p>
${answered && html`<p class="said answer" dir="auto" tabindex="0">${text.trim()}</p>`}
${pending.map((call) => html`<h4>${call.name} ${needOf(call)} <span>${call.callId}</span></h4>${inputHtml(call.input)}`)}</section>`;
}

function stats({ events, createdAt, updatedAt }: StoredRun, { usage, calls, tasks, turns }: Story): Part {
  const tally = (type: string): number => events.filter((event) => event.type === type).length;
  const some = (n: number, text: string): string[] => (n > 0 ? [text] : []);
  const [input, retries] = [inputOf(usage), tally('retry')];
  const errors = [...calls.values()].filter(({ result }) => result?.isError).length;
  const delegated = events.filter((event) => event.type === 'turn_end' && event.parentCallId).length;
  const idle = events.reduce((ms, event, i) => {
    const reopens = event.type === 'resume' || (event.type === 'input' && event.from === 'task');
    return reopens && !event.parentCallId ? ms + Math.max(0, event.at - (events[i - 1]?.at ?? event.at)) : ms;
  }, 0);
  const about = [
    ...some(tasks - 1, count(tasks, 'task')),
    ...some(delegated, `${figure(delegated)} by sub-agents`),
    ...some(retries, retries === 1 ? '1 retry' : `${figure(retries)} retries`),
  ];
  const each =
    usage.usd === undefined ? 'for this model' : `${dollars(usage.usd / (usage.turns || turns.length || 1))} a turn`;
  const rows = [
    ['Cost', usage.usd === undefined ? 'Unknown' : dollars(usage.usd), each],
    ['Turns', figure(usage.turns), about.join(', ') || 'no retries'],
    ['Tool calls', figure(calls.size), errors > 0 ? count(errors, 'error') : 'no errors'],
    ['Tokens in', tokens(input), `${Math.floor((usage.cacheReadTokens / (input || 1)) * 100)}% from the cache`],
    ['Tokens out', tokens(usage.outputTokens), `${tokens(usage.outputTokens / (usage.turns || 1))} a turn`],
    ['Time', duration(updatedAt - createdAt - idle), idle > 0 ? `and ${duration(idle)} stopped` : 'from start to end'],
  ];
  return rows.map(([name, value, note]) => html`<div><dt>${name}</dt><dd><b>${value}</b>${note}</dd></div>`);
}
