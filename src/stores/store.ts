import type { ErrorCode } from '../errors.js';
import type { Status, Usage } from '../outcome.js';
import type { Json } from '../util/json.js';
import type { Keyring } from './encrypted/keyring.js';

/**
 * Keeps each run as a list of opaque strings, and gives each run one writer at a time.
 * A run exists once it has an entry. Ids are data: any non-empty string, compared exactly.
 *
 * Four methods are required. A store may leave out any optional method and ignore any `options`.
 */
export interface Store {
  /** Takes ownership of a run, new or stored. Rejects with `run_busy` while a live owner holds it. */
  open(id: string, options?: OpenOptions): Promise<RunWriter>;
  /** Reads a run without owning it. */
  read(id: string, options?: ReadOptions): Promise<ReadResult | undefined>;
  /** The id of every run, in no particular order. */
  list(): AsyncIterable<string>;
  /** Removes a run, if there is one. Rejects with `run_busy` while a live owner holds it. */
  delete(id: string, options?: DeleteOptions): Promise<void>;

  /** For `context.recall`: every entry of a run, oldest first, with only a few megabytes of them in memory at once. */
  stream?(id: string): AsyncIterable<string>;

  /**
   * For `listRuns`: the runs that match, latest first. It may yield others too, which are then filtered out.
   * `rebuild` reads the journal of a run whose listing is missing or behind. It gives nothing for an unreadable one.
   */
  find?(filter: RunFilter, rebuild: (id: string) => Promise<FoundRun | undefined>): AsyncIterable<FoundRun>;

  /** For `stopRun`: durably asks the run's live owner to stop. Resolves to false, changing nothing, if it has none. */
  requestStop?(id: string): Promise<boolean>;
  /**
   * For the run that this store object has open: calls `listener` once, when its writer is or has been asked to stop.
   * That happens, at the latest, before an append that began after the request resolves.
   */
  onStop?(id: string, listener: () => void): void;

  /** For `sharedBudget`: the latest version of a budget's record, if it has been written. */
  readBudget?(key: string): Promise<BudgetRecord | undefined>;
  /**
   * Durably stores the record if its version is one more than the latest, which starts at 0, and resolves to true.
   * Otherwise, or if it cannot tell whether the record was stored, it resolves to false.
   */
  writeBudget?(key: string, record: BudgetRecord): Promise<boolean>;
  /** For `budget.delete()`: removes the record, if there is one, so that its versions start again. */
  deleteBudget?(key: string): Promise<void>;

  /** How long one call may take before it counts as `store_failed`, in milliseconds. Default: 60,000. */
  readonly timeoutMs?: number | undefined;
  /** Set by `encrypted`, so that what is kept about a run outside this store can be sealed with the same keys. */
  readonly keyring?: Keyring | undefined;
}

export interface DeleteOptions {
  /**
   * This store object has the run open, so delete it although it is held. Reject with `run_lost` if that writer has been
   * replaced. The caller closes the writer afterwards. Default: false.
   */
  asOwner?: boolean | undefined;
}

export interface OpenOptions {
  /** If the run has a checkpoint that fits its journal, give that, and only the entries after it. Default: false. */
  fromCheckpoint?: boolean | undefined;
}

export interface ReadOptions extends OpenOptions {
  /**
   * The `cursor` of an earlier read, or '' for the start: give only the entries after it, and a new cursor.
   * If the run has since been deleted and begun again, give `undefined`. Default: none.
   */
  after?: string | undefined;
  /** With `after: ''`: the reader needs only this many of the latest entries, so give at least those. Default: all. */
  last?: number | undefined;
}

export interface ReadResult {
  entries: string[];
  /** Whether the run has a live owner. */
  held: boolean;
  /** An owner was asked to stop, and no later owner has added an entry. A read with `after` may leave this out. */
  stopRequested?: boolean;
  /** Only in answer to `fromCheckpoint`. */
  checkpoint?: string;
  /** Only in answer to `after`. */
  cursor?: string;
}

/** Ownership of one run. The loop makes one call at a time. */
export interface RunWriter {
  /** What the run held when it was opened, after `checkpoint` if there is one. */
  readonly entries: readonly string[];
  /**
   * Adds entries in order, and resolves once they would survive a crash. A crash may keep the first few alone.
   * Rejects with `run_lost`, having added nothing, once this writer has been closed or replaced.
   * `listing` describes the run with these entries in it, for `find`. Without one, the run's listing is behind.
   */
  append(entries: readonly string[], listing?: Listing): Promise<void>;
  /** Gives up ownership. Safe to repeat, and never releases a later owner. */
  close(): Promise<void>;

  /** Only in answer to `fromCheckpoint`. */
  readonly checkpoint?: string | undefined;
  /** Only in answer to `fromCheckpoint`. Keeps a text that stands for all the entries so far. It may be lost. */
  saveCheckpoint?(text: string): Promise<void>;
  /** Lets go of `entries` and `checkpoint`, which will not be read again, so that their memory can be freed. */
  forget?(): void;
}

/** What `listRuns` needs to know of a run. It is derived from the journal, and can be derived again. */
export interface Listing {
  /** Of the latest task. One that is `stopping` is unfinished, and has a stop in its journal. */
  status: Status | 'unfinished' | 'stopping';
  /** In milliseconds since 1970. */
  updatedAt: number;
  metadata?: Json;
  usage: Usage;
  /** The usage of all tasks. A listing that lacks it was made by release 0.2, and is rebuilt. */
  total?: Usage;
  agent?: string;
  error?: { code: ErrorCode; message: string };
  /** What stopped a task that is `aborted`. */
  why?: 'abort' | 'pause' | 'stop' | 'disconnect';
  /** How many calls wait for a decision or a result, when the first began to, and when the first wait expires. */
  waiting?: number;
  waitingSince?: number;
  expiresAt?: number;
  /** How many more calls have started an effect. They wait too, unless the run has an owner. */
  inDoubt?: number;
  /** How many of those are idempotent. A resume repeats them, so they wait for nobody. */
  repeatable?: number;
  /** A turn of the task is in a Message Batch. */
  batch?: true;
  /** The task is unfinished or paused, so `tend` resumes it if the run has no owner. */
  unattended?: true;
}

export interface FoundRun extends Listing, Pick<ReadResult, 'held' | 'stopRequested'> {
  id: string;
}

export interface RunFilter {
  statuses?: readonly Listing['status'][] | undefined;
  /** Objects match by the fields given, at any depth. Other values, arrays included, must be equal. */
  metadata?: Json | undefined;
  /** As `metadata`, but any one of these will do. */
  metadataAnyOf?: readonly Json[] | undefined;
  agents?: readonly string[] | undefined;
  updatedBefore?: number | undefined;
  updatedAfter?: number | undefined;
  /** Only runs with a call that is `waiting` or `inDoubt`. */
  waiting?: true | undefined;
  /** Only runs that are `unattended`, or whose `expiresAt` is no later than this time. */
  dueBy?: number | undefined;
}

export interface BudgetRecord {
  version: number;
  text: string;
}
