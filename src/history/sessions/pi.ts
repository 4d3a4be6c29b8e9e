// pi's session files. A line is `{ type: 'message', id, parentId, message }`, and the message is in pi's own shape.
import { defined, isObject, stringify } from '../../util/json.js';
import { blocksIn, branchTo, fieldsOf, type Line, type Said } from './lines.js';

export const isPiMessage = ({ type, message, parentId }: Line): boolean =>
  (type === 'message' || parentId !== undefined) && isObject(message) && 'role' in message;

/** The conversation as the model would see it next. */
export function readPi(all: readonly Line[]): Said[] {
  const lines = all.filter(({ type }) => type !== 'session');
  return sinceCompaction(branchTo(lines.at(-1), lines, 'id', 'parentId'), all).flatMap((line) =>
    messagesIn(line).map((message) => ({ ...message, line })),
  );
}

/** The latest summary comes first, in place of all that is older than the first line that it kept. */
function sinceCompaction(branch: Line[], all: readonly Line[]): Line[] {
  const compaction = branch.findLast(({ type }) => type === 'compaction');
  if (!compaction) return branch;
  const { firstKeptEntryId, firstKeptEntryIndex } = compaction;
  // The first version of the format had no ids, and counted lines.
  const first = firstKeptEntryId ? branch.find(({ id }) => id === firstKeptEntryId) : all[Number(firstKeptEntryIndex)];
  const kept = branch.slice(branch.indexOf(first && branch.includes(first) ? first : compaction));
  return [compaction, ...kept.filter(({ type }) => type !== 'compaction')];
}

type Unplaced = Omit<Said, 'line'>;

const fromUser = (content: unknown): Unplaced[] => [{ role: 'user', content: blocksIn(content).flatMap(blockOf) }];

function messagesIn(line: Line): Unplaced[] {
  if (isPiMessage(line)) return messageOf(fieldsOf(line.message));
  switch (line.type) {
    case 'custom_message':
      return fromUser(line.content);
    case 'compaction':
    case 'branch_summary':
      return fromUser(line.summary);
    default:
      return [];
  }
}

function messageOf(message: Line): Unplaced[] {
  const { role, content, api } = message;
  switch (role) {
    case 'assistant': {
      // pi keeps a reply that broke off, and does not send it again.
      if (message.stopReason === 'error' || message.stopReason === 'aborted') return [];
      // Another provider's signature means nothing to Claude.
      const foreign = typeof api === 'string' && !/anthropic|bedrock/.test(api);
      const blocks = blocksIn(content).filter((block) => !foreign || fieldsOf(block).type !== 'thinking');
      return [{ role, content: blocks.flatMap(blockOf) }];
    }
    case 'toolResult': {
      const result = {
        type: 'tool_result',
        tool_use_id: message.toolCallId,
        content: blocksIn(content).flatMap(blockOf),
      };
      return [{ role: 'user', content: [message.isError ? { ...result, is_error: true } : result] }];
    }
    case 'bashExecution':
      return message.excludeFromContext ? [] : fromUser(`I ran: ${textIn(message.command)}\n${textIn(message.output)}`);
    default:
      return fromUser(content ?? message.summary);
  }
}

const textIn = (value: unknown): string => (typeof value === 'string' ? value : stringify(value ?? ''));

function blockOf(block: unknown): unknown[] {
  if (!isObject(block)) return [block];
  switch (block.type) {
    case 'text':
      return block.text === '' ? [] : [{ type: 'text', text: block.text }];
    case 'thinking': {
      const signature = block.thinkingSignature ?? block.signature;
      if (block.redacted) return [{ type: 'redacted_thinking', data: signature }];
      return [defined({ type: 'thinking', thinking: block.thinking, signature })];
    }
    case 'toolCall':
      return [{ type: 'tool_use', id: block.id, name: block.name, input: block.arguments ?? {} }];
    case 'image':
      return [
        { type: 'image', source: block.source ?? { type: 'base64', media_type: block.mimeType, data: block.data } },
      ];
    default:
      return [block];
  }
}
