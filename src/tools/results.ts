// From whatever a tool returned or threw, to content that the API takes.
import { cleanBlock, flatten } from '../history/blocks.js';
import { type MediaLimits, mediaNote } from '../history/media.js';
import { type MediaBlock, type ResultBlock, type ResultContent, textBlock } from '../util/api.js';
import { adopt, defined, isObject, stringify } from '../util/json.js';
import { holdsSecret, redact, withoutPasswords } from '../util/secrets.js';
import { describe, figure, head, isBlank, tail } from '../util/text.js';
import { unmixSearchResults } from './mixed-results.js';

// A registered symbol is the same in two copies of this package, so each recognises the other's content.
const CONTENT = Symbol.for('stopwise.content');

export interface ContentOptions {
  /** JSON for the application. It is stored, and reaches `tool_result` events, but never the model. Default: none. */
  data?: unknown;
  /** A name. The latest result under each survives distillation word for word. Default: none. */
  pin?: string | undefined;
  /** Whether the call failed, as if the tool had thrown. Default: false. */
  isError?: boolean | undefined;
}

export interface Content extends Readonly<ContentOptions> {
  readonly blocks: readonly ResultBlock[];
  /** Set when it was given as text, which is then sent as text. */
  readonly text?: string;
}

/** Marks a tool's return value as text or API blocks, such as images and documents. Any other value is sent as JSON. */
export function content(blocks: string | readonly ResultBlock[], options: ContentOptions = {}): Content {
  const said = typeof blocks === 'string' ? { blocks: [textBlock(blocks)], text: blocks } : { blocks };
  // This runs inside a tool that may already have had its effect, so a mistake in the options must not throw.
  const { data, pin, isError } = { ...options };
  const beside = defined({ data, pin: pin === undefined ? undefined : String(pin), isError });
  return Object.assign({ [CONTENT]: true }, said, beside);
}

export const isContent = (value: unknown): value is Content => isObject(value) && CONTENT in value;

export interface Encoding {
  maxChars: number;
  /** How many of its values to write, if it is sent as JSON. */
  maxValues: number;
  media: MediaLimits;
  secrets: readonly string[];
  /** For error results and programmatic calls. */
  textOnly: boolean;
  /** A client that fails often quotes its address, with the password in it. */
  isError: boolean;
  /** How the model can see what a cap has cut. Default: by asking for less. */
  remedy?: string | undefined;
  report(code: 'result_cut' | 'media_dropped', message: string): void;
}

const NO_OUTPUT = '(The tool finished, with no output.)';

/** Never throws: the tool has already had its effect. */
export function encode(value: unknown, encoding: Encoding): ResultContent {
  const whole = typeof value === 'string' || value === undefined ? (value ?? '') : asContent(value, encoding);
  if (typeof whole === 'string' || encoding.textOnly) {
    const said = redact(flatten(whole), encoding.secrets).toWellFormed();
    const text = encoding.isError ? withoutPasswords(said) : said;
    return isBlank(text) ? NO_OUTPUT : cut(text, encoding.maxChars, encoding);
  }
  const blocks = whole.filter((block) => block.type !== 'text' || !isBlank(block.text));
  return blocks.length > 0 ? unmixSearchResults(cutBlocks(blocks, encoding)) : NO_OUTPUT;
}

function asContent(value: unknown, { media, report, maxValues }: Encoding): string | ResultBlock[] {
  const asJson = (): string => stringify(value, maxValues);
  try {
    if (!isContent(value)) return asJson();
    if (value.text !== undefined) return value.text;
    const onProblem = (rule: string, message: string): void => {
      if (rule === 'bad_media') report('media_dropped', message);
    };
    const clean = (block: ResultBlock): unknown => {
      if (!holdsRawBytes(block)) return cleanBlock(adopt(block), 'result', media, onProblem) ?? [];
      const why = 'its data is binary, and must be a base64 string';
      report('media_dropped', `The ${block.type} cannot be sent: ${why}.`);
      return mediaNote(block, why);
    };
    return [value.blocks].flat().flatMap(clean) as ResultBlock[];
  } catch {
    return asJson();
  }
}

