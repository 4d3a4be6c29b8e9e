// `runs`: lists stored runs, or deletes them.
import { type ListedRun, readRun, type StopwiseError, type StoredRun } from '../index.js';
import { deleteRun } from '../journal/delete.js';
import { foundRunOf, listedRunOf } from '../journal/list.js';
import { look } from '../journal/look.js';
import { codeOf, isUnreadable } from '../stores/failures.js';
import { omit } from '../util/json.js';
import { describe } from '../util/text.js';
import { brief, toJson } from '../view/escape.js';
import { ageOf, count, dollars, toneOf } from '../view/format.js';
import { readGist } from '../view/select.js';
import { ownFieldsOf, troubleOf } from '../view/wording.js';
import { EXIT, UsageError } from './exit.js';
import type { FilterFlags } from './flags.js';
import { listed, mentions } from './select.js';
import { idsOf, notFound, type Runs, withRuns } from './store.js';
import { err, out } from './terminal.js';

export interface RunsFlags extends FilterFlags {
  store?: string;
  json?: boolean;
  delete?: boolean;
}

/** A run's listing, and how its latest task stands. One that cannot be read has little more than its id. */
type Row = Partial<Omit<StoredRun & ListedRun, 'id' | 'status'>> & {
  id: string;
  status: StoredRun['status'] | 'damaged';
};

type Candidate = Partial<ListedRun> & { id: string };

const READERS = 16;
/** In columns. */
const WIDTHS = { metadata: 36, why: 60, task: 30, pipe: 240 };

export function runs(named: string[], flags: RunsFlags): Promise<number> {
  const { status, agentName, metadata, search, olderThan, newerThan } = flags;
  const filtered = [status, agentName, metadata, search, olderThan, newerThan].some(Boolean);
  if (flags.delete && !filtered && named.length === 0) {
    throw new UsageError('--delete needs ids or a filter, such as: stopwise runs --older-than 30d --delete');
  }
  return withRuns(flags.store, async (where) => {
    const rows = await readRows(where, new Set(named), flags);
    if (flags.delete) return remove(where, rows, named.length > 0 || Boolean(status ?? metadata), flags.json);
    if (flags.json) out.write(rows.map((row) => `${toJson(row)}\n`).join(''));
    else if (rows.length > 0) printTable(rows);
    else err.line(filtered ? 'No run matches.' : `There are no runs in ${brief(where.label)}.`);
    return EXIT.completed;
  });
}

async function readRows(where: Runs, named: Set<string>, flags: RunsFlags): Promise<Row[]> {
  const { status, search, limit = Infinity } = flags;
  const rows: Row[] = [];
  const batch: Candidate[] = [];
  const readBatch = async (): Promise<void> => {
    for (const row of await Promise.all(batch.splice(0).map((run) => rowOf(where, run, flags.json))))
      if (row && (!status || status.includes(row.status)) && mentions(search, row.id, row.task ?? '')) rows.push(row);
  };
  for await (const run of candidates(where, named, flags)) {
    if (batch.push(run) >= Math.min(READERS, limit - rows.length)) await readBatch();
    if (rows.length >= limit) break;
  }
  await readBatch();
  return rows;
}

/** The runs that are listed, then those that are too damaged for that, unless a filter needs what a listing has. */
async function* candidates(where: Runs, named: Set<string>, flags: RunsFlags): AsyncIterable<Candidate> {
  const found = await Promise.all([...named].map((id) => lookUp(where, id)));
  const needsListing = Boolean(flags.agentName || flags.metadata || flags.olderThan || flags.newerThan);
  if (named.size > 0 && !needsListing) return yield* found.sort((a, b) => (b.updatedAt ?? 0) - (a.updatedAt ?? 0));
  // A listing can outlive the damage to its journal, so any status may prove to be `damaged`.
  const status = flags.status?.includes('damaged') ? undefined : flags.status;
  const seen = new Set<string>();
  for await (const run of listed(where, { ...flags, status })) {
    seen.add(run.id);
    if (named.size === 0 || named.has(run.id)) yield run;
  }
  if (!status && !needsListing) for (const id of await idsOf(where)) if (!seen.has(id)) yield { id };
}

