// What failed, and whose?
import type { ListedRun } from '../../journal/list.js';
import { badge, type Html, html } from '../../report/html.js';
import { brief } from '../../view/escape.js';
import { dollars, toneOf } from '../../view/format.js';
import { ownFieldsOf, troubleOf } from '../../view/wording.js';
import { empty, type Screen, type Site, top } from '../frame.js';
import { age } from './card.js';
import { type Filter, filterForm, filterIn, isFiltered, runsIn } from './filter.js';

const PAGE = 50;

export async function runsScreen(site: Site, query: URLSearchParams): Promise<Screen> {
  const filter = filterIn(query);
  // A page starts after a run, and not at a number, since new runs would shift the numbers.
  const [after, time] = [query.get('after'), Number(query.get('at')) || undefined];
  const runs: ListedRun[] = [];
  let isPast = time === undefined;
  for await (const run of runsIn(site, filter, time && time + 1)) {
    if ((isPast || run.updatedAt !== time) && runs.push(run) > PAGE) break;
    isPast ||= run.id === after;
  }
  const last = runs.length > PAGE ? runs[PAGE - 1] : undefined;
  const rows = await Promise.all(runs.slice(0, PAGE).map((run) => row(site, filter, run)));
  const nothing =
    isFiltered(filter) || time
      ? empty('No run matches', html`Widen the filter, or <a href="${site.href('/runs')}">see all runs</a>.`)
      : empty(
          `There are no runs in ${site.label}`,
          html`Give your agent this store and run a task, or start the studio on another with <code>--store</code>. To look around first, use <code>--demo</code>.`,
        );
  const older = last && site.href('/runs', { ...filter, after: last.id, at: String(last.updatedAt) });
  return {
    title: 'Runs',
    tab: '/runs',
    main: html`${top('Runs', 'The latest first. A cost covers all of a run’s tasks.')}${filterForm(site, '/runs', filter)}
<div class="card held runs" id="runs" data-noun="run"${last && html` data-full`}>${rows.length > 0 ? rows : nothing}</div>
<footer id="rest" class="hint">${older && html`<a href="${older}">See older runs</a>`}</footer>`,
  };
}

async function row({ href, readings }: Site, filter: Filter, run: ListedRun): Promise<Html> {
  const { id, status, agent, metadata, total, updatedAt } = run;
  const gist = await readings.gist(run);
  const trouble = brief(troubleOf(gist), 300);
  const narrowed = (text: string, by: Partial<Filter>): Html =>
    html`<a href="${href('/runs', { ...filter, ...by })}" tabindex="-1">${brief(text, 60)}</a>`;
  const fields = ownFieldsOf(metadata).slice(0, 4);
  const whose = fields.map(([name, value]) =>
    // An object cannot be typed into the filter.
    /^[[{]/.test(value) || value === ''
      ? html`<span>${brief(`${name}=${value}`, 60)}</span>`
      : narrowed(`${name}=${value}`, { metadata: `${name}=${value}` }),
  );
  return html`<div class="run" id="run-${Buffer.from(id).toString('base64url')}" data-item="live">
<span class="status">${badge({ text: status, tone: status === 'running' ? 'blue' : toneOf(status) })}</span>
<a class="task" dir="auto" href="${href('/run', { id })}">${brief(gist.task ?? '', 200) || brief(id, 200)}</a>
<span class="why ${gist.error ? 'red' : 'grey'}"><code>${brief(id, 40)}</code>${trouble && html`<span>${trouble}</span>`}</span>
<span class="whose">${whose}</span><span class="agent-name">${agent !== undefined && narrowed(agent, { agent })}</span>
<b class="cost">${total.usd === undefined ? 'no price' : dollars(total.usd)}</b><span class="when">${age(updatedAt)}</span></div>`;
}
