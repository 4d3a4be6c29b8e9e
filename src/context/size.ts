// How many tokens something may take, before the API has said.
import { factsOf } from '../history/media.js';
import { type Block, blocksOf, isMedia, type Message, type ResultBlock, type ToolDefinition } from '../util/api.js';
import { isObject } from '../util/json.js';
import { utf8Length } from '../util/text.js';

/** The fewest bytes to a token seen in recorded traffic, so that estimates err on the large side. The median was 3.7. */
const BYTES_PER_TOKEN = 2.5;
/** The API scales an image down to about this, on the models with the highest resolution. */
const IMAGE_TOKENS = 4800;
const PAGE_TOKENS = 3000;
/** The markup around a block. */
const BLOCK_TOKENS = 8;

/** `likely` is a cautious estimate. `most` is a bound, since a token is never less than a byte. */
export interface Weight {
  likely: number;
  most: number;
}

export const sum = (a: Weight, b: Weight): Weight => ({ likely: a.likely + b.likely, most: a.most + b.most });
export const exactly = (tokens: number): Weight => ({ likely: tokens, most: tokens });

export function weighText(text: string): Weight {
  const bytes = utf8Length(text);
  return { likely: Math.ceil(bytes / BYTES_PER_TOKEN), most: bytes };
}

const weights = new WeakMap<object, Weight>();

export function weigh(blocks: readonly (Block | ResultBlock)[]): Weight {
  return blocks.reduce(addBlock, NOTHING);
}

const NOTHING = exactly(0);

function addBlock(total: Weight, block: Block | ResultBlock): Weight {
  let weight = weights.get(block);
  if (!weight) {
    weight = sum(weighBlock(block), exactly(BLOCK_TOKENS));
    weights.set(block, weight);
  }
  return sum(total, weight);
}

export const weighMessages = (messages: readonly Message[]): Weight => weigh(messages.flatMap(blocksOf));

/** The instructions that the API adds for any tools, and for each that Anthropic defines. */
const TOOL_PROMPT: Weight = { likely: 460, most: 700 };
const BUILT_IN_TOOL: Weight = { likely: 2500, most: 6000 };

export function weighTools(tools: readonly ToolDefinition[]): Weight {
  const loaded = tools.filter((definition) => !isDeferred(definition));
  return loaded.map(weighTool).reduce(sum, tools.length > 0 ? TOOL_PROMPT : exactly(0));
}

export const isDeferred = (definition: ToolDefinition): boolean =>
  'defer_loading' in definition && definition.defer_loading === true;

export const isStrict = (definition: ToolDefinition): boolean => 'strict' in definition && definition.strict === true;

function weighTool(definition: ToolDefinition): Weight {
  const weight =
    weights.get(definition) ?? ('input_schema' in definition ? weighText(JSON.stringify(definition)) : BUILT_IN_TOOL);
  weights.set(definition, weight);
  return weight;
}

/** The size of each deferred tool's definition, by name. */
export type DeferredWeights = ReadonlyMap<string, Weight>;

export function weighDeferred(tools: readonly ToolDefinition[]): DeferredWeights {
  return new Map(tools.filter(isDeferred).map((tool) => ['name' in tool ? tool.name : '', weighTool(tool)]));
}

/** The API replaces each reference to a deferred tool with that tool's whole definition. */
export function weighReferences(messages: readonly Message[], deferred: DeferredWeights): Weight {
  if (deferred.size === 0) return exactly(0);
  return referencedTools(messages)
    .flatMap((name) => deferred.get(name) ?? [])
    .reduce(sum, exactly(0));
}

/** The names of the tools that a history loads, once for each reference. */
export const referencedTools = (messages: readonly Message[]): string[] =>
  messages.flatMap(({ content }) => referencesIn(content));

/** A reference may stand in a tool's result, in the result of the API's own search, or in a `tool_addition`. */
function referencesIn(value: unknown): string[] {
  if (Array.isArray(value)) return value.flatMap(referencesIn);
  if (!isObject(value) || value.type === 'tool_removal') return [];
  if (value.type === 'tool_reference') return [String(value.tool_name ?? value.name)];
  return referencesIn(value.content ?? value.tool_references ?? value.tool);
}

export const hasServerSearch = (tools: readonly ToolDefinition[]): boolean =>
  tools.some(({ type }) => type?.startsWith('tool_search_'));

/** The API's own tool search loads this many definitions. */
const TOOLS_A_SEARCH = 5;

/** The most that one search by the API can add to a prompt, in tokens, in the middle of a reply. */
export function mostFromToolSearch(tools: readonly ToolDefinition[]): number {
  if (!hasServerSearch(tools)) return 0;
  const sizes = tools.filter(isDeferred).map((tool) => weighTool(tool).most);
  return sizes
    .sort((a, b) => b - a)
    .slice(0, TOOLS_A_SEARCH)
    .reduce((total, size) => total + size, 0);
}

function weighBlock(block: Block | ResultBlock): Weight {
  if (block.type === 'text') return weighText(block.text);
  if (block.type === 'tool_result') {
    return Array.isArray(block.content) ? weigh(block.content) : weighText(block.content ?? '');
  }
  if (!isMedia(block) || block.source.type === 'text' || block.source.type === 'content') {
    return weighText(JSON.stringify(block));
  }
  const facts = factsOf(block);
  if (block.type === 'document')
    return { likely: PAGE_TOKENS * (facts?.pages || 10), most: 2 * PAGE_TOKENS * (facts?.pages || 100) };
  // An image costs a token for every 750 pixels; only its longer side is known here.
  return exactly(Math.min(IMAGE_TOKENS, Math.ceil((facts?.pixels || Infinity) ** 2 / 750)));
}