async function lookUp(where: Runs, id: string): Promise<Candidate> {
  try {
    const run = await look(where.store, id);
    if (run) return listedRunOf(foundRunOf(id, run));
  } catch (error) {
    if (isUnreadable(error)) return { id };
    throw error;
  }
  throw notFound(where, id, await idsOf(where));
}

async function rowOf({ store }: Runs, run: Candidate, json = false): Promise<Row | undefined> {
  try {
    if (json) return { ...run, ...omit(await readRun(store, run.id), 'messages', 'events', 'text') };
    const gist = await readGist(store, run);
    return gist && { ...run, ...gist };
  } catch (error) {
    // One bad run must not hide the others, and one may be deleted while they are read.
    if (codeOf(error) === 'run_not_found') return undefined;
    if (!isUnreadable(error)) throw error;
    const { code, message } = error as StopwiseError;
    // A run whose key is missing is healthy, and must not be deleted as damaged.
    const status = code === 'key_needed' ? run.status : 'damaged';
    if (!status) throw error;
    return { ...run, status, error: { code, message } };
  }
}

interface Column {
  title: string;
  cell(row: Row): string;
  figure?: boolean;
}

/** A column that would be empty is left out. */
function printTable(rows: Row[]): void {
  const time = Date.now();
  const columns: Column[] = [
    { title: 'ID', cell: ({ id }) => brief(id) },
    { title: 'STATUS', cell: ({ status }) => status },
    { title: 'TURNS', cell: ({ total }) => String(total?.turns ?? '-'), figure: true },
    { title: 'COST', cell: ({ total }) => (total?.usd === undefined ? '-' : dollars(total.usd)), figure: true },
    { title: 'AGE', cell: ({ updatedAt }) => (updatedAt ? ageOf(time - updatedAt) : '-'), figure: true },
    { title: 'AGENT', cell: ({ agent }) => brief(agent ?? '') },
    {
      title: 'METADATA',
      cell: ({ metadata }) =>
        brief(
          ownFieldsOf(metadata)
            .map((field) => field.join('='))
            .join(' '),
          WIDTHS.metadata,
        ),
    },
    { title: 'WHY', cell: (row) => brief(troubleOf(row), WIDTHS.why) },
  ];
  const shown = columns
    .map((column) => ({ ...column, cells: rows.map(column.cell) }))
    .filter(({ cells }) => cells.some(Boolean));
  const padded = shown.map(({ title, cells, figure }) => {
    const width = cells.reduce((most, cell) => Math.max(most, cell.length), title.length);
    return [title, ...cells].map((cell) => (figure ? cell.padStart(width) : cell.padEnd(width)));
  });
  const used = padded.reduce((sum, [title = '']) => sum + title.length + 2, 0);
  const room = Math.max(WIDTHS.task, (process.stdout.columns || WIDTHS.pipe) - used);
  const lines = ['TASK', ...rows.map(({ task }) => brief(task ?? '', room))].map((task, r) => {
    const [id, status = '', ...rest] = padded.map((cells) => cells[r]);
    const line = [id, r > 0 ? out.paint(toneOf(status.trim()), status) : status, ...rest, task].join('  ').trimEnd();
    return r > 0 ? line : out.paint('dim', line);
  });
  out.line(lines.join('\n'));
}

/** A run that waits may be the only record of an effect, so it goes only when it is asked for by id, status or metadata. */
async function remove({ store }: Runs, rows: Row[], explicit: boolean, json?: boolean): Promise<number> {
  let deleted = 0;
  let code: number = EXIT.completed;
  for (const { id, status, waiting } of rows) {
    const state = ['waiting', 'interrupted', 'running'].includes(status)
      ? `is ${status}`
      : waiting && 'has a call that waits';
    if (!explicit && state) {
      err.line(
        `Kept ${brief(id)}, which ${state}.${status === 'running' ? '' : ' To delete it, give its id or --status.'}`,
      );
      continue;
    }
    try {
      await deleteRun(store, id);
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
