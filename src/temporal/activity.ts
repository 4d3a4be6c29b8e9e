// The one activity. It owns the run, gives the agent one command, and passes on the mail until the task stops.
import type { Context } from '@temporalio/activity';
import { configOf, launch } from '../agent.js';
import { type ErrorCode, StopwiseError } from '../errors.js';
import type { RunEvent } from '../events.js';
import type { Journal } from '../journal/journal.js';
import { standingOf } from '../journal/look.js';
import { own } from '../journal/own.js';
import type { SharedBudget } from '../options.js';
import type { Ignored } from '../outcome.js';
import type { Config } from '../run/agent/config.js';
import { agentGraphOf } from '../run/agent/graph.js';
import type { Dispatch } from '../run/task/dispatch.js';
import { codeOf } from '../stores/failures.js';
import type { Store } from '../stores/store.js';
import { isObject, type Json, same } from '../util/json.js';
import { clip, describe } from '../util/text.js';
import { readRun } from '../view/read.js';
import { CancelControl } from './cancel-control.js';
import { ring, setAlarm } from './expiry.js';
import { Handover } from './handover.js';
import { watchMail } from './mail.js';
import type { Shared } from './options.js';
import { unpackBudget, unpackDecisions } from './packing.js';
import type { Alarm, Queued, Receipt, Step, StepResult } from './protocol.js';
import { requestFor } from './request.js';
import { sealText, unsealCommand } from './sealing.js';
import { SteerRelay } from './steer-relay.js';

type Made<T> = T | PromiseLike<T>;

export interface Setup<Output = unknown, Deps = unknown> extends Shared<Output, Deps> {
  /** Makes a run's `deps`, each time this worker takes the run up. Default: none. */
  deps?: ((runId: string, metadata: Json | undefined) => Made<NoInfer<Deps>>) | undefined;
  /** Names a run's shared budget, for each request that brings none of its own. Default: the agent's budget. */
  budget?: ((runId: string, metadata: Json | undefined) => Made<SharedBudget | undefined>) | undefined;
  /** Gets the events of every run on this worker. Default: none. */
  onEvent?: ((event: RunEvent<NoInfer<Output>>) => void) | undefined;
  /** How long a worker that is shutting down lets the writes in flight finish, in milliseconds. Default: 20,000. */
  drainMs?: number | undefined;
}

const HEARTBEAT_MS = 1000;
/** After this long the attempt fails with `run_busy`, which Temporal shows, and tries again. */
const LEASE_WAIT_MS = 60_000;
const MOVED: StepResult = { status: 'moved', steered: 0 };
const RUNG: StepResult = { status: 'completed', steered: 0 };

/** Another attempt, or a newer worker, can get past these. */
const PASSING: readonly ErrorCode[] = ['store_failed', 'run_lost', 'run_busy', 'journal_too_new', 'key_needed'];

/** Rejects only where Temporal should try again. */
export async function performStep(setup: Setup, context: Context, sent: Step): Promise<StepResult> {
  const { store } = setup;
  const { id } = sent;
  const heartbeat = setInterval(context.heartbeat, HEARTBEAT_MS);
  const handover = new Handover();
  const done = new AbortController();
  // A cancel of the run comes as mail. This is a worker that is stopping, or an attempt that Temporal has given up on.
  context.cancelled.catch(() => done.signal.aborted || handover.begin(setup.drainMs));
  let journal: Journal | undefined;
  try {
    const step = { ...sent, command: await unsealCommand(store, id, sent.command) };
    const command = step.command as Queued | Alarm;
    if (command.type === 'alarm') return await ring(context, store, id, command).then(() => RUNG);
    // The last owner's lease may not have ended yet. To wait here is quicker and quieter than to fail and be retried.
    journal = await own(store, id, { waitMs: LEASE_WAIT_MS, signal: handover.signal });
    const result = await drive(setup, context, step, journal, handover, done.signal);
    const { expiresAt } = standingOf(journal);
    if (expiresAt !== undefined && result.status !== 'moved') await setAlarm(context, step, expiresAt);
    return result;
  } catch (error) {
    if (codeOf(error) === 'run_busy' && handover.signal.aborted) return MOVED;
    if (codeOf(error) === 'journal_damaged') return failure(setup, context, id, error, 0);
    throw error;
  } finally {
    done.abort();
    handover.end();
    for (const { message } of (await journal?.release()) ?? []) context.log.warn(message);
    clearInterval(heartbeat);
  }
}

