// From an MCP result to what a tool returns. The loop then checks the media and caps the text.
import { flatten } from '../history/blocks.js';
import { content } from '../tools/results.js';
import { type ResultBlock, textBlock } from '../util/api.js';
import { isObject, parse, same, stringify } from '../util/json.js';
import { isBlank } from '../util/text.js';
import type { Hide } from './secrets.js';

type Fields = Record<string, unknown>;

const TEXT_TYPE = /^text\/|[/+](json|xml|yaml|javascript)\b/;
/** How many values of `structuredContent` are looked for in the text. To look for all would be slow in a huge one. */
const SAMPLE = 50;

/** Throws if the server marked the result as an error. */
export function resultValue(given: unknown, hide: Hide): unknown {
  const result = isObject(given) ? given : {};
  const items: unknown[] = [result.content ?? []].flat();
  // `toolResult` is what the first version of the protocol had.
  const structured = result.structuredContent ?? result.toolResult;
  const extra = structured !== undefined && addsTo(items, structured) ? [textBlock(stringify(structured))] : [];
  const blocks = [...items.map(blockOf), ...extra].map((block) =>
    block.type === 'text' ? textBlock(hide(block.text)) : block,
  );
  if (result.isError) throw new Error(isBlank(flatten(blocks)) ? 'The server gave no reason.' : flatten(blocks));
  return blocks.every((block) => block.type === 'text') ? flatten(blocks) : content(blocks);
}

function blockOf(item: unknown): ResultBlock {
  if (!isObject(item)) return textBlock(typeof item === 'string' ? item : stringify(item));
  if (item.type === 'text' && typeof item.text === 'string') return textBlock(item.text);
  if (item.type === 'resource' && isObject(item.resource)) return resourceBlock(item.resource);
  if (item.type === 'resource_link') {
    const about = [item.title ?? item.name, item.mimeType, item.description].filter(Boolean).join('; ');
    return textBlock(`[A link to the resource ${item.uri}${about && `: ${about}`}]`);
  }
  if (typeof item.data !== 'string') return textBlock(stringify(item));
  const fallback = item.type === 'image' ? 'image/png' : undefined;
  return binaryBlock(item.data, item.mimeType ?? fallback, item.type === 'audio' ? 'Audio' : 'Binary content');
}

function resourceBlock({ uri, mimeType, text, blob = '' }: Fields): ResultBlock {
  const words = text ?? (TEXT_TYPE.test(String(mimeType)) ? Buffer.from(String(blob), 'base64').toString() : undefined);
  if (words !== undefined) return textBlock(`[The resource ${uri}]\n${words}`);
  return binaryBlock(String(blob), mimeType, `The resource ${uri}`);
}

function binaryBlock(data: string, mimeType: unknown, what: string): ResultBlock {
  const type = String(mimeType ?? 'of no stated type');
  if (type.startsWith('image/'))
    return { type: 'image', source: { type: 'base64', media_type: type as 'image/png', data } };
  if (type === 'application/pdf') return { type: 'document', source: { type: 'base64', media_type: type, data } };
  return textBlock(`[${what} (${type}) was left out here: only text, images and PDFs can be sent.]`);
}

/** Whether `structuredContent` says more than `content`. Most servers send the same in both, but some only a summary. */
function addsTo(items: readonly unknown[], structured: unknown): boolean {
  const told = leavesOf(items);
  if (items.every((item) => isObject(item) && item.type === 'text' && isBlank(String(item.text)))) return true;
  if (told.some((text) => same(parse(text), structured))) return false;
  const isTold = (leaf: string): boolean => told.some((text) => text.includes(leaf));
  return !leavesOf(structured).slice(0, SAMPLE).every(isTold);
}

function leavesOf(value: unknown): string[] {
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(leavesOf) : [String(value)];
}
