// A server call may stay open across messages, but only while the user side sends nothing but tool results.
import {
  type Block,
  blocksOf,
  isCall,
  isServerCall,
  isServerResult,
  isThinking,
  type Message,
  roleOf,
  textBlock,
  withBlocks,
} from '../util/api.js';
import { omit, stringify } from '../util/json.js';
import type { Draft, Piece, ReportAt } from './draft.js';

export function trackServerCalls(open: Set<string>, blocks: readonly Block[]): void {
  for (const block of blocks) {
    if (isServerCall(block)) open.add(block.id);
    // Where something has rewritten the ids, results are paired by position, and the turn is left as it came.
    else if (isServerResult(block) && !open.delete(block.tool_use_id)) open.delete([...open][0] ?? '');
  }
}

export function openServerCalls(messages: readonly Message[]): Set<string> {
  const open = new Set<string>();
  for (const message of messages) trackServerCalls(open, blocksOf(message));
  return open;
}

/** A call made from inside one of these server calls becomes an ordinary one. */
export function withoutCaller(block: Block, ids: ReadonlySet<string>): Block {
  const inner = isCall(block) && ids.has((block.caller as { tool_id: string } | undefined)?.tool_id ?? '');
  return inner ? omit(block, 'caller') : block;
}

const abandon = (block: Block, ids: ReadonlySet<string>): Block[] =>
  isServerCall(block) && ids.has(block.id) ? [] : [withoutCaller(block, ids)];

/** Gives up the open server calls, and the thinking after the first of them, which was bound to it. */
export function closeServerCalls(messages: readonly Message[]): Message[] {
  const open = openServerCalls(messages);
  let changed = false;
  return messages.flatMap((message) => {
    if (message.role !== 'assistant') return [message];
    const blocks = blocksOf(message).flatMap((block) => {
      changed ||= isServerCall(block) && open.has(block.id);
      return changed && isThinking(block) ? [] : abandon(block, open);
    });
    if (!changed) return [message];
    const kept = blocks.slice(0, blocks.findLastIndex((block) => !isThinking(block)) + 1);
    return kept.length > 0 ? [withBlocks(message, kept)] : [];
  });
}

export function pairServerCalls(drafts: readonly Draft[], report: ReportAt): void {
  const open = new Map<string, Piece>();
  const abandoned = new Set<string>();
  for (const { role, pieces } of drafts) {
    for (const piece of pieces) {
      const { block } = piece;
      if (isServerCall(block)) open.set(block.id, piece);
      else if (isServerResult(block)) {
        if (open.delete(block.tool_use_id)) continue;
        report('orphan_result', `No open server call has the id ${block.tool_use_id}.`, piece);
        piece.block = textBlock(stringify(block));
      } else if (role === 'user' && roleOf(block) !== 'result') {
        for (const [id, call] of open) {
          report('open_server_call', `Server call ${id} has no result before the next user text.`, call);
          abandoned.add(id);
        }
        open.clear();
      }
    }
  }
  for (const draft of abandoned.size > 0 ? drafts : []) {
    draft.pieces = draft.pieces.flatMap((piece) =>
      abandon(piece.block, abandoned).map((block) => ({ ...piece, block })),
    );
  }
}
