// Turns a scripted reply into the message that the API would have produced for this request.

import { hash } from './hash.js';
import { tokensOf } from './prompt.js';
import type { RawInput, Reply } from './script.js';
import { type Seal, sign } from './signatures.js';
import { asNumber, asObject, asString, type Block, isCall, isServerResult, type Json, newId } from './wire.js';

/** What the request decides about its reply. */
export interface Conditions {
  /** The model's id, as a reply gives it. */
  model: string;
  /** The input half of `usage`. */
  usage: Json;
  /** The output tokens that fit, and the stop reason if the reply needs more. */
  room: { tokens: number; stop: string };
  seal: Omit<Seal, 'text'>;
  /** The request's `thinking.display`. */
  display: unknown;
  charsPerToken: number;
}

/** A whole message. A call in it may carry `rawInput`, which says how its input is streamed. */
export interface Composed extends Json {
  content: Block[];
}

export const rawInputOf = (block: Block): RawInput =>
  (block.rawInput as RawInput | undefined) ?? { json: JSON.stringify(block.input ?? {}), closed: true };

export function compose(reply: Reply, conditions: Conditions): Composed {
  const { content, tokens, cut } = fit([reply.content].flat().map(toBlock), conditions);
  const stop = cut ? conditions.room.stop : reply.stop === undefined ? impliedStop(reply, content) : reply.stop;
  const outputTokens = stop === 'refusal' ? tokens : Math.max(1, tokens);
  return {
    id: newId('msg'),
    type: 'message',
    role: 'assistant',
    model: reply.model ?? conditions.model,
    content: signAll(
      content.map((block) => displayed(block, conditions.display)),
      conditions.seal,
    ),
    stop_reason: stop,
    stop_sequence: (!cut && reply.stopSequence) || null,
    stop_details: (!cut && reply.stopDetails) || null,
    container: typeof reply.container === 'string' ? newContainer(reply.container) : (reply.container ?? null),
    usage: usageOf(content, { ...conditions.usage, output_tokens: outputTokens }, asObject(reply.usage)),
  };
}

function toBlock(item: string | { type: string }): Block {
  if (typeof item === 'string') return { type: 'text', text: item };
  const block: Block = { ...item };
  if (typeof block.type !== 'string') throw new Error(`${JSON.stringify(item)} is not a step or a content block`);
  if (isCall(block)) block.id ??= newId(block.type === 'tool_use' ? 'toolu' : 'srvtoolu');
  return block;
}

function impliedStop(reply: Reply, content: Block[]): string {
  const last = content.at(-1);
  if (last?.rawInput && !rawInputOf(last).closed) return 'max_tokens';
  if (content.some(({ type }) => type === 'tool_use')) return 'tool_use';
  return reply.stopSequence === undefined ? 'end_turn' : 'stop_sequence';
}

/** Keeps as much of the reply as there is room for. */
function fit(blocks: Block[], { room, charsPerToken }: Conditions): { content: Block[]; tokens: number; cut: boolean } {
  const content: Block[] = [];
  let tokens = 0;
  for (const block of blocks) {
    const size = outputTokensOf(block, charsPerToken);
    if (tokens + size > room.tokens) {
      const chars = Math.floor((room.tokens - tokens) * charsPerToken);
      if (chars > 0) content.push(...shorten(block, chars));
      return { content, tokens: room.tokens, cut: true };
    }
    content.push(block);
    tokens += size;
  }
  return { content, tokens, cut: false };
}

function outputTokensOf(block: Block, charsPerToken: number): number {
  if (isCall(block)) return Math.ceil((asString(block.name).length + rawInputOf(block).json.length) / charsPerToken);
  // These reach the reply without the model writing them.
  if (isServerResult(block) || block.type === 'compaction' || block.type === 'fallback') return 0;
  return tokensOf(block, charsPerToken);
}

function shorten(block: Block, chars: number): Block[] {
  // A token never ends in the middle of a character.
  const head = (text: unknown, length: number): string =>
    asString(text)
      .slice(0, Math.max(0, length))
      .replace(/[\ud800-\udbff]$/, '');
  if (block.type === 'text' || block.type === 'thinking') {
    return [{ ...block, [block.type]: head(block[block.type], chars) }];
  }
  if (!isCall(block)) return [];
  const json = head(rawInputOf(block).json, chars - asString(block.name).length);
  return [{ ...block, input: {}, rawInput: { json, closed: false } }];
}

/** Thinking that is not displayed is still billed and signed. A block that the script signed itself is left whole. */
function displayed({ isNote, ...block }: Block, display: unknown): Block {
  const hidden = display === 'omitted' || (display === 'updates' && !isNote);
  return hidden && block.type === 'thinking' && block.signature === undefined ? { ...block, thinking: '' } : block;
}

function signAll(content: Block[], seal: Conditions['seal']): Block[] {
  let { previous, earlier } = seal;
  return content.map((block) => {
    if (block.type !== 'thinking' || block.signature !== undefined) return block;
    const signature = sign({ ...seal, previous, earlier: earlier++, text: hash(block.thinking) });
    previous = hash(signature);
    return { ...block, signature };
  });
}

function newContainer(id: string): Json {
  return { id, expires_at: new Date(Date.now() + 300_000).toISOString(), skills: null };
}

function usageOf(content: Block[], measured: Json, scripted: Json): Json {
  const uses = (name: string): number =>
    content.filter((block) => block.type === 'server_tool_use' && block.name === name).length;
  const serverTools = { web_search_requests: uses('web_search'), web_fetch_requests: uses('web_fetch') };
  const usage: Json = { ...measured };
  if (serverTools.web_search_requests || serverTools.web_fetch_requests) usage.server_tool_use = serverTools;
  // A script that states the input means all of it, not an amount on top of what was cached.
  if ('input_tokens' in scripted) Object.assign(usage, { cache_read_input_tokens: 0, cache_creation_input_tokens: 0 });
  if ('input_tokens' in scripted || 'cache_creation_input_tokens' in scripted) {
    const written = asNumber(scripted.cache_creation_input_tokens);
    usage.cache_creation = { ephemeral_5m_input_tokens: written, ephemeral_1h_input_tokens: 0 };
  }
  return { ...usage, ...scripted };
}
