// What each stop reason means. The reason is read first, and the content only to tell cases of one reason apart.
import { type Block, isCall, type StopReason, textOf } from '../../util/api.js';

/** Whether a reply with each verdict joins the history. */
export const KEPT = {
  finish: true,
  calls: true,
  cut_calls: true,
  cut: true,
  resend: true,
  no_call: true,
  empty: false,
  // Kept, it would be an example for the model to copy.
  written_call: false,
  // The model was told that this turn is its last, and still called a tool.
  unwanted_calls: false,
  refused: false,
  overflow: false,
  unenforced: false,
  unknown: false,
} as const;

export type Verdict = keyof typeof KEPT;

/** The reply is neither an answer nor a call, so the model is nudged and asked again. */
export type Unusable = 'empty' | 'no_call' | 'written_call';
export const isUnusable = (verdict: Verdict | undefined): verdict is Unusable =>
  verdict === 'empty' || verdict === 'no_call' || verdict === 'written_call';

/** Each reason's verdict without client calls, and with them. A new reason in the SDK fails to compile here. */
const VERDICTS: Record<StopReason, [without: Verdict, withCalls: Verdict]> = {
  end_turn: ['finish', 'calls'],
  stop_sequence: ['finish', 'calls'],
  tool_use: ['no_call', 'calls'],
  max_tokens: ['cut', 'cut_calls'],
  server_timeout: ['cut', 'cut_calls'],
  pause_turn: ['resend', 'calls'],
  compaction: ['resend', 'calls'],
  refusal: ['refused', 'refused'],
  model_context_window_exceeded: ['overflow', 'overflow'],
  schema_enforcement_failed: ['unenforced', 'unenforced'],
};

/** `content` is the reply as it would be echoed, so a turn of nothing but thinking or whitespace is empty. */
export function verdictOf(
  stop: string,
  content: readonly Block[],
  isTool: (name: string) => boolean,
  wasAskedNotToCall = false,
): Verdict {
  if (!Object.hasOwn(VERDICTS, stop)) return 'unknown';
  const verdict = VERDICTS[stop as StopReason][content.some(isCall) ? 1 : 0];
  if (wasAskedNotToCall && (verdict === 'calls' || verdict === 'cut_calls')) return 'unwanted_calls';
  if (verdict !== 'finish' && verdict !== 'no_call') return verdict;
  // A stop sequence can rightly match before any text.
  if (content.length === 0 && stop !== 'stop_sequence') return 'empty';
  return writesCall(textOf(content), isTool) ? 'written_call' : verdict;
}

const CODE = /```[\s\S]*?```|`[^`\n]*`/g;
const MARKUP =
  /<(?:\w+:)?invoke\s+name=["']([\w-]+)|<(?:tool_call|tool_use|function_call)>\s*(?:\{\s*"name"\s*:\s*"|<(?:tool_)?name>)([\w-]+)/g;

/** Markup inside code is the model explaining a call, not attempting one. */
function writesCall(text: string, isTool: (name: string) => boolean): boolean {
  if (!text.includes('<')) return false;
  return [...text.replace(CODE, '').matchAll(MARKUP)].some((match) => isTool(match[1] ?? match[2] ?? ''));
}
