// The request for a state. Nothing is sent that the caller or the loop did not ask for.

import { type Marks, markCache } from '../../claude/cache.js';
import type { Tariff } from '../../claude/cost.js';
import type { Feature } from '../../claude/platforms.js';
import { withDisplay } from '../../claude/thinking.js';
import { isDeferred, weighMessages, weighTools } from '../../context/size.js';
import { withoutThinking } from '../../history/edits.js';
import { isServerTool, nameOf } from '../../tools/toolbox.js';
import {
  type Body,
  blocksOf,
  isThinking,
  type Message,
  type Params,
  type ToolDefinition,
  textBlock,
} from '../../util/api.js';
import { defined, isObject, omit } from '../../util/json.js';
import { isAuto, liveEntriesOf, marksForTurn, settingsOf } from '../cache/schedule.js';
import type { Fact } from '../entries.js';
import { featuresOf, isTransient } from '../fold/setup.js';
import { appendUser } from '../fold/transcript.js';
import type { Thread } from '../state.js';
import { lacks, type Plan, sizeOf, usesGrammar } from './plan.js';

/** Thinking counts against `max_tokens`, and at the two highest levels of effort it can fill the usual room by itself. */
const DEFAULT_MAX_TOKENS = { usual: 32_000, atHighestEffort: 64_000 };
const TASK_BUDGET = { beta: 'task-budgets-2026-03-13', least: 20_000 };
const BETAS: Partial<Record<Feature, string>> = {
  clear_at: 'mid-conversation-system-clear-at-2026-08-21',
  tool_changes: 'mid-conversation-tool-changes-2026-07-01',
  inline_tools: 'inline-tools-2026-09-15',
};

export interface Request {
  body: Body;
  tariff: Tariff;
  /** What a turn leaves in the cache. */
  cache?: Fact<'request'>['cache'];
}

/** `max_tokens` must be above this. */
export const thinkingBudgetOf = ({ thinking }: Params): number =>
  thinking?.type === 'enabled' ? thinking.budget_tokens : 0;

/**
 * The agent's parameters for the next turn. A forced `tool_choice` would never let the model answer, so it holds only
 * until a call satisfies it. The exception is `any` beside a final tool, which is how such an agent answers.
 */
export function usualParams({ task }: Thread, { target, toolbox }: Plan, off: readonly string[]): Params {
  const { params } = target;
  const choice = params.tool_choice;
  if (choice?.type !== 'any' && choice?.type !== 'tool') return params;
  const { called } = task.course;
  const hasFinal = [...toolbox.specs].some(([name, { final }]) => final && !off.includes(name));
  const holds =
    choice.type === 'any' ? hasFinal || called.size === 0 : !called.has(choice.name) && !off.includes(choice.name);
  return holds ? params : { ...params, tool_choice: { ...omit(choice, 'name'), type: 'auto' } };
}

function defaultMaxTokens(params: Params): number {
  const effort = params.output_config?.effort;
  const room = effort === 'xhigh' || effort === 'max' ? DEFAULT_MAX_TOKENS.atHighestEffort : DEFAULT_MAX_TOKENS.usual;
  return Math.max(room, 2 * thinkingBudgetOf(params));
}

export function baseOf(thread: Thread, plan: Plan, params: Params, messages: Message[]): Body {
  const { task, container } = thread;
  const { model, system: prompt, tools, maxOutput } = plan.target;
  const usual = Math.min(maxOutput, defaultMaxTokens(params));
  const max_tokens = Math.min(params.max_tokens ?? usual, task.route.learned.maxOutput ?? Infinity);
  const body = { model, ...params, max_tokens } as Body;
  if (params.thinking) body.thinking = withDisplay(params.thinking, plan.target);
  if (prompt) body.system = prompt;
  if (tools.length > 0) body.tools = tools;
  body.messages = messages;
  // The API takes no choice among no tools.
  if (tools.length === 0) delete body.tool_choice;
  if (container) body.container = isObject(params.container) ? { ...params.container, id: container.id } : container.id;
  if (params.thinking?.type === 'enabled' && !opensWithThinking(messages)) delete body.thinking;

  if (messages.some(isSystem)) addBetas(body, betasFor(sendable(plan, messages.filter(isSystem))));
  if (plan.budgets[0].limits.taskTokens < Infinity) addTaskBudget(thread, plan, body);
  return body;
}

