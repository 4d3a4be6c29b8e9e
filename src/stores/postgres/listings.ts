/** Finds runs by the listing in each run's row, which an append keeps up to date in the same statement. */
import type { Json } from '../../util/json.js';
import { digestOf } from '../digest.js';
import { fromLine, toLine } from '../line.js';
import { inParallel } from '../scan.js';
import { leavesOf, SEALED_MARK } from '../sealed.js';
import type { FoundRun, Listing, RunFilter } from '../store.js';
import type { Query } from './query.js';
import { behindSql, findSql, RELIST } from './sql.js';

/** Most callers want one screen of runs, and some want them all, so each page is twice the last. */
const PAGE = { first: 200, largest: 3200 };

type Rebuild = (id: string) => Promise<FoundRun | undefined>;

export interface Columns {
  status: Listing['status'];
  updated_at: number;
  usage: string;
  agent: string | null;
  waits: boolean;
  due_at: number | null;
  details: string | null;
  metadata: string | null;
}

export function columnsOf({ status, updatedAt, usage, metadata, ...details }: Listing): Columns {
  const { agent, waiting, inDoubt, unattended, expiresAt } = details;
  return {
    status,
    updated_at: updatedAt,
    usage: JSON.stringify(usage),
    agent: agent === undefined ? null : toLine(agent),
    waits: Boolean(waiting || inDoubt),
    due_at: unattended ? 0 : (expiresAt ?? null),
    details: JSON.stringify(details),
    metadata: JSON.stringify(metadata) ?? null,
  };
}

/** What the index on metadata holds. It is not `jsonb`, which refuses a NUL. */
export const tagsOf = (metadata: Json | undefined): string[] =>
  leavesOf(metadata).map((leaf) => digestOf(leaf).slice(0, 16));

interface Behind {
  run: string;
  id: string;
  length: number;
}

type Row = Behind & Columns & { held: boolean; stop: boolean | null };

export async function* findListed(query: Query, filter: RunFilter, rebuild: Rebuild): AsyncGenerator<FoundRun> {
  // Release 0.2 listed neither the calls that wait nor later metadata. Other filters need not wait for its runs to be read.
  const needsDetails = filter.waiting || filter.metadata !== undefined || filter.metadataAnyOf;
  await catchUp(query, needsDetails ? 'detailed_length' : 'listed_length', rebuild);
  const { sql, values } = searchFor(filter);
  let below: unknown[] | undefined = [filter.updatedBefore ?? 'Infinity', 0];
  for (let size = PAGE.first; below; size = Math.min(size * 2, PAGE.largest)) {
    const page: Row[] = await query(sql, [...below, size, ...values]);
    const undetailed = page.filter(({ details }) => details === null);
    const rebuilt = await relist(query, undetailed, rebuild);
    yield* page.map((row) => rebuilt.get(row.run) ?? foundOf(row));
    const last = page[size - 1];
    below = last && [last.updated_at, last.run];
  }
}

/** Rebuilds the listings that are behind their journals, which is what a worker of an earlier release leaves. */
async function catchUp(query: Query, column: Parameters<typeof behindSql>[0], rebuild: Rebuild): Promise<void> {
  for (let after: string | undefined = '0'; after !== undefined; ) {
    const page: Behind[] = await query(behindSql(column), [after, PAGE.first]);
    await relist(query, page, rebuild);
    after = page[PAGE.first - 1]?.run;
  }
}

/** Resolves to the listings that could be rebuilt, by row. */
async function relist(query: Query, behind: Behind[], rebuild: Rebuild): Promise<Map<string, FoundRun>> {
  const rebuilt = new Map<string, FoundRun>();
  // The journal is read after `length`. If it has grown in between, its listing still counts as behind.
  const relisted = await inParallel(behind, async ({ run, id, length }) => {
    const found = await rebuild(fromLine(id));
    if (!found) return [];
    rebuilt.set(run, found);
    const { id: _id, held: _held, stopRequested: _stop, ...listing } = found;
    const tags = found.metadata === undefined ? null : tagsOf(found.metadata);
    return { run, length, ...columnsOf(listing), tags };
  });
  const rows = relisted.flat();
  if (rows.length > 0) await query(RELIST, [JSON.stringify(rows)]);
  return rebuilt;
}

/** Only the conditions that apply are sent, so that the planner can choose the index that suits them. */
function searchFor(filter: RunFilter): { sql: string; values: unknown[] } {
  const { statuses, agents, metadata, metadataAnyOf, updatedAfter, waiting, dueBy } = filter;
  const values: unknown[] = [];
  const bound = (value: unknown): string => `$${values.push(value) + 3}`;
  const anyOf = (all: readonly string[]): string => (all.length === 1 ? bound(all[0]) : `ANY (${bound(all)})`);
  // A sealed run may have the metadata too, and its reader must hear that it could not tell.
  const forms = (metadataAnyOf ?? [metadata, SEALED_MARK]).map(tagsOf);
  const hasTags = forms.every(({ length }) => length > 0);
  const conditions = [
    statuses && `r.status = ${anyOf(statuses)}`,
    agents && `r.agent = ${anyOf(agents.map(toLine))}`,
    hasTags && `(${forms.map((tags) => `r.tags @> ${bound(tags)}`).join(' OR ')})`,
    updatedAfter !== undefined && `r.updated_at > ${bound(updatedAfter)}`,
    waiting && 'r.waits',
    dueBy !== undefined && `r.due_at <= ${bound(dueBy)}`,
  ].filter((condition) => typeof condition === 'string');
  return { sql: findSql(conditions, hasTags), values };
}

function foundOf({ id, status, updated_at, usage, metadata, details, held, stop }: Row): FoundRun {
  const found: FoundRun = { id: fromLine(id), status, updatedAt: Number(updated_at), usage: JSON.parse(usage), held };
  if (metadata !== null) found.metadata = JSON.parse(metadata);
  if (stop) found.stopRequested = true;
  return Object.assign(found, JSON.parse(details ?? '{}'));
}
