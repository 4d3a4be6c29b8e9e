// Sends a live run's events to a page.
import type { Run } from '../agent.js';
import type { StoredEvent } from '../events.js';
import type { Outcome } from '../outcome.js';
import type { Handle } from '../run/launch.js';
import type { Chat } from './claim.js';
import { errorText, type UIOptions } from './options.js';
import { recordReferrals } from './referrals.js';
import type { RemoteTask } from './remote.js';
import type { Translator } from './translate.js';
import { refer, unansweredOf, type Waiting } from './waiting.js';

/** The other end of a response. */
export interface Page {
  translator: Translator;
  /** Aborts when the client goes away. */
  gone: AbortSignal;
}

/** Resolves, once the task has ended, to the calls that it waits on. It rejects if the task failed. */
export async function relay(run: Run<unknown>, { translator, gone }: Page, options: UIOptions): Promise<Waiting[]> {
  const leave = (): void => disconnect(run, options);
  if (gone.aborted) leave();
  gone.addEventListener('abort', leave);
  for await (const event of run) translator.pushLive(event);
  return end(await run.outcome, translator, options);
}

/** A worker's deltas are not stored, so the page gets each of its replies whole. */
async function relayRemote(task: RemoteTask, { translator }: Page, options: UIOptions): Promise<Waiting[]> {
  for await (const event of task.events) translator.pushStored(event);
  return end(await task.outcome, translator, options);
}

async function end(outcome: Outcome<unknown>, translator: Translator, options: UIOptions): Promise<Waiting[]> {
  const waiting = outcome.status === 'waiting' ? await refer(unansweredOf(outcome), options) : [];
  translator.end({ ...outcome, waiting });
  if (outcome.status === 'failed') throw outcome.error;
  return waiting;
}

/** As `relay`, for a stored chat. `events` are what the journal had of the task before this run began. */
export async function relayChat(
  { id, options }: Chat,
  run: Run<unknown> | RemoteTask,
  page: Page,
  events: readonly StoredEvent[] = [],
): Promise<void> {
  const waiting = await ('events' in run ? relayRemote(run, page, options) : relay(run, page, options));
  // The page already has its whole answer, so a failure here is only reported to the application.
  await recordReferrals(options.store, id, waiting, events).catch((error) => errorText(options, error));
}

function disconnect(
  run: Run<unknown> & Partial<Pick<Handle, 'disconnect'>>,
  { onDisconnect = 'pause' }: UIOptions,
): void {
  if (onDisconnect === 'abort') run.abort();
  // Someone who closes a tab has not asked to stop, so the calls of a round that has begun all finish.
  else if (onDisconnect === 'pause') (run.disconnect ?? run.abort).call(run);
}
