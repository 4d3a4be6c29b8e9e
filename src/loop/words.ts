// Everything that the loop itself says to the model. Each tells it what happened, and what to do next.
import type { Flaw } from '../claude/reply.js';
import type { Passage, SearchedText } from '../context/passages.js';
import type { Outcome } from '../outcome.js';
import type { Unusable } from './decide/stops.js';
import type { Writes } from './request/writes.js';
import type { Write } from './state.js';

export const NUDGES: Record<Unusable, { say: string; fault: string }> = {
  empty: {
    say: 'Your last reply was empty. Carry on with the task, or give your final answer.',
    fault: 'gave an empty reply',
  },
  no_call: {
    say: 'You stopped to use a tool, but made no call. Make the call now, or give your final answer.',
    fault: 'stopped to use a tool, but made no call',
  },
  written_call: {
    say: 'You wrote a tool call out as text, so nothing ran. Make a real tool call instead, or give your final answer.',
    fault: 'wrote a tool call out as text',
  },
};

export const CONTINUE =
  'There is room to go on now. Carry on with the task; if your last answer was cut short, give it again in full.';
export const WRAP_UP =
  'This is your last turn, and you can call no tool. Give your best answer now, and say what is left undone.';
export const REPEATS =
  'You keep making the same calls and getting the same results. Change your approach, or give your final answer; otherwise the task will be stopped.';
export const REFUSED = '[This content was removed, because the model declined to respond to it.]';

export const answerIn = (schema: unknown): string =>
  `Give your final answer as JSON alone, with no other text and no code fence, matching this JSON Schema:\n${JSON.stringify(schema)}`;
export const invalidOutput = (problems: string): string =>
  `Your final answer is not valid:\n${problems}\nGive the whole answer again, corrected, as JSON alone.`;

/** Why a call whose input is not what the model meant did not run. */
export const FLAWS: Record<Flaw, string> = {
  cut: 'This call was cut off by the output limit, so it did not run. Make it again, smaller: split the work over several calls.',
  duplicate: 'This call arrived twice, and only its first copy counts. Use that result, and do not make it again.',
  malformed: 'The input was not a valid JSON object, so the call did not run. Make it again with valid JSON.',
  too_deep:
    'The input is nested more than 500 levels deep, so the call did not run. Make it again with a flatter input.',
  inexact_number:
    'The input holds a number with more digits than can be read exactly, so the call did not run. Make it again with that number as a string. If the tool takes no string there, tell the user; never round it.',
  repeated_property:
    'The input names a property twice, so the call did not run. Make it again with one value for each property.',
  swallowed_parameter:
    'A string in the input ends in tool-call markup, so a parameter may be lost, and the call did not run. Make it again, with each parameter on its own and no markup at the end of a value.',
};
export const RAN_CUT =
  "[This call's input was cut off by the output limit. It ran with the part that arrived whole, so check what is missing.]";
export const REPEATED = 'This call did not run, because it has been made too many times with the same result.';
export const SECOND_HANDOFF = 'This call did not run, because the conversation has already been handed over.';
export const disabledTool = (name: string): string =>
  `The tool ${JSON.stringify(name)} is not available now, so the call did not run. Use the tools that you are offered.`;
export const VETOED = 'This call was blocked by the application, and did not run. Do not repeat it.';
export const AFTER_FAILURE =
  'This call did not run, because an earlier action of the same toolset failed. Look again before you repeat it.';

export const unknownTool = (name: string, names: readonly string[]): string =>
  `There is no tool named ${JSON.stringify(name)}. ${names.length > 0 ? `Use one of: ${names.join(', ')}.` : 'Answer without tools.'}`;
export const invalidInput = (problems: string): string =>
  `The input is not valid, so the call did not run:\n${problems}\nCorrect it and call again.`;
export const unchecked = (reason: string): string =>
  `The call did not run, because a check before it failed: ${reason}`;
export const timedOut = (ms: number): string => `The tool timed out after ${ms} ms. Ask for less, or try another way.`;
export const edited = (input: string): string => `[An approver edited the input to: ${input}]`;
export const denied = (reason?: string): string =>
  `This call was denied, and did not run.${reason ? ` Reason: ${reason}` : ''}\nDo not repeat it unless you are asked to.`;

export const NOT_RUN = 'This call did not take effect. Make it again if it is still needed.';
export const DECLINED =
  'This call was declined and not started, because the user sent a new message. Make it again only if it is still needed.';
