// Where runs are kept, and how one is found.
import { mkdir, readdir, stat, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { distance } from 'fastest-levenshtein';
import { readRun, type Store, type StoredRun } from '../index.js';
import { look } from '../journal/look.js';
import { runIds } from '../journal/store-calls.js';
import { fileStore } from '../node.js';
import { encrypted } from '../stores/encrypted/store.js';
import { loadPeer } from '../util/peer.js';
import { withoutPasswords } from '../util/secrets.js';
import { brief } from '../view/escape.js';
import { cannot, UsageError } from './exit.js';
import { PROGRAM } from './terminal.js';

const DEFAULT_FOLDER = '.stopwise';
const CONNECT_MS = 5000;
/** No run has an empty id. */
const NO_RUN = '';

export interface Runs {
  store: Store;
  /** The store's name in messages, without its password. */
  label: string;
  /** Absent for a database. */
  folder?: string;
  /** It is the `.stopwise` of the current folder. */
  isLocal?: boolean;
  /** What another command needs to find the same runs. */
  flags: string[];
}

/** `flag` is the value of `--store`. */
export async function withRuns<T>(flag: string | undefined, use: (runs: Runs) => Promise<T>): Promise<T> {
  const where = flag ?? (process.env.STOPWISE_STORE || DEFAULT_FOLDER);
  if (!/:\/\/|password=/i.test(where)) {
    // A folder that is not there yet is a store with no runs.
    const found = await stat(where).catch(() => undefined);
    if (found && !found.isDirectory())
      throw new UsageError(`Runs are kept in a folder, and ${where} is a file. Name one with --store.`);
    const folder = resolve(where);
    const isLocal = folder === resolve(DEFAULT_FOLDER);
    return use({
      store: withKeys(fileStore(where)),
      label: where,
      folder,
      isLocal,
      flags: flag ? ['--store', flag] : [],
    });
  }
  // Any other kind of URL would be taken for a path, and make a folder with the password in its name.
  if (!/^postgres(ql)?:\/\//i.test(where)) throw new UsageError('--store takes a folder or a postgres:// URL.');
  const { default: pg } = await loadPeer(() => import('pg'), 'pg', '--store postgres://');
  const { postgresStore } = await import('../postgres.js');
  const pool = new pg.Pool({ connectionString: where, connectionTimeoutMillis: CONNECT_MS });
  const label = labelOf(where);
  try {
    // The store rides out an outage, which is right for a run but slow for a mistyped address.
    await look(postgresStore(pool, { retryMs: 0 }), NO_RUN);
    return await use({ store: withKeys(postgresStore(pool)), label, flags: flag ? ['--store', label] : [] });
  } finally {
    await pool.end();
  }
}

/** Set but empty, as a secret that failed to load would be, it is refused, and does not mean "store in the clear". */
function withKeys(store: Store): Store {
  const { STOPWISE_KEYS: given } = process.env;
  if (given === undefined) return store;
  try {
    return encrypted(store, { keys: given.split(/[\s,]+/).filter(Boolean) });
  } catch {
    throw new UsageError(
      'STOPWISE_KEYS must hold keys of 32 bytes in base64, with commas between. Mend it, or unset it.',
    );
  }
}

/** The same address, for use with PGPASSWORD. `pg` also takes one with no host, which is not a URL. */
function labelOf(where: string): string {
  if (!URL.canParse(where)) return withoutPasswords(where);
  const url = new URL(where);
  url.password = '';
  for (const name of [...url.searchParams.keys()]) if (/password/i.test(name)) url.searchParams.delete(name);
  return url.href;
}

/** Makes the folder, and keeps its transcripts out of git. One that also holds other files gets no `.gitignore`. */
export async function prepareFolder({ folder, label }: Runs): Promise<void> {
  if (!folder) return;
  const failed = cannot(`keep runs in ${label}`);
  await mkdir(folder, { recursive: true, mode: 0o700 }).catch(failed);
  const names = await readdir(folder).catch(failed);
  if (names.every((name) => /^[0-9a-f]{32}/.test(name)))
    await writeFile(join(folder, '.gitignore'), '*\n').catch(failed);
}

export async function idsOf({ store }: Runs): Promise<string[]> {
  const ids: string[] = [];
  for await (const id of runIds(store)) ids.push(id);
  return ids;
}

export function readIfThere({ store }: Runs, id: string): Promise<StoredRun | undefined> {
  return readRun(store, id).catch((error) => (error?.code === 'run_not_found' ? undefined : Promise.reject(error)));
}

export async function findRun(runs: Runs, id: string): Promise<StoredRun> {
  const run = await readIfThere(runs, id);
  if (run) return run;
  throw notFound(runs, id, await idsOf(runs));
}

/** Up to three ids that `typed` is a part of, or a few keystrokes from, nearest first. */
function nearest(typed: string, ids: readonly string[]): string[] {
  const word = typed.trim().toLowerCase();
  return ids
    .map((id) => ({ id, edits: id.toLowerCase().includes(word) ? 0.5 : distance(word, id.toLowerCase()) }))
    .filter(({ edits }) => edits <= Math.max(2, word.length / 3))
    .sort((a, b) => a.edits - b.edits || a.id.localeCompare(b.id))
    .slice(0, 3)
    .map(({ id }) => id);
}

export function notFound({ label }: Runs, id: string, ids: readonly string[]): UsageError {
  const near = nearest(id, ids).map((other) => brief(other, 100));
  const otherwise = ids.length > 0 ? `List them with: ${PROGRAM} runs` : 'It has no runs; name another with --store.';
  const remedy = near.length > 0 ? `Did you mean ${near.join(' or ')}?` : otherwise;
  return new UsageError(`There is no run "${brief(id, 100)}" in ${label}. ${remedy}`);
}
