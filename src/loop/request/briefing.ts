// What the model must know: the prompt and tools in force, the writes, late results and pins.
//
// The state keeps all of these apart from the history. Before each request they are looked for in what the model will
// read, and whatever is missing is stated again at the end. So no repair, refusal, edit or compaction has to take care
// of them, and the history still only grows, which keeps the cache and the thinking.
import { isDeferred, weigh } from '../../context/size.js';
import { shorten } from '../../context/summary.js';
import { flatten } from '../../history/blocks.js';
import { blocksIn, type Placed } from '../../history/changes.js';
import { RESULT_REJECTED } from '../../history/stand-ins.js';
import { nameOf } from '../../tools/toolbox.js';
import {
  type Block,
  blocksOf,
  type Message,
  type ResultBlock,
  type ResultContent,
  type ToolDefinition,
  textBlock,
  textOf,
} from '../../util/api.js';
import { copy, omit, same } from '../../util/json.js';
import { clip } from '../../util/text.js';
import { type Fact, notice, type Prompt } from '../entries.js';
import type { Thread, Write } from '../state.js';
import { NEW_INSTRUCTIONS, NO_INSTRUCTIONS, pinnedResult, REFUSED } from '../words.js';
import { type Action, type Plan, record, windowOf } from './plan.js';
import { RESULT_WITHHELD, WRITES_STAND } from './words.js';

/** Shares of the threshold. Past them a pin is only summarised, and a late result is shortened. */
const SHARE = { pins: 1 / 4, lateResults: 1 / 8 };
const SHORT_RESULT_CHARS = 300;

/** States again whatever the next request would lack. The prompt and tools are mended by `setUp`, which asks below. */
export function restatement(thread: Thread, plan: Plan): Action | undefined {
  const { writes, pins, knowledge, serverCalls } = thread;
  // No text may follow an open server call.
  if (writes.total + pins.size + knowledge.late.length === 0 || serverCalls.size > 0) return undefined;
  const sight = sightOf(thread.messages);
  const { blocks, lostPins } = missingResults(thread, plan, sight);
  const content = [...missingWrites(thread, sight), ...blocks];
  const facts: Fact[] = thread.noticed.has('pin_dropped') ? [] : noRoomFor(lostPins());
  // A copy, so that the state is the same whether this entry was just made or read back.
  if (content.length > 0) facts.push({ type: 'restate', content: copy(content) });
  return facts.length > 0 ? record(...facts) : undefined;
}

/** The pins and late results to put beside a summary, if only `kept` stays of the history. */
export const resultsToCarry = (thread: Thread, plan: Plan, kept: readonly Message[]): Missing =>
  missingResults(thread, plan, sightOf(kept));

export function noRoomFor(pins: readonly string[]): Fact[] {
  const names = clip(pins.toReversed().join(', '), 500);
  const message = `Pinned results may fill a quarter of the threshold, so these were only summarised: ${names}.`;
  return pins.length > 0 ? [notice('pin_dropped', message)] : [];
}

/** What the model reads of the user's side of a history. */
interface Sight {
  texts: Set<string>;
  /** The lists of writes. Two can be the same, and stand for different writes. */
  lists: string[];
  /** By the id of their call. */
  results: Map<string, ResultContent>;
}

/** The API ignores everything before its own latest summary. One with no content failed, and counts for nothing. */
export function sinceCompaction(messages: readonly Message[]): readonly Message[] {
  const isSummary = (block: Block): boolean => block.type === 'compaction' && Boolean(block.content);
  const from = messages.findLastIndex((message) => message.role === 'assistant' && blocksOf(message).some(isSummary));
  return from > 0 ? messages.slice(from) : messages;
}

function sightOf(messages: readonly Message[]): Sight {
  const sight: Sight = { texts: new Set(), lists: [], results: new Map() };
  for (const message of sinceCompaction(messages)) {
    if (message.role !== 'user') continue;
    for (const block of blocksOf(message)) {
      if (block.type === 'tool_result') sight.results.set(block.tool_use_id, block.content ?? '');
      if (block.type !== 'text') continue;
      sight.texts.add(block.text);
      if (block.text.startsWith('[') && LIST_HEADING.test(block.text)) sight.lists.push(block.text);
    }
  }
  return sight;
}

const isStandIn = (result: ResultContent | undefined): boolean => result === REFUSED || result === RESULT_REJECTED;

/** Ends the heading of every list of writes, in this release and the earlier ones. */
const LIST_HEADING = /(effects stand\.|from the record\.[^\]\n]*)\]\n/;