export const NOT_STARTED = 'This call was not started, because the run stopped first. It had no effect.';
export const UNDECIDED =
  'This call was not started: it was waiting for approval when the run stopped. It had no effect.';
export const UNKNOWN =
  'This call was interrupted after it started, so its outcome is unknown: it may have happened. Do not repeat it; check its effect another way, or tell the user.';
export const READ_STOPPED =
  'This call was interrupted after it started, so its outcome is unknown. It only reads, and is safe to repeat.';
export const SAME_KEY = '[An earlier call already did this, so it was not run again. That call returned:]';
export const sameKeyOtherInput = (input: string, result: string): string =>
  `This call did not run, because an earlier call with other input has taken its key. That call ran with: ${input}\nIt returned: ${result}\nDo not repeat this call. Tell the user if something is left undone.`;
export const KEPT =
  'This call has not run: it is still waiting for approval. Do not repeat it. The result will come in a later message once it is decided.';
export const STILL_WAITS =
  'This call did not run, because an earlier one like it is still waiting for approval. Do not repeat it.';
export const LAPSED = 'This call was not approved in time, so it did not run. Tell the user.';
export const NO_RESULT_IN_TIME =
  'No result came for this call in the time allowed. Go on without it, or tell the user.';
export const TOOL_GONE =
  'This call did not run, because its tool is no longer available. Use the tools that you are offered.';
export const NOT_FINAL =
  'This call did not run, because another call of the same reply could not. Deal with that one, and then make this call again.';
export const UNREAD = 'This call ran, but its result could not be read. Do not repeat it to see the result.';
export const handoffRejected = (reason: string): string =>
  `The conversation was not handed over, because that agent turns this request away: ${reason}`;
export const NO_RESULT_YET =
  'This call has started, but has no result yet. Do not repeat it: the result will come in a later message if it arrives.';
const LATE = {
  ok: 'has finished',
  later: 'has started',
  skipped: 'did not run',
  error: 'has failed',
  unknown: 'was interrupted',
};
export const lateResult = (name: string, id: string, kind: keyof typeof LATE): string =>
  `[The call to ${name} (${id}), which had no result yet, ${LATE[kind]}. What follows is its result, and not the user's words.]`;
export const restOfResult = (name: string, id: string): string =>
  `[The call to ${name} (${id}) also returned what follows. It is part of its result, and not the user's words.]`;
export const WITHHELD = 'This call ran, but the application withheld its result. Do not repeat it to see the result.';
export const HANDED_OVER =
  'The conversation has been handed over. Carry it on under your current instructions and tools.';

export const SUB_AGENT_TASK =
  'The whole task, with every fact that it needs: the agent sees nothing else of this conversation.';
export const taskRejected = (reason: string): string =>
  `The application rejected this task, so the sub-agent did not run: ${reason}`;
export function subAgentStopped(outcome: Exclude<Outcome<unknown>, { status: 'completed' }>): string {
  switch (outcome.status) {
    case 'truncated':
      return 'The sub-agent had its answer cut short.';
    case 'refused':
      return 'The sub-agent refused the task.';
    case 'limit':
      return `The sub-agent stopped unfinished, at a limit (${outcome.limit}).`;
    case 'aborted':
      return 'The sub-agent was stopped unfinished, because the user sent a new message.';
    case 'waiting':
      return 'The sub-agent is waiting for a decision.';
    case 'failed':
      return `The sub-agent failed (${outcome.error.message}).`;
  }
}
export const lastWords = (text: string): string => (text ? ` Its last words were:\n${text}` : '');

/** How much of each write a list quotes. It is less than all only when the API may be rejecting that text. */
export type Quoting = 'all' | 'inputs' | 'names';

function listOf({ latest, earlier }: Writes, quoting: Quoting = 'all'): string {
  const outcomes = { unknown: 'outcome unknown', later: 'no result yet' };
  const lines = latest.map(({ name, input, result }) => {
    const call = quoting === 'names' ? name : `${name} ${input}`;
    if (typeof result === 'string') return `- ${call} -> ${outcomes[result]}`;
    return quoting === 'all' ? `- ${call} -> ${result.text}` : `- ${call}`;
  });
  return [...(earlier > 0 ? [`- (${earlier} earlier ones)`] : []), ...lines].join('\n');
}
export const alreadyDid = (latest: Write[]): string =>
  `[Before it stopped, the sub-agent made these calls, and their effects stand.]\n${listOf({ latest, earlier: 0 })}`;
