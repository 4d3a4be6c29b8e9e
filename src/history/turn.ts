// A reply goes back unchanged, but for what the API itself would reject when it is echoed.
import { type Block, isCall, isServerCall, isThinking } from '../util/api.js';
import { omit } from '../util/json.js';
import { isBlank } from '../util/text.js';
import { withShortName } from './blocks.js';
import { textBeforeCalls } from './pairing.js';
import { trackServerCalls } from './server-calls.js';

/** Added by the SDK's helpers or by gateways, and never accepted in a request. */
const OUTPUT_ONLY = ['parsed', 'parsed_output'];

/** Words or a call, of which most replies are made. The API takes all such blocks back. */
const isPlain = (block: Block): boolean => isCall(block) || (block.type === 'text' && !isBlank(block.text));

/** `goesOn` says that the next request carries this turn on, so that a server call may stay open. */
export function cleanTurn(content: readonly Block[], goesOn: boolean): Block[] {
  const kept = content.every(isPlain) ? content : echoable(content, goesOn);
  return textBeforeCalls(kept, (block) => block).map(asInput);
}

function echoable(content: readonly Block[], goesOn: boolean): Block[] {
  const open = new Set<string>();
  trackServerCalls(open, content);
  // What a model did before it declined, and the server fell back to another, must not be echoed.
  const fallback = content.findLastIndex((block) => block.type === 'fallback');
  const kept = content.filter((block, i) => {
    if (isServerCall(block)) return !open.has(block.id) || (goesOn && i > fallback);
    if (i < fallback && (isCall(block) || isThinking(block))) return false;
    if (block.type === 'thinking') return Boolean(block.signature);
    return block.type !== 'text' || block.text !== '';
  });
  const isSubstance = (block: Block): boolean => !isThinking(block) && (block.type !== 'text' || !isBlank(block.text));
  if (!kept.some(isSubstance)) return [];
  return kept.slice(0, kept.findLastIndex((block) => !isThinking(block)) + 1);
}

function asInput(given: Block): Block {
  const block = isCall(given) ? withShortName(given) : given;
  const plain = OUTPUT_ONLY.some((field) => field in block) ? (omit(block, ...OUTPUT_ONLY) as Block) : block;
  if (plain.type !== 'text' || !plain.citations) return plain;
  return { ...plain, citations: plain.citations.map((citation) => omit(citation, 'file_id') as typeof citation) };
}

/** A request cannot end in whitespace from the assistant. */
export function trimEnd(content: readonly Block[]): Block[] {
  const last = content.at(-1);
  if (last?.type !== 'text') return [...content];
  if (isBlank(last.text)) return trimEnd(cleanTurn(content.slice(0, -1), true));
  return content.with(-1, { ...last, text: last.text.trimEnd() });
}
