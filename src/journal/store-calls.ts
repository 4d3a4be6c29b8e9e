// Every call that is made to a store about a run, so every entry, checkpoint and listing passes through here.
// A store of the user's own may throw anything, or never answer. Either becomes `store_failed`.
import { invalidOption, StopwiseError } from '../errors.js';
import { scan } from '../stores/scan.js';
import type { FoundRun, Listing, ReadOptions, ReadResult, RunFilter, RunWriter, Store } from '../stores/store.js';
import { inBackground } from '../util/scope.js';
import { describe } from '../util/text.js';

/** The longest that a store may take over one call. */
const ANSWER_MS = 60_000;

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

export function answerTo<T>(call: () => T | Promise<T>, ms = ANSWER_MS): Promise<T> {
  let timer: ReturnType<typeof setTimeout>;
  return new Promise<T>((resolve, reject) => {
    timer = inBackground(() => reject(`it did not answer within ${ms} ms`), ms);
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

export const read = (store: Store, id: string, options?: ReadOptions): Promise<ReadResult | undefined> =>
  answerTo(() => store.read(id, options));

export const requestStop = (store: Store, id: string): Promise<boolean | undefined> =>
  answerTo(() => store.requestStop?.(id));

export async function* find(
  store: Store,
  filter: RunFilter,
  rebuild: (id: string) => Promise<FoundRun | undefined>,
): AsyncIterable<FoundRun> {
  try {
    yield* store.find?.(filter, rebuild) ?? (await scan(store.list(), rebuild));
  } catch (error) {
    throw storeFailure(error);
  }
}

/** What a store gives when it is asked for `fromCheckpoint`. */
export type Contents = Pick<RunWriter, 'entries' | 'checkpoint'>;

export interface Writer {
  append(lines: readonly string[], listing: Listing | undefined): Promise<void>;
  saveCheckpoint?: ((text: string) => Promise<void>) | undefined;
  close(): Promise<void>;
}

export async function open(store: Store, id: string, ms = ANSWER_MS): Promise<Contents & { writer: Writer }> {
  const opening = (async () => store.open(id, { fromCheckpoint: true }))();
  const opened = await answerTo(() => opening, Math.min(ms, ANSWER_MS)).catch((error) => {
    // An answer that comes too late must not leave the run owned by nobody. The caller has been told of the failure.
    opening.then((late) => late.close()).catch(() => undefined);
    throw error;
  });
  const { entries, checkpoint } = opened;
  opened.forget?.();
  return { entries, checkpoint, writer: writerOf(opened) };
}

function writerOf(opened: RunWriter): Writer {
  return {
    append: (lines, listing) => answerTo(() => opened.append(lines, listing)),
    saveCheckpoint: opened.saveCheckpoint && ((text) => answerTo(() => opened.saveCheckpoint?.(text))),
    close: () => answerTo(() => opened.close()),
  };
}
