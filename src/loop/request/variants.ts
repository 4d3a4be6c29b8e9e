// The loop's own variations on an agent's tools. Each adds its name to the prompt's fingerprint.
import type { Feature } from '../../claude/platforms.js';
import type { Target } from '../../claude/target.js';
import { isDeferred, isStrict } from '../../context/size.js';
import type { ToolDefinition } from '../../util/api.js';
import { omit } from '../../util/json.js';
import type { Thread } from '../state.js';
import { lacks } from './plan.js';

/** The fingerprint of the prompt as the agent has it. */
export const agentsPart = (prefix: string): string => prefix.replace(/-.*/, '');

/** A tool works without these fields: it is then in view from the start, and its input is validated here alone. */
const OPTIONAL = [
  { feature: 'tool_search', field: 'defer_loading', isSet: isDeferred, name: '-loaded' },
  { feature: 'strict', field: 'strict', isSet: isStrict, name: '-loose' },
] satisfies { feature: Feature; field: string; isSet: unknown; name: string }[];

/**
 * Without what the target has been found to reject. That holds for as long as the conversation has this prompt and
 * model, since to try again in each task would cost the cache and the thinking twice.
 */
export function withoutRejectedFields(thread: Thread, given: Target): Target {
  const { model, platform, prefix = '' } = thread.setup ?? {};
  const known = model === given.model && platform === given.platform && prefix.startsWith(given.prefixId) ? prefix : '';
  let target = given;
  for (const { feature, field, isSet, name } of OPTIONAL) {
    if (!(lacks(thread, { target }, feature) || known.includes(name)) || !target.tools.some(isSet)) continue;
    const tools = target.tools.map((definition) => omit(definition, field) as ToolDefinition);
    target = { ...target, tools, lacks: [...target.lacks, feature], prefixId: target.prefixId + name };
  }
  return target;
}

const WITH_RECALL = '-recall';

/** A turn that is under way must end with the tools that it began with. */
export function offersRecall({ recallable, setup, round, paused, serverCalls }: Thread): boolean {
  const isBetweenTurns = !round && !paused && serverCalls.size === 0;
  return recallable && (isBetweenTurns || setup?.prefix.endsWith(WITH_RECALL) === true);
}

export const withRecall = (target: Target, recall: ToolDefinition): Target => ({
  ...target,
  tools: [...target.tools, recall],
  prefixId: target.prefixId + WITH_RECALL,
});