const isSystem = ({ role }: Message): boolean => role === 'system';

const betasFor = (system: Message[]): string[] => system.flatMap(featuresOf).flatMap((feature) => BETAS[feature] ?? []);

function addBetas(body: Body, betas: string[]): void {
  if (betas.length > 0) body.betas = [...new Set([...(body.betas ?? []), ...betas])];
}

function addTaskBudget(thread: Thread, plan: Plan, body: Body): void {
  const total = Math.floor(plan.budgets[0].limits.taskTokens);
  if (total < TASK_BUDGET.least || lacks(thread, plan, 'task_budget')) return;
  // The API counts down by itself from the history, and so needs telling only once that has been distilled.
  const { taskTokensAtDistill } = thread.task.meter;
  const remaining = taskTokensAtDistill === undefined ? undefined : Math.max(0, total - taskTokensAtDistill);
  body.output_config = { ...body.output_config, task_budget: { type: 'tokens', total, ...defined({ remaining }) } };
  addBetas(body, [TASK_BUDGET.beta]);
}

/** The part of a history that goes to the plan's model. */
export const sendable = ({ hidesSystemMessages }: Plan, messages: Message[]): Message[] =>
  hidesSystemMessages ? messages.filter((message) => message.role !== 'system' || !isTransient(message)) : messages;

/** Manual thinking cannot be on in a run of tool rounds that did not begin with some. */
function opensWithThinking(messages: readonly Message[]): boolean {
  const asked = messages.findLastIndex(
    (message) => message.role === 'user' && blocksOf(message)[0]?.type !== 'tool_result',
  );
  const first = messages.slice(asked + 1).find(({ role }) => role === 'assistant');
  return !first || blocksOf(first).slice(0, 1).every(isThinking);
}

/** Adds the format of the agent's answer. */
export function formatted(thread: Thread, plan: Plan, body: Body): Body {
  const schema = usesGrammar(thread, plan) && plan.output?.grammar;
  if (schema) body.output_config = { ...body.output_config, format: { type: 'json_schema', schema } };
  return body;
}

/** Adds cache markers. A request that `writes` is a turn, and any other is only to read what a turn wrote. */
export function marked(
  thread: Thread,
  plan: Plan,
  body: Body,
  { marks, writes }: { marks: Marks | undefined; writes: boolean },
): Request {
  // Legacy Bedrock rejects a top-level marker, and on a summary it would pay for a write that is never read.
  const top = (!writes || plan.target.platform === 'bedrock') && body.cache_control;
  if (top) delete body.cache_control;
  const wanted: Marks | undefined = top && writes ? { ttl: top.ttl ?? '5m' } : marks;
  const { longest, last } = markCache(body, lacks(thread, plan, 'cache') ? undefined : wanted);
  // Marks and entries count the messages of the history, those that are left out included.
  const messages = wanted?.messages ?? body.messages.length;
  body.messages = sendable(plan, body.messages);
  const tariff = { target: plan.target, params: body, ttl: longest };
  if (!writes || !last) return { body, tariff };
  const cache: Request['cache'] = { ttl: last, messages };
  const settings = settingsOf(body);
  if (settings) cache.settings = settings;
  if (last === '5m' && longest === '1h' && wanted?.hourMessages) cache.keepsHour = true;
  return { body, tariff, cache };
}

