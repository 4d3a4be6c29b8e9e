// The wire, typed loosely: the mock has to read requests that break the SDK's types.

export type Json = Record<string, unknown>;

export interface Block extends Json {
  type: string;
}

export interface Message extends Json {
  role: string;
  content: string | Block[];
}

/** A request whose outline has been checked. */
export interface Body extends Json {
  model: string;
  messages: Message[];
  system?: string | Block[];
  tools?: Json[];
}

export type Platform = 'anthropic' | 'aws' | 'bedrock' | 'mantle' | 'vertex' | 'google' | 'foundry';

/** A request that the API would turn down. Rules throw it, and the mock answers with it. */
export class Rejection extends Error {
  constructor(
    message: string,
    readonly status = 400,
    /** Sent as `error.details`. */
    readonly details?: Json,
  ) {
    super(message);
  }
}

export function reject(message: string, status?: number): never {
  throw new Rejection(message, status);
}

/** Rejects with one of the API's stable error codes. */
export function rejectAs(code: string, message: string, details: Json = {}): never {
  throw new Rejection(message, 400, { error_code: code, ...details });
}

export const isObject = (value: unknown): value is Json =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

// These read a field of any value as the expected type, or as that type's empty value.
export const asObject = (value: unknown): Json => (isObject(value) ? value : {});
export const asArray = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
export const asString = (value: unknown): string => (typeof value === 'string' ? value : '');
export const asNumber = (value: unknown): number => (typeof value === 'number' ? value : 0);

/** Content as blocks: a string is shorthand for one text block. */
export function blocksOf(content: unknown): Block[] {
  if (typeof content === 'string') return content ? [{ type: 'text', text: content }] : [];
  return asArray(content) as Block[];
}

export const isThinking = (block: Block): boolean => block.type === 'thinking' || block.type === 'redacted_thinking';
export const isServerCall = (block: Block): boolean => block.type.endsWith('_tool_use');
export const isServerResult = (block: Block): boolean => block.type.endsWith('_tool_result');
export const isCall = (block: Block): boolean => block.type === 'tool_use' || isServerCall(block);
export const isToolChange = (block: Block): boolean => block.type === 'tool_addition' || block.type === 'tool_removal';
/** Whether code in the API's container made this call, and not the model. */
export const isFromCode = (block: Block): boolean =>
  block.type === 'tool_use' && asString(asObject(block.caller).type).startsWith('code_execution');
/** Whether a system message is shown only until the next user message. */
export const isCleared = (message: Message | undefined): boolean => message?.clear_at === 'next_user_message';

/** A block and where it is. */
export interface Located {
  block: Block;
  role: string;
  /** The index of its message. */
  message: number;
  /** Its place in the request as sent, such as `messages.2.content.0`. */
  path: string;
}

/** Consecutive messages of one role, which the API reads as one. */
export interface Turn {
  role: string;
  /** The index of its first message. */
  message: number;
  blocks: Located[];
}

/** The blocks of the messages, in one row and by turn. */
export function locate(messages: Message[]): { blocks: Located[]; turns: Turn[] } {
  const blocks: Located[] = [];
  const turns: Turn[] = [];
  messages.forEach(({ role, content }, message) => {
    // A system message that only sets the effort may stand anywhere, so it does not end a turn.
    if (role === 'system' && !blocksOf(content).length) return;
    let turn = turns.at(-1);
    if (turn?.role !== role) {
      turn = { role, message, blocks: [] };
      turns.push(turn);
    }
    for (const [index, block] of blocksOf(content).entries()) {
      const located = { block, role, message, path: `messages.${message}.content.${index}` };
      blocks.push(located);
      turn.blocks.push(located);
    }
  });
  return { blocks, turns };
}

/** Whether the server summarised what came before this block. A compaction that failed has no content. */
export const isSummary = ({ block }: Located): boolean => block.type === 'compaction' && block.content !== null;

/** The blocks that the model reads. The API ignores all before a compaction, system messages and tool changes too. */
export const sinceCompaction = (blocks: Located[]): Located[] =>
  blocks.slice(Math.max(0, blocks.findLastIndex(isSummary)));

/** Unique across processes, even where a test has seeded or stubbed `Math.random`. */
export function newId(prefix: string): string {
  const words = Array.from(crypto.getRandomValues(new Uint32Array(3)), (word) => word.toString(16).padStart(8, '0'));
  return `${prefix}_${words.join('')}`;
}