/** A write is known from its own call and result, or from its line in a list. */
function missingWrites({ writes, knowledge }: Thread, { lists, results }: Sight): Block[] {
  const unseen = writes.latest.filter(({ call, through = call, result }) => {
    if (typeof result !== 'string' && knowledge.late.some((late) => late.call === call)) return false;
    return !results.has(through) || isStandIn(results.get(through));
  });
  if (unseen.length === 0) return [];
  const lines = lists.flatMap((list) => list.slice(list.search(LIST_HEADING)).split('\n')).map((line) => `${line} -> `);
  const missing = unseen.filter(({ name, input }) => {
    const starts = [`- ${name} ${input} -> `, `- ${name} -> `];
    const at = lines.findIndex((line) => starts.some((start) => line.startsWith(start)));
    if (at >= 0) lines.splice(at, 1);
    return at < 0;
  });
  if (missing.length === 0) return [];
  // A result that was taken out of the history may be what the API or the model turned away.
  const isSuspect = ({ call, through = call }: Write): boolean =>
    knowledge.withheld.includes(call) || isStandIn(results.get(through));
  const earlier = missing.length === writes.latest.length ? writes.total - missing.length : 0;
  const list = missing.map((write) => lineOf(write, isSuspect(write)));
  return [textBlock([WRITES_STAND, ...(earlier > 0 ? [`- (${earlier} earlier ones)`] : []), ...list].join('\n'))];
}

function lineOf({ name, input, result }: Write, withoutResult: boolean): string {
  if (typeof result === 'string')
    return `- ${name} ${input} -> ${result === 'unknown' ? 'outcome unknown' : 'no result yet'}`;
  return withoutResult ? `- ${name} ${input}` : `- ${name} ${input} -> ${result.text}`;
}

interface Missing {
  blocks: Block[];
  /** The names of the pins that there is no room for. */
  lostPins(): string[];
}

/** A pin or a late result, as the model is told of it. */
interface Result {
  call: string;
  heading: Block;
  content: Block[];
}

/** Made once for each pin, so that its blocks are weighed once. */
const pinned = new WeakMap<object, Result & { name: string }>();

const pinsOf = ({ pins }: Thread): (Result & { name: string })[] =>
  Array.from(pins, ([name, pin]) => {
    const made = pinned.get(pin) ?? {
      name,
      call: pin.callId,
      heading: textBlock(pinnedResult(name)),
      content: asUserContent(pin.content),
    };
    pinned.set(pin, made);
    return made;
  });

const lateResultsOf = ({ knowledge }: Thread): Result[] =>
  knowledge.late.map(({ call, message: [heading, ...content] }) => ({ call, heading: heading as Block, content }));

const textsOf = (blocks: readonly Block[]): string[] =>
  blocks.flatMap((block) => (block.type === 'text' ? block.text : []));

/** Only words are looked for. An image that had to become a note would otherwise come back on every turn. */
function missingResults(thread: Thread, plan: Plan, { texts, results }: Sight): Missing {
  if (thread.pins.size + thread.knowledge.late.length === 0) return { blocks: [], lostPins: () => [] };
  const { threshold } = windowOf(thread, plan);
  const { withheld } = thread.knowledge;
  const isSaid = (blocks: readonly Block[]): boolean => textsOf(blocks).every((text) => texts.has(text));
  const whole = ({ heading, content }: Result): Block[] => [heading, ...content];

  // The API does not say which results its context editing has cleared.
  const mayBeCleared = plan.target.params.context_management?.edits?.some(({ type }) => type.startsWith('clear_tool'));
  const isInPlace = ({ call, content }: Result): boolean => {
    const result = results.get(call);
    if (result === undefined || isStandIn(result) || mayBeCleared) return false;
    return textsOf(content).every((text) => texts.has(text) || textOf(result).includes(text));
  };
  const pins = pinsOf(thread).filter((pin) => !withheld.includes(pin.call) && !isInPlace(pin));
  const fittingPins = latestWithin(pins, whole, threshold * SHARE.pins);
  const isCopied = (pin: Result): boolean => isSaid(textsOf(pin.content).length > 0 ? pin.content : [pin.heading]);

  const late = lateResultsOf(thread);
  const fittingLate = latestWithin(late, whole, threshold * SHARE.lateResults);
  const missingLate = late.flatMap((result): Block[] => {
    const { call, heading, content } = result;
    if (withheld.includes(call)) return isSaid([heading]) ? [] : [heading, textBlock(RESULT_WITHHELD)];
    if (isSaid(whole(result))) return [];
    const short = [heading, textBlock(shorten(flatten(content as ResultBlock[]), SHORT_RESULT_CHARS))];
    if (isSaid(short)) return [];
    return fittingLate.includes(result) && !fittingPins.some((pin) => pin.call === call) ? whole(result) : short;
  });
  return {
    blocks: [...fittingPins.filter((pin) => !isCopied(pin)).flatMap(whole), ...missingLate],
    lostPins: () => pins.filter((pin) => !fittingPins.includes(pin) && !isCopied(pin)).map(({ name }) => name),
  };
}

