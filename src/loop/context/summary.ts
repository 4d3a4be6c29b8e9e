// The request for a summary, and the reading of its reply. To read the cache, the request repeats every parameter of
// the last turn that the cache depends on, even those that get in the way of a summary.
import { sum, type Weight, weighMessages, weighText } from '../../context/size.js';
import { shorten } from '../../context/summary.js';
import { closeServerCalls, openServerCalls } from '../../history/server-calls.js';
import { isServerTool, nameOf } from '../../tools/toolbox.js';
import {
  type Block,
  type Body,
  isCall,
  type Message,
  type Params,
  type ToolDefinition,
  textBlock,
  textOf,
} from '../../util/api.js';
import { isObject, omit, parse } from '../../util/json.js';
import { isBlank } from '../../util/text.js';
import type { CacheEntry } from '../cache/policy.js';
import { isAuto, marksToRead, settingsOf } from '../cache/schedule.js';
import { appendUser } from '../fold/transcript.js';
import { baseOf, forcesCall, formatted, marked, type Request, sendable, thinkingBudgetOf } from '../request/body.js';
import { type Plan, sizeOf } from '../request/plan.js';
import type { Thread } from '../state.js';
import { SUMMARIZE, SUMMARY_IN_JSON, summaryInCall } from '../words.js';
import { summaryCharsOf } from './distillation.js';

/** In tokens, thinking included. */
export const SUMMARY_OUTPUT = { least: 256, most: 16_000 };
/** An answer in the agent's own format that holds less text than this is an answer to its task, and no summary. */
const LEAST_CHARS_IN_JSON = 200;
/** The server runs these without asking, which does no harm if the model calls one in spite of its instructions. */
const HARMLESS_SERVER_TOOLS = /^(web_search|web_fetch|tool_search|advisor)/;

export interface SummaryRequest extends Request {
  size: Weight;
  /** The history that it carries, before the instruction. */
  sent: Message[];
  /** The reply must be JSON or a call. If that gives no summary, a request that gives up the cache may. */
  constrained: boolean;
}

export interface SummaryOf {
  /** The messages before this one are to be summarised. */
  from: number;
  /** The cache entry to read, if the request can. */
  entry?: CacheEntry | undefined;
  /** Takes the place of the messages, after the API has rejected them. */
  repaired?: Message[] | undefined;
}

/** The size of a request that carries the first `end` messages. */
function sizeUpTo(thread: Thread, plan: Plan, end: number, entry: CacheEntry | undefined): Weight {
  const all = sizeOf(thread, plan);
  const weighed = sum(plan.prefix, weighMessages(thread.messages.slice(0, end)));
  // An estimate is cautious, and a part of the history is no larger than the whole was measured to be.
  const known = end === thread.messages.length || all.likely < weighed.likely ? all : weighed;
  return sum(end === entry?.messages ? { likely: entry.tokens, most: all.most } : known, weighText(SUMMARIZE));
}

/** How many messages the request carries, if any number will do. */
function endOf(thread: Thread, plan: Plan, { from, entry, repaired }: SummaryOf): number | undefined {
  const { messages, task, cached, serverCalls } = thread;
  const room = Math.min(plan.context.window ?? plan.target.window, task.route.learned.window ?? Infinity);
  // The rounds that are kept need no summary, so under `'auto'` they go only as far as the cache has them.
  const needed = Math.max(from, entry?.messages ?? 0);
  const wanted = isAuto(thread, plan) && cached?.tokens ? needed : messages.length;
  // What the API has just refused as too large will not fit now, whatever the estimate says.
  const isLeast = repaired || task.turn.unhandled?.type === 'failure' || serverCalls.size > 0;
  const fits = (end: number): boolean => sizeUpTo(thread, plan, end, entry).likely + SUMMARY_OUTPUT.least < room;
  return (isLeast ? [from] : [wanted, needed, from]).find(fits);
}

