// The one way to take a run. The store decides who owns it, and the callers in one process ask in order of arrival.
import { invalidOption } from '../errors.js';
import { canBeStopped } from '../loop/standing.js';
import { codeOf, quote, runBusy, runLost } from '../stores/failures.js';
import type { Store } from '../stores/store.js';
import { now } from '../util/clock.js';
import { Scope } from '../util/scope.js';
import { Journal } from './journal.js';
import { load, look } from './look.js';
import { open, read, type Writer, warn } from './store-calls.js';

export interface OwnOptions {
  /** How long to wait for a run that has another owner, in milliseconds. Default: 0. */
  waitMs?: number | undefined;
  /** Ends that wait, with `run_busy`. A run that is free is taken all the same. */
  signal?: AbortSignal | undefined;
  /** The least to wait for an owner that is running no task, such as a refresh of the cache. Default: 0. */
  idleWaitMs?: number | undefined;
  /** How long the store has to open the run. Default, and at most: its `timeoutMs`. */
  answerMs?: number | undefined;
  /** The caller will start no task, so work in the background, such as keeping the cache warm, may go on. */
  briefly?: boolean | undefined;
}

/** How long a run that was started a moment ago is given to store its first entry, and how often to look for it. */
export const STARTING = { ms: 500, everyMs: 25 };
/** How often to ask again for a run that another process holds. It doubles from the first figure to the second. */
const ASK_AGAIN_MS = { least: 25, most: 400 };

/** A caller that the store has not answered for this long, say on a dead connection, lets the next in line ask too. */
const STUCK_MS = 2000;

/** What this process is doing about a run that it does not hold. */
interface Line {
  /** Each wakes one caller. Only the first asks the store. */
  waiters: { wake(): void }[];
  /** Ends the work in the background. If some is under way, the promise resolves once it has been recorded. */
  stopBackground?: (() => Promise<void> | undefined) | undefined;
}

const lines = new WeakMap<Store, Map<string, Line>>();
/** The runs that are being opened, by id. Several store objects can stand for one store, so they are no part of the key. */
const openings = new Map<string, Promise<unknown>>();

function lineFor(store: Store, id: string): Line {
  const byId = lines.get(store) ?? new Map<string, Line>();
  const line = byId.get(id) ?? { waiters: [] };
  lines.set(store, byId.set(id, line));
  return line;
}

function callNext(store: Store, id: string): void {
  const line = lines.get(store)?.get(id);
  line?.waiters[0]?.wake();
  if (line?.waiters.length === 0 && !line.stopBackground) lines.get(store)?.delete(id);
}

/** Takes a run, new or stored, until `release`. It rejects with `run_busy` if another owner outlasts the wait. */
export async function own(store: Store, id: string, options: OwnOptions = {}): Promise<Journal> {
  const { waitMs = 0, idleWaitMs = 0, signal } = options;
  const since = now();
  const waiter = { wake() {} };
  let line = lineFor(store, id);
  line.waiters.push(waiter);
  function leave(): void {
    const place = line.waiters.indexOf(waiter);
    if (place >= 0) line.waiters.splice(place, 1);
    if (place === 0) callNext(store, id);
  }
  try {
    for (let pauseMs = ASK_AGAIN_MS.least; ; ) {
      // Made before the store is asked, so that a release in between is not missed.
      const woken = new Promise<void>((wake) => Object.assign(waiter, { wake }));
      const isFirst = line.waiters[0] === waiter;
      if (isFirst) {
        const stuck = setTimeout(leave, STUCK_MS);
        const journal = await noteOpening(id, take(store, id, line, options)).finally(() => clearTimeout(stuck));
        if (journal) return journal;
        line = lineFor(store, id);
        if (!line.waiters.includes(waiter)) line.waiters.unshift(waiter);
      }
      const waitedMs = now() - since;
      const isPatient = waitedMs >= waitMs && waitedMs < idleWaitMs && (await look(store, id))?.state.root.task.end;
      const leftMs = (isPatient ? idleWaitMs : waitMs) - waitedMs;
      if (leftMs <= 0 || signal?.aborted) throw runBusy(id);
      const pause = new Scope().stopOn(signal).expireIn(isFirst || isPatient ? Math.min(pauseMs, leftMs) : leftMs);
      await pause.race(woken).catch(() => undefined);
      pause.close();
      if (signal?.aborted) throw runBusy(id);
      if (isFirst) pauseMs = Math.min(pauseMs * 2, ASK_AGAIN_MS.most);
    }
  } finally {
    leave();
  }
}

