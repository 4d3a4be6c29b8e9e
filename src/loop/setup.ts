// How the model learns that its prompt or its tools have changed.
//
// To rewrite a request's `system` or `tools` loses the whole cache, and all thinking that was bound to them. So where
// the API allows it they stay as they were, and a system message at the end of the history makes the change.
import { costOfMiss } from '../claude/cost.js';
import { hasServerSearch, isDeferred, referencedTools, weighText } from '../context/size.js';
import { hasThinking, withoutStaleReferences } from '../history/edits.js';
import { isServerTool, nameOf } from '../tools/toolbox.js';
import { type Block, blocksOf, type Message, type ToolDefinition, textBlock, textOf } from '../util/api.js';
import { defined, omit, same } from '../util/json.js';
import { figure } from '../util/text.js';
import { dropContainer, dropThinking, splice } from './edits.js';
import { type Fact, notice, type Place, type Prompt } from './entries.js';
import { type Action, lacks, type Plan, record, sizeOf } from './plan.js';
import { isReminder, withoutTools } from './setup-fold.js';
import type { Setup, State, Thread } from './state.js';
import { NEW_INSTRUCTIONS, NO_INSTRUCTIONS } from './words.js';

const changesTools = ({ type }: Block): boolean => type === 'tool_addition' || type === 'tool_removal';

/** A system message that changed the prompt or the tools. Any other, from an imported history, is the user's own. */
export const isChange = (message: Message): boolean =>
  message.role === 'system' &&
  blocksOf(message).some((block) => changesTools(block) || (block.type === 'text' && block.text === NEW_INSTRUCTIONS));

/** The betas that a history's system messages need. */
export function betasFor(messages: readonly Message[]): string[] {
  const system = messages.filter(({ role }) => role === 'system');
  if (system.length === 0) return [];
  return [
    ...(system.some(isReminder) ? ['mid-conversation-system-clear-at-2026-08-21'] : []),
    ...(system.some((message) => blocksOf(message).some(changesTools))
      ? ['mid-conversation-tool-changes-2026-07-01']
      : []),
  ];
}

function isUnsupported(thread: Thread, plan: Plan, message: Message): boolean {
  if (message.role !== 'system' || !(isReminder(message) || isChange(message))) return false;
  if (lacks(thread, plan, 'system_message')) return true;
  return isReminder(message)
    ? lacks(thread, plan, 'clear_at')
    : blocksOf(message).some(changesTools) && lacks(thread, plan, 'tool_changes');
}

/** Notices a model, system prompt or set of tools other than the one that the history was made with. */
export function setUp(state: State, thread: Thread, plan: Plan): Action | undefined {
  const { setup, container, now, messages } = thread;
  const { model, platform, prefixId: prefix } = plan.target;
  if (container?.until && container.until <= now) return record(...dropContainer(thread));

  // A paused turn must be sent again with the same tools, so a tool that is switched on or off waits for its end.
  const midTurn = thread.paused || thread.serverCalls.size > 0;
  const off = midTurn && setup?.prefix === prefix ? setup.off : plan.disabled;
  const samePlatform = (setup?.platform ?? platform) === platform;
  const sameModel = setup?.model === model && setup.ownModel === plan.ownModel;
  const samePrompt = setup?.prefix === prefix && same(setup.off, off);
  const unsupported =
    messages.some((message) => isUnsupported(thread, plan, message)) ||
    (lacks(thread, plan, 'tool_search') && plan.target.tools.some(isDeferred));
  if (sameModel && samePlatform && samePrompt && setup.prompt && !unsupported) return forgetUndeclared(thread, plan);

  const fact: Fact<'setup'> = {
    type: 'setup',
    model,
    platform,
    prefix,
    ...(plan.ownModel !== model && { ownModel: plan.ownModel }),
    ...(plan.ownModel !== model && plan.target.binds && { binds: true }),
    ...(off.length > 0 && { off }),
    ...(!state.prompts.has(prefix) && { prompt: plan.prompt }),
  };
  const isNewTarget = !setup?.models.includes(model) || !samePlatform || setup.prefix !== prefix;
  const notices = isNewTarget ? plan.target.notices.map(({ code, message }) => notice(code, message)) : [];
  // A conversation that is only its first input has nothing to keep or to mend.
  if (!setup && messages.length === 1) return record(...notices, fact);
  const wanted = withoutTools(plan.prompt, off);
  const mayKeep = setup?.ownModel === plan.ownModel && samePlatform && !unsupported && (setup.frozen || !samePrompt);
  const change = mayKeep ? changeTo(wanted, setup, thread, plan) : undefined;
  // The setup comes last, so that after a crash among these facts they are all decided again.
  if (!change) return record(...notices, ...rewriteFor(wanted, fact, thread, plan));
  const told = change.heading ? costOfRewording(wanted, thread, plan) : CHANGED;
  // A hand-off or a tool that is switched on is no news to the application, but a deployment's change may be.
  const redeployed = setup?.prefix !== prefix && same(setup?.handoffs, thread.handoffs);
  return record(...notices, ...(redeployed ? [notice('setup_changed', told)] : []), { ...fact, change });
}

/** A distillation stops declaring the tools that are off, but the rounds that it keeps may still load one of them. */
function forgetUndeclared(thread: Thread, plan: Plan): Action | undefined {
  if (thread.measured !== undefined || !thread.summary) return undefined;
  const declared = new Set(plan.target.tools.map(nameOf));
  const sound = withoutStaleReferences(thread.messages, (name) => declared.has(name));
  const facts = splice(thread, plan, sound);
  return facts.length > 0 ? record(...facts) : undefined;
}

const CHANGED = 'The system prompt or the tools have changed since the last turn.';

