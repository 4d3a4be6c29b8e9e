// The workflow is a queue of commands for one run, and has none of its conversation. It is open only while it has
// work: a run that waits for a person is a journal and nothing else, and the next command opens a new workflow.
//
// Workflows that an earlier release began are replayed by this code, so for the same events it must schedule the same
// activities in the same order. test/fixtures/workflows has recorded histories that check this.
import {
  type ActivityOptions,
  ApplicationFailure,
  CancellationScope,
  CancelledFailure,
  continueAsNew,
  defineQuery,
  defineSignal,
  log,
  scheduleActivity,
  setHandler,
  upsertMemo,
  workflowInfo,
} from '@temporalio/workflow';
import type { Ignored } from '../outcome.js';
import { Inbox } from './inbox.js';
import {
  ACTIVITY,
  bytesOf,
  type Command,
  DISMISSAL,
  MAX_BYTES,
  type Mail,
  MEMO,
  QUERY,
  type Queued,
  type Receipt,
  SIGNAL,
  type Step,
  type StepResult,
} from './protocol.js';

/** So that a workflow which is never idle does not outgrow a payload. */
const MAX_IGNORED = 1000;

/** The workflow behind `temporalClient`. Export it from your own workflows file if you give the worker one. */
export async function stopwiseRun(
  id: string,
  carried: Queued[] = [],
  ignored: Ignored[] = [],
): Promise<StepResult['status'] | undefined> {
  const inbox = new Inbox(carried);
  const root = CancellationScope.current();
  let step: Step | undefined;
  const mustContinue = (): boolean => workflowInfo().continueAsNewSuggested && bytesOf(inbox.all) <= MAX_BYTES;
  setHandler(defineSignal<[Command]>(SIGNAL), (command) => inbox.add(command));
  setHandler(defineQuery<Mail, [seen: number, from: number]>(QUERY), (seen, from) =>
    // A frozen worker can wake up with a command that is long done, and must not revive a task that has ended since.
    seen === step?.seen ? { ...inbox.mail(from), leave: mustContinue() } : DISMISSAL,
  );
  // Temporal's own cancel, as from its web interface, means the same as ours.
  root.cancelRequested.catch(() => inbox.add({ type: 'cancel' }));

  let result: StepResult | undefined;
  for (let command = inbox.take(); command; command = inbox.take()) {
    step = { id, command, seen: workflowInfo().historyLength, hasMail: inbox.mail(0).steering.length > 0 };
    result = await perform(step);
    step = undefined;
    inbox.settle(result);
    ignored = [...ignored, ...(result.ignored ?? [])].slice(-MAX_IGNORED);
    if (result.error) log.warn('A command to a run failed', { command: command.type, ...result.error });
    // Each command gets an execution of its own. That keeps histories short, and wakes a client that waits for a task.
    const { all } = inbox;
    if (all.length > 0 && bytesOf(all) <= MAX_BYTES) await continueAsNew<typeof stopwiseRun>(id, all, ignored);
  }
  if (ignored.length > 0 || result?.rejected)
    upsertMemo({ [MEMO]: { ignored, rejected: result?.rejected } satisfies Receipt });
  if (result?.error) throw ApplicationFailure.nonRetryable(result.error.message, result.error.code);
  if (root.consideredCancelled) throw new CancelledFailure('The run was cancelled.');
  return result?.status;
}

// Retries have no end and are always safe: the journal, not the attempt, says what has already happened.
function perform(step: Step): Promise<StepResult> {
  const options: ActivityOptions = {
    // Temporal requires some timeout. The one that matters to a task is `limits.timeMs`.
    startToCloseTimeout: '365 days',
    heartbeatTimeout: '8 seconds',
    retry: { initialInterval: '250 milliseconds', maximumInterval: '2 seconds' },
  };
  return CancellationScope.nonCancellable(() => scheduleActivity(ACTIVITY, [step], options));
}
