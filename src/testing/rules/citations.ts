import { sourceOf, sourcesIn } from '../sources.js';
import { asArray, asObject, reject } from '../wire.js';
import type { Subject } from './subject.js';

/** A citation cannot outlive its source, as it would if a summary replaced the one and kept the other. */
export function checkCitations({ blocks, served }: Subject): void {
  const citing = blocks.filter(({ role, block }) => role === 'assistant' && asArray(block.citations).length);
  if (!citing.length) return;
  const sources = sourcesIn(blocks.map(({ block }) => block));
  for (const { block, path } of citing) {
    for (const [index, citation] of asArray(block.citations).map(asObject).entries()) {
      const source = sourceOf(citation);
      if (!source || sources.has(source) || served.hasInvented(citation, source)) continue;
      if (citation.document_index === undefined) reject(`${path}: Could not find search result for citation index.`);
      reject(`${path}.citations.${index}: Invalid document index: ${citation.document_index}`);
    }
  }
}
