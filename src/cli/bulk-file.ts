// The tasks of `stopwise bulk`. A file is read twice, to check it and then to run it, so it can be of any length.
import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { createInterface } from 'node:readline';
import { pipeline, Readable } from 'node:stream';
import { CsvError, parse } from 'csv-parse';
import type { Item } from '../bulk/run-all.js';
import { isObject } from '../util/json.js';
import { isBlank } from '../util/text.js';
import { brief } from '../view/escape.js';
import { count } from '../view/format.js';
import { cannot, UsageError } from './exit.js';
import { nameOf, readText } from './input.js';

export interface TaskFile {
  total: number;
  firstId: string;
  items(): AsyncIterable<Item>;
}

/** A task as the file gives it, or what is wrong with its line. */
type Row = { line: number } & ({ fields: Record<string, unknown> } | { problem: string });
type Text = () => AsyncIterable<string>;

const FIELDS = ['id', 'input', 'metadata', 'deps'];
const MOST_NAMED = 10;
/** A spreadsheet may have a title above its header. */
const HEADER_WITHIN_LINES = 20;
const EXAMPLE = '{"id": "a-1", "input": "Book this invoice."}';

/** Throws a `UsageError` that names the bad lines, if there are any. */
export async function openTaskFile(path: string): Promise<TaskFile> {
  const name = nameOf(path);
  const text = await textOf(path);
  const rows = await rowsOf(path, text);
  const lineOfId = new Map<string, number>();
  const problems: string[] = [];
  for await (const row of rows()) {
    const item = itemOf(row);
    const earlier = typeof item === 'string' ? undefined : lineOfId.get(item.id);
    if (typeof item === 'string') problems.push(`${name}:${row.line}: ${item}`);
    else if (earlier) problems.push(`${name}:${row.line}: The id "${brief(item.id, 60)}" is also on line ${earlier}.`);
    else lineOfId.set(item.id, row.line);
  }
  const [first, ...others] = problems;
  if (first) {
    const unnamed = others.length > MOST_NAMED ? [`… and ${count(others.length - MOST_NAMED, 'more line')}.`] : [];
    throw new UsageError(first, [
      ...others.slice(0, MOST_NAMED).map((each) => brief(each)),
      ...unnamed,
      'Nothing was sent.',
    ]);
  }
  const [firstId] = lineOfId.keys();
  if (firstId === undefined) throw new UsageError(`${name} has no tasks. Give one a line, as in ${EXAMPLE}`);
  return {
    total: lineOfId.size,
    firstId,
    async *items() {
      for await (const row of rows()) {
        const item = itemOf(row);
        if (typeof item === 'string') throw new UsageError(`${name}:${row.line} changed while the job ran: ${item}`);
        yield item;
      }
    },
  };
}

async function textOf(path: string): Promise<Text> {
  if (path === '-' || !(await stat(path).catch(cannot(`read ${path}`))).isFile()) {
    // A pipe can be read only once.
    const whole = await readText(path);
    return () => Readable.from([whole]);
  }
  return async function* () {
    const decoder = new TextDecoder('utf-8', { fatal: true });
    try {
      for await (const bytes of createReadStream(path)) yield decoder.decode(bytes, { stream: true });
      yield decoder.decode();
    } catch (error) {
      if (error instanceof TypeError) throw new UsageError(`${path} is not UTF-8 text. Save it as UTF-8.`);
      cannot(`read ${path}`)(error as NodeJS.ErrnoException);
    }
  };
}

