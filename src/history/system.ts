// System messages inside a history. Only some models and platforms take them, and only in some places.
import { type Block, blocksOf, isServerResult, type Message, textBlock, withBlocks } from '../util/api.js';
import { omit, stringify } from '../util/json.js';
import { type Draft, type ReportAt, setsEffort, turnsOf } from './draft.js';
import { trackServerCalls } from './server-calls.js';

export const isToolChange = ({ type }: { type: string }): boolean =>
  type === 'tool_addition' || type === 'tool_removal';

const isReminder = (message: object | undefined): boolean =>
  (message as { clear_at?: unknown } | undefined)?.clear_at === 'next_user_message';

/** Sound messages keep their identity, and a system message that held nothing else goes. */
export function withoutToolChanges(messages: readonly Message[]): Message[] {
  return messages.flatMap((message) => {
    if (!blocksOf(message).some(isToolChange)) return [message];
    const kept = blocksOf(message).filter((block) => !isToolChange(block));
    return kept.length > 0 ? [withBlocks(message, kept)] : [];
  });
}

/** Their text joins the user's side. Changes of tools go, and so do reminders that the model no longer sees. */
export function withoutSystemMessages(messages: readonly Message[], chosen = (_: Message): boolean => true): Message[] {
  const lastUser = messages.findLastIndex(({ role }) => role === 'user');
  const result: Message[] = [];
  for (const [i, message] of messages.entries()) {
    if (message.role !== 'system' || !chosen(message)) {
      result.push(message);
      continue;
    }
    const text = isReminder(message) && i < lastUser ? [] : blocksOf(message).filter(({ type }) => type === 'text');
    if (text.length === 0) continue;
    const previous = result.at(-1)?.role === 'user' ? blocksOf(result.pop() as Message) : [];
    result.push({ role: 'user', content: [...previous, ...text] });
  }
  return result;
}

/** A system message follows a user message or a server result, and is last or followed by the assistant. */
export function placeSystem(drafts: readonly Draft[], report: ReportAt): void {
  // One that only sets the effort has no blocks, and may stand anywhere.
  const turns = turnsOf(drafts.filter(({ pieces }) => pieces.length > 0));
  const open = new Set<string>();
  turns.forEach((turn, t) => {
    trackServerCalls(
      open,
      turn.flatMap(({ pieces }) => pieces.map(({ block }) => block)),
    );
    if (turn[0].role !== 'system') return;
    const before = turns[t - 1]?.at(-1);
    const end = before?.pieces.at(-1)?.block;
    const afterPause = before?.role === 'assistant' && end !== undefined && isServerResult(end);
    const placed = (before?.role === 'user' || afterPause) && turns[t + 1]?.[0].role !== 'user';
    for (const draft of turn) {
      const changesTools = draft.pieces.some(({ block }) => isToolChange(block));
      if (!placed) moveToUser(draft, 'A system message must come between a user message and the reply to it.', report);
      else if (open.size > 0) moveToUser(draft, 'A system message cannot come while a server call is open.', report);
      else if (afterPause && changesTools)
        moveToUser(draft, 'Tools cannot change straight after a paused turn.', report);
      else if (isReminder(draft.rest)) cleanReminder(draft, report);
    }
  });
}

function moveToUser(draft: Draft, why: string, report: ReportAt): void {
  report('misplaced_system', why, draft);
  const asText = (block: Block): Block => (block.type === 'text' ? block : textBlock(stringify(block)));
  draft.pieces = draft.pieces.map((piece) => ({ ...piece, block: asText(piece.block) }));
  draft.role = 'user';
  delete draft.rest;
}

/** A message with `clear_at` takes only text, and no cache marker. */
function cleanReminder(draft: Draft, report: ReportAt): void {
  if (setsEffort(draft) || draft.pieces.some(({ block }) => block.type !== 'text')) {
    report('extra_field', 'A system message that holds more than text cannot have clear_at.', draft);
    draft.rest = omit(draft.rest ?? {}, 'clear_at');
    return;
  }
  for (const piece of draft.pieces.filter(({ block }) => 'cache_control' in block && block.cache_control)) {
    report('bad_cache_marker', 'A system message with clear_at cannot have a cache marker.', piece);
    piece.block = omit(piece.block, 'cache_control') as Block;
  }
}
