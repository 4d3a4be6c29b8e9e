/**
 * The files in a run's folder that are derived from its journal: its checkpoint and its listing.
 * Each is two records: the place in the journal that it describes, and its text. Neither is flushed or locked, since
 * one that is missing, torn or about another journal is ignored and made again.
 */
import { readFileSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { digestOf } from '../digest.js';
import type { Mark } from './folder.js';
import { encodeRecords, parseRecords } from './segment.js';

type Name = 'checkpoint' | 'listing';

export async function readDerived(folder: string, name: Name): Promise<{ mark: Mark; text: string } | undefined> {
  const path = join(folder, name);
  try {
    // A listing is small, and thousands are read in a row, which the thread pool makes several times slower.
    const bytes = name === 'listing' ? readFileSync(path) : await readFile(path);
    const [mark, text] = parseRecords(bytes, 0, path).texts;
    const saved = JSON.parse(mark ?? '');
    // If two processes wrote the file at once, the mark may be one's and the text the other's. The digest shows that.
    return text !== undefined && saved.digest === digestOf(text) ? { mark: saved, text } : undefined;
  } catch {
    return undefined;
  }
}

export async function saveDerived(folder: string, name: Name, mark: Mark, text: string): Promise<void> {
  const bytes = encodeRecords([JSON.stringify({ ...mark, digest: digestOf(text) }), text], 0);
  await writeFile(join(folder, name), bytes, { mode: 0o600 });
}
