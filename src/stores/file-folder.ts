/** Reads a run's folder, which other processes may be changing. Nothing here writes. */
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { codeOf } from './failures.js';
import { readLines, unlessMissing } from './file-io.js';
import { isAlive } from './file-owner.js';
import { type Body, damaged, parseBody, parseHeader, type Seal } from './file-segment.js';

/** The newest segment, whose creator is the run's latest owner. A run with none has a closed segment 0. */
export interface Latest {
  readonly segment: number;
  readonly state: 'held' | 'closed' | 'abandoned';
  readonly token?: string;
}

export interface Journal {
  readonly entries: string[];
  /** Where these entries end. */
  readonly seal: Seal;
}

/** A segment: all of it, or the part that a seal vouches for. */
interface Extent {
  readonly segment: number;
  readonly bytes?: number;
}

export function segmentPath(folder: string, segment: number): string {
  return join(folder, `${segment}.log`);
}

/** Newest first. */
export async function listSegments(folder: string): Promise<number[]> {
  const names = (await unlessMissing(readdir(folder))) ?? [];
  return names
    .filter((name) => /^[1-9]\d*\.log$/.test(name))
    .map((name) => Number.parseInt(name, 10))
    .sort((a, b) => b - a);
}

export async function findLatest(folder: string): Promise<Latest> {
  for (let missing = 0; ; missing++) {
    const [segment] = await listSegments(folder);
    if (segment === undefined) return { segment: 0, state: 'closed' };
    try {
      const owner = await inspect(segmentPath(folder, segment));
      if (owner) return { segment, ...owner };
    } catch (error) {
      // A segment may be withdrawn after it was listed. One that is missing every time is a broken link.
      if (codeOf(error) !== 'ENOENT' || missing > 100) throw error;
    }
  }
}

/** Undefined when the segment changed hands while it was being looked at. */
async function inspect(path: string): Promise<Omit<Latest, 'segment'> | undefined> {
  const header = parseHeader(await readLines(path, 2), path);
  const { token } = header;
  if (!header.held) return { state: 'closed', token };
  if (await isAlive(header, path)) return { state: 'held', token };
  // An owner that has just left in good order looks dead too.
  const again = parseHeader(await readLines(path, 2), path);
  return again.held && again.token === token ? { state: 'abandoned', token } : undefined;
}

/** Follows the seals back from segment `newest`. Whatever they skip or cut off was written too late to count. */
export async function readJournal(folder: string, newest: number): Promise<Journal> {
  const parts: string[][] = [];
  let end: Seal = null;
  let next: Extent | null = { segment: newest };
  while (next && next.segment > 0) {
    const segment: number = next.segment;
    const body = await readBody(folder, next);
    if (body?.entries.length) {
      parts.push(body.entries);
      end ??= { segment, bytes: body.bytes };
    }
    // An owner that stopped before it wrote its seal added nothing.
    next = body?.seal === undefined ? { segment: segment - 1 } : body.seal;
  }
  return { entries: parts.reverse().flat(), seal: end };
}

async function readBody(folder: string, { segment, bytes }: Extent): Promise<Body | undefined> {
  const path = segmentPath(folder, segment);
  const file = await unlessMissing(readFile(path));
  const body = file && parseBody(file.subarray(0, bytes), path);
  if (bytes !== undefined && body?.bytes !== bytes) throw damaged(path, body ? 'it is cut short' : 'it is missing');
  return body;
}

export async function readFolder(folder: string): Promise<{ entries: string[]; held: boolean } | undefined> {
  const { state, journal } = await survey(folder);
  return journal.entries.length > 0 ? { entries: journal.entries, held: state === 'held' } : undefined;
}

/** The latest segment and the journal up to it. `vet` may throw, to spare the reading. */
export async function survey(folder: string, vet?: (latest: Latest) => void): Promise<Latest & { journal: Journal }> {
  for (;;) {
    const latest = await findLatest(folder);
    vet?.(latest);
    try {
      return { ...latest, journal: await readJournal(folder, latest.segment) };
    } catch (error) {
      // A run that is deleted while it is being read looks damaged.
      if ((await findLatest(folder)).token === latest.token) throw error;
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