/** `given` takes the place of the markers that the cache's policy wants, and `false` is none. */
export function turnRequest(thread: Thread, plan: Plan, params: Params, given?: Marks | false): Request {
  const body = formatted(thread, plan, baseOf(thread, plan, params, thread.messages));
  // Removing the tools instead would lose all bound thinking.
  if (thread.task.course.wrapUp && body.tools && mustForbidCalls(thread, body)) body.tool_choice = { type: 'none' };
  if (given === undefined && wantsDiagnostics(thread, plan))
    body.diagnostics ??= { previous_message_id: thread.cached?.replyId ?? null };
  const marks = given === undefined ? usableMarks(thread, plan, body) : given || undefined;
  const request = marked(thread, plan, body, { marks, writes: true });
  // No later request has this reminder, so it goes after the last cache marker.
  const { sent } = thread.task.turn.reminder ?? {};
  if (sent?.as === 'request') appendUser(body.messages, [textBlock(sent.text)]);
  return request;
}

/** The markers that the policy wants, as far as the platform takes them. */
export function usableMarks(thread: Thread, plan: Plan, params: Params): Marks | undefined {
  return isAuto(thread, plan) && lacks(thread, plan, 'long_cache') ? { ttl: '5m' } : marksForTurn(thread, plan, params);
}

/** In tokens. A shorter prompt is seldom cached, and a miss of it costs next to nothing. */
const WORTH_DIAGNOSING = 1500;

export function wantsDiagnostics(thread: Thread, plan: Plan): boolean {
  if (!isAuto(thread, plan) || lacks(thread, plan, 'diagnostics') || thread.caching.noDiagnostics) return false;
  return thread.cached?.replyId !== undefined || sizeOf(thread, plan).likely >= WORTH_DIAGNOSING;
}

/** A change of `tool_choice` loses the cache. So while there is one, a last turn is first only told to call no tool. */
function mustForbidCalls(thread: Thread, body: Body): boolean {
  const { cached, task, now } = thread;
  const hasCache = liveEntriesOf(thread, now).length > 0 && cached?.settings === settingsOf(body);
  return !hasCache || forcesCall(body) || task.turn.reply?.verdict === 'unwanted_calls';
}

export const forcesCall = ({ tool_choice }: Params): boolean =>
  tool_choice?.type === 'any' || tool_choice?.type === 'tool';

/** `count_tokens` takes fewer parameters than a turn, and no server tools. `uncounted` estimates what is left out. */
export function countRequest(thread: Thread, plan: Plan): { body: object; uncounted: number } {
  const { body } = turnRequest(thread, { ...plan, cache: false }, usualParams(thread, plan, plan.disabled));
  const { model, system, thinking, context_management, betas, output_config, workspace_id, user_profile_id } = body;
  const server = body.tools?.filter(isServerTool) ?? [];
  const tools = withOneLoaded(body.tools?.filter((definition) => !isServerTool(definition)) ?? []);
  // Thinking that was bound to the full set of tools would be rejected without them.
  const messages = server.length > 0 && plan.target.binds ? withoutThinking(body.messages) : body.messages;
  const choice = body.tool_choice;
  const choosesServerTool = choice?.type === 'tool' && server.some((definition) => nameOf(definition) === choice.name);
  const toolFields = tools.length > 0 ? { tools, tool_choice: choosesServerTool ? undefined : choice } : {};
  const settings = { thinking, context_management, betas, workspace_id, user_profile_id };
  const format = output_config?.format && { output_config: { format: output_config.format } };
  return {
    body: defined({ model, messages, system, ...settings, ...toolFields, ...format }),
    uncounted: weighTools(server).likely + weighMessages(body.messages).likely - weighMessages(messages).likely,
  };
}

/** The API rejects a list in which every tool is deferred, as all may be once its own search tool is left out. */
function withOneLoaded(tools: ToolDefinition[]): ToolDefinition[] {
  const [first, ...rest] = tools;
  return first && tools.every(isDeferred) ? [omit(first, 'defer_loading') as ToolDefinition, ...rest] : tools;
}
