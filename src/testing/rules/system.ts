// System messages inside `messages`: where they may stand, and what they may hold.

import {
  asObject,
  type Block,
  blocksOf,
  isCleared,
  isServerResult,
  isToolChange,
  type Message,
  reject,
} from '../wire.js';
import type { Subject } from './subject.js';

const CLEAR_BETA = 'mid-conversation-system-clear-at-2026-08-21';
const TOOLS_BETA = 'mid-conversation-tool-changes-2026-07-01';
const INLINE_BETA = 'inline-tools-2026-09-15';
const EFFORT_BETA = 'mid-conversation-output-config-2026-07-01';
const EFFORTS: unknown[] = ['low', 'medium', 'high', 'xhigh', 'max'];
const EXTRA = 'Extra inputs are not permitted';

export function checkSystemMessages(subject: Subject): void {
  subject.body.messages.forEach((message, index) => {
    if (message.role === 'system') checkSystem(message, `messages.${index}`, subject);
    else checkOther(message, `messages.${index}`);
  });
  checkPlaces(subject);
}

function checkOther(message: Message, path: string): void {
  for (const field of ['clear_at', 'output_config']) if (message[field]) reject(`${path}.${field}: ${EXTRA}`);
  const index = blocksOf(message.content).findIndex(isToolChange);
  if (index >= 0) reject(`${path}.content.${index}: tool changes can only be in \`system\` messages`);
}

function checkSystem(message: Message, path: string, subject: Subject): void {
  const { model, betas } = subject;
  const blocks = blocksOf(message.content);
  if (model.lacks.has('systemRole')) reject("role 'system' is not supported on this model");
  if (message.output_config) checkEffort(message, `${path}.output_config`, subject);
  if (!blocks.length && !asObject(message.output_config).effort) {
    reject(`${path}: system messages must have non-empty content or an output_config`);
  }
  if (message.clear_at) {
    if (!betas.includes(CLEAR_BETA)) reject(`${path}.clear_at: ${EXTRA}`);
    if (message.clear_at !== 'never' && !isCleared(message)) {
      reject(`${path}.clear_at: Input should be 'next_user_message' or 'never'`);
    }
  }
  if (isCleared(message) && (message.output_config || blocks.some(({ type }) => type !== 'text'))) {
    reject(`${path}: a system message with \`clear_at\` can only contain text`);
  }
  for (const [index, block] of blocks.entries()) checkContent(block, `${path}.content.${index}`, betas);
}

function checkEffort({ output_config }: Message, path: string, { model, platform, betas }: Subject): void {
  if (!betas.includes(EFFORT_BETA)) reject(`${path}: ${EXTRA}`);
  const onBedrock = platform === 'bedrock' || platform === 'mantle';
  if (model.lacks.has('messageEffort') || (onBedrock && model.lacks.has('bedrock.messageEffort'))) {
    reject(`${path}: per-message effort is not supported on this model`);
  }
  const { effort, ...rest } = asObject(output_config);
  for (const field of Object.keys(rest)) reject(`${path}.${field}: ${EXTRA}`);
  if (effort && !EFFORTS.includes(effort)) reject(`${path}.effort: Input should be one of ${EFFORTS.join(', ')}`);
}

function checkContent(block: Block, path: string, betas: string[]): void {
  if (block.type === 'text') return;
  const inline = betas.includes(INLINE_BETA);
  if (!isToolChange(block) || !(inline || betas.includes(TOOLS_BETA))) rejectTag(block.type, path);
  const { type, name, definition } = asObject(block.tool);
  if (type === 'tool_definition' && block.type === 'tool_addition' && inline) {
    if (!definition) reject(`${path}.tool.definition: Field required`);
  } else if (type === 'tool_reference') {
    if (typeof name !== 'string') reject(`${path}.tool.name: Field required`);
  } else if (type !== 'mcp_tool_reference' && type !== 'mcp_toolset_reference') {
    rejectTag(type, `${path}.tool`);
  }
}

function rejectTag(tag: unknown, path: string): never {
  reject(`${path}: Input tag '${tag}' found using 'type' does not match any of the expected tags`);
}

function checkPlaces({ turns }: Subject): void {
  turns.forEach(({ role, message, blocks }, index) => {
    if (role !== 'system') return;
    const before = turns[index - 1];
    const closing = before?.blocks.at(-1)?.block;
    if (before?.role !== 'user' && !(closing && isServerResult(closing))) {
      reject(
        `messages.${message}: role 'system' must follow a 'user' message or an 'assistant' message ending in a server tool result`,
      );
    }
    if (before?.role !== 'user' && blocks.some(({ block }) => isToolChange(block))) {
      reject(`messages.${message}: tool changes cannot follow a paused 'assistant' turn`);
    }
    if (turns[index + 1]?.role === 'user') {
      reject(`messages.${message}: role 'system' must precede an 'assistant' message or end the array`);
    }
  });
}
