/** Reads a run's entries: all of them, those after its checkpoint, or those after a cursor. */
import { StopwiseError } from '../../errors.js';
import { digestOf } from '../digest.js';
import { quote } from '../failures.js';
import { fromLine, toLine } from '../line.js';
import type { ReadOptions, ReadResult } from '../store.js';
import type { Query } from './query.js';
import { READ_CHECKPOINT, READ_PAGE, readSql } from './sql.js';

/** A place in a journal. A run that is deleted and begun again has another row. */
interface Mark {
  run: string;
  length: number;
}

/** `lastLine` is the last entry as it is stored, which a checkpoint of the run is tied to. */
export interface Found {
  result: ReadResult;
  lastLine: string | undefined;
}

export async function read(
  query: Query,
  id: string,
  options: ReadOptions = {},
  asOwner = false,
): Promise<Found | undefined> {
  if (options.after !== undefined) {
    const found = await (options.after
      ? readAfter(query, id, JSON.parse(options.after), asOwner)
      : readAfter(query, id, undefined, asOwner, options.last));
    return found && { ...found, result: { ...found.result, cursor: JSON.stringify(found.end) } };
  }
  const saved = options.fromCheckpoint ? await readCheckpoint(query, id) : undefined;
  const rest = saved && (await readAfter(query, id, saved, asOwner));
  if (!rest) return readAfter(query, id, undefined, asOwner);
  return { result: { ...rest.result, checkpoint: fromLine(saved.checkpoint) }, lastLine: rest.lastLine ?? saved.entry };
}

type EntryRow = Mark & { held: boolean; stop: boolean | null; entry: string | null };

async function readAfter(query: Query, id: string, after: Mark | undefined, asOwner: boolean, last = Infinity) {
  const seen = after?.length ?? 0;
  const rows = await query<EntryRow>(readSql(asOwner), [toLine(id), seen, last < 2 ** 31 ? last : null]);
  const [first] = rows;
  if (!first?.length || (after && (after.run !== first.run || seen > first.length))) return undefined;
  const { run, length, held, stop } = first;
  const skipped = Math.max(seen, length - last);
  const entries = rows.flatMap(({ entry }) => (entry === null ? [] : fromLine(entry)));
  if (skipped + entries.length !== length)
    throw damaged(id, `it has ${skipped + entries.length} of its ${length} entries`);
  const result: ReadResult = { entries, held, ...(stop && { stopRequested: true }) };
  return { result, lastLine: rows.at(-1)?.entry ?? undefined, end: { run, length } };
}

const PAGE_BYTES = 4_000_000;

export async function* stream(query: Query, id: string): AsyncGenerator<string> {
  for (let count = 0; ; ) {
    const page = await query<{ position: number; entry: string }>(READ_PAGE, [toLine(id), count, PAGE_BYTES]);
    if (page.length === 0) return;
    for (const { position, entry } of page) {
      if (position !== ++count) throw damaged(id, `entry ${count} is missing`);
      yield fromLine(entry);
    }
  }
}

function damaged(id: string, why: string): StopwiseError {
  const remedy = 'Restore its rows from a backup, or delete the run.';
  return new StopwiseError('journal_damaged', `Run ${quote(id)} is damaged: ${why}. ${remedy}`);
}

type CheckpointRow = Mark & { digest: string; checkpoint: string; entry: string };

async function readCheckpoint(query: Query, id: string): Promise<CheckpointRow | undefined> {
  // If this fails, say for a role that has not been granted the table, the whole journal is read instead.
  const [row] = await query<CheckpointRow>(READ_CHECKPOINT, [toLine(id)], 0).catch(() => []);
  return row && row.digest === checkpointDigest(row, row.entry, row.checkpoint) ? row : undefined;
}

/** Covers the checkpoint and the place that it describes, so that one that was altered or moved is ignored. */
export function checkpointDigest({ run, length }: Mark, lastLine: string, checkpoint: string): string {
  return digestOf(`${run} ${length} ${digestOf(lastLine)} ${checkpoint}`);
}