function noteOpening<T>(id: string, taking: Promise<T>): Promise<T> {
  const settled: Promise<unknown> = Promise.allSettled([taking]).then(
    () => openings.get(id) === settled && openings.delete(id),
  );
  openings.set(id, settled);
  return taking;
}

/** `undefined` if the run has another owner. */
async function take(store: Store, id: string, line: Line, options: OwnOptions): Promise<Journal | undefined> {
  const { answerMs, briefly } = options;
  if (line.stopBackground && !briefly) await line.stopBackground();
  const opened = await open(store, id, answerMs).catch((error) => {
    if (codeOf(error) !== 'run_busy') throw error;
  });
  if (!opened) return undefined;
  const { append, saveCheckpoint, close } = opened.writer;
  const writer: Writer = { append, saveCheckpoint, close: () => close().finally(() => callNext(store, id)) };
  try {
    const loaded = await load(store, id, opened);
    const { state } = loaded;
    // The last owner may have died between a request to stop and its entry.
    const mayHaveMissedStop =
      store.requestStop && state.header && canBeStopped(state) && !state.root.task.course.stopped;
    const stopRequested = mayHaveMissedStop && (await read(store, id, { fromCheckpoint: true }))?.stopRequested;
    return new Journal(id, { ...loaded, store, writer, stopRequested: stopRequested === true });
  } catch (error) {
    // The first failure is the one to report, and ownership lapses by itself.
    await writer.close().catch(() => undefined);
    throw error;
  }
}

/** Owns a run for as long as `work` takes, and makes what it recorded durable. */
export async function ownBriefly<T>(
  store: Store,
  id: string,
  work: (journal: Journal) => T | Promise<T>,
  options: OwnOptions = {},
): Promise<T> {
  const journal = await own(store, id, { ...options, briefly: true });
  let result: T;
  try {
    result = await work(journal);
    await journal.flush();
  } catch (error) {
    await journal.release();
    throw error;
  }
  // All that was recorded is durable, so the work has succeeded whatever fails now.
  for (const { message } of await journal.release()) warn(message);
  return result;
}

/** Stores a new run that has exactly these lines, which come from another. */
export async function createRun(store: Store, id: string, lines: readonly string[]): Promise<void> {
  const { writer, entries, checkpoint } = await open(store, id);
  try {
    if (entries.length > 0 || checkpoint)
      throw invalidOption(`The store already has a run ${quote(id)}. Use another id.`);
    await writer.append(lines, undefined);
  } finally {
    await writer.close();
  }
}

/** A writer that owns the run during each append alone. It fails if the run no longer has `length` entries. */
export function appendingBriefly(store: Store, id: string, length: number): Writer {
  let expected = length;
  return {
    async append(entries, listing) {
      const { writer, ...contents } = await open(store, id);
      try {
        if ((await load(store, id, contents)).length !== expected) throw runLost(id);
        await writer.append(entries, listing);
        expected += entries.length;
      } finally {
        await writer.close();
        callNext(store, id);
      }
    },
    async close() {},
  };
}

/** Registers work on a run that must end before a task begins, in place of any other. The function returned withdraws it. */
export function inTheBackgroundOf(store: Store, id: string, stop: NonNullable<Line['stopBackground']>): () => void {
  void lineFor(store, id).stopBackground?.();
  const line = lineFor(store, id);
  line.stopBackground = stop;
  return () => {
    if (line.stopBackground !== stop) return;
    line.stopBackground = undefined;
    callNext(store, id);
  };
}

/**
 * A task that was started a moment ago does not hold its run yet, and the store still shows how the task before it ended.
 * Whoever would stop or follow the new task waits here first.
 */
export async function untilOpened(id: string, parent?: Scope): Promise<void> {
  const opening = openings.get(id);
  if (!opening) return;
  const scope = new Scope(parent).expireIn(STARTING.ms);
  await scope.race(opening).catch(() => undefined);
  scope.close();
}
