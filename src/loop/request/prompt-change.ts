// The system message that changes the prompt or the tools.
//
// To rewrite a request's `system` or `tools` loses the whole cache, and all thinking that was bound to them. So where
// the API allows it they stay as they were, and a system message at the end of the history makes the change.
import { hasServerSearch, isDeferred, referencedTools } from '../../context/size.js';
import { hasThinking } from '../../history/edits.js';
import { isServerTool, nameOf } from '../../tools/toolbox.js';
import { type Block, blocksOf, type ToolDefinition, textBlock, textOf } from '../../util/api.js';
import { omit } from '../../util/json.js';
import type { Fact, Prompt } from '../entries.js';
import { definedBy } from '../fold/setup.js';
import type { Thread } from '../state.js';
import { NEW_INSTRUCTIONS, NO_INSTRUCTIONS } from '../words.js';
import { promptRead, sameTool } from './briefing.js';
import { lacks, type Plan } from './plan.js';

export type PromptChange = NonNullable<Fact<'setup'>['change']>;

/** The change that turns the prompt in force into `wanted`, if there can be one. */
export function changeTo(wanted: Prompt, thread: Thread, plan: Plan): PromptChange | undefined {
  const { setup, messages } = thread;
  // Before the first reply there is neither cache nor thinking to keep.
  if (!setup?.prompt || !messages.some(({ role }) => role === 'assistant')) return undefined;
  const tools = changeOfTools(wanted, setup.prompt, setup.frozen ?? setup.prompt, thread, plan);
  if (!tools) return undefined;
  const system = textOf(wanted.system ?? '', '\n\n');
  const reworded = system !== textOf(setup.prompt.system ?? '', '\n\n');
  if (!reworded && tools.content.length === 0) return tools;
  if (thread.paused || thread.serverCalls.size > 0 || lacks(thread, plan, 'system_message')) return undefined;
  if (tools.content.length > 0 && lacks(thread, plan, 'tool_changes')) return undefined;
  // The API can compact in the middle of a reply, and would then go on under the prompt in the request's own fields.
  // A new tool that it loses sight of until the next request does no harm.
  const compacts = plan.target.params.context_management?.edits?.some(({ type }) => type.startsWith('compact'));
  const isHarmless = (block: Block): boolean => block.type === 'tool_addition' && definedBy(block).length === 0;
  if (compacts && (reworded || !tools.content.every(isHarmless))) return undefined;
  if (!reworded) return tools;
  const content = [...(system ? [] : [textBlock(NO_INSTRUCTIONS)]), ...tools.content];
  return { heading: NEW_INSTRUCTIONS, content, declares: tools.declares };
}

const refer = (type: 'tool_addition' | 'tool_removal', definition: ToolDefinition): Block => ({
  type,
  tool: { type: 'tool_reference', name: nameOf(definition) },
});

const define = (definition: ToolDefinition): Block => ({
  type: 'tool_addition',
  tool: { type: 'tool_definition', definition: omit(definition, 'cache_control', 'defer_loading') as ToolDefinition },
});

/** A system message can name only a single client tool. */
const isNameable = (definition: ToolDefinition): boolean => 'name' in definition && !isServerTool(definition);

/**
 * A tool that the model has never seen is declared as deferred, which is no change to the cache or the thinking, and is
 * then added by reference. One that it has seen can change only by a new definition in the message itself.
 */
function changeOfTools(
  wanted: Prompt,
  inForce: Prompt,
  sent: Prompt,
  thread: Thread,
  plan: Plan,
): PromptChange | undefined {
  const { messages } = thread;
  const { defined, offered } = promptRead(sent, messages);
  const inline = new Set(messages.flatMap(blocksOf).flatMap(definedBy).map(nameOf));
  const loaded = sent.tools.filter((definition) => !isDeferred(definition)).map(nameOf);
  const seen = new Set([...loaded, ...inline, ...referencedTools(messages)]);
  const [before, after] = [new Set(inForce.tools.map(nameOf)), new Set(wanted.tools.map(nameOf))];
  // The model need not be told about a deferred tool that it has never seen, unless the API's own search could find it.
  const isKnown = (name: string): boolean => seen.has(name) || (hasServerSearch(inForce.tools) && defined.has(name));
  // A request with deferred tools needs one that is not. Without that, a first tool costs the cache in any form.
  const canDeclare = loaded.length > 0 && !lacks(thread, plan, 'tool_search');
  const savesThinking = plan.target.binds && hasThinking(messages) && !plan.target.params.tool_choice;
  const canDefine = (loaded.length > 0 || savesThinking) && !lacks(thread, plan, 'inline_tools');

  const removed = inForce.tools.filter((definition) => !after.has(nameOf(definition)) && isKnown(nameOf(definition)));
  if (!removed.every(isNameable)) return undefined;
  const change: PromptChange = {
    content: removed.map((definition) => refer('tool_removal', definition)),
    declares: [],
  };
  for (const definition of wanted.tools) {
    const name = nameOf(definition);
    const isNew = !sameTool(definition, defined.get(name));
    const isShown = isDeferred(definition) ? !before.has(name) && isKnown(name) : !offered.has(name);
    if (!isNew && !isShown) continue;
    if (!isNameable(definition)) return undefined;
    if (isNew ? seen.has(name) || !canDeclare : inline.has(name)) {
      // A search would go on loading the definition that the request declares.
      if (!canDefine || isDeferred(definition)) return undefined;
      change.content.push(define(definition));
      continue;
    }
    if (isNew) change.declares.push(name);
    if (isShown) change.content.push(refer('tool_addition', definition));
  }
  return change;
}
