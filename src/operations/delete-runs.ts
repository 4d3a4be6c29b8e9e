import { invalidOption } from '../errors.js';
import { deleteRun, deleteRunIf } from '../journal/delete.js';
import type { Journal } from '../journal/journal.js';
import { foundRunOf, LIST_RULES, type ListOptions, listedRunOf, listRuns, matches } from '../journal/list.js';
import { checkStore } from '../journal/store-calls.js';
import { codeOf, isUnreadable } from '../stores/failures.js';
import { inParallel } from '../stores/scan.js';
import { leavesOf } from '../stores/sealed.js';
import type { Store } from '../stores/store.js';
import { adopt } from '../util/json.js';
import { check } from '../util/rules.js';

export interface DeletedRuns {
  deleted: string[];
  /** These match, but have a live owner. Stop them, or wait, and then call `deleteRuns` again. */
  busy: string[];
}

/**
 * Deletes the runs that `listRuns` would list, whatever they wait for. The filter must have a status, a time or a value
 * of the metadata. A run that stops matching before its turn comes, say because it has had a message, is kept.
 */
export async function deleteRuns(store: Store, filter: ListOptions): Promise<DeletedRuns> {
  checkStore(store, 'deleteRuns');
  check(filter ?? {}, LIST_RULES, 'deleteRuns()');
  const wanted = { ...filter, metadata: adopt(filter?.metadata) };
  const { status, updatedBefore, updatedAfter, metadata, waiting, error } = wanted;
  if ((status ?? updatedBefore ?? updatedAfter ?? leavesOf(metadata)[0]) === undefined) {
    throw invalidOption(
      "deleteRuns() needs a status, a time or a value of the metadata, such as { metadata: { customer: 'ada' } }. To delete every run, give { updatedBefore: Date.now() }.",
    );
  }
  const stillMatches = (journal: Journal): boolean => matches(listedRunOf(foundRunOf(journal.id, journal)), wanted);
  // An erasure is for whoever's runs they were when it was asked, so it need not read them.
  const mayChange = (status ?? updatedBefore ?? waiting ?? error) !== undefined;

  async function remove(id: string): Promise<keyof DeletedRuns | 'kept'> {
    try {
      const wasDeleted = mayChange ? await deleteRunIf(store, id, stillMatches).catch(unlessUnreadable) : undefined;
      if (wasDeleted === undefined) await deleteRun(store, id);
      return wasDeleted === false ? 'kept' : 'deleted';
    } catch (error) {
      if (codeOf(error) === 'run_busy' || codeOf(error) === 'run_lost') return 'busy';
      throw error;
    }
  }

  const ids: string[] = [];
  for await (const { id } of listRuns(store, wanted)) ids.push(id);
  const fates = await inParallel(ids, remove);
  const withFate = (fate: keyof DeletedRuns): string[] => ids.filter((_, index) => fates[index] === fate);
  return { deleted: withFate('deleted'), busy: withFate('busy') };
}

/** A run that cannot be read can have had no message since it was listed. */
const unlessUnreadable = (error: unknown) => (isUnreadable(error) ? undefined : Promise.reject(error));
