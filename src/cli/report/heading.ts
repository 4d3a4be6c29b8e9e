// Which run is this, and its totals.
import { figure } from '../../util/text.js';
import { count, dateOf, dollars, duration, inputOf, tokens } from '../format.js';
import { notesOf, type Story, sum, threadsOf } from '../story/story.js';
import { fieldsOf } from '../story/wording.js';
import { brief } from '../terminal.js';
import { fateCounts } from './calls.js';
import { type Html, html } from './html.js';

export const titleOf = ({ run }: Story, length: number): string => brief(run.task, length) || 'A task with no text';

export function heading(story: Story): Html {
  const { id, createdAt, updatedAt, status, metadata, handoffs } = story.run;
  const models = new Set(threadsOf(story).flatMap(({ turns }) => turns.map(({ request }) => request.model)));
  const sameDay = dateOf(createdAt).slice(0, 10) === dateOf(updatedAt).slice(0, 10);
  const facts: [string, string][] = [
    ['Run', id],
    ['Started', dateOf(createdAt)],
    [status === 'completed' ? 'Ended' : 'Last active', dateOf(updatedAt).slice(sameDay ? 11 : 0)],
    [models.size === 1 ? 'Model' : 'Models', [...models].join(', ')],
    ['Handed off by', handoffs?.join(' → ') ?? ''],
  ];
  const list = (kind: string, fields: [string, string][]): Html =>
    html`<dl class="${kind}">${fields.map(([name, value]) => html`<div><dt>${brief(name, 100)}</dt><dd>${brief(value, 300)}</dd></div>`)}</dl>`;
  const fields = fieldsOf(metadata);
  return html`<header class="top"><h1 dir="auto">${titleOf(story, 160)}</h1>${list(
    'facts',
    facts.filter(([, value]) => value),
  )}${fields.length > 0 && list('metadata', fields)}</header>`;
}

/** The time between a stop, or a crash, and the resume or the task that followed it. */
function timeStopped({ run: { events } }: Story): number {
  const gaps = events.map((event, i) => {
    const reopens = event.type === 'resume' || (event.type === 'input' && event.from === 'task');
    return reopens && !event.parentCallId ? Math.max(0, event.at - (events[i - 1]?.at ?? event.at)) : 0;
  });
  return sum(gaps);
}

export function totals(story: Story): Html {
  const { run, usage, calls, tasks } = story;
  const threads = threadsOf(story);
  const some = (n: number, text: string): string[] => (n > 0 ? [text] : []);
  const retries = sum(threads.map((thread) => notesOf(thread, 'retry').length));
  const delegated = sum(threads.slice(1).map(({ turns }) => turns.filter(({ reply }) => reply).length));
  const about = [
    ...some(tasks - 1, count(tasks, 'task')),
    ...some(delegated, `${figure(delegated)} by sub-agents`),
    ...some(retries, retries === 1 ? '1 retry' : `${figure(retries)} retries`),
  ];
  const [input, stopped, turns] = [inputOf(usage), timeStopped(story), usage.turns || 1];
  const served = [...calls.values()].filter(({ server }) => server).length;
  const troubles = fateCounts([...calls.values()]).filter(({ fate }) => fate !== 'succeeded');
  const rows = [
    usage.usd === undefined
      ? ['Cost', 'Unknown', 'a model has no known price']
      : ['Cost', dollars(usage.usd), `${dollars(usage.usd / turns)} a turn`],
    ['Turns', figure(usage.turns), about.join(', ') || 'no retries'],
    [
      'Tool calls',
      figure(calls.size),
      [...troubles.map(({ text }) => text), ...some(served, `${figure(served)} by the API`)].join(', ') ||
        'none failed',
    ],
    ['Tokens in', tokens(input), `${Math.floor((usage.cacheReadTokens / (input || 1)) * 100)}% from the cache`],
    ['Tokens out', tokens(usage.outputTokens), `${tokens(usage.outputTokens / turns)} a turn`],
    [
      'Time',
      duration(run.updatedAt - run.createdAt - stopped),
      stopped > 0 ? `and ${duration(stopped)} stopped` : 'from start to end',
    ],
  ];
  return html`<dl class="stats">${rows.map(([name, value, note]) => html`<div><dt>${name}</dt><dd><b>${value}</b>${note}</dd></div>`)}</dl>`;
}
