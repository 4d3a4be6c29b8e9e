/**
 * Keeps each run as a list of opaque strings, and gives each run one writer at a time.
 * A run exists once it has an entry. Ids are data: any non-empty string, compared exactly.
 */
export interface Store {
  /** Takes ownership of a run, new or stored. Rejects with `run_busy` while a live owner holds it. */
  open(id: string): Promise<RunWriter>;
  /** Reads a run without owning it. `held` says whether it has a live owner. */
  read(id: string): Promise<{ entries: string[]; held: boolean } | undefined>;
  /** The id of every run, in no particular order. */
  list(): AsyncIterable<string>;
  /** Removes a run, if there is one. Rejects with `run_busy` while a live owner holds it. */
  delete(id: string): Promise<void>;
}

/** Ownership of one run. The loop makes one call at a time. */
export interface RunWriter {
  /** What the run held when it was opened. */
  readonly entries: readonly string[];
  /**
   * Adds entries in order, and resolves once they would survive a crash. A crash may keep the first few alone.
   * Rejects with `run_lost`, having added nothing, once this writer has been closed or replaced.
   */
  append(entries: readonly string[]): Promise<void>;
  /** Gives up ownership. Safe to repeat, and never releases a later owner. */
  close(): Promise<void>;
}
