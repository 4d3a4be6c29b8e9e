// Which run is this, and its totals.
import { figure } from '../util/text.js';
import { brief } from '../view/escape.js';
import { count, dateOf, dollars, duration, type Field, inputOf, tokens } from '../view/format.js';
import type { Story } from '../view/turns.js';
import { notesOf, sum, threadsOf } from '../view/turns.js';
import { fieldsOf } from '../view/wording.js';
import { fateCounts } from './calls.js';
import { type Html, html } from './html.js';

export const titleOf = ({ run }: Story, length: number): string => brief(run.task, length) || 'A task with no text';

export const fieldList = (kind: string, fields: readonly Field[]): Html =>
  html`<dl class="${kind}">${fields.map(([name, value]) => html`<div><dt>${brief(name, 100)}</dt><dd>${brief(value, 300)}</dd></div>`)}</dl>`;

export function heading(story: Story): Html {
  const { id, agent, createdAt, status, metadata, handoffs } = story.run;
  const models = new Set(threadsOf(story).flatMap(({ turns }) => turns.map(({ request }) => request.model)));
  const sameDay = dateOf(createdAt).slice(0, 10) === dateOf(story.until).slice(0, 10);
  const facts: Field[] = [
    ['Run', id],
    ['Agent', agent ?? ''],
    ['Started', dateOf(createdAt)],
    [status === 'completed' ? 'Ended' : 'Last active', dateOf(story.until).slice(sameDay ? 11 : 0)],
    [models.size === 1 ? 'Model' : 'Models', [...models].join(', ')],
    ['Handed off by', handoffs?.join(' → ') ?? ''],
  ];
  const [known, fields] = [facts.filter(([, value]) => value), fieldsOf(metadata)];
  return html`<header class="top" id="top"><h1 dir="auto">${titleOf(story, 160)}</h1>
${fieldList('facts', known)}${fields.length > 0 && fieldList('metadata', fields)}</header>`;
}

export const stat = (name: string, value: string, notes: readonly (string | false)[]): Html =>
  html`<div><dt>${name}</dt><dd><b>${value}</b>${notes.map((note) => note && html`<span>${note}</span> `)}</dd></div>`;

function turnsStat(story: Story): Html {
  const threads = threadsOf(story);
  const retries = sum(threads.map((thread) => notesOf(thread, 'retry').length));
  const delegated = sum(threads.slice(1).map(({ turns }) => turns.filter(({ reply }) => reply).length));
  return stat('Turns', figure(story.usage.turns), [
    story.tasks.length > 1 && `in ${count(story.tasks.length, 'task')}`,
    delegated > 0 && `${figure(delegated)} by sub-agents`,
    retries === 1 ? '1 retry' : `${retries === 0 ? 'no' : figure(retries)} retries`,
  ]);
}

function callsStat(story: Story): Html {
  const calls = [...story.calls.values()];
  const served = calls.filter(({ server }) => server).length;
  const troubles = fateCounts(calls).filter(({ fate }) => fate !== 'succeeded');
  return stat('Tool calls', figure(calls.length), [
    ...troubles.map(({ text }) => text),
    calls.length > 0 && troubles.length === 0 && 'none failed',
    served > 0 && `${figure(served)} by the API`,
  ]);
}

export function totals(story: Story): Html {
  const { run, usage, stops, until } = story;
  const { usd, outputTokens, cacheReadTokens } = usage;
  const [input, turns] = [inputOf(usage), usage.turns || 1];
  const stopped = sum(stops.map(({ from, to }) => Math.max(0, to - from)));
  const stats = [
    usd === undefined
      ? stat('Cost', 'Unknown', ['a model has no known price'])
      : stat('Cost', dollars(usd), [`${dollars(usd / turns)} a turn`]),
    turnsStat(story),
    callsStat(story),
    stat('Tokens in', tokens(input), [`${Math.floor((cacheReadTokens / (input || 1)) * 100)}% from the cache`]),
    stat('Tokens out', tokens(outputTokens), [`${tokens(outputTokens / turns)} a turn`]),
    stat('Time', duration(until - run.createdAt - stopped), [
      stopped > 0 ? `and ${duration(stopped)} stopped` : 'from start to end',
    ]),
  ];
  return html`<dl class="stats">${stats}</dl>`;
}
