// What takes the place of a block that the API rejects: first its words as plain text, and failing that a note.
import {
  type Block,
  isCall,
  isMedia,
  isServerCall,
  isServerResult,
  isThinking,
  type Message,
  type ResultBlock,
  textBlock,
} from '../util/api.js';
import { same, stringify } from '../util/json.js';
import { isBlank } from '../util/text.js';
import { flatten } from './blocks.js';
import { blocksIn, type Change, type Placed } from './changes.js';
import { mediaNote } from './media.js';
import { resultAsText } from './pairing.js';
import { withoutCaller } from './server-calls.js';

export type StandIn = 'words' | 'note';

export const REJECTED = 'the API rejected it';
export const RESULT_REJECTED = `[The call ran, but its result was left out here: ${REJECTED}.]`;

/** The changes that replace `targets`, along with the calls and results that cannot stay without them. */
export function replaceBlocks(messages: readonly Message[], targets: readonly Placed[], by: StandIn): Change[] {
  const chosen = new Set(targets.map(({ path }) => path.join()));
  // A client call can keep its place with another result, but any other pair goes together.
  const pairs = new Set(
    targets.flatMap(({ block }) => {
      if (isCall(block) || isServerCall(block)) return [block.id];
      return isServerResult(block) ? [block.tool_use_id] : [];
    }),
  );
  return blocksIn(messages).flatMap(({ path, block }) => {
    const blocks = chosen.has(path.join()) ? standInFor(block, by, pairs) : partnerOf(block, pairs);
    return same(blocks, [block]) ? [] : [{ path, blocks }];
  });
}

function standInFor(block: Block, by: StandIn, pairs: ReadonlySet<string>): Block[] {
  // Thinking cannot be removed from the middle of a history, so it only ever goes all at once.
  if (isThinking(block)) return [block];
  if (block.type === 'tool_addition' || block.type === 'tool_removal') return [];
  const words = by === 'words' ? wordsOf(block) : '';
  const text = isBlank(words) ? noteFor(block) : words;
  if (block.type !== 'tool_result') return [textBlock(text)];
  const result = { ...block, content: text };
  return pairs.has(block.tool_use_id) ? resultAsText(result, true) : [result];
}

function partnerOf(block: Block, pairs: ReadonlySet<string>): Block[] {
  if (block.type === 'tool_result') return pairs.has(block.tool_use_id) ? resultAsText(block, true) : [block];
  if (isServerCall(block) && pairs.has(block.id)) return [textBlock(wordsOf(block))];
  if (isServerResult(block) && pairs.has(block.tool_use_id)) return [textBlock(wordsOf(block))];
  return [withoutCaller(block, pairs)];
}

function wordsOf(block: Block): string {
  if (block.type === 'text') return block.text;
  if (block.type === 'tool_result') return flatten(block.content ?? '');
  if (block.type === 'compaction') return block.content ?? '';
  if (block.type === 'container_upload') return '';
  if (isMedia(block)) return block.source.type === 'text' ? flatten([block as ResultBlock]) : '';
  if ('input' in block) return `[Called ${block.name} (${block.id}) with ${readable(block.input)}]`;
  return `[${block.type}: ${readable(isServerResult(block) && 'content' in block ? block.content : block)}]`;
}

/** JSON without what the model cannot read: encrypted fields, and files in base64. */
function readable(value: unknown): string {
  const isOpaque = (key: string, field: { type?: unknown } | null): boolean =>
    key.startsWith('encrypted_') || field?.type === 'base64';
  return JSON.stringify(value, (key, field) => (isOpaque(key, field) ? undefined : field)) ?? stringify(value);
}

function noteFor(block: Block): string {
  if (isMedia(block)) return mediaNote(block, REJECTED).text;
  if (block.type === 'tool_result') return RESULT_REJECTED;
  if (isCall(block)) return `[A tool call was made here, and is left out: ${REJECTED}.]`;
  return `[A ${block.type} block was left out here: ${REJECTED}.]`;
}