/** The old prompt stays in the cache, so no miss is reported. But one that changes with every message is paid for each time. */
function costOfRewording({ system = '' }: Prompt, thread: Thread, plan: Plan): string {
  const { target } = plan;
  const tokens = weighText(textOf(system)).likely;
  const usd = costOfMiss({ target, params: target.params, ttl: '5m' }, sizeOf(thread, plan).likely, tokens, '5m');
  const cost = usd === undefined ? '' : `, which cost about $${usd.toFixed(usd < 0.1 ? 4 : 2)} more than to read them`;
  return `The system prompt has changed, so all of it was added to the history. That is about ${figure(tokens)} tokens that the cache lacks${cost}. Keep what varies, such as a timestamp, out of it, and give that in the input or with hooks.remind.`;
}

const bare = (definition: ToolDefinition): object => omit(definition, 'cache_control', 'defer_loading');
const byName = (tools: readonly ToolDefinition[]): Map<string, ToolDefinition> =>
  new Map(tools.map((definition) => [nameOf(definition), definition]));

/** The system message that turns the prompt in force into `wanted`, if there can be one. */
function changeTo(wanted: Prompt, { prompt, frozen }: Setup, thread: Thread, plan: Plan): Fact<'setup'>['change'] {
  // Before the first reply there is neither cache nor thinking to keep.
  if (!prompt || !thread.messages.some(({ role }) => role === 'assistant')) return undefined;
  const [declared, before, after] = [byName((frozen ?? prompt).tools), byName(prompt.tools), byName(wanted.tools)];
  const declares = wanted.tools.filter((definition) => !declared.has(nameOf(definition)));
  // The model need not be told about a deferred tool that it has never seen, unless the API's own search could find it.
  const seen = new Set(referencedTools(thread.messages));
  for (const [name, definition] of declared) if (!isDeferred(definition)) seen.add(name);
  const isKnown = (name: string): boolean => seen.has(name) || (hasServerSearch(prompt.tools) && declared.has(name));
  const removed = prompt.tools.filter((definition) => !after.has(nameOf(definition)) && isKnown(nameOf(definition)));
  const added = wanted.tools.filter((definition) => {
    const name = nameOf(definition);
    return isDeferred(definition) ? !before.has(name) && isKnown(name) : !before.has(name) || !seen.has(name);
  });
  const redefined = wanted.tools.some((definition) => {
    const old = declared.get(nameOf(definition));
    return old !== undefined && !same(bare(old), bare(definition));
  });
  // A reference names one client tool, and a request with deferred tools needs one that is not.
  const referable = [...declares, ...added, ...removed].every(
    (definition) => 'name' in definition && !isServerTool(definition),
  );
  if (redefined || !referable || (declares.length > 0 && [...declared.values()].every(isDeferred))) return undefined;
  if (lacks(thread, plan, 'tool_search') && (declares.length > 0 || [...declared.values()].some(isDeferred)))
    return undefined;

  const refer = (type: 'tool_addition' | 'tool_removal', definition: ToolDefinition): Block => ({
    type,
    tool: { type: 'tool_reference', name: nameOf(definition) },
  });
  const system = textOf(wanted.system ?? '', '\n\n');
  const reworded = system !== textOf(prompt.system ?? '', '\n\n');
  const tools = [
    ...removed.map((definition) => refer('tool_removal', definition)),
    ...added.map((definition) => refer('tool_addition', definition)),
  ];
  const content = [...(reworded && !system ? [textBlock(NO_INSTRUCTIONS)] : []), ...tools];
  const impossible = thread.paused || thread.serverCalls.size > 0 || lacks(thread, plan, 'system_message');
  if ((reworded && impossible) || (tools.length > 0 && (impossible || lacks(thread, plan, 'tool_changes'))))
    return undefined;
  return { ...(reworded && { heading: NEW_INSTRUCTIONS }), content, declares: declares.map(nameOf) };
}

/** Puts `wanted` in the request's own fields, and removes from the history whatever that makes invalid. */
function rewriteFor(wanted: Prompt, fact: Fact<'setup'>, thread: Thread, plan: Plan): Fact[] {
  const { setup, messages } = thread;
  const declared = new Set(wanted.tools.map(nameOf));
  // Each edit moves the places that the next one names, so this is decided again after each.
  const lostServerTool = setup?.prompt?.tools.some((tool) => isServerTool(tool) && !declared.has(nameOf(tool)));
  if (lostServerTool && thread.serverCalls.size > 0) return [{ type: 'rewrite', edit: 'container' }];
  const sound = withoutStaleReferences(messages, (name) => declared.has(name));
  const mended = splice(thread, plan, sound);
  if (mended.length > 0) return mended;

  const stale = messages.flatMap((message, m): Place[] =>
    isChange(message) || isUnsupported(thread, plan, message) ? [[m]] : [],
  );
  const changed = setup !== undefined && (setup.prefix !== fact.prefix || !same(setup.off, fact.off ?? []));
  const replied = messages.some(({ role }) => role === 'assistant');
  const otherModel = setup !== undefined && setup.ownModel !== plan.ownModel;
  const unbinds = otherModel || (plan.target.binds && (changed || stale.length > 0 || setup?.frozen !== undefined));
  const why = otherModel ? `it was made by ${setup.model}` : 'it was bound to the old ones';
  return [
    ...(changed && (replied || setup.prefix !== fact.prefix) ? [notice('setup_changed', CHANGED)] : []),
    ...(unbinds ? dropThinking(thread, why).filter(({ type }) => type === 'notice') : []),
    {
      ...fact,
      ...defined({ omit: stale.length > 0 ? stale : undefined }),
      ...(unbinds && hasThinking(messages) && { unbind: true }),
    },
  ];
}
