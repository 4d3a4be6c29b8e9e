// What stands in for a summary when the model cannot write one.
import { flatten } from '../history/blocks.js';
import { type Block, blocksOf, type Message } from '../util/api.js';
import { stringify } from '../util/json.js';
import { clip, head, tail } from '../util/text.js';

export function shorten(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text;
  return `${head(text, Math.floor(maxChars / 2))}\n[...]\n${tail(text, Math.floor(maxChars / 2))}`;
}

/** The earlier summary, then each step cut short. If the steps do not all fit, the oldest are left out. */
export function digest(older: readonly Message[], skip: readonly Block[], earlier: string, maxChars: number): string {
  const skipped = new Set(skip);
  const steps = older.flatMap((message) =>
    blocksOf(message).flatMap((block) => (skipped.has(block) ? [] : (stepOf(block, message.role) ?? []))),
  );
  const carried = shorten(earlier, maxChars / 2);
  let room = maxChars - carried.length;
  const width = Math.max(160, Math.floor(room / Math.max(1, steps.length)) - 8);
  const lines = steps.map((step) => shorten(step, width).replace(/\s+/g, ' '));
  const first = lines.findLastIndex((line) => {
    room -= line.length + 1;
    return room < 0;
  });
  const gap = first < 0 ? [] : [`(${first + 1} earlier steps are left out.)`];
  return [carried, 'Steps taken, each cut short:', ...gap, ...lines.slice(first + 1)].filter(Boolean).join('\n');
}

function stepOf(block: Block, role: Message['role']): string | undefined {
  if (block.type === 'text') return `${role}: ${block.text}`;
  if (block.type === 'tool_result') return `${block.is_error ? 'error' : 'result'}: ${flatten(block.content ?? '')}`;
  return 'input' in block ? `call: ${block.name} ${clip(stringify(block.input), 2000)}` : undefined;
}
