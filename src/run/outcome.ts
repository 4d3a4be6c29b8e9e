// From an ended task to its outcome.
import { StopwiseError } from '../errors.js';
import { pendingOf, transcriptOf, usageOf } from '../loop/views.js';
import type { LimitName, Outcome } from '../outcome.js';
import type { Checked } from '../tools/schema.js';
import { parse } from '../util/json.js';
import type { Session } from './session.js';

function unfenced(answer: string): string {
  const text = answer.trim();
  return text.startsWith('```') && text.endsWith('```') ? text.slice(text.indexOf('\n') + 1, -3) : text;
}

/** The last answer, as the output that the agent promises. */
export async function outputOf({ config, thread: { task } }: Session): Promise<Checked> {
  if (!config.output) return { value: task.text };
  // Around server tools a reply has words before its JSON, and without a grammar it may have a code fence.
  const last = task.reply?.content.findLast((block) => block.type === 'text')?.text ?? '';
  for (const text of [task.text, last]) {
    const value = parse(unfenced(text));
    if (value !== undefined) return config.output.check(value);
  }
  return { problems: '- It is not JSON.' };
}

export async function outcomeOf(session: Session): Promise<Outcome<unknown>> {
  const { thread, runId, cause } = session;
  const { end, text, reply } = thread.task;
  const ending = {
    runId,
    text,
    messages: transcriptOf(thread),
    stopReason: reply?.stop ?? null,
    usage: usageOf(thread.task),
  };
  const status = end?.status ?? 'aborted';
  switch (status) {
    case 'completed': {
      const checked: Checked = session.output ?? (await outputOf(session));
      if (checked.problems === undefined)
        return { status, output: checked.value, stopSequence: reply?.stopSequence ?? null, ...ending };
      const message = `The stored answer does not pass this agent's output schema. Use the agent that ran it:\n${checked.problems}`;
      return { status: 'failed', error: new StopwiseError('invalid_output', message), ...ending };
    }
    case 'refused':
      return { status, stopDetails: reply?.stopDetails ?? null, ...ending };
    case 'limit':
      return { status, limit: end?.limit as LimitName, ...ending };
    case 'waiting':
      return { status, pending: pendingOf(thread), ...ending };
    case 'failed': {
      const { code, message } = end?.error ?? { code: 'api_error', message: 'The task failed.' };
      return {
        status,
        error: new StopwiseError(code, message, cause === undefined ? undefined : { cause }),
        ...ending,
      };
    }
    case 'truncated':
    case 'aborted':
      return { status, ...ending };
  }
}
