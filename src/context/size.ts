// How many tokens something may take, before the API has said.
import { factsOf } from '../history/media.js';
import { type Block, blocksOf, isMedia, type Message, type ResultBlock, type ToolDefinition } from '../util/api.js';
import { utf8Length } from '../util/text.js';

/** The densest growth seen in recorded traffic. The median was 3.7. */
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
  return blocks.reduce((total, block) => {
    const weight = weights.get(block) ?? sum(weighBlock(block), exactly(BLOCK_TOKENS));
    weights.set(block, weight);
    return sum(total, weight);
  }, exactly(0));
}

export const weighMessages = (messages: readonly Message[]): Weight => weigh(messages.flatMap(blocksOf));

/** The instructions that the API adds for any tools, and for each that Anthropic defines. */
const TOOL_PROMPT: Weight = { likely: 460, most: 700 };
const BUILT_IN_TOOL: Weight = { likely: 2500, most: 6000 };

export function weighTools(tools: readonly ToolDefinition[]): Weight {
  const loaded = tools.filter((definition) => !('defer_loading' in definition && definition.defer_loading));
  const each = loaded.map((definition) =>
    'input_schema' in definition ? weighText(JSON.stringify(definition)) : BUILT_IN_TOOL,
  );
  return each.reduce(sum, tools.length > 0 ? TOOL_PROMPT : exactly(0));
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
