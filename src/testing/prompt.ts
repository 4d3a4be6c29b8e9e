// A request as the model reads it: one row of blocks, running tools, system, messages.

import { hash } from './hash.js';
import { countPages, readImage } from './media.js';
import type { Model } from './models.js';
import { isReadable } from './signatures.js';
import {
  asArray,
  asObject,
  asString,
  type Block,
  type Body,
  blocksOf,
  isCall,
  isCleared,
  isFromCode,
  isThinking,
  isToolChange,
  type Json,
  type Located,
  sinceCompaction,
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
}

export function readPrompt(body: Body, blocks: Located[], model: Model, charsPerToken: number): Prompt {
  const segments: Segment[] = [];
  let tokens = body.tools?.length ? TOOL_PROMPT_TOKENS : 0;
  let cacheKey = hash(body.model);
  let prefix = 0;

  const sizeOf = (tool: Json): number => Math.ceil(JSON.stringify(essence(tool)).length / charsPerToken);
  /** Adds what is part of the prompt without being a block of it. */
  const bind = (print: number): void => {
    cacheKey = hash(cacheKey, print);
    prefix = hash(prefix, print);
  };
  const add = (role: string, block: Json, size: number): void => {
    const print = hash(role, essence(block));
    // The model reads inputs and schemas as text, so to the cache their key order matters.
    const ordered = block.input ?? block.input_schema;
    cacheKey = hash(cacheKey, print, ordered && JSON.stringify(ordered));
    tokens += size;
    segments.push({ block, tokens, cacheKey, prefix, ttl: ttlOf(block.cache_control) });
    if (!isThinking(block as Block)) prefix = hash(prefix, print);
  };

  // A deferred tool is no part of the prompt until a reference expands to its definition.
  const deferred = new Map<unknown, Json>();
  for (const tool of body.tools ?? []) {
    if (tool.defer_loading) deferred.set(tool.name, tool);
    else add('tool', tool, sizeOf(tool));
  }
  const shown = blocks.flatMap(({ block }) => (block.type === 'tool_result' ? blocksOf(block.content) : block));
  cacheKey = hash(
    cacheKey,
    body.speed ?? 'standard',
    shown.some(({ citations }) => asObject(citations).enabled),
  );
  for (const block of blocksOf(body.system)) add('prompt', block, tokensOf(block, charsPerToken));
  cacheKey = hash(
    cacheKey,
    settingsOf(body),
    shown.some(({ type }) => type === 'image'),
  );

  const read = sinceCompaction(blocks);
  const lastUser = body.messages.findLastIndex(({ role }) => role === 'user');
  let bound = read.length < blocks.length ? (read[0] as Located).message : 0;
  const bindMessagesUpTo = (end: number): void => {
    for (; bound <= end; bound++) {
      const message = body.messages[bound];
      if (isCleared(message) || message?.output_config) bind(hash(isCleared(message), message?.output_config));
    }
  };
  for (const { role, block, message } of read) {
    bindMessagesUpTo(message);
    if (!isReadable(block, model)) {
      // The API drops it, with no error and no charge.
      segments.push({ block, tokens, cacheKey, prefix, ttl: undefined });
      continue;
    }
    const hidden = message < lastUser && isCleared(body.messages[message]);
    const loaded = block.type === 'tool_removal' ? [] : referencesIn(block);
    const expanded = loaded.map((name) => deferred.get(name)).filter((tool) => tool !== undefined);
    const size = expanded.reduce((sum, tool) => sum + sizeOf(tool), hidden ? 0 : tokensOf(block, charsPerToken));
    if (hidden) cacheKey = hash(cacheKey, 'hidden');
    add(role, expanded.length ? { ...block, expanded } : block, size);
  }
  bindMessagesUpTo(body.messages.length - 1);

  if (body.cache_control) {
    const lastMarkable = markable(body, blocks).at(-1);
    const last = segments.at(blocks.lastIndexOf(lastMarkable as Located) - blocks.length);
    if (last) last.ttl ??= ttlOf(body.cache_control);
  }
  const { format } = asObject(body.output_config);
  if (format) tokens += Math.ceil(JSON.stringify(format).length / charsPerToken);
  return { segments, tokens, prefix };
}

/** The parameters that the cache of the messages depends on. Stating a default is the same as leaving it out. */
function settingsOf(body: Body): unknown[] {
  const { effort, format } = asObject(body.output_config);
  return [body.tool_choice ?? { type: 'auto' }, body.thinking, effort ?? 'high', format ?? body.output_format];
}

/** The blocks that may carry a cache marker. */
export function markable({ messages }: Body, blocks: Located[]): Located[] {
  const fromCode = new Set(blocks.flatMap(({ block }) => (isFromCode(block) ? [block.id] : [])));
  return blocks.filter(
    ({ block, message }) =>
      !isThinking(block) && !isCleared(messages[message]) && !fromCode.has(block.id ?? block.tool_use_id),
  );
}

/** The names of the tools that a block refers to: the result of a search, or a change of tools. */
export function referencesIn(block: Block): unknown[] {
  const found = block.type === 'tool_result' ? block.content : asObject(block.content).tool_references;
  const references = isToolChange(block) ? [block.tool] : asArray(found);
  return references
    .map(asObject)
    .flatMap(({ type, name, tool_name }) => (type === 'tool_reference' ? [tool_name ?? name] : []));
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
