import { listedAs, listingOf, type RunStatus, statusOf } from '../loop/standing.js';
import type { Usage } from '../outcome.js';
import { codeOf } from '../stores/failures.js';
import type { FoundRun, Store } from '../stores/store.js';
import { adopt, defined, isObject, type Json, same } from '../util/json.js';
import { anObject, check, oneOf, type Rule, type Rules, whole } from '../util/rules.js';
import { look } from './look.js';
import { checkStore, find } from './store-calls.js';

export interface ListOptions {
  /** The status of the latest task, or any of several. Default: any. */
  status?: RunStatus | readonly RunStatus[] | undefined;
  /** Fields that the run's metadata must have, at any depth. Arrays must be equal. Default: none. */
  metadata?: { [key: string]: Json } | undefined;
  /** Only runs with no entry since this time, which may be in milliseconds since 1970. Default: any time. */
  updatedBefore?: number | Date | undefined;
  /** The most runs to yield. Default: all. */
  limit?: number | undefined;
}

/** These have the values that `readRun` gives. */
export interface ListedRun {
  id: string;
  status: RunStatus;
  updatedAt: number;
  metadata?: Json;
  usage: Usage;
}

const STATUSES = 'completed truncated refused limit aborted waiting failed running interrupted'.split(' ');
const [aStatus, isStatus] = oneOf(...STATUSES);
const aTime: Rule = [
  'a Date, or milliseconds since 1970',
  (value) => (typeof value === 'number' || value instanceof Date) && !Number.isNaN(Number(value)),
];
const RULES: Rules<ListOptions> = {
  status: [`${aStatus}, or an array of them`, (value) => [value].flat().every(isStatus)],
  // To drop a field that is undefined would list every customer's runs for a customer whose id is missing.
  metadata: ['an object with no undefined field', (value) => anObject[1](value) && isDefined(value)],
  updatedBefore: aTime,
  limit: whole(0),
};

/** The stored runs that match, by the time of their last entry, latest first. A run that cannot be read is left out. */
export async function* listRuns(store: Store, options: ListOptions = {}): AsyncIterable<ListedRun> {
  checkStore(store, 'listRuns');
  check(options, RULES, 'listRuns()');
  const wanted = options.status && [options.status].flat();
  const metadata = adopt(options.metadata);
  const updatedBefore = options.updatedBefore === undefined ? undefined : Number(options.updatedBefore);
  let left = options.limit ?? Infinity;
  if (left === 0) return;

  const statuses = wanted && [...new Set(wanted.flatMap(listedAs))];
  const rebuild = (id: string): Promise<FoundRun | undefined> => fromJournal(store, id);
  for await (const run of find(store, { statuses, metadata, updatedBefore }, rebuild)) {
    const status = statusOf(run.status, run);
    if (wanted && !wanted.includes(status)) continue;
    if (run.updatedAt >= (updatedBefore ?? Infinity) || !contains(run.metadata, metadata ?? {})) continue;
    yield { id: run.id, status, updatedAt: run.updatedAt, ...defined({ metadata: run.metadata }), usage: run.usage };
    if (--left === 0) return;
  }
}

async function fromJournal(store: Store, id: string): Promise<FoundRun | undefined> {
  const run = await look(store, id).catch((error) => {
    // One run that cannot be read must not hide the others.
    if (codeOf(error) !== 'journal_damaged' && codeOf(error) !== 'journal_too_new') throw error;
  });
  return run ? { id, ...listingOf(run.state), ...run.owner } : undefined;
}

function contains(value: unknown, part: unknown): boolean {
  if (!isObject(part)) return same(value, part);
  return Object.keys(part).every(
    (key) => isObject(value) && Object.hasOwn(value, key) && contains(value[key], part[key]),
  );
}

function isDefined(value: unknown): boolean {
  return isObject(value) ? Object.values(value).every(isDefined) : value !== undefined;
}
