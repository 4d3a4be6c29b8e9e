import type { ErrorCode } from '../errors.js';
import { listedAs, listingOf, type Owner, type RunStatus, statusOf } from '../loop/standing.js';
import type { State } from '../loop/state.js';
import type { Usage } from '../outcome.js';
import { codeOf, isUnreadable, keyNeeded, quote } from '../stores/failures.js';
import { isSealedMetadata } from '../stores/sealed.js';
import type { FoundRun, Listing, RunFilter, Store } from '../stores/store.js';
import { adopt, defined, isObject, type Json, same } from '../util/json.js';
import { aName, anObject, check, oneOf, type Rule, type Rules, whole } from '../util/rules.js';
import { look } from './look.js';
import { checkStore, find } from './store-calls.js';

/** A run must meet every filter that is given. */
export interface ListOptions {
  /** The status of the latest task, or any of several. Default: any. */
  status?: RunStatus | readonly RunStatus[] | undefined;
  /** The `name` of the run's agent, or any of several. Default: any, or none. */
  agent?: string | readonly string[] | undefined;
  /** Fields that the run's metadata must have, at any depth. Arrays must be equal. Default: none. */
  metadata?: { [key: string]: Json } | undefined;
  /** Whether some call must be waiting, or none. Default: either. */
  waiting?: boolean | undefined;
  /** The code with which the latest task failed, or `true` for any. Default: none is needed. */
  error?: ErrorCode | true | undefined;
  /** Only runs with no entry since this time, which may be in milliseconds since 1970. Default: any time. */
  updatedBefore?: number | Date | undefined;
  /** Only runs with an entry after this time. Default: any time. */
  updatedAfter?: number | Date | undefined;
  /** The most runs to yield. Default: all. */
  limit?: number | undefined;
}

/** Times are in milliseconds since 1970. */
export interface ListedRun {
  id: string;
  /** Of the latest task. */
  status: RunStatus;
  /** What stopped a task that is `aborted`, where that was recorded. */
  why?: Listing['why'];
  updatedAt: number;
  /** The `name` of the agent, if it has one. */
  agent?: string;
  /** That of every task, merged. */
  metadata?: Json;
  /** Of the latest task. */
  usage: Usage;
  /** The usage of all tasks. */
  total: Usage;
  /** Why the latest task failed. With the code `key_needed`, this, `agent` and `metadata` could not be decrypted. */
  error?: { code: ErrorCode; message: string };
  /** How many calls wait for a decision or a result: approvals, deferred calls and writes in doubt. */
  waiting: number;
  /** When the first of them began to wait, and when the first wait expires. */
  waitingSince?: number;
  expiresAt?: number;
}

const STATUSES = 'completed truncated refused limit aborted waiting failed running interrupted'.split(' ');
const orSeveral = ([expected, holds]: Rule): Rule => [
  `${expected}, or an array of them`,
  (value) => [value].flat().every(holds),
];
const aTime: Rule = [
  'a Date, or milliseconds since 1970',
  (value) => (typeof value === 'number' || value instanceof Date) && !Number.isNaN(Number(value)),
];
export const LIST_RULES: Rules<ListOptions> = {
  status: orSeveral(oneOf(...STATUSES)),
  agent: orSeveral(aName),
  // To drop a field that is undefined would list every customer's runs for a customer whose id is missing.
  metadata: ['an object with no undefined field', (value) => anObject[1](value) && isDefined(value)],
  waiting: oneOf(true, false),
  error: ["an error's code, or true", (value) => value === true || aName[1](value)],
  updatedBefore: aTime,
  updatedAfter: aTime,
  limit: whole(0),
};

/**
 * The stored runs that match, by the time of their last entry, latest first. A damaged run may be left out. If one had
 * to be left out for want of a key, it rejects with `key_needed` once it has given the others.
 */
export async function* listRuns(store: Store, options: ListOptions = {}): AsyncIterable<ListedRun> {
  checkStore(store, 'listRuns');
  check(options, LIST_RULES, 'listRuns()');
  const wanted = { ...options, metadata: adopt(options.metadata) };
  let left = options.limit ?? Infinity;
  if (left === 0) return;
  for await (const found of findRuns(store, filterFor(wanted))) {
    const run = listedRunOf(found);
    if (!matches(run, wanted)) continue;
    yield run;
    if (--left === 0) return;
  }
}

