// From an ended task to its outcome.
import { quoteInexact } from '../../claude/flaws.js';
import { StopwiseError } from '../../errors.js';
import { openBatchOf } from '../../loop/batch/ticket.js';
import { newTask, type Task } from '../../loop/task.js';
import { answerOf, deferredOf, pendingOf, transcriptOf, usageOf } from '../../loop/views.js';
import type { FinalCall, LimitName, Outcome, Status } from '../../outcome.js';
import type { Checked } from '../../tools/schema.js';
import { copy, defined, parse } from '../../util/json.js';
import { Interrupt, type Scope } from '../../util/scope.js';
import { agentsAlong } from '../agent/graph.js';
import type { Session } from '../session.js';

export function unfenced(answer: string): string {
  const text = answer.trim();
  return text.startsWith('```') && text.endsWith('```') ? text.slice(text.indexOf('\n') + 1, -3) : text;
}

type Answering = Pick<Session, 'agent' | 'firstAgent' | 'thread'>;

/** The last answer, or the text that replaces it, as the output that the agent promises. */
export async function outputOf(
  { agent, firstAgent, thread: { task } }: Answering,
  replacement = task.end?.answer,
  text = answerOf(task),
): Promise<Checked> {
  const output = agent.output ?? firstAgent.output;
  return output && !task.course.final ? readOutput(output, task, replacement, text) : { value: replacement ?? text };
}

function readOutput(
  output: NonNullable<Session['agent']['output']>,
  task: Task,
  replacement: string | undefined,
  text: string,
): Checked | Promise<Checked> {
  const { reply } = task.turn;
  // Around server tools a reply has words before its JSON, and without a grammar it may have a code fence.
  const last = reply?.content.findLast((block) => block.type === 'text')?.text ?? '';
  for (const candidate of replacement === undefined ? [text, last] : [replacement]) {
    const json = unfenced(candidate);
    const value = parse(json);
    if (value === undefined) continue;
    // A task that an earlier release completed with such a number stays completed.
    if (task.end || quoteInexact(json) === json) return output.check(value);
    return { problems: '- It holds a number with more digits than can be read exactly. Give that one as a string.' };
  }
  return { problems: '- It is not JSON.' };
}

async function finalOf(
  { firstAgent, thread }: Answering,
  final: NonNullable<Task['course']['final']>,
): Promise<FinalCall> {
  // The round that completed the task may also have handed the conversation on.
  const specs = agentsAlong(firstAgent, thread.handoffs).map(({ toolbox }) => toolbox.specs.get(final.name));
  const checked = await specs.findLast((spec) => spec?.final)?.check(final.input);
  return {
    ...final,
    value: final.value,
    input: checked && checked.problems === undefined ? checked.value : final.input,
  };
}

export async function outcomeOf(
  session: Answering & Pick<Session, 'scratch'> & Partial<Pick<Session, 'state'>> & { user: { runId: string } },
  status: Status = session.thread.task.end?.status ?? 'aborted',
): Promise<Outcome<unknown>> {
  const { thread, user, scratch } = session;
  const { end, turn, course } = thread.task;
  const { reply } = turn;
  const ending = {
    runId: user.runId,
    text: answerOf(thread.task),
    messages: transcriptOf(thread),
    stopReason: reply?.stop ?? null,
    usage: usageOf(thread.task),
    notices: copy(course.notices),
    failedCalls: course.failedCalls,
  };
  switch (status) {
    case 'completed': {
      const checked: Checked = scratch.output ?? (await outputOf(session));
      if (checked.problems === undefined)
        return {
          status,
          output: checked.value,
          stopSequence: reply?.stopSequence ?? null,
          ...(course.final && { final: await finalOf(session, copy(course.final)) }),
          ...ending,
        };
      const message = `The stored answer does not pass this agent's output schema. Use the agent that ran it:\n${checked.problems}`;
      return { status: 'failed', error: new StopwiseError('invalid_output', message), ...ending };
    }
    case 'refused':
      return { status, stopDetails: reply?.stopDetails ?? null, ...ending };
    case 'limit':
      return { status, limit: end?.limit as LimitName, ...ending };
    case 'waiting':
      return {
        status,
        pending: pendingOf(thread, thread.parent ? undefined : session.state?.overdue),
        deferred: deferredOf(thread),
        ...defined({ batch: openBatchOf(thread.task) }),
        ...ending,
      };
    case 'failed': {
      const { code, message } = end?.error ?? { code: 'api_error', message: 'The task failed.' };
      const { cause } = scratch;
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

/** For an input that began no task, because `beforeInput` rejected it or the run was stopped first. */
export function outcomeWithoutTask(
  { thread, user, scope }: Pick<Session, 'thread'> & { user: { runId: string }; scope?: Scope },
  rejected?: string,
  messages = transcriptOf(thread),
): Outcome<unknown> {
  const ending = {
    runId: user.runId,
    text: rejected ?? '',
    messages,
    stopReason: null,
    usage: usageOf(newTask([])),
    notices: [],
    failedCalls: 0,
  };
  if (rejected !== undefined) return { status: 'refused', stopDetails: null, ...ending };
  const isLate = scope?.reason instanceof Interrupt && scope.reason.kind === 'timeout';
  return isLate ? { status: 'limit', limit: 'timeMs', ...ending } : { status: 'aborted', ...ending };
}
