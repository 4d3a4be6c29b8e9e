// Which blocks a rejection may be about. An error names some by path or by id, and often only hints at a kind.
import { BAD_URL, MISSING_FILE } from '../../claude/causes.js';
import type { Fault } from '../../claude/errors.js';
import { type BlockPath, blockAt, blocksIn, type Placed } from '../../history/changes.js';
import { hasCitations } from '../../history/citations.js';
import { type Block, isMedia, isServerResult, type Message, roleOf } from '../../util/api.js';

const urlOf = (block: Block): string | undefined =>
  isMedia(block) && block.source.type === 'url' ? block.source.url : undefined;

function fileOf(block: Block): string | undefined {
  if (block.type === 'container_upload') return block.file_id;
  return isMedia(block) && block.source.type === 'file' ? block.source.file_id : undefined;
}

const hasUrl = ({ block }: Placed): boolean => urlOf(block) !== undefined;

/** By its paths, or else by a URL, a file's id or a call's id in its message. */
export function namedBlocks(messages: readonly Message[], { paths = [], message }: Fault): Placed[] {
  const byPath = paths.flatMap((path) => blockAt(messages, path) ?? []);
  if (byPath.length > 0) return byPath;
  const words = new Set(message.split(/[\s'"`<>()[\]]+/).map((word) => word.replace(/[.,:;]+$/, '')));
  // An id without a digit or an underscore could be any word of the message.
  const isMentioned = (id: string | undefined): boolean => id !== undefined && /[\d_/]/.test(id) && words.has(id);
  return blocksIn(messages).filter(({ block }) =>
    isMentioned(urlOf(block) ?? fileOf(block) ?? ('id' in block ? block.id : undefined)),
  );
}

/** The fault with its paths leading into `messages`, of which the request had only `sent`. */
export function placedIn(messages: readonly Message[], sent: readonly Message[], fault: Fault): Fault {
  if (!fault.paths || sent.length === messages.length) return fault;
  const indexOf = (m: number): number => (sent[m] ? messages.indexOf(sent[m]) : messages.length);
  return { ...fault, paths: fault.paths.map(([m, ...rest]): BlockPath => [indexOf(m), ...rest]) };
}

/** The images, documents and files that fit the message, the likeliest first. */
export function suspectMedia(messages: readonly Message[], message: string): Placed[] {
  // Older ones have been accepted before.
  const newestFirst = blocksIn(messages).toReversed();
  if (MISSING_FILE.test(message) && newestFirst.some(({ block }) => fileOf(block)))
    return newestFirst.filter(({ block }) => fileOf(block)).toReversed();
  if (BAD_URL.test(message) || MISSING_FILE.test(message)) {
    const insecure = newestFirst.filter(({ block }) => urlOf(block)?.startsWith('http:'));
    return [...new Set([...(/https/i.test(message) ? insecure : []), ...newestFirst.filter(hasUrl)])];
  }
  const media = newestFirst.filter(({ block }) => isMedia(block));
  const kind = /pdf|document/i.test(message) ? 'document' : 'image';
  return [...media.filter(({ block }) => block.type === kind), ...media.filter(({ block }) => block.type !== kind)];
}

/** The media that a limit on bytes, on documents or on URLs is about, oldest first. */
export function suspectsOfCure(messages: readonly Message[], cure: Fault['cure']): Placed[] {
  const media = blocksIn(messages).filter(({ block }) => isMedia(block));
  if (cure === 'urls') return media.filter(hasUrl);
  if (cure === 'documents') return media.filter(({ block }) => block.type === 'document');
  return cure === 'bytes' ? media : [];
}

/** Blocks that depend on something that the API keeps, such as a key, which may be gone. The oldest come first. */
export const perishables = (messages: readonly Message[]): Placed[] =>
  blocksIn(messages).filter(({ block }) => isServerResult(block) || roleOf(block) === 'other');

/** Those of a kind that the message mentions, as in "Advisor tool result content could not be processed". */
export function mentionedKinds(blocks: readonly Placed[], message: string): Placed[] {
  const text = message.toLowerCase().replaceAll('_', ' ');
  const kindOf = ({ type }: Block): string => type.replace(/^web_|(_tool)?_result$/g, '').replaceAll('_', ' ');
  return blocks.filter(({ block }) => text.includes(kindOf(block)));
}

export const citedBlocks = (messages: readonly Message[]): Placed[] =>
  blocksIn(messages).filter(({ block }) => hasCitations(block));

/** What has been added since the last reply, and so has never been accepted. */
export function unacceptedBlocks(messages: readonly Message[]): Placed[] {
  const from = messages.findLastIndex(({ role }) => role === 'assistant') + 1;
  return blocksIn(messages).filter(({ path }) => path[0] >= from && path.length === 2);
}

/** More suspects than this are tried in as many batches. */
const MAX_SINGLES = 24;
/** Up to this many suspects, every pair is tried too, and then every three. */
const MAX_COMBINED = 6;

/**
 * Sets of suspects to try without, the smallest first. The first set that the API accepts is final, so a search by
 * halves would lose good blocks along with the bad one.
 */
export function* lineUps(suspects: readonly Placed[], combine: boolean): Generator<Placed[]> {
  // The same URL or file is as bad in every place.
  const bySource = new Map<unknown, Placed[]>();
  for (const placed of suspects) {
    const source = urlOf(placed.block) ?? fileOf(placed.block) ?? placed;
    bySource.set(source, [...(bySource.get(source) ?? []), placed]);
  }
  const groups = [...bySource.values()];
  const batch = Math.ceil(groups.length / MAX_SINGLES);
  for (let i = 0; i < groups.length; i += batch) yield groups.slice(i, i + batch).flat();
  if (combine && groups.length <= MAX_COMBINED) {
    for (const size of [2, 3]) for (const chosen of choose(groups, size)) yield chosen.flat();
  } else if (combine) {
    for (let size = 2; size < groups.length; size *= 2) yield groups.slice(0, size).flat();
  }
  yield [...suspects];
}

function choose<T>(items: readonly T[], size: number): T[][] {
  if (size === 0) return [[]];
  return items.flatMap((item, i) => choose(items.slice(i + 1), size - 1).map((rest) => [item, ...rest]));
}