async function rowsOf(path: string, text: Text): Promise<() => AsyncIterable<Row>> {
  let start = '';
  for await (start of text()) break;
  const isCsv = /\.[ct]sv$/i.test(path) || !(/\.(jsonl?|ndjson)$/i.test(path) || /^\s*([{[]|$)/.test(start));
  if (!isCsv) return () => jsonRows(text);
  const lines = start.split(/\r\n?|\n/, HEADER_WITHIN_LINES);
  for (const [index, line] of lines.entries()) {
    const delimiter = [',', ';', '\t', '|'].find((each) => isHeader(line.replaceAll('"', '').split(each)));
    if (delimiter) return () => csvRows(text, delimiter, index);
  }
  throw new UsageError(`${nameOf(path)}:1: There is no header with the columns id and input. Add one, or rename them.`);
}

const columnOf = (cell: string): string => (/^\s*(id|input)\s*$/i.test(cell) ? cell.toLowerCase() : cell).trim();
const isHeader = (cells: string[]): boolean => ['id', 'input'].every((name) => cells.map(columnOf).includes(name));

async function* jsonRows(text: Text): AsyncIterable<Row> {
  let line = 0;
  for await (const json of createInterface({ input: Readable.from(text()), crlfDelay: Infinity })) {
    line++;
    if (isBlank(json)) continue;
    let fields: unknown;
    try {
      // Files that were joined end to end have a byte order mark at each seam, which `trim` takes for a space.
      fields = JSON.parse(json.trim());
    } catch {
      // The parser's message quotes the line, which may hold a secret.
    }
    if (isObject(fields)) yield { line, fields };
    else yield { line, problem: `This is not a whole JSON object. Give one task a line, as in ${EXAMPLE}` };
  }
}

/** Columns other than `id` and `input` are the task's metadata. */
async function* csvRows(text: Text, delimiter: string, skipped: number): AsyncIterable<Row> {
  const record_delimiter = ['\r\n', '\n', '\r'];
  const parser = parse({ delimiter, record_delimiter, from_line: skipped + 1, relax_column_count: true, trim: true });
  // An error in either stream comes out of the parser.
  pipeline(Readable.from(text()), parser, () => {});
  let header: string[] | undefined;
  let line = skipped + 1;
  try {
    for await (const record of parser as AsyncIterable<string[]>) {
      const cells = record.map((cell) => cell.replace(/\r\n?/g, '\n'));
      if (header) yield* rowOf(line, header, cells);
      else {
        header = cells.map(columnOf);
        const twice = header.find((column, i) => column && header?.indexOf(column) !== i);
        if (twice) yield { line, problem: `Two columns are named "${brief(twice, 40)}". Rename one.` };
      }
      line += cells.join('').split('\n').length;
    }
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    const isOpen = error.code === 'CSV_QUOTE_NOT_CLOSED';
    const what = isOpen ? 'A quoted cell never ends' : 'A cell has a stray quote';
    yield {
      line: isOpen ? line : Number(error.lines),
      problem: `${what}. Quote the whole cell, and double each quote in it.`,
    };
  }
}

function rowOf(line: number, header: string[], cells: string[]): Row[] {
  if (cells.every(isBlank) || cells.every((cell, i) => columnOf(cell) === header[i])) return [];
  if (cells.some((cell, i) => !header[i] && i > 0 && !isBlank(cell)))
    return [{ line, problem: 'This row has a cell under no column. Quote any cell that holds the separator.' }];
  const { id, input, ...rest } = Object.fromEntries(header.flatMap((name, i) => (name ? [[name, cells[i]]] : [])));
  return [{ line, fields: { id: id?.trim(), input, metadata: Object.keys(rest).length > 0 ? rest : undefined } }];
}

/** The task, or what is wrong with it. */
function itemOf(row: Row): Item | string {
  if ('problem' in row) return row.problem;
  const { id, input } = row.fields;
  if (typeof id === 'number' && !Number.isSafeInteger(id)) return 'This id cannot be read exactly. Put it in quotes.';
  if (typeof id !== 'number' && (typeof id !== 'string' || isBlank(id))) return 'This task has no id. Give it one.';
  const isBlocks =
    Array.isArray(input) && input.length > 0 && input.every((block) => isObject(block) && 'type' in block);
  if (!isBlocks && (typeof input !== 'string' || isBlank(input)))
    return 'This task has no input. Give it text, or a list of content blocks.';
  const unknown = Object.keys(row.fields).find((field) => !FIELDS.includes(field));
  if (unknown) return `A task has no field "${brief(unknown, 40)}". Move it into input or metadata.`;
  return { ...row.fields, id: String(id) } as Item;
}
