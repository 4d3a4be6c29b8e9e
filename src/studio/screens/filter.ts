// The filter that Runs and Spend share. It lives in the address, so a filtered page can be kept and reloaded.
import type { ListedRun } from '../../journal/list.js';
import { type Html, html, type Part } from '../../report/html.js';
import { fieldIn } from '../../view/format.js';
import { selectListed } from '../../view/select.js';
import type { Site } from '../frame.js';
import { Problem } from '../problem.js';

const STATUSES = 'waiting failed interrupted running limit aborted refused truncated completed'.split(' ');
const HOUR = 3_600_000;
const PERIODS = new Map([
  ['1h', { ms: HOUR, label: 'The last hour' }],
  ['1d', { ms: 24 * HOUR, label: 'The last day' }],
  ['7d', { ms: 7 * 24 * HOUR, label: 'The last 7 days' }],
  ['30d', { ms: 30 * 24 * HOUR, label: 'The last 30 days' }],
]);

export type Filter = Record<'status' | 'agent' | 'active' | 'metadata', string>;

export function filterIn(query: URLSearchParams): Filter {
  const field = (name: string): string => query.get(name)?.trim() ?? '';
  return { status: field('status'), agent: field('agent'), active: field('active'), metadata: field('metadata') };
}

export const isFiltered = (filter: Filter): boolean => Object.values(filter).some(Boolean);

/** Latest first. A filter that makes no sense is refused, since to ignore it would list the wrong runs. */
export function runsIn(
  { store }: Site,
  { status, agent, active, metadata }: Filter,
  updatedBefore?: number,
): AsyncIterable<ListedRun> {
  const [period, field] = [PERIODS.get(active), fieldIn(metadata)];
  if (status && !STATUSES.includes(status)) throw new Problem(400, `A status is one of ${STATUSES.join(', ')}.`);
  if (active && !period) throw new Problem(400, `A time is one of ${[...PERIODS.keys()].join(', ')}.`);
  if (metadata && !field) throw new Problem(400, 'Give the metadata as FIELD=VALUE, such as customer=cus_17.');
  const options = {
    status: (status || undefined) as ListedRun['status'] | undefined,
    agent: agent || undefined,
    updatedAfter: period && Date.now() - period.ms,
    updatedBefore,
  };
  return selectListed(store, options, field && [field]);
}

const select = (name: string, chosen: string, options: string[][]): Html =>
  html`<select name="${name}">${options.map(([value, label]) => html`<option value="${value}"${value === chosen && html` selected`}>${label}</option>`)}</select>`;

/** `more` is any fields of the screen's own. */
export function filterForm({ href, token }: Site, path: string, filter: Filter, more?: Part): Html {
  const { status, agent, active, metadata } = filter;
  return html`<form class="filter" action="${path}" aria-label="Filter">${more}
<label>Status${select('status', status, [['', 'Any'], ...STATUSES.map((each) => [each, each])])}</label>
<label>Active${select('active', active, [['', 'At any time'], ...[...PERIODS].map(([value, { label }]) => [value, label])])}</label>
<label>Agent<input name="agent" value="${agent}" placeholder="Any" autocapitalize="off"></label>
<label>Metadata<input name="metadata" value="${metadata}" placeholder="customer=cus_17" pattern="\\s*[^=\\s][^=]*=.*\\S.*" title="FIELD=VALUE" autocapitalize="off"></label>
<input type="hidden" name="token" value="${token}"><div class="buttons"><button class="primary">Show</button>${isFiltered(filter) && html`<a href="${href(path)}">Clear</a>`}</div></form>`;
}
