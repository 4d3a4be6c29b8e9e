import { StopwiseError } from '../errors.js';
import { isError } from './json.js';

/** Loads an optional peer dependency, or throws `missing_peer` saying what to install. */
export async function loadPeer<Module>(load: () => Promise<Module>, name: string, entry: string): Promise<Module> {
  try {
    return await load();
  } catch (cause) {
    if (!isMissing(cause, name)) throw cause;
    const message = `${entry} needs the package ${name}, which is not installed. Run: npm install ${name}`;
    throw new StopwiseError('missing_peer', message, { cause });
  }
}

// A peer that is installed but fails to load has its own error, which installing it again would not cure.
function isMissing(error: unknown, name: string): boolean {
  if (!isError(error)) return false;
  const notFound = 'code' in error && String(error.code).endsWith('MODULE_NOT_FOUND');
  return notFound && new RegExp(`['"]${name}['"/]`).test(error.message);
}
