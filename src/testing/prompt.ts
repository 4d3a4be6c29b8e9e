// A request as the model reads it: one row of blocks, running tools, system, messages.

import { hash } from './hash.js';
import { countPages, readImage } from './media.js';
import {
  asObject,
  asString,
  type Block,
  type Body,
  blocksOf,
  isCall,
  isThinking,
  type Json,
  type Located,
} from './wire.js';

/** The system prompt that the API adds to a request with tools. */
const TOOL_PROMPT_TOKENS = 460;
/** The API scales an image down until it costs about this much. */
const IMAGE_TOKENS = 1600;
const PIXELS_PER_TOKEN = 750;
const PAGE_TOKENS = 2000;

export interface Segment {
  block: Json;
  /** The size of the prompt up to the end of this block. */
  tokens: number;
  /** Names the prompt up to the end of this block, for the cache. */
  cacheKey: number;
  /** Names what comes before this block, thinking aside, for signatures. */
  prefix: number;
  ttl: '5m' | '1h' | undefined;
}

export interface Prompt {
  segments: Segment[];
  tokens: number;
  /** What the reply's thinking is bound to. */
  prefix: number;
  /** Whether a compaction block stands in for earlier messages. */
  compacted: boolean;
}

export function readPrompt(body: Body, blocks: Located[], charsPerToken: number): Prompt {
  const segments: Segment[] = [];
  let tokens = body.tools?.length ? TOOL_PROMPT_TOKENS : 0;
  let cacheKey = hash(body.model);
  let prefix = 0;

  const add = (role: string, block: Json, size: number): void => {
    const print = hash(role, essence(block));
    // The model reads inputs and schemas as text, so to the cache their key order matters.
    const ordered = block.input ?? block.input_schema;
    cacheKey = hash(cacheKey, print, ordered && JSON.stringify(ordered));
    tokens += size;
    segments.push({ block, tokens, cacheKey, prefix, ttl: ttlOf(block.cache_control) });
    if (!isThinking(block as Block)) prefix = hash(prefix, print);
  };

  for (const tool of body.tools ?? []) {
    if (tool.defer_loading) prefix = hash(prefix, essence(tool));
    else add('tool', tool, Math.ceil(JSON.stringify(essence(tool)).length / charsPerToken));
  }
  for (const block of blocksOf(body.system)) add('prompt', block, tokensOf(block, charsPerToken));

  const { effort, format } = asObject(body.output_config);
  cacheKey = hash(cacheKey, body.tool_choice ?? { type: 'auto' }, body.thinking, effort);
  // The API ignores everything before a compaction block.
  const start = blocks.findLastIndex(({ block }) => block.type === 'compaction' && block.content !== null);
  for (const { role, block } of blocks.slice(Math.max(0, start))) add(role, block, tokensOf(block, charsPerToken));

  const last = segments.findLast(({ block }) => !isThinking(block as Block));
  if (last) last.ttl ??= ttlOf(body.cache_control);
  if (format) tokens += Math.ceil(JSON.stringify(format).length / charsPerToken);
  return { segments, tokens, prefix, compacted: start >= 0 };
}

export function ttlOf(marker: unknown): Segment['ttl'] {
  if (!marker) return undefined;
  return asObject(marker).ttl === '1h' ? '1h' : '5m';
}

/** A block without what the model cannot see: its cache marker, null fields, and the form of a result's content. */
function essence(block: Json): Json {
  const kept: Json = {};
  for (const key in block) if (key !== 'cache_control' && block[key] !== null) kept[key] = block[key];
  if (block.type === 'tool_result') kept.content = blocksOf(block.content).map(essence);
  return kept;
}

export function tokensOf(block: Block, charsPerToken: number): number {
  const ofText = (text: unknown): number => Math.ceil(asString(text).length / charsPerToken);
  const ofContent = (content: unknown): number =>
    blocksOf(content).reduce((sum, inner) => sum + tokensOf(inner, charsPerToken), 0);
  const source = asObject(block.source);
  switch (block.type) {
    case 'text':
      return ofText(block.text);
    case 'thinking':
      return ofText(block.thinking);
    case 'tool_result':
      return Math.max(1, ofContent(block.content));
    case 'image': {
      const image = source.type === 'base64' ? readImage(asString(source.data)) : undefined;
      return image ? Math.min(IMAGE_TOKENS, Math.ceil((image.width * image.height) / PIXELS_PER_TOKEN)) : IMAGE_TOKENS;
    }
    case 'document':
      if (source.type === 'text') return ofText(source.data);
      if (source.type === 'content') return ofContent(source.content);
      return PAGE_TOKENS * Math.max(1, countPages(asString(source.data)));
    default:
      return ofText(isCall(block) ? `${block.name}${JSON.stringify(block.input)}` : JSON.stringify(essence(block)));
  }
}
