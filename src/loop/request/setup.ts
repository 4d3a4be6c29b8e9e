// Notices that the model, the prompt or the tools are not those that the history was made with, and says what to do.
import { costOfMiss } from '../../claude/cost.js';
import { isDeferred, isStrict, weighText } from '../../context/size.js';
import { hasThinking, withoutStaleReferences } from '../../history/edits.js';
import { isServerTool, nameOf } from '../../tools/toolbox.js';
import { type Message, textOf } from '../../util/api.js';
import { defined, same } from '../../util/json.js';
import { figure } from '../../util/text.js';
import { type Fact, notice, type Place, type Prompt } from '../entries.js';
import { featuresOf, isChange, isTransient, withoutTools } from '../fold/setup.js';
import type { State, Thread } from '../state.js';
import { readsPromptInForce } from './briefing.js';
import { dropContainer, dropThinking, splice } from './history-edits.js';
import { type Action, lacks, type Plan, record, sizeOf } from './plan.js';
import { changeTo, type PromptChange } from './prompt-change.js';
import { agentsPart } from './variants.js';

const isUnsupported = (thread: Thread, plan: Plan, message: Message): boolean =>
  !plan.hidesSystemMessages && isTransient(message) && featuresOf(message).some((each) => lacks(thread, plan, each));

/** The request's own fields must take the prompt in force, whatever that costs. */
function mustRewrite(thread: Thread, plan: Plan): boolean {
  const { tools } = plan.target;
  return (
    thread.messages.some((message) => message.role === 'system' && isUnsupported(thread, plan, message)) ||
    (lacks(thread, plan, 'tool_search') && tools.some(isDeferred)) ||
    (lacks(thread, plan, 'strict') && thread.setup?.prompt?.tools.concat(tools).some(isStrict)) ||
    !readsPromptInForce(thread)
  );
}

export function setUp(state: State, thread: Thread, plan: Plan): Action | undefined {
  const { setup, container, now, messages } = thread;
  const { model, platform, prefixId: prefix } = plan.target;
  if (container?.until && container.until <= now) return record(...dropContainer(thread));

  // A paused turn must be sent again with the same tools, so a tool that is switched on or off waits for its end.
  const midTurn = thread.paused || thread.serverCalls.size > 0;
  const off = midTurn && setup?.prefix === prefix ? setup.off : plan.switchedOff;
  const samePlatform = (setup?.platform ?? platform) === platform;
  const sameModel = setup?.model === model && setup.ownModel === plan.ownModel;
  const samePrompt = setup?.prefix === prefix && same(setup.off, off);
  const rewrites = mustRewrite(thread, plan);
  if (sameModel && samePlatform && samePrompt && setup.prompt && !rewrites) return forgetUndeclared(thread, plan);

  const fact: Fact<'setup'> = {
    type: 'setup',
    model,
    platform,
    prefix,
    ...(plan.ownModel !== model && { ownModel: plan.ownModel }),
    ...(off.length > 0 && { off }),
    ...(!state.prompts.has(prefix) && { prompt: plan.prompt }),
  };
  const isNewPrompt = agentsPart(setup?.prefix ?? '') !== agentsPart(prefix);
  const isNewTarget = !setup?.models.includes(model) || !samePlatform || isNewPrompt;
  const notices = isNewTarget ? plan.target.notices.map(({ code, message }) => notice(code, message)) : [];
  // A conversation that is only its first input has nothing to keep or to mend.
  if (!setup && messages.length === 1) return record(...notices, fact);
  const wanted = withoutTools(plan.prompt, off);
  // Another model has a cache of its own, so a prompt that changes with it goes in the request's own fields.
  const mayKeep = samePrompt ? setup.frozen : setup?.ownModel === plan.ownModel && samePlatform;
  const change = mayKeep && !rewrites ? changeTo(wanted, thread, plan) : undefined;
  // The setup comes last, so that after a crash among these facts they are all decided again.
  if (!change) return record(...notices, ...rewriteFor(wanted, fact, thread, plan));
  const told = change.heading ? costOfRewording(wanted, thread, plan) : CHANGED;
  // A hand-off or a tool that is switched on is no news to the application, but a deployment's change may be.
  const redeployed = isNewPrompt && same(setup?.handoffs, thread.handoffs);
  const placed = isNewPrompt || !same(setup?.off, off) ? change : besideSummary(change, thread);
  return record(...notices, ...(redeployed ? [notice('setup_changed', told)] : []), { ...fact, change: placed });
}

/** When a summary is what there is to recall, the tool is offered right after it, and the latest results stay last. */
function besideSummary(change: PromptChange, { summary, cached, messages }: Thread): PromptChange {
  const isFresh = summary && !cached && messages[1]?.role === 'assistant' && !hasThinking(messages);
  return isFresh && change.content.length > 0 && !messages.some(isChange) ? { ...change, after: 0 } : change;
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

/**
 * Puts `wanted` in the request's own fields, and removes from the history whatever that makes invalid. Another model is
 * no reason to drop thinking: the API passes over what a model cannot read, and the first reads its own again later.
 */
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
  const switched = setup !== undefined && !same(setup.off, fact.off ?? []);
  const changed = switched || (setup !== undefined && setup.prefix !== fact.prefix);
  const isNews =
    (switched && messages.some(({ role }) => role === 'assistant')) ||
    (setup !== undefined && agentsPart(setup.prefix) !== agentsPart(fact.prefix));
  const unbinds = plan.target.binds && (changed || stale.length > 0 || setup?.frozen !== undefined);
  const dropped = unbinds ? dropThinking(thread, 'it was bound to the old prompt and tools') : [];
  return [
    ...(isNews ? [notice('setup_changed', CHANGED)] : []),
    ...dropped.filter(({ type }) => type === 'notice'),
    {
      ...fact,
      ...defined({ omit: stale.length > 0 ? stale : undefined }),
      ...(dropped.length > 0 && { unbind: true }),
    },
  ];
}