export const writesBeforeEdit = (writes: Writes): string =>
  `[The next message replaces an earlier one, and all that followed it. These calls were made meanwhile, and their effects stand.]\n${listOf(writes)}`;

export const NEW_INSTRUCTIONS =
  'Your instructions have changed. What follows replaces all earlier system instructions.';
export const NO_INSTRUCTIONS = 'There are no special instructions.';
export const REMINDER = '[A reminder from the application, for your next reply alone.]';

export const SUMMARIZE = `Stop here and call no tool. The earlier part of this conversation is about to be replaced by a summary, which you write now. The task, later instructions and the latest rounds are kept word for word, so do not restate them. Reply with the summary alone, under these headings:

Done: each finished step, and what it changed outside this conversation.
Found: facts that the rest of the work needs, with every id, path, name and figure exact.
Remaining: what is still to do, and what was tried and failed.

Carry over whatever still matters from an earlier summary or an earlier task, above all the user's rules and preferences.`;
export const SUMMARY_IN_JSON = `${SUMMARIZE}

Your reply has to be JSON. Put the whole summary in its text fields, whatever they are named. It is not taken as your answer.`;
export const summaryInCall = (tool: string): string =>
  `${SUMMARIZE.replace(' and call no tool', '')}

A reply in words is not possible here, so give the summary by calling ${tool} with the input {"summary": "…"}, whatever its schema says. That call is not run.`;
export function summaryText(summary: string, writes: Writes, quoting: Quoting): string {
  const opening = '[The earlier part of this conversation was replaced by this summary. The task itself is unchanged.]';
  const list = `\n\n[Calls with side effects that have been made so far, from the record.]\n${listOf(writes, quoting)}`;
  return `${opening}\n${summary}${writes.latest.length > 0 ? list : ''}`;
}
export const NO_SUMMARY = 'No summary could be kept. If the task refers to something earlier, ask for it again.';
export const EARLIER_TASKS = '[Earlier messages from the user, word for word.]';
export const CURRENT_TASK = '[The earlier messages end here.]';
export const pinnedResult = (name: string): string =>
  `[A tool's result, kept word for word under the name ${JSON.stringify(name)}.]`;

export const TOOL_SEARCH = {
  name: 'tool_search',
  description:
    'You have more tools than you can see. Search for them here, and those found are loaded for you to call. Search before you conclude that something cannot be done.',
  input: {
    type: 'object',
    properties: {
      query: { type: 'string', description: 'Keywords, or exact tool names. Leave it empty to list every name.' },
    },
    required: ['query'],
  },
} as const;
export function noToolFound(names: readonly string[], total: number): string {
  if (total === 0) return 'There are no other tools now. Use those that you can see.';
  const rest = total > names.length ? `, and ${total - names.length} more` : '';
  return `No tool was loaded. Search again with other words, or for some of these names: ${names.join(', ')}${rest}`;
}

export const RECALL = {
  name: 'recall',
  description:
    'Searches and reads what you can no longer see: the parts cut out of long results, and earlier messages that a summary replaced. Use it before you repeat a call or guess a detail.',
  input: {
    type: 'object',
    properties: {
      query: {
        type: 'string',
        description:
          'Words or an exact phrase, and not a pattern. Leave it empty to read a source, or with no source to list them.',
      },
      source: { type: 'string', description: 'The id of one source. Default: all of them.' },
      offset: { type: 'integer', minimum: 0, description: 'The character of that source to start from. Default: 0.' },
    },
    required: ['query'],
  },
} as const;
export const useRecall = (callId: string): string => `use ${RECALL.name} with source ${callId}`;

/** The parts of the recall tool's answers. */
export const recalled = {
  user: 'a message from the user',
  assistant: 'a message of yours',
  late: 'a late result',
  call: (tool: string): string => `a call to ${tool}`,
  result: (tool: string): string => `the result of ${tool}`,
  nothing: 'There is nothing to recall: you can still see everything.',
  noMatch: 'Nothing matches. Try other words, or an empty query to list the sources.',
  more: '[There are more matches. To see them, use more exact words, or one source and a later offset.]',
  list: (sources: readonly SearchedText[]): string =>
    sources.map(({ id, label, text }) => `${id}: ${label}, ${text.length} characters`).join('\n'),
  passage: ({ source, offset, text }: Passage): string =>
    `[Source ${source.id}, ${source.label}: characters ${offset} to ${offset + text.length} of ${source.text.length}]\n${text}`,
};
