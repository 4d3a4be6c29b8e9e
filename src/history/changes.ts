// Edits to single blocks, by their places in a history. They are small to store, however large the history is.
import { type Block, blocksOf, isThinking, type Message, type ResultBlock, withBlocks } from '../util/api.js';
import { textBeforeCalls } from './pairing.js';

/** Message, block and, inside a tool result, inner block. */
export type BlockPath = [message: number, block: number, inner?: number];

export interface Placed {
  path: BlockPath;
  block: Block;
}

/** The block at `path` gives way to `blocks`. */
export interface Change {
  path: BlockPath;
  blocks: Block[];
}

const innerBlocks = (block: Block): Block[] =>
  block.type === 'tool_result' && Array.isArray(block.content) ? (block.content as Block[]) : [];

/** Every block, with those inside tool results, oldest first. */
export function blocksIn(messages: readonly Message[]): Placed[] {
  return messages.flatMap((message, m) =>
    blocksOf(message).flatMap((block, b): Placed[] => [
      { path: [m, b], block },
      ...innerBlocks(block).map((inner, i): Placed => ({ path: [m, b, i], block: inner })),
    ]),
  );
}

/** A path that leads inside anything but a tool result gives the outer block. */
export function blockAt(messages: readonly Message[], [m, b, i]: BlockPath): Placed | undefined {
  const block = messages[m] && blocksOf(messages[m])[b];
  if (!block) return undefined;
  const inner = innerBlocks(block)[i ?? -1];
  return inner ? { path: [m, b, i as number], block: inner } : { path: [m, b], block };
}

/** Messages and blocks that no change names keep their identity. */
export function withChanges(messages: readonly Message[], changes: readonly Change[]): Message[] {
  const byPath = new Map(changes.map(({ path, blocks }) => [path.join(), blocks]));
  const outerPaths = new Set(changes.map(({ path }) => path.slice(0, 2).join()));
  const changed = (block: Block, path: string): Block[] => {
    if (!outerPaths.has(path)) return [block];
    const content = innerBlocks(block).flatMap((inner, i) => byPath.get(`${path},${i}`) ?? inner) as ResultBlock[];
    return byPath.get(path) ?? [{ ...block, content } as Block];
  };
  const touched = new Set(changes.map(({ path }) => path[0]));
  return messages.flatMap((message, m) => {
    if (!touched.has(m)) return [message];
    const blocks = inLegalOrder(blocksOf(message).flatMap((block, b) => changed(block, `${m},${b}`)));
    return blocks.every(isThinking) ? [] : [withBlocks(message, blocks)];
  });
}

/** A call or a result that has become text may now stand where the API takes no text. */
function inLegalOrder(blocks: readonly Block[]): Block[] {
  const isResult = (block: Block): boolean => block.type === 'tool_result';
  const rest = blocks.filter((block) => !isResult(block));
  return [...blocks.filter(isResult), ...textBeforeCalls(rest, (block) => block)];
}
