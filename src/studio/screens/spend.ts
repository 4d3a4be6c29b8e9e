// What did it cost, by agent or by a field of the metadata, and how much was cache misses?
import { setTimeout } from 'node:timers/promises';
import type { ListedRun } from '../../journal/list.js';
import { stat } from '../../report/heading.js';
import { type Html, html, percent, section } from '../../report/html.js';
import { isObject } from '../../util/json.js';
import { figure } from '../../util/text.js';
import { brief } from '../../view/escape.js';
import { count, dollars, inputOf, tokens } from '../../view/format.js';
import { valueAt } from '../../view/select.js';
import { empty, type Screen, type Site, top } from '../frame.js';
import { type Filter, filterForm, filterIn, isFiltered, runsIn } from './filter.js';

const SHOWN = 50;
/** How long the page waits for cache misses to be counted, which is enough for a small store. */
const COUNTING_MS = 200;

const newTally = () => ({
  runs: 0,
  turns: 0,
  usd: 0,
  input: 0,
  cached: 0,
  output: 0,
  missed: 0,
  uncounted: 0,
  unpriced: 0,
});
type Tally = ReturnType<typeof newTally>;

function add(tally: Tally, { total }: ListedRun, missed: number | undefined): void {
  tally.runs++;
  tally.turns += total.turns;
  tally.input += inputOf(total);
  tally.cached += total.cacheReadTokens;
  tally.output += total.outputTokens;
  tally.usd += total.usd ?? 0;
  tally.missed += missed ?? 0;
  if (total.usd === undefined) tally.unpriced++;
  if (missed === undefined) tally.uncounted++;
}

const share = (part: number, whole: number): string => `${Math.round((part / (whole || 1)) * 100)}%`;
const missedIn = ({ missed, uncounted }: Tally): string => `${uncounted > 0 ? 'at least ' : ''}${dollars(missed)}`;

export async function spendScreen(site: Site, query: URLSearchParams): Promise<Screen> {
  const [filter, by] = [filterIn(query), query.get('by')?.trim() ?? ''];
  const runs: ListedRun[] = [];
  for await (const run of runsIn(site, filter)) runs.push(run);
  let misses = site.readings.misses(runs);
  if (await Promise.race([site.readings.counted.then(() => true), setTimeout(COUNTING_MS)]))
    misses = site.readings.misses(runs);

  const [all, groups, fields] = [newTally(), new Map<string | undefined, Tally>(), new Set<string>()];
  for (const [i, run] of runs.entries()) {
    const value = by ? valueAt(run.metadata, by) : run.agent;
    const name = value === undefined || typeof value === 'string' ? value : JSON.stringify(value);
    const group = groups.get(name) ?? newTally();
    groups.set(name, group);
    for (const tally of [all, group]) add(tally, run, misses[i]);
    if (fields.size < 8 && isObject(run.metadata)) for (const field of Object.keys(run.metadata)) fields.add(field);
  }
  fields.delete('stopwise');

  const choices = ['', ...new Set([...[...fields].sort().slice(0, 8), ...(by ? [by] : [])])].map(
    (field) =>
      html`<a href="${site.href('/spend', { ...filter, by: field })}"${field === by && html` aria-current="true"`}>${brief(field, 30) || 'agent'}</a>`,
  );
  const nothing = isFiltered(filter)
    ? empty('No run matches', html`Widen the filter, or <a href="${site.href('/spend')}">see all that was spent</a>.`)
    : empty('Nothing has been spent', 'Costs appear here once a run in this store has asked the model.');
  const body =
    runs.length === 0
      ? html`<section class="card" id="groups">${nothing}</section>`
      : [
          totals(all),
          section(
            'groups',
            'Where did the money go?',
            table(site, filter, by, groups),
            html`<nav class="switch" aria-label="Group by">${choices}</nav>`,
          ),
        ];
  return {
    title: 'Spend',
    tab: '/spend',
    isSlow: true,
    main: html`${top('Spend', 'All that these runs have cost, whenever it was spent.')}${filterForm(site, '/spend', filter, html`<input type="hidden" name="by" value="${by}">`)}${body}`,
  };
}

function totals(all: Tally): Html {
  const { runs, turns, usd, input, cached, output, missed, uncounted, unpriced } = all;
  return html`<dl class="stats" id="totals">${[
    stat('Cost', dollars(usd), [
      unpriced > 0 ? `without ${count(unpriced, 'run')} of unknown price` : `${dollars(usd / runs)} a run`,
    ]),
    stat('Cache misses', missedIn(all), [
      uncounted > 0 ? `${count(uncounted, 'run')} not read yet` : `${share(missed, usd)} of the cost`,
    ]),
    stat('Runs', figure(runs), []),
    stat('Turns', figure(turns), [`${Number((turns / runs).toFixed(1))} a run`]),
    stat('Tokens in', tokens(input), [`${share(cached, input)} from the cache`]),
    stat('Tokens out', tokens(output), [`${tokens(output / (turns || 1))} a turn`]),
  ]}</dl>`;
}

function table({ href }: Site, filter: Filter, by: string, groups: Map<string | undefined, Tally>): Html {
  const dearest = [...groups].sort(([, a], [, b]) => b.usd - a.usd);
  const most = dearest[0]?.[1].usd || 1;
  const rows = dearest.slice(0, SHOWN).map(([name, tally]) => {
    const { runs, usd, missed, input, cached, unpriced } = tally;
    const runsOf = href('/runs', { ...filter, ...(by ? { metadata: `${by}=${name}` } : { agent: name }) });
    const label = name
      ? html`<a href="${runsOf}">${brief(name, 80)}</a>`
      : html`<span class="soft">No ${brief(by, 30) || 'name'}</span>`;
    const bar = html`<span class="split" style="width:${percent(usd / most)}"><i class="miss" style="width:${percent(missed / (usd || 1))}"></i></span>`;
    return html`<tr><th scope="row">${label}</th><td class="fates">${bar}</td><td data-label="Cost"><b>${unpriced > 0 && 'at least '}${dollars(usd)}</b></td><td data-label="Cache misses">${missedIn(tally)}</td><td data-label="Runs">${figure(runs)}</td><td data-label="A run">${dollars(usd / runs)}</td><td data-label="Cached">${share(cached, input)}</td></tr>`;
  });
  const rest = dearest.slice(SHOWN);
  const others = rest.reduce((usd, [, tally]) => usd + tally.usd, 0);
  return html`<table><thead><tr><th>${brief(by, 30) || 'Agent'}</th><th class="fates"><span class="key miss"></span> Cache misses, within the cost</th><th>Cost</th><th>Cache misses</th><th>Runs</th><th>A run</th><th>Cached</th></tr></thead><tbody>${rows}</tbody></table>
${rest.length > 0 && html`<p class="hint">${count(rest.length, 'other')} cost ${dollars(others)} in all. Filter to find one.</p>`}`;
}
