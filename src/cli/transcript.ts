// A story as lines of a terminal.
import { nameOf } from '../tools/toolbox.js';
import type { Block } from '../util/api.js';
import { clip } from '../util/text.js';
import { editOf, type Fate, fateOf } from '../view/calls.js';
import { brief, indent, plain, toJson } from '../view/escape.js';
import { argumentsOf, count, resultText } from '../view/format.js';
import type { Call, Note, Result, Setup, Thread, Turn } from '../view/turns.js';
import {
  callFigures,
  callLabels,
  contentOf,
  editLabel,
  missText,
  noteText,
  odditiesOf,
  SPEAKERS,
  turnFigures,
  WITHHELD,
} from '../view/wording.js';
import { type Colour, out } from './terminal.js';

const SHOWN = { lines: 8, characters: 1000, input: 300 };
const { paint } = out;

const MARKS: Record<Fate, [Colour, string]> = {
  succeeded: ['green', '✓'],
  failed: ['red', '✗'],
  denied: ['yellow', '✗'],
  not_run: ['yellow', '–'],
  unknown: ['red', '?'],
  open: ['yellow', '…'],
};

const NOTE_COLOURS: Partial<Record<Note['type'], Colour>> = { failure: 'red', refresh: 'dim', resume: 'dim' };

const inset = (lines: string[]): string[] => lines.map((line) => indent(line, '  '));
const warning = (text: string, colour: Colour = 'yellow'): string => paint(colour, `! ${brief(text)}`);

/** Unless `full`, long prompts, inputs, results and thinking are shortened. */
export function transcript(thread: Thread, full: boolean): string[] {
  function excerpt(text: string): string {
    const whole = text.trimEnd();
    const lines = whole.split('\n');
    const shown = full ? whole : clip(lines.slice(0, SHOWN.lines).join('\n'), SHOWN.characters);
    return plain(shown === whole ? whole : `${shown}\n… ${count(lines.length, 'line')} in all; --full shows them`);
  }

  const aside = (label: string, text: string): string => paint('dim', `(${brief(label)}) ${excerpt(text)}`);
  const input = (value: unknown): string => (full ? toJson(value) : brief(argumentsOf(value), SHOWN.input));

  function block(block: Block): string[] {
    if (block.type === 'text') return [plain(block.text.trim())];
    if (block.type === 'thinking') return block.thinking ? [aside('thinking', block.thinking)] : [];
    return [paint('dim', excerpt(`[${block.type}]${block.type === 'tool_use' ? ` ${toJson(block)}` : ''}`))];
  }

  function result({ content, data }: Result): string[] {
    return [excerpt(resultText(content)), ...(data === undefined ? [] : [aside('data', toJson(data))])];
  }

  function call(call: Call): string[] {
    const [edit, waitData] = [editOf(call), call.deferred?.data];
    const [colour, mark] = MARKS[fateOf(call)];
    return [
      `${paint('cyan', '→')} ${brief(call.name)} ${input(call.input)}`.trimEnd(),
      ...(edit ? inset([`${paint('yellow', `${brief(editLabel(call))}:`)} ${input(edit.input)}`]) : []),
      ...(call.thread ? inset(transcript(call.thread, full)) : []),
      `${paint(colour, mark)} ${paint('dim', brief([...callLabels(call).map(({ text }) => text), ...callFigures(call), call.id].join(' · ')))}`,
      ...inset(waitData === undefined ? [] : [aside('deferred with', toJson(waitData))]),
      ...inset(call.result ? result(call.result) : []),
    ];
  }

  /** What the model was given at first. */
  function opening({ prompt }: Setup): string[] {
    const { system = '', tools = [] } = prompt ?? {};
    return [
      ...(system ? ['', paint('bold', 'System prompt'), ...inset([paint('dim', excerpt(system))])] : []),
      ...(tools.length > 0
        ? ['', `${paint('bold', 'Tools')} ${paint('dim', excerpt(tools.map(nameOf).join(', ')))}`]
        : []),
    ];
  }

  /** What a note brought into the conversation. */
  function body(note: Note): string[] {
    if (note.type === 'distilled') return [excerpt(note.summary)];
    if (note.type === 'answer_replaced') return [plain(note.text.trim())];
    if (note.type === 'late_result') return note.call.late ? result(note.call.late) : [];
    const system =
      note.type === 'setup' && note.prompt?.system !== note.previous?.prompt?.system && note.prompt?.system;
    return system ? [aside('system prompt', system)] : [];
  }

  function note(note: Note): string[] {
    if (note.type !== 'input') return [warning(noteText(note), NOTE_COLOURS[note.type]), ...inset(body(note))];
    const history = note.history?.length && ` · after a history of ${count(note.history.length, 'message')}`;
    const about = `${history || ''}${note.undone ? ' · undone by an edit' : ''}`;
    return [
      '',
      paint('bold', SPEAKERS[note.from]) + (about && paint('dim', about)),
      ...inset(note.content.flatMap(block)),
    ];
  }

  function turn(turn: Turn): string[] {
    const { number, request, reminder, miss, withheld } = turn;
    const model = request.model === thread.turns[number - 2]?.request.model ? [] : [request.model];
    const figures = brief([...model, ...turnFigures(turn), ...odditiesOf(turn)].join(' · '));
    return [
      '',
      `${paint('bold', `Turn ${number}`)} ${paint('dim', `· ${figures}`)}`,
      ...inset([
        ...(reminder === undefined ? [] : [aside('reminder', reminder)]),
        ...turn.notes.flatMap(note),
        ...(miss ? [warning(missText(miss))] : []),
        ...contentOf(turn).flatMap((part) => (part.type === 'call' ? call(part.call) : block(part))),
        ...(withheld ? [paint('dim', WITHHELD)] : []),
      ]),
    ];
  }

  const [first] = thread.setups;
  // The last ending is told after the transcript, with its reason.
  const items = thread.items.at(-1)?.type === 'end' ? thread.items.slice(0, -1) : thread.items;
  return [
    ...(first && !first.previous && (full || !thread.parent) ? opening(first) : []),
    ...items.flatMap((item) => (item.type === 'turn' ? turn(item) : note(item))),
  ];
}
