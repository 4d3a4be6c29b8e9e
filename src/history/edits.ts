// Whole-history edits that the loop makes when what surrounds a history has changed.
import { type Block, blocksOf, isThinking, type Message, textBlock, withBlocks } from '../util/api.js';

/** Messages that `edit` leaves alone keep their identity, and those that it empties go. */
function mapBlocks(messages: readonly Message[], edit: (block: Block) => Block | undefined): Message[] {
  return messages.flatMap((message) => {
    const blocks = blocksOf(message);
    const edited = blocks.map(edit);
    if (edited.every((block, i) => block === blocks[i])) return [message];
    const kept = edited.filter((block) => block !== undefined);
    return kept.length > 0 ? [withBlocks(message, kept)] : [];
  });
}

export const hasThinking = (messages: readonly Message[]): boolean =>
  messages.some((message) => blocksOf(message).some(isThinking));

export function withoutThinking(messages: readonly Message[]): Message[] {
  return mapBlocks(messages, (block) => (isThinking(block) ? undefined : block));
}

/** The API rejects a tool search result that names a tool which the request does not declare. */
export function withoutStaleReferences(messages: readonly Message[], declared: (name: string) => boolean): Message[] {
  const isStale = (block: { type: string; tool_name?: string }): boolean =>
    block.type === 'tool_reference' && !declared(block.tool_name ?? '');
  return mapBlocks(messages, (block) => {
    if (block.type === 'tool_result' && Array.isArray(block.content) && block.content.some(isStale)) {
      const rest = block.content.filter((inner) => !isStale(inner));
      return { ...block, content: rest.length > 0 ? rest : [textBlock('The tools found are no longer available.')] };
    }
    if (block.type !== 'tool_search_tool_result' || !('tool_references' in block.content)) return block;
    const tool_references = block.content.tool_references.filter((inner) => !isStale(inner));
    const unchanged = tool_references.length === block.content.tool_references.length;
    return unchanged ? block : { ...block, content: { ...block.content, tool_references } };
  });
}
