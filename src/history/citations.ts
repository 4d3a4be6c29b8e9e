// A citation points at a source earlier in the history, and the API rejects one whose source is gone.
import type { Block, Message, TextBlock } from '../util/api.js';
import { omit } from '../util/json.js';
import { blocksIn, type Change } from './changes.js';

export const hasCitations = (block: Block): boolean => block.type === 'text' && Boolean(block.citations?.length);

/** The sources that citations name by their number among all of their kind. */
const countNumbered = (messages: readonly Message[]): number =>
  blocksIn(messages).filter(({ block }) => ['document', 'search_result', 'web_fetch_tool_result'].includes(block.type))
    .length;

/**
 * Removes from `messages` the citations that have lost their sources, and keeps the text. `before` is the history
 * that they were made in: once a numbered source has gone from it, the numbers of the others are wrong too.
 */
export function dropStaleCitations(messages: readonly Message[], before: readonly Message[] = messages): Change[] {
  const placed = blocksIn(messages);
  const results = placed.flatMap(({ block }) =>
    block.type === 'web_search_tool_result' && Array.isArray(block.content) ? block.content : [],
  );
  const urls = new Set(results.map(({ url }) => url));
  const numbered = countNumbered(messages);
  const numbersHold = numbered > 0 && numbered === countNumbered(before);
  return placed.flatMap(({ path, block }) => {
    const citations = hasCitations(block) ? ((block as TextBlock).citations ?? []) : [];
    const kept = citations.filter((cited) =>
      cited.type === 'web_search_result_location' ? urls.has(cited.url) : numbersHold,
    );
    if (kept.length === citations.length) return [];
    return [{ path, blocks: [{ ...omit(block, 'citations'), ...(kept.length > 0 && { citations: kept }) } as Block] }];
  });
}
