// `runs`: lists stored runs, or deletes them.
import { readRun, type StoredRun } from '../index.js';
import { codeOf } from '../stores/failures.js';
import { describe } from '../util/text.js';
import { brief, toJson } from '../view/escape.js';
import { count, dollars, duration, toneOf } from '../view/format.js';
import { EXIT, UsageError } from './exit.js';
import { idsOf, notFound, type Runs, withRuns } from './store.js';
import { err, out } from './terminal.js';

export interface RunsFlags {
  store?: string;
  status?: string[];
  search?: string;
  olderThan?: number;
  newerThan?: number;
  limit?: number;
  json?: boolean;
  delete?: boolean;
}

/** A run without its transcript. A damaged one has little more than its id. */
type Row = Partial<Omit<StoredRun, 'id' | 'status' | 'messages' | 'events' | 'text'>> & {
  id: string;
  status: StoredRun['status'] | 'damaged';
};

const READERS = 8;

export function runs(named: string[], flags: RunsFlags): Promise<number> {
  const filtered = [flags.status, flags.search, flags.olderThan, flags.newerThan].some(Boolean);
  if (flags.delete && !filtered && named.length === 0) {
    throw new UsageError('--delete needs ids or a filter, such as: stopwise runs --older-than 30d --delete');
  }
  return withRuns(flags.store, async (where) => {
    const ids = await idsOf(where);
    const missing = named.find((id) => !ids.includes(id));
    if (missing !== undefined) throw notFound(where, missing, ids);
    const now = Date.now();
    const rows = (await readRows(where, named.length > 0 ? [...new Set(named)] : ids))
      .filter((row) => matches(row, flags, now))
      .sort((a, b) => (b.updatedAt ?? 0) - (a.updatedAt ?? 0))
      .slice(0, flags.limit);
    if (flags.delete) return remove(where, rows, named.length > 0 || flags.status !== undefined, flags.json);
    if (flags.json) out.write(rows.map((row) => `${toJson(row)}\n`).join(''));
    else if (rows.length > 0) printTable(rows, now);
    else err.line(ids.length > 0 ? 'No run matches.' : `There are no runs in ${brief(where.label)}.`);
    return EXIT.completed;
  });
}

async function readRows({ store }: Runs, ids: string[]): Promise<Row[]> {
  const rows: Row[] = [];
  const queue = ids.values();
  const reader = async (): Promise<void> => {
    for (const id of queue) {
      try {
        const { messages: _messages, events: _events, text: _text, ...row } = await readRun(store, id);
        rows.push(row);
      } catch (error) {
        const { code, message } = error as NonNullable<Row['error']>;
        // One bad run must not hide the others, and one may be deleted while they are read.
        if (code === 'journal_damaged' || code === 'journal_too_new')
          rows.push({ id, status: 'damaged', error: { code, message } });
        else if (code !== 'run_not_found') throw error;
      }
    }
  };
  await Promise.all(Array.from({ length: READERS }, reader));
  return rows;
}

function matches(row: Row, { status, search, olderThan, newerThan }: RunsFlags, now: number): boolean {
  const age = now - (row.updatedAt ?? Number.NaN);
  const fold = (text: string): string => text.normalize().toLowerCase();
  return (
    (!status || status.includes(row.status)) &&
    (!search || fold(`${row.id}\n${row.task ?? ''}`).includes(fold(search))) &&
    (!olderThan || age > olderThan) &&
    (!newerThan || age <= newerThan)
  );
}

function printTable(rows: Row[], now: number): void {
  const cells = rows.map(({ id, status, usage, updatedAt, task, error }) => [
    brief(id),
    status,
    String(usage?.turns ?? '-'),
    usage?.usd === undefined ? '-' : dollars(usage.usd),
    updatedAt === undefined ? '-' : (duration(Math.ceil((now - updatedAt) / 1000) * 1000).split(' ')[0] as string),
    task ?? error?.message ?? '',
  ]);
  const table = [['ID', 'STATUS', 'TURNS', 'COST', 'AGE', 'TASK'], ...cells];
  const widths = [0, 1, 2, 3, 4].map((i) => table.reduce((most, row) => Math.max(most, row[i]?.length ?? 0), 0));
  const room = Math.max(20, (process.stdout.columns || 160) - widths.reduce((sum, width) => sum + width + 2, 0));
  for (const [r, row] of table.entries()) {
    const [id, status = '', ...figures] = widths.map((width, i) => row[i]?.[i < 2 ? 'padEnd' : 'padStart'](width));
    const line = [id, r > 0 ? out.paint(toneOf(status.trim()), status) : status, ...figures, brief(row[5] ?? '', room)];
    out.line(r > 0 ? line.join('  ') : out.paint('dim', line.join('  ')));
  }
}

/** A run that waits may be the only record of an effect, so it goes only when it is asked for by id or status. */
async function remove({ store }: Runs, rows: Row[], explicit: boolean, json?: boolean): Promise<number> {
  let deleted = 0;
  let code: number = EXIT.completed;
  for (const { id, status } of rows) {
    if (!explicit && ['waiting', 'interrupted', 'running'].includes(status)) {
      err.line(
        `Kept ${brief(id)}, which is ${status}.${status === 'running' ? '' : ' To delete it, give its id or --status.'}`,
      );
      continue;
    }
    try {
      await store.delete(id);
      deleted++;
      out.line(json ? toJson({ id, status }) : brief(id));
    } catch (error) {
      if (code !== EXIT.failed) code = codeOf(error) === 'run_busy' ? EXIT.usage : EXIT.failed;
      err.line(`Kept ${brief(id)}. ${brief(describe(error))}`);
    }
  }
  err.line(`Deleted ${count(deleted, 'run')}.`);
  return code;
}
