import { StopwiseError } from '../errors.js';
import { isError } from './json.js';

/** Loads an optional peer dependency, or throws `missing_peer` saying what to install. */
export async function loadPeer<Module>(load: () => Promise<Module>, name: string, entry: string): Promise<Module> {
  try {
    return await load();
  } catch (cause) {
    throw explained(cause, name, entry);
  }
}

/** CommonJS has no top-level `await`, so scripts/commonjs.js puts this in the place of each such `loadPeer`. */
export function requirePeer(load: () => unknown, name: string, entry: string): void {
  try {
    load();
  } catch (cause) {
    throw explained(cause, name, entry);
  }
}

function explained(cause: unknown, name: string, entry: string): unknown {
  if (!isMissing(cause, name)) return cause;
  const message = `${entry} needs the package ${name}, which is not installed. Run: npm install ${name}`;
  return new StopwiseError('missing_peer', message, { cause });
}

// A peer that is installed but fails to load has its own error, which installing it again would not cure.
function isMissing(error: unknown, name: string): boolean {
  if (!isError(error)) return false;
  const notFound = 'code' in error && String(error.code).endsWith('MODULE_NOT_FOUND');
  return notFound && new RegExp(`['"]${name}['"/]`).test(error.message);
}
