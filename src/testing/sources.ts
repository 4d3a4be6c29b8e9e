// What a citation can point at. A source has the same name whether it is found in a conversation or in a citation.

import { asArray, asObject, type Block, type Json } from './wire.js';

/** Pages are named by their address. Documents and search results are numbered through the whole conversation. */
export function sourcesIn(blocks: Block[]): Set<string> {
  const sources = new Set<string>();
  const counts = { document: 0, search_result: 0 };
  const visit = ({ type, url, content }: Json): void => {
    if (type === 'web_search_result') sources.add(`page ${url}`);
    else if (type === 'document' || type === 'search_result') sources.add(`${type} ${counts[type]++}`);
    else if (Array.isArray(content)) for (const inner of asArray(content)) visit(asObject(inner));
    else if (content && typeof content === 'object') visit(asObject(content));
  };
  for (const block of blocks) visit(block);
  return sources;
}

/** Nothing, for a kind of citation that the mock does not know. */
export function sourceOf({ type, url, document_index, search_result_index }: Json): string | undefined {
  if (type === 'web_search_result_location') return `page ${url}`;
  if (type === 'search_result_location') return `search_result ${search_result_index}`;
  return document_index === undefined ? undefined : `document ${document_index}`;
}
