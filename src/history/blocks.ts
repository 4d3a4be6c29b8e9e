// The rules that one block can break on its own.
import {
  type Block,
  isMedia,
  type Message,
  type ResultBlock,
  roleOf,
  type ToolResult,
  type ToolUse,
  textBlock,
  textOf,
} from '../util/api.js';
import { copy, isObject, omit, parse, stringify } from '../util/json.js';
import { clip, isBlank } from '../util/text.js';
import { type MediaLimits, mediaNote, usableMedia } from './media.js';
import type { Report } from './problems.js';
import { isToolChange } from './system.js';

type Fields<Type> = Record<Exclude<keyof Extract<Block, { type: Type }>, 'type'>, true>;

/** The blocks that other loops decorate, with every field that the API takes. Other kinds pass through. */
const FIELDS: { [Type in Block['type']]?: Fields<Type> } = {
  text: { text: true, citations: true, cache_control: true },
  thinking: { thinking: true, signature: true },
  redacted_thinking: { data: true },
  image: { source: true, transformations: true, cache_control: true },
  document: { source: true, title: true, context: true, citations: true, cache_control: true },
  tool_use: { id: true, name: true, input: true, caller: true, toolset_name: true, cache_control: true },
  server_tool_use: { id: true, name: true, input: true, caller: true, cache_control: true },
  tool_result: {
    tool_use_id: true,
    content: true,
    is_error: true,
    status: true,
    toolset_name: true,
    cache_control: true,
  },
};

/** Where a block stands: in a message of some role, or inside a tool result. */
type Place = Message['role'] | 'result';

const INSIDE_RESULTS = ['text', 'image', 'document', 'search_result', 'tool_reference', 'browser_state'];

/** A type that we do not know may be new in the API, so it passes. These cannot be: they are other providers' types. */
const FOREIGN =
  /[^a-z0-9_]|^(|image_url|(in|out)put_(text|image|file|audio)|function_call(_output)?|reasoning|refusal|file)$/;

type Typed = Record<string, unknown> & { type: string };
const isTyped = (given: unknown): given is Typed => isObject(given) && typeof given.type === 'string';

/** The block as the API takes it, made of anything at all, or `undefined` if nothing of it can be sent. */
export function cleanBlock(given: unknown, place: Place, limits: MediaLimits, report: Report): Block | undefined {
  if (!isTyped(given) || !belongs(given, place)) {
    const kind = isTyped(given) ? `a valid ${given.type} block` : 'a block';
    report('bad_block', `This is not ${kind} for a ${place === 'result' ? 'tool result' : `${place} message`}.`);
    return asText(given);
  }
  const block = withoutExtras(copy(given) as unknown as Block, place, report);
  if (place !== 'result' && hasLoneSurrogate(given)) report('lone_surrogate', 'The text holds half of a character.');
  switch (block.type) {
    case 'text':
      if (block.text !== '') return block;
      report('empty_content', 'The text block is empty.');
      return undefined;
    case 'thinking':
    case 'redacted_thinking':
      if (block.type === 'thinking' ? block.signature : block.data) return block;
      report('bad_thinking', 'The thinking block has no signature.');
      return undefined;
    case 'image':
    case 'document': {
      const usable = usableMedia(block, limits);
      if (usable.why) report('bad_media', `The ${block.type} cannot be sent: ${usable.why}.`);
      return usable.block;
    }
    case 'tool_use':
      return withObjectInput(withShortName(block, report), report);
    case 'tool_result':
      return cleanResult(block, limits, report);
    default:
      return block;
  }
}

function hasLoneSurrogate(value: unknown): boolean {
  if (typeof value === 'string') return !value.isWellFormed();
  if (Array.isArray(value)) return value.some(hasLoneSurrogate);
  return isObject(value) && Object.entries(value).some(hasLoneSurrogate);
}

