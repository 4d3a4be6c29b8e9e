// Short names for the SDK's types, and the few questions that every layer asks of a message.
import type * as Beta from '@anthropic-ai/sdk/resources/beta/messages/messages';

export type Message = Beta.BetaMessageParam;
export type Block = Beta.BetaContentBlockParam;
export type TextBlock = Beta.BetaTextBlockParam;
export type MediaBlock = Beta.BetaImageBlockParam | Beta.BetaRequestDocumentBlock;
export type ToolUse = Beta.BetaToolUseBlockParam;
export type ToolResult = Beta.BetaToolResultBlockParam;
export type ResultContent = NonNullable<ToolResult['content']>;
export type ResultBlock = Exclude<ResultContent, string>[number];
export type ToolDefinition = Beta.BetaToolUnion;
export type Body = Beta.MessageCreateParamsBase;
export type StopReason = Beta.BetaStopReason;
export type StopDetails = Beta.BetaStopDetails;

/** Any Messages parameter but those that the loop owns, and those that would take history out of its hands. */
export type Params = Partial<
  Omit<Body, 'model' | 'messages' | 'system' | 'tools' | 'stream' | 'thread' | 'compaction' | 'resumption'>
>;

type Role = 'text' | 'thinking' | 'media' | 'call' | 'result' | 'server_call' | 'server_result' | 'other';

/** A new kind of block in the SDK fails to compile here. One that only the API knows passes through as `other`. */
const ROLES: Record<Block['type'] | Beta.BetaContentBlock['type'], Role> = {
  text: 'text',
  thinking: 'thinking',
  redacted_thinking: 'thinking',
  image: 'media',
  document: 'media',
  tool_use: 'call',
  tool_result: 'result',
  server_tool_use: 'server_call',
  mcp_tool_use: 'server_call',
  web_search_tool_result: 'server_result',
  web_fetch_tool_result: 'server_result',
  advisor_tool_result: 'server_result',
  code_execution_tool_result: 'server_result',
  bash_code_execution_tool_result: 'server_result',
  text_editor_code_execution_tool_result: 'server_result',
  tool_search_tool_result: 'server_result',
  mcp_tool_result: 'server_result',
  search_result: 'other',
  container_upload: 'other',
  compaction: 'other',
  fallback: 'other',
  mcp_tool_listing: 'other',
  tool_addition: 'other',
  tool_removal: 'other',
};

const ROLE_BY_TYPE = new Map<string, Role>(Object.entries(ROLES));

export function roleOf({ type }: { type: string }): Role {
  return ROLE_BY_TYPE.get(type) ?? (type.endsWith('_tool_result') ? 'server_result' : 'other');
}

export const isThinking = (block: Block): boolean => roleOf(block) === 'thinking';
export const isCall = (block: Block): block is ToolUse => block.type === 'tool_use';
/** A programmatic call: the model's code made it, inside the code execution tool. */
export const isFromCode = ({ caller }: ToolUse): boolean => (caller?.type ?? 'direct') !== 'direct';
export const isMedia = (block: Block | ResultBlock): block is MediaBlock => roleOf(block) === 'media';
export const isServerCall = (block: Block): block is Block & { id: string } => roleOf(block) === 'server_call';
export const isServerResult = (block: Block): block is Block & { tool_use_id: string } =>
  roleOf(block) === 'server_result';

export const textBlock = (text: string): TextBlock => ({ type: 'text', text });

export function blocksOf({ content }: Message): Block[] {
  return typeof content === 'string' ? [textBlock(content)] : (content ?? []);
}

export function withBlocks(message: Message, content: Block[]): Message {
  return { ...message, content } as Message;
}

/** Citations split one sentence over several blocks, so by default nothing goes between them. */
export function textOf(content: string | readonly (Block | ResultBlock)[], separator = ''): string {
  if (typeof content === 'string') return content;
  return content
    .filter((block) => block.type === 'text')
    .map((block) => block.text)
    .join(separator);
}
