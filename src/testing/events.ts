// Between a whole message and its stream of events, in both directions.

import { type Composed, rawInputOf } from './compose.js';
import { asArray, asObject, asString, type Block, isCall, isObject, type Json, newId } from './wire.js';

export function toEvents(message: Composed, deltaChars: number): Json[] {
  const { content, stop_reason, stop_sequence, stop_details, container, context_management, ...rest } = message;
  // These are known only once the reply is over.
  const { iterations, server_tool_use, ...early } = asObject(message.usage);
  const { cache_creation, service_tier, inference_geo, speed, ...late } = asObject(message.usage);
  const opening = { content: [], stop_reason: null, stop_sequence: null, stop_details: null, container: null };
  return [
    { type: 'message_start', message: { ...rest, ...opening, usage: { ...early, output_tokens: 1 } } },
    ...content.flatMap((block, index) => blockEvents(block, index, deltaChars)),
    {
      type: 'message_delta',
      delta: { stop_reason, stop_sequence, stop_details, container },
      usage: late,
      context_management,
    },
    { type: 'message_stop' },
  ];
}

function blockEvents(block: Block, index: number, deltaChars: number): Json[] {
  const { start, deltas, unclosed } = split(block, deltaChars);
  return [
    { type: 'content_block_start', index, content_block: start },
    ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
    ...(unclosed ? [] : [{ type: 'content_block_stop', index }]),
  ];
}

function split(block: Block, deltaChars: number): { start: Json; deltas: Json[]; unclosed?: boolean } {
  const pieces = (type: string, field: string, text: unknown): Json[] =>
    slices(asString(text), deltaChars).map((slice) => ({ type, [field]: slice }));
  if (block.type === 'text') {
    const citations = asArray(block.citations).map((citation) => ({ type: 'citations_delta', citation }));
    return {
      start: { ...block, text: '', ...(citations.length ? { citations: [] } : {}) },
      deltas: [...citations, ...pieces('text_delta', 'text', block.text)],
    };
  }
  if (block.type === 'thinking') {
    const signature = { type: 'signature_delta', signature: block.signature };
    return {
      start: { ...block, thinking: '', signature: '' },
      deltas: [...pieces('thinking_delta', 'thinking', block.thinking), signature],
    };
  }
  if (block.type === 'compaction') {
    const { content, encrypted_content, ...rest } = block;
    return { start: { ...rest, content: null }, deltas: [{ type: 'compaction_delta', content, encrypted_content }] };
  }
  if (!isCall(block)) return { start: block, deltas: [] };
  const { rawInput, ...fields } = block;
  const { json, closed } = rawInputOf(block);
  // The API opens every input with an empty delta, and for an empty input sends nothing more.
  const rest = json === '{}' && !rawInput ? [] : pieces('input_json_delta', 'partial_json', json);
  return {
    start: { ...fields, input: {} },
    deltas: [{ type: 'input_json_delta', partial_json: '' }, ...rest],
    unclosed: !closed,
  };
}

function slices(text: string, size: number): string[] {
  const result: string[] = [];
  for (let start = 0, end = 0; start < text.length; start = end) {
    end = start + size;
    if ((text.codePointAt(end - 1) ?? 0) > 0xffff) end++;
    result.push(text.slice(start, end));
  }
  return result;
}

/** The message that a request without streaming gets. A cut or malformed call has an empty input. */
export function toMessage(events: Json[], readInput = (json: string): unknown => parseOr(json, {})): Composed {
  const start = asObject(events.find(({ type }) => type === 'message_start')?.message);
  const usage = { ...asObject(start.usage) };
  const message: Composed = { ...start, content: [...(asArray(start.content) as Block[])], usage };
  let json = '';
  for (const event of events) {
    const block = message.content[Number(event.index)];
    const delta = asObject(event.delta);
    if (event.type === 'content_block_start') {
      message.content[Number(event.index)] = { ...(event.content_block as Block) };
      json = '';
    } else if (event.type === 'content_block_delta' && block) {
      if (delta.type === 'input_json_delta') json += delta.partial_json;
      else applyDelta(block, delta);
    } else if (event.type === 'content_block_stop' && block && json) {
      block.input = readInput(json);
    } else if (event.type === 'message_delta') {
      Object.assign(message, delta, event.context_management ? { context_management: event.context_management } : {});
      for (const [field, value] of Object.entries(asObject(event.usage))) usage[field] = value ?? usage[field];
    }
  }
  return message;
}

/** That message as one line of JSON. Each input stays as it was written, since parsing it would round a long number. */
export function toJson(events: Json[]): string {
  const inputs: string[] = [];
  const mark = newId('input');
  const message = toMessage(events, (json) => (isObject(parseOr(json, undefined)) && inputs.push(json) ? mark : {}));
  return JSON.stringify(message).replaceAll(`"${mark}"`, () => asString(inputs.shift()).replace(/[\r\n]/g, ' '));
}

function applyDelta(block: Block, { type, ...fields }: Json): void {
  if (type === 'text_delta') block.text = asString(block.text) + fields.text;
  else if (type === 'thinking_delta') block.thinking = asString(block.thinking) + fields.thinking;
  else if (type === 'citations_delta') block.citations = [...asArray(block.citations), fields.citation];
  else Object.assign(block, fields);
}

export function parseOr(json: string, fallback: unknown): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return fallback;
  }
}
