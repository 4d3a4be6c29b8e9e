// A store can come from someone else, in a cloned folder or a shared database, and what it remembers can load code and
// run commands. So each setup is signed as it is stored, with a key that stays in the user's home folder.
import { createHmac, randomBytes } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, isAbsolute, join } from 'node:path';
import type { Runs } from './store.js';

const KEY_BYTES = 32;

/**
 * It covers the store and the run too, so that it cannot be copied on to a conversation that someone else wrote.
 * It is `undefined` for a user who has nowhere to keep a key.
 */
export function signatureOf({ folder, label }: Runs, id: string, setup: object): string | undefined {
  const key = userKey();
  const fields = Object.entries(setup).sort(([a], [b]) => (a < b ? -1 : 1));
  const signed = JSON.stringify([folder ? realpathSync(folder) : label, id, fields]);
  return key && createHmac('sha256', key).update(signed).digest('base64url');
}

function userKey(): Buffer | undefined {
  try {
    const { XDG_STATE_HOME: state = '' } = process.env;
    const path = join(isAbsolute(state) ? state : join(homedir(), '.local/state'), 'stopwise/signing-key');
    const key = existsSync(path) ? readFileSync(path) : create(path);
    return key.length === KEY_BYTES ? key : undefined;
  } catch {
    return undefined;
  }
}

/** A link appears whole, and only once, so commands that start together all end up with the same key. */
function create(path: string): Buffer {
  const draft = `${path}.${process.pid}`;
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  // Some people keep their home folder in git.
  writeFileSync(join(dirname(path), '.gitignore'), '*\n');
  writeFileSync(draft, randomBytes(KEY_BYTES), { mode: 0o600 });
  try {
    linkSync(draft, path);
  } catch {
    // Another command made it first.
  }
  rmSync(draft);
  return readFileSync(path);
}
