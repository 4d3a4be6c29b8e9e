// A reply's citations as source parts.
import type { Block, TextBlock } from '../util/api.js';
import type { Chunk } from './writer.js';

type Citation = NonNullable<TextBlock['citations']>[number];

/** One part for each page or document, however often the reply cites it. */
export function sourcesOf(content: readonly Block[]): Chunk[] {
  const sources = content.flatMap((block) => (block.type === 'text' && block.citations) || []).map(sourceOf);
  return [...new Map(sources.map((source) => [source.sourceId, source])).values()];
}

function sourceOf(citation: Citation): Chunk {
  if ('document_index' in citation) {
    return {
      type: 'source-document',
      sourceId: `document-${citation.document_index}`,
      mediaType: citation.type === 'page_location' ? 'application/pdf' : 'text/plain',
      title: citation.document_title ?? `Document ${citation.document_index + 1}`,
    };
  }
  const address = ('url' in citation ? citation.url : citation.source) ?? 'unknown';
  // A page makes a link of `url`, and a search result's source can be any text, such as `javascript:…`.
  return /^https?:\/\//i.test(address)
    ? { type: 'source-url', sourceId: address, url: address, title: citation.title ?? undefined }
    : { type: 'source-document', sourceId: address, mediaType: 'text/plain', title: citation.title ?? address };
}