/** The listings that a store gives for a filter, which may include others. */
export async function* findRuns(store: Store, filter: RunFilter): AsyncGenerator<FoundRun> {
  let missingKey: unknown;
  async function rebuild(id: string): Promise<FoundRun | undefined> {
    const run = await look(store, id).catch((error) => {
      // One run that cannot be read must not hide the others.
      if (!isUnreadable(error)) throw error;
      if (codeOf(error) === 'key_needed') missingKey ??= error;
    });
    return run ? foundRunOf(id, run) : undefined;
  }
  const asksOfSealed = filter.agents !== undefined || Object.keys(filter.metadata ?? {}).length > 0;
  for await (const run of find(store, filter, rebuild)) {
    if (asksOfSealed && isSealedMetadata(run.metadata)) missingKey ??= keyNeeded(`Run ${quote(run.id)}`);
    // A store of the user's own may keep only the fields that release 0.2 had.
    else yield run.total ? run : ((await rebuild(run.id)) ?? run);
  }
  if (missingKey) throw missingKey;
}

export const foundRunOf = (id: string, { state, owner }: { state: State; owner: Owner }): FoundRun => ({
  id,
  ...listingOf(state),
  ...owner,
});

export function listedRunOf(found: FoundRun): ListedRun {
  const { id, why, updatedAt, usage, total = usage, waiting = 0, inDoubt = 0, waitingSince, expiresAt } = found;
  const status = statusOf(found.status, found);
  const { agent, metadata, error } = isSealedMetadata(found.metadata) ? undecrypted(id) : found;
  // While a process is running the task, a write that has started is only in flight.
  const count = waiting + (status === 'running' ? 0 : inDoubt - (found.repeatable ?? 0));
  const since = count > 0 ? (waitingSince ?? updatedAt) : undefined;
  const optional = defined({ why, agent, metadata, error, waitingSince: since, expiresAt });
  return { id, status, updatedAt, usage, total, waiting: count, ...optional };
}

function undecrypted(id: string): Pick<Listing, 'agent' | 'metadata' | 'error'> {
  const { code, message } = keyNeeded(`Run ${quote(id)}`);
  return { error: { code, message } };
}

function filterFor({ status, agent, metadata, waiting, error, updatedBefore, updatedAfter }: ListOptions): RunFilter {
  const statuses = status ?? (error && error !== 'key_needed' ? 'failed' : undefined);
  return defined({
    statuses: statuses && [...new Set([statuses].flat().flatMap(listedAs))],
    agents: agent === undefined ? undefined : [agent].flat(),
    metadata,
    waiting: waiting || undefined,
    updatedBefore: updatedBefore === undefined ? undefined : Number(updatedBefore),
    updatedAfter: updatedAfter === undefined ? undefined : Number(updatedAfter),
  });
}

export function matches(run: ListedRun, wanted: ListOptions): boolean {
  const { status, agent, metadata = {}, waiting, error, updatedBefore = Infinity, updatedAfter = -Infinity } = wanted;
  return (
    isAmong(run.status, status) &&
    isAmong(run.agent, agent) &&
    (error === true ? run.status === 'failed' : isAmong(run.error?.code, error)) &&
    isAmong(run.waiting > 0, waiting) &&
    run.updatedAt < Number(updatedBefore) &&
    run.updatedAt > Number(updatedAfter) &&
    contains(run.metadata, metadata)
  );
}

const isAmong = (value: unknown, wanted: unknown): boolean =>
  wanted === undefined || (Array.isArray(wanted) ? wanted.includes(value) : value === wanted);

function contains(value: unknown, part: unknown): boolean {
  if (!isObject(part)) return same(value, part);
  return Object.keys(part).every(
    (key) => isObject(value) && Object.hasOwn(value, key) && contains(value[key], part[key]),
  );
}

function isDefined(value: unknown): boolean {
  return isObject(value) ? Object.values(value).every(isDefined) : value !== undefined && typeof value !== 'function';
}