async function drive(
  setup: Setup,
  context: Context,
  step: Step,
  journal: Journal,
  handover: Handover,
  done: AbortSignal,
): Promise<StepResult> {
  const { agent, store, onEvent } = setup;
  const { id, command } = step;
  const isRetry = context.info.attempt > 1 || command.begun === true;
  const request = await requestFor(command, journal, isRetry);
  if (!request) return { status: standingOf(journal).ending ?? 'aborted', steered: command.type === 'steer' ? 1 : 0 };
  if (handover.signal.aborted) return MOVED;

  const gone = whenAborted(handover.signal);
  const cancel = new CancelControl(request);
  done.addEventListener('abort', () => cancel.end());
  if (command.cancelled) cancel.cancel(command.cancelled);
  const steers = new SteerRelay(command, request, journal, (error) =>
    context.log.warn('A steer was dropped, because beforeInput threw', { reason: describe(error) }),
  );
  const caughtUp = watchMail(context, store, step, done, (mail) => {
    if (!cancel.wanted) steers.add(mail.steering);
    if (mail.cancel) cancel.cancel(mail.cancel);
    else if (mail.leave) handover.begin();
  });
  await Promise.race([caughtUp, gone]);
  const supplies = handover.signal.aborted ? {} : await Promise.race([suppliesFor(setup, step, journal, cancel), gone]);
  if (handover.signal.aborted) return MOVED;

  const receipt: Receipt = {};
  const { inputId } = request.options;
  function watch(event: RunEvent): unknown {
    steers.watch(event);
    if (event.type === 'input_rejected' && inputId !== undefined && event.inputId === inputId)
      receipt.rejected = { inputId, reason: clip(event.reason, 10_000) };
    // A run that moves to another worker has not ended.
    return event.type === 'end' && handover.hasMoved(event.status) ? undefined : onEvent?.(event);
  }
  const { target, keepsStop } = request;
  const { decisions = {}, screening, ignored: heldBack = [] } = command.type === 'decide' ? command : {};
  // An agent that has taken over since must still see what was let through.
  const screenedDecisions = new Set(
    same(screening?.handoffs, journal.state.root.handoffs) ? Object.keys(decisions) : [],
  );
  const dispatch: Dispatch = { screenings: steers.screenings, screenedDecisions };
  const options = { ...request.options, ...supplies, signal: cancel.signal, onEvent: watch };

  try {
    const run = launch(agent, target, options, { journal, dispatch, keepsStop });
    handover.follow(run, journal);
    cancel.follow(run);
    if (!cancel.wanted) steers.deliverTo(run);
    const { status, ignored = [] } = await run.outcome;
    if (handover.hasMoved(status)) return { ...MOVED, steered: await steers.count() };
    const unheeded = [
      ...heldBack,
      ...(ignored.length > 0 && isRetry ? await withoutOwn(ignored, store, id, command) : ignored),
    ];
    if (unheeded.length > 0) receipt.ignored = unheeded;
    if (receipt.rejected) receipt.rejected.reason = await sealText(store, id, receipt.rejected.reason);
    return { status, steered: await steers.count(), ...receipt };
  } catch (error) {
    if (handover.signal.aborted) return { ...MOVED, steered: await steers.count() };
    if (error instanceof StopwiseError && PASSING.includes(error.code)) throw error;
    return failure(setup, context, id, error, await steers.count());
  }
}

/** The options that the application makes on the worker. If they fail or hang, a cancelled task ends without them. */
async function suppliesFor(
  { store, deps, budget }: Setup,
  { id, command }: Step,
  { state }: Journal,
  cancel: CancelControl,
): Promise<{ deps?: unknown; budget?: SharedBudget | undefined }> {
  if (cancel.signal.aborted) return {};
  const sent = unpackBudget(store, 'budget' in command ? command.budget : undefined);
  const [stored, given] = [state.header?.metadata, (command as { metadata?: Json }).metadata];
  const metadata = isObject(stored) && isObject(given) ? { ...stored, ...given } : (given ?? stored);
  const make = async () => ({ deps: await deps?.(id, metadata), budget: sent ?? (await budget?.(id, metadata)) });
  try {
    return (await Promise.race([make(), whenAborted(cancel.signal)])) ?? {};
  } catch (error) {
    if (!cancel.isEarly) throw error;
    cancel.abort();
    return {};
  }
}

/** An earlier attempt may have recorded the command's decisions. This one finds them made, but they did count. */
async function withoutOwn(ignored: Ignored[], store: Store, id: string, command: Queued): Promise<Ignored[]> {
  const decisions = command.type === 'decide' ? unpackDecisions(command.decisions) : {};
  const made = (await readRun(store, id)).events.filter((event) => event.type === 'decision');
  return ignored.filter(({ callId }) => {
    const { type, by } = decisions[callId] ?? {};
    return !made.some((event) => event.callId === callId && event.decision === type && event.by === by);
  });
}

function whenAborted(signal: AbortSignal): Promise<undefined> {
  return new Promise((resolve) => signal.addEventListener('abort', () => resolve(undefined)));
}

/** Misuse, or a hook that threw. As outside Temporal, the caller hears of it and the run can be resumed. */
async function failure(
  { agent, store }: Setup,
  { log }: Context,
  id: string,
  error: unknown,
  steered: number,
): Promise<StepResult> {
  const code = error instanceof StopwiseError ? error.code : undefined;
  let message = code ? (error as Error).message : `A hook threw: ${describe(error)}`;
  // What a hook throws may quote text that a guard would have removed, and the result is kept in Temporal's history.
  if (
    !code &&
    agentGraphOf(configOf(agent) as Config).agents.some(({ hooks }) => hooks.beforeInput || hooks.afterTool)
  ) {
    log.error(message);
    message = "A hook threw. Its error is in the worker's log.";
  }
  return { status: 'error', steered, error: { code, message: await sealText(store, id, clip(message, 2000)) } };
}
