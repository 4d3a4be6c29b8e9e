// Everything that the loop itself says to the model. Each tells it what happened, and what to do next.
import type { Verdict } from './stops.js';

export const NUDGES: Partial<Record<Verdict, { say: string; fault: string }>> = {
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

export const CUT =
  'This call was cut off by the output limit, so it did not run. Make it again, smaller: split the work over several calls.';
export const RAN_CUT =
  "[This call's input was cut off by the output limit. It ran with the part that arrived whole, so check what is missing.]";
export const MALFORMED =
  'The input was not a valid JSON object, so the call did not run. Make it again with valid JSON.';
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
export const alreadyDid = (writes: readonly string[]): string =>
  `[Before it stopped, the sub-agent made these calls with side effects. Do not have them repeated.]\n- ${writes.join('\n- ')}`;