/** Nothing, if the messages do not fit in one request. */
export function summaryRequest(thread: Thread, plan: Plan, params: Params, of: SummaryOf): SummaryRequest | undefined {
  const { messages, task, cached } = thread;
  const { entry, repaired } = of;
  const end = endOf(thread, plan, of);
  if (end === undefined) return undefined;
  // No text may follow an open server call, and to close one changes the history that the cache holds.
  const history = messages.slice(0, end);
  const sent = repaired ?? closeServerCalls(history);
  const isCached = entry && !repaired && entry.messages <= end && openServerCalls(history).size === 0;
  const usual = formatted(thread, plan, baseOf(thread, plan, omit(params, 'stop_sequences'), sent));
  const instruction = isCached && settingsOf(usual) === cached?.settings && instructionFor(usual);
  const request = marked(thread, plan, instruction ? usual : unconstrained(usual), {
    marks: instruction ? marksToRead(thread, entry) : undefined,
    writes: false,
  });
  const { body } = request;
  appendUser(body.messages, [textBlock(instruction || SUMMARIZE)]);
  const most = Math.min(plan.target.maxOutput, task.route.learned.maxOutput ?? Infinity);
  body.max_tokens = Math.min(most, thinkingBudgetOf(body) + SUMMARY_OUTPUT.most);
  const constrained = Boolean(instruction) && instruction !== SUMMARIZE;
  return { ...request, size: sizeUpTo(thread, plan, end, entry), sent: sendable(plan, sent), constrained };
}

/** How to ask for a summary with these parameters, if it can be done. */
function instructionFor(body: Body): string | undefined {
  const { tools = [], tool_choice: choice, output_config } = body;
  const mayCall = choice?.type !== 'none';
  if (mayCall && tools.some((tool) => isServerTool(tool) && !HARMLESS_SERVER_TOOLS.test(String(tool.type))))
    return undefined;
  const isForced = forcesCall(body);
  const schema = output_config?.format?.schema;
  if (!isForced && !schema) return SUMMARIZE;
  // An output format does not bind a call, and a tool that is not strict takes any input.
  const carrier = tools.find(
    (tool) => takesAnyInput(tool) && (choice?.type !== 'tool' || choice.name === nameOf(tool)),
  );
  if (carrier && mayCall) return summaryInCall(nameOf(carrier));
  return !isForced && JSON.stringify(schema).includes('"string"') ? SUMMARY_IN_JSON : undefined;
}

const takesAnyInput = (tool: ToolDefinition): boolean =>
  'input_schema' in tool && !tool.strict && !tool.defer_loading && (tool.allowed_callers?.includes('direct') ?? true);

function unconstrained({ output_config, ...rest }: Body): Body {
  const config = omit(output_config ?? {}, 'format');
  const body: Body = {
    ...omit(rest, 'output_format'),
    ...(Object.keys(config).length > 0 && { output_config: config }),
  };
  return forcesCall(body) || body.tools?.some(isServerTool) ? { ...body, tool_choice: { type: 'none' } } : body;
}

/** The summary in a reply, if it holds a whole one. */
export function summaryIn(
  content: readonly Block[],
  stop: string | undefined,
  constrained: boolean,
): string | undefined {
  const call = content.find(isCall);
  if (call) {
    const summary = constrained && stop === 'tool_use' && isObject(call.input) && call.input.summary;
    return typeof summary === 'string' ? summary : undefined;
  }
  if (stop !== 'end_turn') return undefined;
  const text = textOf(content);
  const value = constrained ? parse(text) : undefined;
  if (value === undefined) return text;
  const words = textsIn(value).join('\n');
  return words.length >= LEAST_CHARS_IN_JSON ? words : undefined;
}

function textsIn(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  return typeof value === 'object' && value ? Object.values(value).flatMap(textsIn) : [];
}

/** A summary as it is stored, or nothing if it is empty. */
export const tidySummary = (thread: Thread, plan: Plan, text: unknown): string | undefined =>
  typeof text === 'string' && !isBlank(text)
    ? shorten(text.trim().toWellFormed(), summaryCharsOf(thread, plan))
    : undefined;
