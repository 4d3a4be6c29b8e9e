// Values and replies as JavaScript source.
import type { StoredEvent } from '../../index.js';
import type { Block } from '../../util/api.js';
import { defined, isObject, omit } from '../../util/json.js';
import { toJson } from '../../view/escape.js';

/** What one request got. */
export type Answer = Extract<StoredEvent, { type: 'turn_end' | 'failure' }>;

/** JSON is JavaScript, but for one key, which in a literal would set the prototype. */
export const literal = (value: unknown): string => toJson(value).replace(/(?<=[{,])"__proto__":/g, '["__proto__"]:');

export const lines = (items: string[]): string =>
  items.map((item) => `\n  ${item},`).join('') + (items.length > 0 ? '\n' : '');

/** The types of the error events that give each code. */
const STREAM_ERRORS: Record<string, string> = {
  overloaded: 'overloaded_error',
  api_error: 'api_error',
  rate_limited: 'rate_limit_error',
  invalid_request: 'invalid_request_error',
  request_too_large: 'request_too_large',
  authentication: 'authentication_error',
  permission: 'permission_error',
  not_found: 'not_found_error',
  spend_limit: 'billing_error',
};

const isCalledByCode = (block: Block): boolean =>
  block.type === 'tool_use' && (block.caller?.type ?? 'direct') !== 'direct';

/** A step of `mockClaude` for each answer, and the names from `stopwise/testing` that they use. */
export function stepsOf(answers: readonly Answer[]): { steps: string[]; imports: Set<string> } {
  const imports = new Set(['mockClaude']);
  const use = (name: string, ...parts: string[]): string => {
    imports.add(name);
    return `${name}(${parts.join(', ')})`;
  };

  function block(block: Block, cutCallId: string | undefined): string {
    if (block.type === 'text' && !block.citations) return literal(block.text);
    // The mock signs it afresh, since the real signature is bound to the real prompt.
    if (block.type === 'thinking') return use('thinking', literal(block.thinking));
    if (block.type !== 'tool_use') return literal(block);
    const [name, id] = [literal(block.name), literal({ id: block.id })];
    // The journal keeps the part of a cut input that arrived whole.
    const opened = JSON.stringify(block.input).slice(0, -1);
    if (block.id === cutCallId) return use('cutCall', name, literal(opened === '{' ? opened : `${opened},`), id);
    const malformed = isObject(block.input) && block.input.INVALID_JSON;
    if (typeof malformed === 'string') return use('rawCall', name, literal(malformed), id);
    return use('call', name, literal(block.input), literal(omit(block, 'type', 'name', 'input')));
  }

  function step(answer: Answer): string {
    if (answer.type === 'failure') {
      if (answer.status) return use('httpError', String(answer.status), literal({ message: answer.message }));
      const type = STREAM_ERRORS[answer.code];
      return use(
        'broken',
        literal('This reply never finished.'),
        ...(type ? ['"error"', literal({ type })] : ['"drop"']),
      );
    }
    const { content, cutCallId, stopReason, usage } = answer;
    const billed = defined({
      input_tokens: usage.inputTokens,
      output_tokens: usage.outputTokens,
      cache_read_input_tokens: usage.cacheReadTokens || undefined,
      cache_creation_input_tokens: usage.cacheWriteTokens || undefined,
    });
    const blocks = content.map((each) => `\n    ${block(each, cutCallId)},`).join('');
    // The API wants the container back with the result of a call that its code made.
    const container = content.some(isCalledByCode) ? 'container_replay' : undefined;
    return use('reply', `[${blocks}\n  ]`, literal(defined({ stop: stopReason, usage: billed, container })));
  }

  return { steps: answers.map(step), imports };
}
