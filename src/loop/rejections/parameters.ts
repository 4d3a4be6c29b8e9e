// Guesses that change a request's parameters. Each returns no facts where it would change nothing.

import { figureIn } from '../../claude/causes.js';
import type { Feature } from '../../claude/platforms.js';
import { isDeferred, isStrict } from '../../context/size.js';
import { withoutSystemMessages } from '../../history/system.js';
import { isAuto } from '../cache/schedule.js';
import { type Fact, notice } from '../entries.js';
import { featuresOf, isTransient } from '../fold/setup.js';
import { usableMarks, wantsDiagnostics } from '../request/body.js';
import { splice } from '../request/history-edits.js';
import { lacks, type Plan, usesGrammar } from '../request/plan.js';
import type { Thread } from '../state.js';

export function lowerMaxTokens({ task }: Thread, message: string): Fact[] {
  const maxOutput = figureIn(message, /max_tokens: \d+ > (\d+)/);
  const told = notice(
    'unsupported',
    `max_tokens was lowered to ${maxOutput}, which is the most that this model takes.`,
  );
  return maxOutput < (task.route.learned.maxOutput ?? Infinity) ? [{ type: 'adjust', maxOutput }, told] : [];
}

/** Older models count `max_tokens` against the window, so output gets the part of it above the threshold. */
export function fitOutput({ task }: Thread, { context }: Plan, message: string): Fact[] {
  const window = figureIn(message, /\d \+ \d+ > (\d+)/);
  const maxOutput = Math.max(1024, Math.floor(window * (1 - context.distillAt)));
  const fits = figureIn(message, /(\d+) \+ \d+ >/) + maxOutput <= window && task.route.learned.maxOutput === undefined;
  const told = notice('unsupported', `max_tokens was lowered to ${maxOutput}, to fit in the window beside the input.`);
  return fits ? [{ type: 'adjust', window, maxOutput }, told] : [];
}

export function withoutFeature(thread: Thread, plan: Plan, feature: Feature, message: string): Fact[] {
  if (!isInUse(thread, plan, feature)) return [];
  // The loop's own system messages go when the request is next set up. Those of an imported history keep their words.
  const messages =
    feature === 'system_message'
      ? withoutSystemMessages(thread.messages, (each) => !isTransient(each))
      : thread.messages;
  const edits = splice(thread, plan, messages);
  const told = notice('unsupported', `The request was sent without its ${feature}, which the API rejected: ${message}`);
  return lacks(thread, plan, feature) && edits.length === 0 ? [] : [{ type: 'adjust', off: feature }, ...edits, told];
}

export const withoutFeatures = (thread: Thread, plan: Plan, features: Feature[], message: string): Fact[] =>
  features.flatMap((feature) => withoutFeature(thread, plan, feature, message));

/**
 * Without what the loop adds unasked, the cheapest to lose first. A gateway may refuse it in any words, and the history
 * loses nothing by its absence.
 */
export function withoutExtras(thread: Thread, plan: Plan, message: string): Fact[][] {
  const cheap: Feature[] = ['diagnostics', 'long_cache', 'task_budget'];
  const all: Feature[] = isAuto(thread, plan) ? [...cheap, 'cache'] : cheap;
  return [cheap, all].map((features) => withoutFeatures(thread, plan, features, message));
}

function isInUse(thread: Thread, plan: Plan, feature: Feature): boolean {
  const { messages } = thread;
  switch (feature) {
    case 'task_budget':
      return plan.budgets[0].limits.taskTokens < Infinity;
    case 'format':
      return usesGrammar(thread, plan);
    case 'strict':
      return plan.prompt.tools.some(isStrict) || plan.target.tools.some(isStrict);
    case 'system_message':
    case 'clear_at':
    case 'tool_changes':
    case 'inline_tools':
      return messages.some((message) => featuresOf(message).includes(feature));
    case 'tool_search':
      return plan.target.tools.some(isDeferred);
    case 'long_cache':
      return isAuto(thread, plan) && usableMarks(thread, plan, plan.target.params)?.ttl === '1h';
    case 'diagnostics':
      return wantsDiagnostics(thread, plan);
    case 'cache':
      return true;
  }
}
