// The part of the fold that follows what the model is given: its prompt, its tools and each turn's reminder.

import type { Feature } from '../../claude/platforms.js';
import { sum, weighTools } from '../../context/size.js';
import { withoutThinking } from '../../history/edits.js';
import { isToolChange } from '../../history/system.js';
import { nameOf } from '../../tools/toolbox.js';
import { type Block, blocksOf, type Message, type ToolDefinition, textBlock, textOf } from '../../util/api.js';
import { omit, same } from '../../util/json.js';
import type { Cached } from '../cache/state.js';
import type { Entry, Fact, Prompt } from '../entries.js';
import type { Setup, State, Thread } from '../state.js';
import { NEW_INSTRUCTIONS } from '../words.js';
import { addUser, addWeight, replace, without } from './transcript.js';

export function withoutTools(prompt: Prompt, off: readonly string[]): Prompt {
  const tools = off.length > 0 ? prompt.tools.filter((definition) => !off.includes(nameOf(definition))) : prompt.tools;
  return { system: prompt.system, tools };
}

export const isReminder = (message: Message | undefined): boolean =>
  message?.role === 'system' && message.clear_at === 'next_user_message';

/** A system message that changed the prompt or the tools. Any other, from an imported history, is the user's own. */
export const isChange = (message: Message): boolean =>
  message.role === 'system' &&
  blocksOf(message).some((block) => isToolChange(block) || (block.type === 'text' && block.text === NEW_INSTRUCTIONS));

/** A system message of the loop's own. What it says can be said again in another way. */
export const isTransient = (message: Message): boolean => isReminder(message) || isChange(message);

export const definedBy = (block: Block): ToolDefinition[] =>
  block.type === 'tool_addition' && block.tool.type === 'tool_definition' ? [block.tool.definition] : [];

/** What a target must have to take this message. */
export function featuresOf(message: Message): Feature[] {
  if (message.role !== 'system') return [];
  const features: Feature[] = ['system_message'];
  if (isReminder(message)) features.push('clear_at');
  if (blocksOf(message).some(isToolChange)) features.push('tool_changes');
  if (blocksOf(message).flatMap(definedBy).length > 0) features.push('inline_tools');
  return features;
}

export function applySetup(state: State, thread: Thread, fact: Fact<'setup'>): void {
  const { model, ownModel = model, platform, prefix, off = [], change, omit: stale = [] } = fact;
  const before = thread.setup;
  if (fact.prompt) state.prompts.set(prefix, fact.prompt);
  const whole = state.prompts.get(prefix);
  thread.setup = {
    model,
    ownModel,
    platform,
    prefix,
    off,
    handoffs: thread.handoffs,
    prompt: whole && withoutTools(whole, off),
    frozen:
      change && before && freeze(before, whole?.tools.filter((tool) => change.declares.includes(nameOf(tool))) ?? []),
    models: [...new Set([...(before?.models ?? []), model])],
  };
  const samePrompt = change !== undefined || (before?.prefix === prefix && same(before.off, off) && !before.frozen);
  if (stale.length > 0 || fact.unbind || (before && (before.model !== model || !samePrompt))) {
    const messages = without(thread.messages, stale);
    const { cached } = thread;
    replace(thread, fact.unbind ? withoutThinking(messages) : messages);
    const lostTo = before && causeOfLoss(before, thread.setup);
    if (cached && lostTo) thread.cached = { ...cached, tokens: 0, lostTo };
  }
  if (change) announceChange(thread, change, whole);
}

/** Tells the model of the prompt now in force, in a system message. */
function announceChange(thread: Thread, change: NonNullable<Fact<'setup'>['change']>, whole: Prompt | undefined): void {
  const words = change.heading === undefined ? [] : [change.heading, textOf(whole?.system ?? '', '\n\n')];
  const content = [...words.filter(Boolean).map(textBlock), ...change.content];
  if (content.length === 0) return;
  addSystem(thread, content, change.after);
  // The model now reads the definitions that were added, which may have been declared long ago.
  const added = new Set(change.content.flatMap(addedName));
  const tools = thread.setup?.prompt?.tools.filter((definition) => added.has(nameOf(definition))) ?? [];
  thread.fresh = sum(thread.fresh, weighTools(tools));
}

/** Why a new setup misses the cache. After a hand-off or a failover a miss is no surprise, so those give nothing. */
function causeOfLoss(before: Setup, after: Setup): Cached['lostTo'] {
  if (before.ownModel !== after.ownModel || before.platform !== after.platform) return undefined;
  if (!same(before.handoffs, after.handoffs)) return undefined;
  if (before.model !== after.model) return 'model_changed';
  const sent = before.frozen ?? before.prompt;
  if (!same(sent?.tools, after.prompt?.tools)) return 'tools_changed';
  return same(sent?.system, after.prompt?.system) ? undefined : 'system_changed';
}

const addedName = (block: Block): string[] =>
  block.type === 'tool_addition' && 'name' in block.tool ? [block.tool.name] : [];

/** A deferred tool is outside the cached prefix and the thinking check, so an unseen one can be declared anew. */
function freeze({ frozen, prompt }: Setup, added: readonly ToolDefinition[]): Setup['frozen'] {
  const declares = added.map((definition) => omit(definition, 'cache_control') as ToolDefinition);
  const { system, tools = [] } = frozen ?? prompt ?? {};
  const deferred = declares.map((definition) => ({ ...definition, defer_loading: true }) as ToolDefinition);
  const names = new Set(added.map(nameOf));
  const stays = (definition: ToolDefinition): boolean => !names.has(nameOf(definition));
  const earlier = frozen?.added.filter(stays) ?? [];
  return { system, tools: [...tools.filter(stays), ...deferred], added: [...earlier, ...declares] };
}

/** The API takes one system message between two turns, so a change joins one that no reply has followed yet. */
function addSystem(thread: Thread, content: readonly Block[], after: number | undefined): void {
  const { messages } = thread;
  addWeight(thread, content);
  if (after !== undefined) return void messages.splice(after + 1, 0, { role: 'system', content } as Message);
  if (isReminder(messages.at(-1))) {
    messages.pop();
    thread.task.turn.reminder = undefined;
  }
  const unanswered = messages.at(-1)?.role === 'system' ? blocksOf(messages.pop() as Message) : [];
  messages.push({ role: 'system', content: [...unanswered, ...content] } as Message);
}

export function applyReminder(thread: Thread, entry: Entry<'remind'>): void {
  const { messages } = thread;
  thread.task.turn.reminder = entry;
  // The last turn's reminder is still at the end if its reply was not kept.
  if (isReminder(messages.at(-1))) messages.pop();
  if (!entry.sent) return;
  const content = [textBlock(entry.sent.text)];
  if (entry.sent.as === 'history') addUser(thread, content);
  else addWeight(thread, content);
  if (entry.sent.as === 'system') messages.push({ role: 'system', content, clear_at: 'next_user_message' });
}