function belongs(block: Typed, place: Place): boolean {
  if (FOREIGN.test(block.type) || [block.id, block.tool_use_id].some((id) => id && typeof id === 'object'))
    return false;
  const role = roleOf(block);
  if (role === 'text') return typeof block.text === 'string';
  if (place === 'result') return INSIDE_RESULTS.includes(block.type);
  if (isToolChange(block) || place === 'system') return isToolChange(block) && place === 'system';
  if (role === 'call') return place === 'assistant' && typeof block.name === 'string' && block.name !== '';
  if (role === 'thinking' || role === 'server_call') return place === 'assistant';
  return role !== 'media' || place === 'user';
}

export function asText(given: unknown): Block | undefined {
  if (given === null || given === undefined) return undefined;
  const block = given as Block;
  if (isTyped(given) && isMedia(block) && block.source?.type !== 'text') return mediaNote(block, 'it was misplaced');
  const fields = isObject(given) && Object.keys(omit(given, 'type')).join();
  const onlyText = isObject(given) && (fields === 'text' || (fields === '' && given.type === 'text'));
  const words = onlyText ? (given.text ?? '') : given;
  // As text, a file in a data URL would cost a great many tokens and say nothing.
  const text = typeof words === 'string' ? words : stringify(words).replace(/;base64,[\w+/=]+/g, ';base64,…');
  return isBlank(text) ? undefined : textBlock(text.toWellFormed());
}

function withoutExtras(block: Block, place: Place, report: Report): Block {
  const allowed = Object.hasOwn(FIELDS, block.type) ? FIELDS[block.type] : undefined;
  const extras = Object.keys(block).filter((key) => allowed && key !== 'type' && !Object.hasOwn(allowed, key));
  if (block.type === 'text' && place !== 'assistant' && block.citations?.length) extras.push('citations');
  if (extras.length > 0) report('extra_field', `This ${block.type} block cannot have ${extras.join(' or ')}.`);
  if (place === 'result' && 'cache_control' in block && block.cache_control) {
    report('bad_cache_marker', 'A cache marker cannot go inside the content of a tool result.');
    extras.push('cache_control');
  }
  return extras.length > 0 ? (omit(block, ...extras) as Block) : block;
}

const MAX_NAME_CHARS = 200;

/** A model may put a whole command in a call's name. The API sends such a call, but rejects it in a request. */
export function withShortName(call: ToolUse, report?: Report): ToolUse {
  if (call.name.length <= MAX_NAME_CHARS) return call;
  report?.('bad_call_name', `The call's name has ${call.name.length} characters, and the limit is ${MAX_NAME_CHARS}.`);
  return { ...call, name: clip(call.name, MAX_NAME_CHARS) };
}

function withObjectInput(call: ToolUse, report: Report): ToolUse {
  if (isObject(call.input)) return call;
  report('bad_call_input', `The input of the call to ${call.name} is not an object.`);
  const decoded = typeof call.input === 'string' ? parse(call.input) : undefined;
  if (isObject(decoded)) return { ...call, input: decoded };
  return { ...call, input: (call.input ?? '') === '' ? {} : { value: call.input } };
}

function cleanResult(result: ToolResult, limits: MediaLimits, report: Report): ToolResult {
  let { content } = result;
  if (Array.isArray(content)) {
    content = content.flatMap((inner) => cleanBlock(inner, 'result', limits, report) ?? []) as ResultBlock[];
  } else if (content !== undefined && typeof content !== 'string') {
    report('bad_block', 'The content of a tool result must be text or a list of blocks.');
    content = stringify(content);
  }
  const media = Array.isArray(content) && content.some((inner) => inner.type !== 'text');
  if (result.is_error && (media || isBlank(textOf(content ?? '')))) {
    report('bad_error_result', `The error result ${media ? 'holds more than text' : 'is empty'}.`);
    const text = flatten(content ?? '');
    content = isBlank(text) ? 'The tool failed, and gave no reason.' : text;
  }
  return content === undefined ? result : { ...result, content };
}

/** For where the API takes text alone. */
export function flatten(content: string | readonly ResultBlock[]): string {
  if (typeof content === 'string') return content;
  const words = (block: ResultBlock): string => {
    if (block.type === 'text') return block.text;
    if (block.type === 'document' && block.source.type === 'text') return block.source.data;
    return isMedia(block) ? mediaNote(block, 'only text can be sent in this result').text : stringify(block);
  };
  return content.map(words).join('\n');
}
