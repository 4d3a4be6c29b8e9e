/** Reads a run's folder, which other processes may be changing. Nothing here writes. */
import { readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { codeOf } from '../failures.js';
import { readLines, readRange, unlessMissing } from './io.js';
import { isAlive } from './owner.js';
import { BANNER, type Body, damaged, parseBody, parseHeader, parseRecords } from './segment.js';

/** The newest segment, whose creator is the run's latest owner. A run with none has a closed segment 0. */
export interface Latest {
  readonly segment: number;
  readonly state: 'held' | 'closed' | 'abandoned';
  readonly token?: string;
  /** The names of the folder's files that are not segments. */
  readonly others: readonly string[];
}

/** A place in a journal: the end of an entry. The segment's token keeps it from matching any other journal. */
export interface Mark {
  readonly segment: number;
  readonly token: string;
  readonly bytes: number;
}

export interface Journal {
  readonly entries: string[];
  /** Where the journal ends, if it has any entry. */
  readonly end: Mark | undefined;
  /** Whether `entries` are those after the mark that was given. If that did not fit, they are all there are. */
  readonly partial: boolean;
}

/** A segment: all of it, or as many bytes as a later segment's seal says count. */
interface Extent {
  readonly segment: number;
  readonly bytes?: number;
}

export function segmentPath(folder: string, segment: number): string {
  return join(folder, `${segment}.log`);
}

const SEGMENT_FILE = /^[1-9]\d*\.log$/;

/** Newest first. */
export async function listSegments(folder: string): Promise<number[]> {
  const names = (await unlessMissing(readdir(folder))) ?? [];
  return names
    .filter((name) => SEGMENT_FILE.test(name))
    .map((name) => Number.parseInt(name, 10))
    .sort((a, b) => b - a);
}

type Newest = Pick<Latest, 'segment' | 'others'>;

async function listFolder(folder: string): Promise<Newest> {
  let segment = 0;
  const others: string[] = [];
  for (const name of (await unlessMissing(readdir(folder))) ?? []) {
    if (SEGMENT_FILE.test(name)) segment = Math.max(segment, Number.parseInt(name, 10));
    else others.push(name);
  }
  return { segment, others };
}

/** An old chat has thousands of segments, which is too many to list at each poll. This leaves `others` empty. */
async function countUp(folder: string, from: number): Promise<Newest> {
  let next = from;
  while (await unlessMissing(stat(segmentPath(folder, next)))) next++;
  return { segment: next > from ? next - 1 : 0, others: [] };
}

/** With `from`, a segment that is known to have had entries, it looks only at that one and those after it. */
export async function findLatest(folder: string, from?: number): Promise<Latest> {
  for (let missing = 0; ; missing++) {
    const { segment, others } = await (from ? countUp(folder, from) : listFolder(folder));
    if (segment === 0) return { segment, others, state: 'closed' };
    try {
      const owner = await inspect(segmentPath(folder, segment));
      if (owner) return { segment, others, ...owner };
    } catch (error) {
      // A segment may be withdrawn after it was listed. One that is missing every time is a broken symbolic link.
      if (codeOf(error) !== 'ENOENT' || missing > 100) throw error;
    }
  }
}

/** Undefined when the segment changed hands while it was being looked at. */
async function inspect(path: string): Promise<Pick<Latest, 'state' | 'token'> | undefined> {
  const header = parseHeader(await readLines(path, 2), path);
  const { token } = header;
  if (!header.held) return { state: 'closed', token };
  if (await isAlive(header, path)) return { state: 'held', token };
  // The owner may have closed normally since the header was read, which also makes it look dead. So read it again.
  const again = parseHeader(await readLines(path, 2), path);
  return again.held && again.token === token ? { state: 'abandoned', token } : undefined;
}

/** Follows the seals back from segment `newest`. Whatever they skip or cut off was written too late to count. */
export async function readJournal(folder: string, newest: number, after?: Mark, last = Infinity): Promise<Journal> {
  const parts: string[][] = [];
  let count = 0;
  let end: Mark | undefined;
  let next: Extent | null = { segment: newest };
  while (next && next.segment > 0 && count < last) {
    const segment: number = next.segment;
    const rest = segment === after?.segment ? await readAfter(folder, next, after) : undefined;
    if (rest) return { entries: [rest.entries, ...parts.reverse()].flat(), end: end ?? rest.end, partial: true };
    const body = await readBody(folder, next);
    if (body?.entries.length) {
      parts.push(body.entries);
      count += body.entries.length;
      end ??= { segment, token: body.token, bytes: body.bytes };
    }
    // An owner that stopped before it wrote its seal added nothing.
    next = body?.seal === undefined ? { segment: segment - 1 } : body.seal;
  }
  return { entries: parts.reverse().flat(), end, partial: false };
}

/** The part of a segment that follows a mark. Undefined if the mark does not fit, or the part is not whole. */
async function readAfter(folder: string, { segment, bytes }: Extent, after: Mark) {
  const path = segmentPath(folder, segment);
  const top = await unlessMissing(readLines(path, 2));
  if (!top || parseHeader(top, path).token !== after.token) return undefined;
  const rest = await readRange(path, after.bytes, bytes);
  if (!rest) return undefined;
  const { texts, end } = parseRecords(rest, after.bytes, path);
  if (bytes !== undefined && end !== bytes) return undefined;
  return { entries: texts, end: { segment, token: after.token, bytes: end } };
}

async function readBody(folder: string, { segment, bytes }: Extent): Promise<Body | undefined> {
  const path = segmentPath(folder, segment);
  const file = await unlessMissing(readFile(path));
  const body = file && parseBody(file.subarray(0, bytes), path);
  if (bytes !== undefined && body?.bytes !== bytes) throw damaged(path, body ? 'it is cut short' : 'it is missing');
  return body;
}

const PAGE_BYTES = 4_000_000;

/** The entries that `readJournal` gives, read a page at a time. */
export async function* streamJournal(folder: string): AsyncGenerator<string> {
  const extents: Extent[] = [];
  for (let next: Extent | null = { segment: (await listFolder(folder)).segment }; next && next.segment > 0; ) {
    const path = segmentPath(folder, next.segment);
    const top = await unlessMissing(readLines(path, 3));
    if (top) extents.push(next);
    else if (next.bytes !== undefined) throw damaged(path, 'it is missing');
    const seal: Body['seal'] = top && parseBody(top.subarray(0, next.bytes), path).seal;
    next = seal === undefined ? { segment: next.segment - 1 } : seal;
  }
  for (const extent of extents.reverse()) yield* streamSegment(segmentPath(folder, extent.segment), extent.bytes);
}

async function* streamSegment(path: string, bytes = Infinity): AsyncGenerator<string> {
  // The first two records are the header and the seal.
  let [position, skip] = [BANNER.length, 2];
  for (let size = PAGE_BYTES, isLast = false; !isLast; ) {
    const page = (await readRange(path, position, Math.min(position + size, bytes))) ?? Buffer.alloc(0);
    const { texts, end } = parseRecords(page, position, path);
    yield* texts.slice(skip);
    isLast = page.length < size;
    if (texts.length === 0) size *= 4;
    [position, skip] = [end, Math.max(0, skip - texts.length)];
  }
  if (bytes !== Infinity && position !== bytes) throw damaged(path, 'it is cut short');
}

export interface Survey extends Latest {
  readonly journal: Journal;
}

interface SurveyOptions {
  /** Reads only the entries after this mark, if it fits. */
  after?: Mark | undefined;
  /** Stops at the segment that brings the entries up to this many. */
  last?: number | undefined;
  /** As for `findLatest`. */
  from?: number | undefined;
  /** Runs before the journal is read. If it throws, the journal is not read. */
  check?: (latest: Latest) => void;
}

/** The latest segment, and the journal up to it. */
export async function survey(folder: string, { after, last, from, check }: SurveyOptions = {}): Promise<Survey> {
  for (;;) {
    const latest = await findLatest(folder, from);
    check?.(latest);
    try {
      return { ...latest, journal: await readJournal(folder, latest.segment, after, last) };
    } catch (error) {
      // A run that is deleted while it is being read looks damaged, so the error counts only if the owner is the same.
      if ((await findLatest(folder, from)).token === latest.token) throw error;
    }
  }
}

/** The id of the run in a folder, if it has an entry. Reads only the top of a segment. */
export async function readId(folder: string): Promise<string | undefined> {
  let id: string | undefined;
  let unreadable = false;
  for (const segment of await listSegments(folder)) {
    const path = segmentPath(folder, segment);
    const top = await unlessMissing(readLines(path, 4));
    if (!top) continue;
    try {
      id = parseHeader(top, path).id;
      const { seal, entries } = parseBody(top, path);
      if (seal !== undefined) return seal || entries.length > 0 || unreadable ? id : undefined;
    } catch {
      // One bad run must not hide the others. It is listed if any header names it, and reading it says what is wrong.
      unreadable = true;
    }
  }
  return unreadable ? id : undefined;
}
