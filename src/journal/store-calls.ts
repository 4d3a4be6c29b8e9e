// Every call that is made to a store, so every entry, checkpoint and listing passes through here.
// A store of the user's own may throw anything, or never answer. Either becomes `store_failed`.
import { invalidOption, StopwiseError } from '../errors.js';
import { scan } from '../stores/scan.js';
import type {
  BudgetRecord,
  DeleteOptions,
  FoundRun,
  Listing,
  ReadOptions,
  ReadResult,
  RunFilter,
  RunWriter,
  Store,
} from '../stores/store.js';
import { describe } from '../util/text.js';

/** The longest that a store may take over one call, unless it says otherwise. */
const TIMEOUT_MS = 60_000;
/** A search may have to read every journal before it finds anything, so it is given this many times as long. */
const SEARCH_ALLOWANCE = 30;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

type Timed = Pick<Store, 'timeoutMs'>;

export function checkStore(store: Store, caller: string): void {
  if (typeof store?.read !== 'function')
    throw invalidOption(`${caller}() takes a store first, such as the one that was given to createAgent.`);
}

export function storeFailure(cause: unknown): StopwiseError {
  if (cause instanceof StopwiseError) return cause;
  return new StopwiseError('store_failed', `The store failed: ${describe(cause)}. Mend it, then resume the run.`, {
    cause,
  });
}

/** For a failure that has no caller to reject and no run to give a notice. */
export const warn = (message: string): void => console.warn(`stopwise: ${message}`);

export function answerTo<T>(call: () => T | Promise<T>, { timeoutMs = TIMEOUT_MS }: Timed = {}): Promise<T> {
  let timer: ReturnType<typeof setTimeout>;
  return new Promise<T>((resolve, reject) => {
    const giveUp = (): void => reject(`it did not answer within ${timeoutMs} ms`);
    timer = setTimeout(giveUp, Math.min(timeoutMs, LONGEST_TIMER_MS));
    Promise.resolve(call()).then(resolve, reject);
  }).then(
    (answer) => {
      clearTimeout(timer);
      return answer;
    },
    (error) => {
      clearTimeout(timer);
      throw storeFailure(error);
    },
  );
}

/** As `answerTo`, for each item of a list. */
async function* answersTo<T>(timed: Timed, call: () => AsyncIterable<T>): AsyncGenerator<T> {
  const items = (async function* () {
    yield* call();
  })();
  const next = (): Promise<IteratorResult<T>> => answerTo(() => items.next(), timed);
  try {
    for (let item = await next(); !item.done; item = await next()) yield item.value;
  } finally {
    // It is not awaited, since it queues behind a call that may never answer.
    items.return().catch((error) => warn(storeFailure(error).message));
  }
}

export const read = (store: Store, id: string, options?: ReadOptions): Promise<ReadResult | undefined> =>
  answerTo(() => store.read(id, options), store);

export const remove = (store: Store, id: string, options?: DeleteOptions): Promise<void> =>
  answerTo(() => store.delete(id, options), store);

export const requestStop = (store: Store, id: string): Promise<boolean | undefined> =>
  answerTo(() => store.requestStop?.(id), store);

/** The id of every run, those that cannot be read included, in no particular order. */
export const runIds = (store: Store): AsyncIterable<string> => answersTo(store, () => store.list());

export async function* stream(store: Store, id: string): AsyncGenerator<string> {
  const inPages = store.stream?.bind(store, id);
  yield* inPages ? answersTo(store, inPages) : ((await read(store, id))?.entries ?? []);
}

export function find(
  store: Store,
  filter: RunFilter,
  rebuild: (id: string) => Promise<FoundRun | undefined>,
): AsyncIterable<FoundRun> {
  return answersTo({ timeoutMs: (store.timeoutMs ?? TIMEOUT_MS) * SEARCH_ALLOWANCE }, async function* () {
    yield* store.find?.(filter, rebuild) ?? (await scan(runIds(store), rebuild));
  });
}

type Budgets = Timed & Pick<Store, 'readBudget' | 'writeBudget' | 'deleteBudget'>;

export const readBudget = (store: Budgets, key: string): Promise<BudgetRecord | undefined> =>
  answerTo(() => store.readBudget?.(key), store);

export const writeBudget = (store: Budgets, key: string, record: BudgetRecord): Promise<boolean> =>
  answerTo(() => store.writeBudget?.(key, record) ?? false, store);

export async function deleteBudget(store: Budgets, key: string): Promise<void> {
  if (!store.deleteBudget) throw invalidOption('This store cannot delete a budget: it has no deleteBudget(). Add it.');
  await answerTo(() => store.deleteBudget?.(key), store);
}

/** What a store gives when it is asked for `fromCheckpoint`. */
export type Contents = Pick<RunWriter, 'entries' | 'checkpoint'>;

export interface Writer {
  append(lines: readonly string[], listing: Listing | undefined): Promise<void>;
  saveCheckpoint?: ((text: string) => Promise<void>) | undefined;
  close(): Promise<void>;
}

export async function open(store: Store, id: string, ms = Infinity): Promise<Contents & { writer: Writer }> {
  const opening = (async () => store.open(id, { fromCheckpoint: true }))();
  const timeoutMs = Math.min(ms, store.timeoutMs ?? TIMEOUT_MS);
  const opened = await answerTo(() => opening, { timeoutMs }).catch((error) => {
    // An answer that comes too late must not leave the run owned by nobody. The caller has been told of the failure.
    opening.then((late) => late.close()).catch(() => undefined);
    throw error;
  });
  const { entries, checkpoint } = opened;
  opened.forget?.();
  return { entries, checkpoint, writer: writerOf(store, opened) };
}

function writerOf(store: Store, opened: RunWriter): Writer {
  return {
    append: (lines, listing) => answerTo(() => opened.append(lines, listing), store),
    saveCheckpoint: opened.saveCheckpoint && ((text) => answerTo(() => opened.saveCheckpoint?.(text), store)),
    close: () => answerTo(() => opened.close(), store),
  };
}
