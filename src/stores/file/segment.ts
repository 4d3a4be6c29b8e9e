/**
 * The bytes of a segment: the file that one owner of a run writes.
 *
 *     stopwise 1 held=1          the format, and whether the owner has yet to close
 *     <checksum> {"id":…}        the header: the run and its owner
 *     <checksum> {"segment":…}   the seal: where the entries before this segment end, or null
 *     <checksum> <entry>         and so on, one a line
 */
import { createHash } from 'node:crypto';
import { StopwiseError } from '../../errors.js';
import { fromLine, toLine } from '../line.js';
import type { Owner } from './owner.js';

export interface Header extends Owner {
  readonly id: string;
  /** Tells this segment from an earlier or later one with the same number. */
  readonly token: string;
}

/** The last segment with entries, and how many of its bytes count. Null when the run has no entries. */
export type Seal = { readonly segment: number; readonly bytes: number } | null;

export interface Body {
  readonly token: string;
  /** Undefined until the owner has written it. */
  readonly seal: Seal | undefined;
  readonly entries: string[];
  /** Where the last whole record ends. */
  readonly bytes: number;
}

const FORMAT = 1;
export const BANNER = `stopwise ${FORMAT} held=1\n`;
const NEWLINE = 0x0a;
const CHECKSUM_LENGTH = 8;

/** Closing overwrites one byte. No reader can see that half done, and it works on a full disk. */
export const RELEASE = { text: '0', position: BANNER.length - 2 } as const;

export function encodeHeader(header: Header): Buffer {
  return Buffer.concat([Buffer.from(BANNER), encodeRecords([JSON.stringify(header)], BANNER.length)]);
}

/** Encodes records that will be written at byte `position`. */
export function encodeRecords(texts: readonly string[], position: number): Buffer {
  const parts: Buffer[] = [];
  let start = position;
  for (const text of texts) {
    const line = Buffer.from(`${toLine(text)}\n`);
    const prefix = Buffer.from(checksum(line, start));
    parts.push(prefix, line);
    start += prefix.length + line.length;
  }
  return Buffer.concat(parts);
}

export function parseHeader(bytes: Buffer, path: string): Header & { held: boolean } {
  const banner = bytes.toString('latin1', 0, BANNER.length);
  const format = Number(/^stopwise (\d+)\s/.exec(banner)?.[1]);
  if (format > FORMAT) {
    const message = `${path} has file format ${format}, and this version reads format ${FORMAT}. Upgrade stopwise.`;
    throw new StopwiseError('journal_too_new', message);
  }
  const held = banner === BANNER;
  const header = (held || banner === BANNER.replace('=1', '=0')) && readRecord(bytes, BANNER.length, path);
  if (!header) throw damaged(path, 'it has no header');
  return { ...JSON.parse(header.text), held };
}

export function parseBody(bytes: Buffer, path: string): Body {
  const { token } = parseHeader(bytes, path);
  const start = bytes.indexOf(NEWLINE, BANNER.length) + 1;
  const { texts, end } = parseRecords(bytes.subarray(start), start, path);
  const seal = texts.shift();
  return { token, seal: seal === undefined ? undefined : JSON.parse(seal), entries: texts, bytes: end };
}

/** Parses bytes that were read from `position` in their file. `end` is where the last whole record ends there. */
export function parseRecords(bytes: Buffer, position: number, path: string): { texts: string[]; end: number } {
  const texts: string[] = [];
  for (let start = 0; ; ) {
    const record = readRecord(bytes, start, path, position);
    if (!record) return { texts, end: position + start };
    texts.push(record.text);
    start = record.end;
  }
}

export function damaged(path: string, reason: string): StopwiseError {
  const message = `${path} is damaged: ${reason}. Restore the run's folder from a backup, or delete the run.`;
  return new StopwiseError('journal_damaged', message);
}

/**
 * A record with no newline is torn: its append never resolved, so nothing acted on it. A whole one that fails its
 * checksum is damage even when it is the last, since dropping the start of a write would let that write run again.
 */
function readRecord(bytes: Buffer, start: number, path: string, offset = 0): { text: string; end: number } | undefined {
  const end = bytes.indexOf(NEWLINE, start) + 1;
  if (end === 0) return undefined;
  const textStart = start + CHECKSUM_LENGTH + 1;
  if (bytes.toString('latin1', start, textStart) !== checksum(bytes.subarray(textStart, end), offset + start)) {
    throw damaged(path, `the record at byte ${offset + start} fails its checksum`);
  }
  return { text: fromLine(bytes.toString('utf8', textStart, end - 1)), end };
}

// Covers the position too, so that a removed, repeated or moved line is noticed.
function checksum(line: Buffer, position: number): string {
  return `${createHash('sha256').update(`${position} `).update(line).digest('hex').slice(0, CHECKSUM_LENGTH)} `;
}
