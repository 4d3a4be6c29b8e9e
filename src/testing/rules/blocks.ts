// Rules about one block, or one message, taken alone.

import { asArray, asString, type Block, blocksOf, isObject, type Message, reject } from '../wire.js';
import type { Subject } from './subject.js';

/** The fields of the common blocks. Any other type passes unread, since the API keeps adding them. */
const SHAPES = new Map<string, { strings: string[]; others: string[]; role?: string }>([
  ['text', { strings: ['text'], others: ['cache_control', 'citations'] }],
  ['image', { strings: [], others: ['source', 'cache_control', 'transformations'], role: 'user' }],
  ['document', { strings: [], others: ['source', 'cache_control', 'citations', 'context', 'title'] }],
  ['thinking', { strings: ['thinking', 'signature'], others: [], role: 'assistant' }],
  ['redacted_thinking', { strings: ['data'], others: [], role: 'assistant' }],
  [
    'tool_use',
    { strings: ['id', 'name'], others: ['input', 'cache_control', 'caller', 'toolset_name'], role: 'assistant' },
  ],
  ['server_tool_use', { strings: ['id', 'name'], others: ['input', 'cache_control', 'caller'], role: 'assistant' }],
  [
    'tool_result',
    {
      strings: ['tool_use_id'],
      others: ['content', 'is_error', 'cache_control', 'status', 'toolset_name'],
      role: 'user',
    },
  ],
]);
const RESULT_TYPES = ['browser_state', 'document', 'image', 'search_result', 'text', 'tool_reference'];
const MAX_CALL_NAME = 200;
const ID = /^[a-zA-Z0-9_-]+$/;
const SERVER_ID = /^srvtoolu_[a-zA-Z0-9_]+$/;

const isBlank = (block: Block): boolean => block.type === 'text' && !/\S/.test(asString(block.text));

export function checkBlocks(subject: Subject): void {
  const { system, messages } = subject.body;
  blocksOf(system).forEach((block, index) => {
    if (block.type !== 'text') reject(`system.${index}.type: Input should be 'text'`);
    checkBlock(block, `system.${index}`, 'system', subject);
    if (isBlank(block)) reject('system: text content blocks must contain non-whitespace text');
  });
  messages.forEach((message, index) => {
    checkMessage(message, `messages.${index}`, index === messages.length - 1, subject);
  });
}

function checkMessage({ role, content }: Message, path: string, last: boolean, subject: Subject): void {
  const blocks = blocksOf(content);
  if (!blocks.length && role === 'user') reject(`${path}: user messages must have non-empty content`);
  if (content === '' && !last && role !== 'system') {
    reject(`${path}: all messages must have non-empty content except for the optional final assistant message`);
  }
  for (const [index, block] of blocks.entries()) checkBlock(block, `${path}.content.${index}`, role, subject);
  if (blocks.length && blocks.every(isBlank)) reject(`${path}: text content blocks must contain non-whitespace text`);
  const final = blocks.at(-1);
  if (final?.type === 'thinking') reject(`${path}: The final block in an assistant message cannot be \`thinking\`.`);
}

function checkBlock(block: Block, path: string, role: string, subject: Subject): void {
  const { type } = block;
  const shape = SHAPES.get(type);
  if (!shape) return;
  for (const field of shape.strings) {
    if (block[field] === undefined) reject(`${path}.${type}.${field}: Field required`);
    if (typeof block[field] !== 'string') reject(`${path}.${type}.${field}: Input should be a valid string`);
  }
  for (const field of Object.keys(block)) {
    if (field === 'type' || shape.strings.includes(field) || shape.others.includes(field)) continue;
    if (role === 'assistant' && subject.served.hasField(type, field)) continue;
    reject(`${path}.${type}.${field}: Extra inputs are not permitted`);
  }
  const only = type === 'document' && subject.modern ? 'user' : shape.role;
  if (only && only !== role) reject(`${path}: \`${type}\` blocks can only be in \`${only}\` messages`);

  if (type === 'text') {
    if (block.text === '') reject(`${path}: text content blocks must be non-empty`);
    if (role === 'user' && subject.modern && asArray(block.citations).length) {
      reject(`${path}.text.citations: Extra inputs are not permitted`);
    }
  } else if (type === 'tool_result') {
    checkResult(block, path, subject);
  } else if (type.endsWith('tool_use')) {
    const pattern = type === 'server_tool_use' && !subject.served.hasCall(block) ? SERVER_ID : ID;
    if (!pattern.test(asString(block.id)))
      reject(`${path}.${type}.id: String should match pattern '${pattern.source}'`);
    if (!block.name) reject(`${path}.${type}.name: String should have at least 1 character`);
    if (asString(block.name).length > MAX_CALL_NAME) {
      reject(`${path}.${type}.name: String should have at most ${MAX_CALL_NAME} characters`);
    }
    if (!isObject(block.input)) reject(`${path}.${type}.input: Input should be an object`);
  }
}

function checkResult(result: Block, at: string, subject: Subject): void {
  const path = `${at}.tool_result`;
  if (!ID.test(asString(result.tool_use_id))) reject(`${path}.tool_use_id: String should match pattern '${ID.source}'`);
  const content = blocksOf(result.content);
  if (result.is_error && !content.length) reject(`${path}: content cannot be empty if \`is_error\` is true`);
  if (result.status && result.is_error) reject(`${path}: \`status\` and \`is_error\` cannot both be set`);
  const types = new Set(content.map(({ type }) => type));
  if (types.has('tool_reference') && types.size > 1) {
    reject(`${at}: Tool definitions/code execution functions cannot be mixed with other content`);
  }
  if (types.has('search_result') && types.size > 1) {
    reject(`${at}: if any blocks in a tool result are of type \`search_result\`, all blocks must be of that type`);
  }
  content.forEach((block, index) => {
    if (!RESULT_TYPES.includes(block.type)) {
      const tags = RESULT_TYPES.map((type) => `'${type}'`).join(', ');
      reject(
        `${path}.content.${index}: Input tag '${block.type}' found using 'type' does not match any of the expected tags: ${tags}`,
      );
    }
    if (result.is_error && block.type !== 'text')
      reject(`${path}: all content must be type \`text\` if \`is_error\` is true`);
    if (block.cache_control) {
      reject(
        `${path}.content.${index}: cache_control may not be specified within \`tool_result.content\`. Instead, place it directly on \`tool_result\``,
      );
    }
    checkBlock(block, `${path}.content.${index}`, 'user', subject);
  });
}
