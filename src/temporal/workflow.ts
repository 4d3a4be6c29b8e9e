// The workflow is a queue of commands for one run, and holds no conversation. It is open only while it has work:
// a run that waits for a person is a journal and nothing else, and the next command opens a new workflow.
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
  workflowInfo,
} from '@temporalio/workflow';
import { Inbox } from './inbox.js';
import {
  ACTIVITY,
  bytesOf,
  type Command,
  DISMISSAL,
  MAX_BYTES,
  type Mail,
  QUERY,
  type Queued,
  SIGNAL,
  type Step,
  type StepResult,
} from './protocol.js';

/** The workflow behind `temporalClient`. Export it from your own workflows file if you give the worker one. */
export async function stopwiseRun(id: string, carried: Queued[] = []): Promise<StepResult['status'] | undefined> {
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
    if (result.error) log.warn('A command to a run failed', { command: command.type, ...result.error });
    // One command an execution keeps histories short, and tells a waiting client that a task has ended.
    const { all } = inbox;
    if (all.length > 0 && bytesOf(all) <= MAX_BYTES) await continueAsNew<typeof stopwiseRun>(id, all);
  }
  if (result?.error) throw ApplicationFailure.nonRetryable(result.error.message, result.error.code);
  if (root.consideredCancelled) throw new CancelledFailure('The run was cancelled.');
  return result?.status;
}

// Retries have no end and are always safe: the journal, not the attempt, says what has already happened.
function perform(step: Step): Promise<StepResult> {
  const options: ActivityOptions = {
    // Temporal wants a bound. The task's own is `limits.timeMs`.
    startToCloseTimeout: '365 days',
    heartbeatTimeout: '8 seconds',
    retry: { initialInterval: '250 milliseconds', maximumInterval: '2 seconds' },
  };
  return CancellationScope.nonCancellable(() => scheduleActivity(ACTIVITY, [step], options));
}
