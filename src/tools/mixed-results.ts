// The API rejects a tool result in which `search_result` or `tool_reference` blocks stand beside blocks of another kind.
import { type ResultBlock, type ResultContent, textBlock, textOf } from '../util/api.js';

/**
 * Text becomes a search result of its own, so that the real ones can still be cited. Beside any other block, it is the
 * search results that become text.
 */
export function unmixSearchResults(blocks: ResultBlock[]): ResultBlock[] {
  const first = blocks.find((block) => block.type === 'search_result');
  if (!first) return blocks;
  if (blocks.every(({ type }) => type === 'search_result' || type === 'text')) {
    // Citations must be on for all the search results in a request, or for none.
    const shared = {
      source: 'tool',
      title: 'Note from the tool',
      ...(first.citations && { citations: first.citations }),
    };
    return blocks.map((block) =>
      block.type === 'text' ? { type: 'search_result', ...shared, content: [block] } : block,
    );
  }
  return blocks.map((block) =>
    block.type === 'search_result'
      ? textBlock(`${block.title} (${block.source})\n${textOf(block.content ?? [], '\n')}`)
      : block,
  );
}

/** The references that a result can hold, and the blocks that must then go elsewhere. `undefined` if it is no mix. */
export function splitAtReferences(
  content: ResultContent,
): { references: ResultBlock[]; rest: ResultBlock[] } | undefined {
  if (typeof content === 'string') return undefined;
  const references = content.filter(({ type }) => type === 'tool_reference');
  const rest = content.filter(({ type }) => type !== 'tool_reference');
  return references.length > 0 && rest.length > 0 ? { references, rest } : undefined;
}