/** Those that fit in `tokens`, preferring the latest, in their own order. */
export function latestWithin<T>(items: readonly T[], blocksFor: (item: T) => readonly Block[], tokens: number): T[] {
  let left = tokens;
  const fitting = items.toReversed().filter((item) => {
    const { likely } = weigh(blocksFor(item));
    if (likely > left) return false;
    left -= likely;
    return true;
  });
  return fitting.toReversed();
}

/** A result can hold blocks that a user's message cannot. */
export function asUserContent(content: ResultContent): Block[] {
  if (typeof content === 'string') return [textBlock(content)];
  return content.map((block) =>
    block.type === 'text' || block.type === 'image' || block.type === 'document' ? block : textBlock(flatten([block])),
  );
}

/** Where the history has the words of each pin and late result, by the id of its call. */
export function placesOfResults(thread: Thread): Map<string, Placed[]> {
  const results = [...pinsOf(thread), ...lateResultsOf(thread)];
  const placed = results.length > 0 ? blocksIn(thread.messages) : [];
  return new Map(
    results.map(({ call, content }) => {
      const texts = textsOf(content);
      const holdsIt = ({ block }: Placed): boolean =>
        block.type === 'tool_result' ? block.tool_use_id === call : block.type === 'text' && texts.includes(block.text);
      return [call, placed.filter(holdsIt)];
    }),
  );
}

/** For results that would get every later request turned away. The model is still told that their calls were made. */
export function withholding({ knowledge, pins }: Thread, given: readonly string[], why: string): Fact[] {
  const calls = [...new Set(given)].filter((call) => !knowledge.withheld.includes(call));
  const names = [...pins].flatMap(([name, { callId }]) => (calls.includes(callId) ? name : []));
  const told = notice('pin_dropped', `These pinned results are left out, because ${why}: ${names.join(', ')}.`);
  return calls.length > 0 ? [{ type: 'withhold', calls }, ...(names.length > 0 ? [told] : [])] : [];
}

/** The prompt and tools as the model reads them: the request's own fields, and then each system message in turn. */
export function promptRead(
  { system = '', tools }: Prompt,
  messages: readonly Message[],
): { system: string; offered: Map<string, ToolDefinition>; defined: Map<string, ToolDefinition> } {
  const defined = new Map(tools.map((definition) => [nameOf(definition), definition]));
  const read = { system: textOf(system, '\n\n'), defined, offered: new Map<string, ToolDefinition>() };
  for (const [name, definition] of defined) if (!isDeferred(definition)) read.offered.set(name, definition);
  const blocks = sinceCompaction(messages).flatMap((message) => (message.role === 'system' ? blocksOf(message) : []));
  blocks.forEach((block, i) => {
    if (block.type === 'text' && block.text === NEW_INSTRUCTIONS) {
      const text = textOf(blocks.slice(i + 1, i + 2));
      read.system = text === NO_INSTRUCTIONS ? '' : text;
    }
    if (block.type !== 'tool_addition' && block.type !== 'tool_removal') return;
    const { tool } = block;
    if (tool.type === 'tool_definition') defined.set(nameOf(tool.definition), tool.definition);
    const name = tool.type === 'tool_definition' ? nameOf(tool.definition) : 'name' in tool ? tool.name : '';
    const definition = defined.get(name);
    if (block.type === 'tool_addition' && definition) read.offered.set(name, definition);
    else read.offered.delete(name);
  });
  return read;
}

/** Whether two definitions are of one tool to the model. */
export const sameTool = (a: ToolDefinition, b: ToolDefinition | undefined): boolean =>
  a === b || (b !== undefined && same(omit(a, ...UNSEEN_FIELDS), omit(b, ...UNSEEN_FIELDS)));
const UNSEEN_FIELDS = ['cache_control', 'defer_loading'] as const;

/** Whether the system messages that changed the prompt and tools are all still there for the model to read. */
export function readsPromptInForce({ setup, messages }: Thread): boolean {
  if (!setup?.frozen || !setup.prompt) return true;
  const { system = '', tools } = setup.prompt;
  const read = promptRead(setup.frozen, messages);
  const names = new Set(tools.map(nameOf));
  return (
    read.system === textOf(system, '\n\n') &&
    tools.every((definition) => isDeferred(definition) || sameTool(definition, read.offered.get(nameOf(definition)))) &&
    [...read.offered.keys()].every((name) => names.has(name))
  );
}
