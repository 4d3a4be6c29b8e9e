// A story as lines of a terminal.
import { type Block, isServerCall, isServerResult } from '../util/api.js';
import { clip } from '../util/text.js';
import { argumentsOf, count, resultText } from './format.js';
import type { Call, Note, Thread, Turn } from './story.js';
import { brief, indent, out, plain, toJson } from './terminal.js';
import { callState, contentOf, noteText, oddityOf, SPEAKERS, turnFigures } from './wording.js';

const SHOWN = { lines: 8, characters: 1000, input: 300 };
const { paint } = out;

/** Unless `full`, long inputs, results and thinking are shortened. */
export function transcript(thread: Thread, full: boolean): string[] {
  const inset = (lines: string[]): string[] => lines.map((line) => indent(line, '  '));

  function excerpt(text: string): string {
    const whole = text.trimEnd();
    const lines = whole.split('\n');
    const shown = full ? whole : clip(lines.slice(0, SHOWN.lines).join('\n'), SHOWN.characters);
    return plain(shown === whole ? whole : `${shown}\n… ${count(lines.length, 'line')} in all; --full shows them`);
  }

  function block(block: Block): string[] {
    if (block.type === 'text') return [plain(block.text.trim())];
    if (block.type === 'thinking') return block.thinking ? [paint('dim', `(thinking) ${excerpt(block.thinking)}`)] : [];
    const told = block.type === 'tool_use' || isServerCall(block) || isServerResult(block);
    return [paint('dim', excerpt(`[${block.type}]${told ? ` ${toJson(block)}` : ''}`))];
  }

  function call(call: Call): string[] {
    const { name, input, result, id } = call;
    const asked = full ? `${brief(name)} ${toJson(input)}` : brief(`${name} ${argumentsOf(input)}`, SHOWN.input);
    const mark = !result ? paint('yellow', '…') : result.isError ? paint('red', '✗') : paint('green', '✓');
    return [
      `${paint('cyan', '→')} ${asked}`,
      ...inset(transcript(call.thread, full)),
      `${mark} ${paint('dim', `${callState(call)} · ${brief(id)}`)}`,
      ...(result ? inset([excerpt(resultText(result.content))]) : []),
    ];
  }

  function note(note: Note): string[] {
    if (note.type === 'input') return ['', paint('bold', SPEAKERS[note.from]), ...inset(note.content.flatMap(block))];
    const line = paint(note.type === 'failure' ? 'red' : 'yellow', `! ${brief(noteText(note))}`);
    return note.type === 'distilled' ? [line, ...inset([excerpt(note.summary)])] : [line];
  }

  function turn(turn: Turn): string[] {
    const calls = new Map(turn.calls.map((each) => [each.id, each]));
    const said = contentOf(turn).flatMap((each) => {
      const made = each.type === 'tool_use' && calls.get(each.id);
      return made ? call(made) : block(each);
    });
    const figures = brief([turnFigures(turn), oddityOf(turn)].filter(Boolean).join(' · '));
    return [
      '',
      `${paint('bold', `Turn ${turn.number}`)} ${paint('dim', `· ${figures}`)}`,
      ...inset([...turn.notes.flatMap(note), ...said]),
    ];
  }

  // The last ending is told after the transcript, with its reason.
  const items = thread.at(-1)?.type === 'end' ? thread.slice(0, -1) : thread;
  return items.flatMap((item) => (item.type === 'turn' ? turn(item) : note(item)));
}
