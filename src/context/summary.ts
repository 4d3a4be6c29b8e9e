// The words of a distillation: what the model is asked, what stands in when it cannot answer, and how either is shown.
import { flatten } from '../history/blocks.js';
import { type Block, blocksOf, type Message, type TextBlock, textBlock } from '../util/api.js';
import { stringify } from '../util/json.js';
import { clip, head, tail } from '../util/text.js';

export const INSTRUCTION = `Stop here and call no tool. The earlier part of this conversation is about to be replaced by a summary, which you write now. The task, later instructions and the latest rounds are kept word for word, so do not restate them. Reply with the summary alone, under these headings:

Done: each finished step and what it changed outside this conversation, so that nothing is done twice.
Found: facts that the rest of the work needs, with every id, path, name and figure exact.
Remaining: what is still to do, and what was tried and failed.

Carry over whatever still matters from an earlier summary or an earlier task, above all the user's rules and preferences.`;

const OPENING = '[The earlier part of this conversation was replaced by this summary. The task itself is unchanged.]';

export function summaryBlock(summary: string, writes: readonly string[], earlierWrites: number): TextBlock {
  const list = [...(earlierWrites > 0 ? [`(${earlierWrites} earlier ones)`] : []), ...writes].map(
    (line) => `- ${line}`,
  );
  const record =
    list.length > 0
      ? `\n\n[Calls with side effects so far, from the record. Do not repeat them.]\n${list.join('\n')}`
      : '';
  return textBlock(`${OPENING}\n${summary}${record}`);
}

export function shorten(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text;
  return `${head(text, Math.floor(maxChars / 2))}\n[...]\n${tail(text, Math.floor(maxChars / 2))}`;
}

/** A summary that needs no model: the earlier one, then the start of each step, the latest in preference. */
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
