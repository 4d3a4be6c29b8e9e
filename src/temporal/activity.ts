// The one activity. It owns the run, gives the agent one command, and passes on the mail until the task stops.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Context } from '@temporalio/activity';
import type { Run } from '../agent.js';
import { type ErrorCode, StopwiseError } from '../errors.js';
import type { RunEvent } from '../events.js';
import type { Input } from '../options.js';
import type { Status } from '../outcome.js';
import { readRun } from '../run/read.js';
import { codeOf } from '../stores/failures.js';
import { storeOf } from '../stores/snapshot.js';
import type { RunWriter, Store } from '../stores/store.js';
import { clip, describe } from '../util/text.js';
import { Handover } from './handover.js';
import { watchMail } from './mail.js';
import type { Shared } from './options.js';
import { inputIdsOf, plan } from './plan.js';
import type { Mail, Step, StepResult } from './protocol.js';

export interface Setup<Output = unknown, Deps = unknown> extends Shared<Output, Deps> {
  /** Makes a run's `deps`, each time this worker takes the run up. Default: none. */
  deps?: ((runId: string) => NoInfer<Deps> | PromiseLike<NoInfer<Deps>>) | undefined;
  /** Gets the events of every run on this worker. Default: none. */
  onEvent?: ((event: RunEvent<NoInfer<Output>>) => void) | undefined;
  /** How long a worker that is shutting down lets calls under way finish, in milliseconds. Default: 20,000. */
  drainMs?: number | undefined;
}

const HEARTBEAT_MS = 1000;
const BUSY_MS = 500;
const MOVED: StepResult = { status: 'moved', steered: 0 };

/** Another attempt, or a newer worker, can get past these. */
const PASSING: readonly ErrorCode[] = ['store_failed', 'run_lost', 'run_busy', 'journal_too_new'];

/** Rejects only where Temporal should try again. */
export async function performStep(setup: Setup, context: Context, step: Step): Promise<StepResult> {
  const heartbeat = setInterval(context.heartbeat, HEARTBEAT_MS);
  const handover = new Handover();
  const done = new AbortController();
  // A cancel of the run comes as mail. This is a worker that is stopping, or an attempt that Temporal has given up on.
  context.cancelled.catch(() => done.signal.aborted || handover.begin(setup.drainMs));
  let writer: RunWriter | undefined;
  try {
    writer = await own(setup.store, step.id, handover.signal);
    if (!writer) return MOVED;
    return await drive(setup, context, step, storeOf(handover.guard(step.id, writer)), handover, done.signal);
  } catch (error) {
    if (codeOf(error) === 'journal_damaged') return failure(error, 0);
    throw error;
  } finally {
    done.abort();
    handover.end();
    await writer?.close().catch(() => undefined);
    clearInterval(heartbeat);
  }
}

/** Waits out the last owner's lease here, where Temporal would back off and log a failure each time. */
async function own(store: Store, id: string, gone: AbortSignal): Promise<RunWriter | undefined> {
  while (!gone.aborted) {
    try {
      return await store.open(id);
    } catch (error) {
      if (codeOf(error) !== 'run_busy') throw error;
      await sleep(BUSY_MS);
    }
  }
  return undefined;
}

async function drive(
  { agent, deps, onEvent }: Setup,
  context: Context,
  step: Step,
  store: Store,
  handover: Handover,
  done: AbortSignal,
): Promise<StepResult> {
  const { id, command } = step;
  const stored = (await store.read(id)) && (await readRun(store, id));
  const next = plan(id, command, stored);
  if ('ended' in next) return { status: next.ended, steered: command.type === 'steer' ? 1 : 0 };

  const stop = new AbortController();
  if (next.abort || command.cancelled) stop.abort();
  const known = inputIdsOf(stored);
  if (command.type === 'steer' && next.target === command.text) known.add(command.inputId);
  const steering: Mail['steering'] = [];
  const sent: (boolean | Promise<boolean>)[] = [];
  let run: Run<unknown> | undefined;
  function deliver(): void {
    if (!run || stop.signal.aborted) return;
    for (const { text, inputId } of steering.splice(0)) sent.push(known.has(inputId) || run.steer(text, inputId));
  }
  /** Steering is taken in order, so what is safe to forget is all before the first that was not. */
  async function steered(): Promise<number> {
    const taken = [...(await Promise.all(sent)), false].indexOf(false);
    return command.type === 'steer' && known.has(command.inputId) ? Math.max(1, taken) : taken;
  }

  const hasMoved = (status: Status): boolean => status === 'aborted' && handover.begun && !stop.signal.aborted;
  const gone = whenAborted(handover.signal);
  if (handover.signal.aborted) return MOVED;
  const caughtUp = watchMail(context, step, done, (mail) => {
    steering.push(...mail.steering);
    deliver();
    if (mail.cancel) stop.abort();
    else if (mail.leave) handover.begin();
  });
  await Promise.race([caughtUp, gone]);
  // A cancelled task runs nothing, so `deps` that fail or hang must not keep it from ending, nor a worker from leaving.
  const unneeded = stop.signal.aborted || handover.signal.aborted;
  const made = unneeded ? undefined : await Promise.race([deps?.(id), gone, whenAborted(stop.signal)]);
  const options = { ...next.options, deps: made, signal: stop.signal };
  if (handover.signal.aborted) return MOVED;

  try {
    run = agent.with({ store }).start(next.target as Input, {
      ...options,
      // A run that moves to another worker has not ended.
      onEvent: onEvent && ((event) => (event.type === 'end' && hasMoved(event.status) ? undefined : onEvent(event))),
    });
    handover.follow(run);
    gone.then(run.abort);
    deliver();
    const { status } = await run.outcome;
    return { status: hasMoved(status) ? 'moved' : status, steered: await steered() };
  } catch (error) {
    if (handover.signal.aborted) return { ...MOVED, steered: await steered() };
    if (error instanceof StopwiseError && PASSING.includes(error.code)) throw error;
    return failure(error, await steered());
  }
}

function whenAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => signal.addEventListener('abort', () => resolve()));
}

/** Misuse, or a hook that threw. As outside Temporal, the caller hears of it and the run can be resumed. */
function failure(error: unknown, steered: number): StepResult {
  if (error instanceof StopwiseError) {
    return { status: 'error', steered, error: { code: error.code, message: clip(error.message, 2000) } };
  }
  return { status: 'error', steered, error: { message: `A hook threw: ${clip(describe(error), 2000)}` } };
}