function holdsRawBytes(block: unknown): block is MediaBlock {
  return isObject(block) && isObject(block.source) && ArrayBuffer.isView(block.source.data);
}

/** Fits the text of all the blocks to the cap. Short blocks stay whole, and long ones share what is left equally. */
function cutBlocks(blocks: readonly ResultBlock[], encoding: Encoding): ResultBlock[] {
  const sizes = blocks.map(charsOf).sort((a, b) => a - b);
  let [left, share] = [encoding.maxChars, Infinity];
  for (const [i, size] of sizes.entries()) {
    share = size * (sizes.length - i) > left ? Math.floor(left / (sizes.length - i)) : Infinity;
    if (share < Infinity) break;
    left -= size;
  }
  const asText = (parts: readonly ResultBlock[], maxChars: number): ResultBlock => ({
    type: 'text',
    text: cut(redact(flatten(parts), encoding.secrets), maxChars, encoding),
  });
  // Among very many blocks, a marker in each would outweigh the text.
  if (share < 1000) {
    const wordy = blocks.filter((block) => charsOf(block) > 0);
    return [asText(wordy, encoding.maxChars), ...blocks.filter((block) => charsOf(block) === 0)];
  }
  return blocks.map((block) => {
    const leaks = charsOf(block) > 0 && holdsSecret(flatten([block]), encoding.secrets);
    return leaks || charsOf(block) > share ? asText([block], share) : block;
  });
}

function charsOf(block: ResultBlock): number {
  const opaque =
    block.type === 'image' || (block.type === 'document' && !['text', 'content'].includes(block.source.type));
  if (opaque || block.type === 'tool_reference') return 0;
  return block.type === 'document' && block.source.type === 'content'
    ? stringify(block).length
    : flatten([block]).length;
}

export function lengthOf(content: ResultContent): number {
  return typeof content === 'string' ? content.length : content.reduce((sum, block) => sum + charsOf(block), 0);
}

const ASK_FOR_LESS = 'ask for less at a time: a narrower query, a range or a page';

const cut = (text: string, maxChars: number, encoding: Encoding): string =>
  text.length <= maxChars ? text : withoutMiddle(text, maxChars, encoding);

function withoutMiddle(text: string, maxChars: number, { report, remedy = ASK_FOR_LESS }: Encoding): string {
  const marker = (missing: number): string =>
    `\n\n[${figure(missing)} of ${figure(text.length)} characters were cut here. To see them, ${remedy}.]\n\n`;
  // A tiny cap still shows something of the result, beside its marker.
  const room = Math.max(maxChars - marker(text.length).length, maxChars / 2);
  const [start, end] = [head(text, Math.floor(room * 0.7)), tail(text, Math.floor(room * 0.3))];
  report('result_cut', `It was cut from ${figure(text.length)} to ${figure(start.length + end.length)} characters.`);
  // A slice of a string refers to the original, so without a copy a huge result would stay in memory.
  return structuredClone(start + marker(text.length - start.length - end.length) + end);
}

/** What the model is told of a throw. The SDK's `ToolError` carries its own content. */
export function thrownValue(thrown: unknown): unknown {
  try {
    const own = thrown instanceof Error && thrown.name === 'ToolError' && 'content' in thrown && thrown.content;
    if (Array.isArray(own) && own.length > 0) return content(own);
    if (typeof own === 'string' && !isBlank(own)) return own;
    const reason = describe(thrown);
    return `The tool failed: ${isBlank(reason) ? 'it gave no reason' : reason}\nFix the cause before calling it again, or try another way.`;
  } catch {
    return 'The tool failed, and gave no reason.';
  }
}
