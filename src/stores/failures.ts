import { invalidOption, StopwiseError } from '../errors.js';
import { isError } from '../util/json.js';

/** An id as it appears in a message: quoted, and short however long the id is. */
export function quote(id: string): string {
  return JSON.stringify(id.length > 80 ? `${id.slice(0, 80)}…` : id);
}

/** Refuses an id that is not a string. Passing a ticket's number is the usual mistake. */
export function checkId(id: string): string {
  if (typeof id === 'string') return id;
  throw invalidOption(`A run's id must be a string, and this one's type is ${typeof id}.`);
}

export function runBusy(id: string): StopwiseError {
  return new StopwiseError('run_busy', `Run ${quote(id)} has a live owner. Wait for it to stop, then try again.`);
}

export function runLost(id: string): StopwiseError {
  return new StopwiseError(
    'run_lost',
    `This writer no longer owns run ${quote(id)}: it was closed or replaced. Resume the run to carry on.`,
  );
}

export function damagedEntry(id: string, index: number, why: string): StopwiseError {
  const message = `Entry ${index + 1} of run ${quote(id)} is damaged: ${why}. Nothing was changed. Restore the run from a backup, or delete it.`;
  return new StopwiseError('journal_damaged', message);
}

export function keyNeeded(what: string): StopwiseError {
  const remedy = 'Add that key to encrypted(store, { keys }), or to STOPWISE_KEYS on the command line.';
  return new StopwiseError('key_needed', `${what} is encrypted with a key that was not given. ${remedy}`);
}

/** The run is in the store, and this process cannot read it. */
export const isUnreadable = (error: unknown): boolean =>
  ['journal_damaged', 'journal_too_new', 'key_needed'].includes(codeOf(error) ?? '');

/** The `code` of a system or database error. */
export function codeOf(error: unknown): string | undefined {
  const code = typeof error === 'object' && error !== null && 'code' in error ? error.code : undefined;
  return typeof code === 'string' ? code : undefined;
}

export function messageOf(error: unknown): string {
  // Node reports a refusal from every address of a host as one error with a code and no message.
  return (isError(error) && (error.message || codeOf(error))) || String(error);
}
