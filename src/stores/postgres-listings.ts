/** Finds runs by the listing in each run's row, which an append keeps up to date in the same statement. */
import { isObject, type Json } from '../util/json.js';
import { digestOf } from './digest.js';
import { fromLine } from './line.js';
import type { Query } from './postgres-query.js';
import { BEHIND, findSql, RELIST } from './postgres-sql.js';
import { scan } from './scan.js';
import type { FoundRun, Listing, RunFilter } from './store.js';

const PAGE = 200;

export interface Columns {
  status: Listing['status'];
  updated_at: number;
  usage: string;
  metadata: string | null;
}

export function columnsOf({ status, updatedAt, usage, metadata }: Listing): Columns {
  return { status, updated_at: updatedAt, usage: JSON.stringify(usage), metadata: JSON.stringify(metadata) ?? null };
}

/**
 * What the index on metadata holds: a digest of each value with its path. It is not `jsonb`, which refuses a NUL.
 * An array is tagged by its path alone, and is compared once the run has been found.
 */
export function tagsOf(metadata: Json | undefined, path: string[] = []): string[] {
  if (metadata === undefined) return [];
  if (isObject(metadata)) return Object.entries(metadata).flatMap(([key, value]) => tagsOf(value, [...path, key]));
  return [digestOf(JSON.stringify([path, Array.isArray(metadata) ? [] : metadata])).slice(0, 16)];
}

/** Rebuilds the listings that are behind their journals, which is what a worker of an earlier release leaves. */
export async function catchUp(query: Query, rebuild: (id: string) => Promise<FoundRun | undefined>): Promise<void> {
  for (let after: string | undefined = '0'; after !== undefined; ) {
    const page: { run: string; id: string; length: number }[] = await query(BEHIND, [after, PAGE]);
    // The journal is read after `length`. If it has grown in between, its listing still counts as behind.
    const rebuilt = await scan(page, async ({ run, id, length }) => {
      const found = await rebuild(fromLine(id));
      return found && { ...found, run, length };
    });
    const rows = rebuilt.map((found) => ({
      run: found.run,
      length: found.length,
      ...columnsOf(found),
      tags: found.metadata === undefined ? null : tagsOf(found.metadata),
    }));
    if (rows.length > 0) await query(RELIST, [JSON.stringify(rows)]);
    after = page[PAGE - 1]?.run;
  }
}

type Row = Columns & { run: string; id: string; held: boolean; stop: boolean | null };

export async function* findListed(query: Query, filter: RunFilter): AsyncGenerator<FoundRun> {
  const { conditions, values } = conditionsOf(filter);
  for (let below: unknown[] | undefined = [filter.updatedBefore ?? 'Infinity', 0]; below; ) {
    const page: Row[] = await query(findSql(conditions), [...below, PAGE, ...values]);
    yield* page.map(foundOf);
    const last = page[PAGE - 1];
    below = last && [last.updated_at, last.run];
  }
}

/** Only the conditions that apply are sent, so that the planner can choose the index that suits them. */
function conditionsOf({ statuses, metadata }: RunFilter): { conditions: string[]; values: unknown[] } {
  const tags = tagsOf(metadata);
  const tests: [sql: string, value: unknown][] = [];
  if (statuses) tests.push(statuses.length === 1 ? ['r.status = ?', statuses[0]] : ['r.status = ANY (?)', statuses]);
  if (tags.length > 0) tests.push(['r.tags @> ?', tags]);
  return {
    conditions: tests.map(([sql], index) => sql.replace('?', () => `$${index + 4}`)),
    values: tests.map(([, value]) => value),
  };
}

function foundOf({ id, status, updated_at, usage, metadata, held, stop }: Row): FoundRun {
  return {
    id: fromLine(id),
    status,
    updatedAt: Number(updated_at),
    ...(metadata !== null && { metadata: JSON.parse(metadata) }),
    usage: JSON.parse(usage),
    held,
    ...(stop && { stopRequested: true }),
  };
}
