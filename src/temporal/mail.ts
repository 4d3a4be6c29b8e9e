// Temporal cannot send to a running activity. So the activity long-polls its workflow's history, and when a signal
// appears there it asks the workflow for its mail. Neither adds to the history.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Context } from '@temporalio/activity';
import { messageOf } from '../stores/failures.js';
import type { Store } from '../stores/store.js';
import { DISMISSAL, type Mail, QUERY, type Step } from './protocol.js';
import { unsealCommand } from './sealing.js';

const RETRY_MS = 1000;

/**
 * Hands `onMail` each piece of mail once, until `signal` aborts. It resolves when the mail that was already there has
 * been handed over, so that a command that was cancelled on its way starts nothing.
 */
export function watchMail(
  { client, info, log }: Context,
  store: Store,
  { id, seen, hasMail }: Step,
  signal: AbortSignal,
  onMail: (mail: Mail) => void,
): Promise<void> {
  const execution = info.workflowExecution;
  if (!execution) throw new Error('This activity runs only under the stopwiseRun workflow.');
  const workflow = client.workflow.getHandle(execution.workflowId, execution.runId);
  // A later attempt may be more than one page of history behind, so it asks for its mail before it polls.
  let due = hasMail || info.attempt > 1;
  let collected = 0;
  let warned = false;
  let nextPageToken: Uint8Array | undefined;

  async function collect(): Promise<void> {
    const mail = await workflow.query<Mail, [number, number]>(QUERY, seen, collected);
    mail.steering = await Promise.all(mail.steering.map((steer) => unsealCommand(store, id, steer)));
    collected += mail.steering.length;
    due = mail.more;
    if (!signal.aborted) onMail(mail);
  }

  async function poll(): Promise<void> {
    const request = { namespace: info.namespace, execution, nextPageToken, waitNewEvent: true, skipArchival: true };
    const page = await client.workflowService.getWorkflowExecutionHistory(request);
    nextPageToken = page.nextPageToken;
    due = (page.history?.events ?? []).some(
      (event) =>
        Number(event.eventId) > seen &&
        (event.workflowExecutionSignaledEventAttributes ||
          event.workflowExecutionCancelRequestedEventAttributes ||
          event.activityTaskCompletedEventAttributes),
    );
  }

  async function watch(caughtUp: () => void): Promise<void> {
    while (!signal.aborted) {
      // An empty token means that the workflow has closed.
      if (nextPageToken?.length === 0) return onMail(DISMISSAL);
      try {
        await (due ? collect() : poll());
        if (!due && nextPageToken?.length !== 0) caughtUp();
      } catch (error) {
        if (!signal.aborted && !warned) log.warn("Could not read the run's mail", { reason: messageOf(error) });
        warned = true;
        // Temporal caps the long polls of a namespace. Past the cap, mail is late but still arrives.
        due = true;
        await sleep(RETRY_MS, undefined, { ref: false });
      }
    }
  }

  // The activity's own signal aborts when a shutdown begins. A cancel may still come after that, so another is used.
  return new Promise((resolve) => client.withAbortSignal(signal, () => watch(resolve)).then(resolve));
}
