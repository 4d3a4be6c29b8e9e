// What must hold before the other rules can read a request: its size, its encoding and its nesting.

import type { Incoming } from '../routes.js';
import { asObject, type Body, isObject, type Json, type Platform, reject } from '../wire.js';

const MAX_MEGABYTES: Partial<Record<Platform, number>> = { anthropic: 128, bedrock: 20, mantle: 20, vertex: 30 };
const MAX_MESSAGES = 100_000;

export function checkOutline({ raw, parsed, platform, request }: Incoming): Body {
  const maxBytes = (MAX_MEGABYTES[platform] ?? 32) * 1_000_000;
  // One UTF-16 unit is at most three bytes, so most requests need no measuring.
  if (raw.length * 3 > maxBytes && new TextEncoder().encode(raw).length > maxBytes) {
    reject('Request exceeds the maximum size', 413);
  }
  if (!parsed) reject('The request body is not valid JSON: expected an object');
  const body = request.body as unknown as Json;
  if (/\\u[dD][89a-fA-F]/.test(raw) || request.kind === 'count') {
    if (!isWellFormed(body)) reject('The request body is not valid JSON: no low surrogate in string');
  }

  if (typeof body.model !== 'string' || !body.model) reject('model: Field required');
  if (body.messages === undefined) reject('messages: Field required');
  const messages = objectsAt('messages', body.messages);
  if (!messages.length) reject('messages: at least one message is required');
  if (messages.length > MAX_MESSAGES) reject(`messages: List should have at most ${MAX_MESSAGES} items`);
  messages.forEach(({ role, content }, index) => {
    if (role !== 'user' && role !== 'assistant' && role !== 'system') {
      reject(`messages.${index}.role: Input should be 'user', 'assistant' or 'system'`);
    }
    if (content !== undefined) checkContent(`messages.${index}.content`, content);
    else if (role !== 'system') reject(`messages.${index}.content: Field required`);
  });
  if (body.system !== undefined) checkContent('system', body.system);
  if (body.tools !== undefined) objectsAt('tools', body.tools);
  return body as Body;
}

function checkContent(path: string, content: unknown): void {
  if (typeof content === 'string') return;
  objectsAt(path, content).forEach((block, index) => {
    if (typeof block.type !== 'string') reject(`${path}.${index}.type: Field required`);
    if (block.type === 'tool_result') checkContent(`${path}.${index}.tool_result.content`, block.content ?? '');
    if (block.type === 'document')
      checkContent(`${path}.${index}.document.source.content`, asObject(block.source).content ?? '');
  });
}

function objectsAt(path: string, value: unknown): Json[] {
  if (!Array.isArray(value)) reject(`${path}: Input should be a valid list`);
  const stray = value.findIndex((item) => !isObject(item));
  if (stray >= 0) reject(`${path}.${stray}: Input should be an object`);
  return value;
}

function isWellFormed(value: unknown): boolean {
  if (typeof value === 'string') return value.isWellFormed();
  if (typeof value !== 'object' || value === null) return true;
  return Object.entries(value).every(([key, inner]) => key.isWellFormed() && isWellFormed(inner));
}
