// A chat's input line. Between tasks it is a prompt. During a task it appears at the first key, and output waits while
// it is on the screen, so that the two never mix.
import { clearScreenDown, createInterface, cursorTo, type Interface, moveCursor } from 'node:readline';
import { Writable } from 'node:stream';
import { isBlank } from '../util/text.js';
import type { InputLine } from './operator.js';
import { err } from './terminal.js';

/** Lines that arrive this close together were pasted, and are one message. */
const PASTE_MS = 25;

export interface ComposerEvents {
  onMessage(text: string): void;
  /** Ctrl-C during a task. */
  onStop(): void;
  /** Ctrl-D. */
  onLeave(): void;
  /** Holds the task's output back, until the function that it returns is called. */
  hush(): () => void;
}

export class Composer implements InputLine {
  readonly #events: ComposerEvents;
  #editor: Interface | undefined;
  #history: string[] = [];
  /** The finished lines of a message that is being pasted, and the unfinished line while the editor is hidden. */
  #lines: string[] = [];
  #draft = '';
  #pasteTimer: NodeJS.Timeout | undefined;
  #mode: 'prompt' | 'steer' | 'closed' = 'prompt';
  #visible = false;
  #showOutput: (() => void) | undefined;

  constructor(events: ComposerEvents) {
    this.#events = events;
  }

  get isTyping(): boolean {
    return Boolean(this.#editor?.line ?? this.#draft);
  }

  /** Shows the prompt, with whatever was typed and not sent. */
  prompt(): void {
    this.#open('prompt');
  }

  /** Listens during a task. */
  restore(): void {
    this.#open('steer');
  }

  /** Takes the line off the screen and stops reading keys. What was typed is kept. */
  hide(): void {
    const editor = this.#editor;
    if (!editor) return;
    this.#draft = editor.line;
    this.#erase(editor);
    this.#editor = undefined;
    process.stdin.off('keypress', this.#afterKey);
    editor.close();
    // Otherwise a Ctrl-C in this gap would be a signal, and would end the MCP servers too.
    process.stdin.setRawMode(true);
  }

  close(): void {
    this.hide();
    this.#mode = 'closed';
    process.stdin.setRawMode(false);
  }

  #open(mode: 'prompt' | 'steer'): void {
    if (this.#mode === 'closed') return;
    this.hide();
    this.#mode = mode;
    const prompt = err.paint('bold', mode === 'prompt' ? '> ' : 'steer> ');
    const editor = createInterface({
      input: process.stdin,
      output: this.#screen(),
      terminal: true,
      prompt,
      history: this.#history,
    });
    this.#editor = editor;
    editor.on('history', (history) => {
      this.#history = history;
    });
    editor.on('line', (line) => this.#takeLine(line));
    editor.on('SIGINT', () => (mode === 'steer' ? this.#events.onStop() : this.#startAgain(editor)));
    // Hiding closes the editor too, but lets go of it first.
    editor.on('close', () => this.#editor === editor && this.#events.onLeave());
    process.stdin.on('keypress', this.#afterKey);
    editor.write(this.#draft);
    // A draft from before a question stays out of sight until the next key, or it would hold the output back.
    if (mode === 'prompt') this.#draw(editor);
  }

  /** The editor redraws its line at most keys, which would wipe the text that is streaming there. */
  #screen(): Writable {
    const screen = new Writable({
      write: (chunk, _encoding, done) => {
        if (this.#visible) process.stderr.write(chunk);
        done();
      },
    });
    return Object.defineProperty(screen, 'columns', { get: () => process.stderr.columns || undefined });
  }

  readonly #afterKey = (): void => {
    const editor = this.#editor;
    if (!editor || this.#mode !== 'steer') return;
    if (editor.line !== '') this.#draw(editor);
    else if (this.#lines.length === 0) this.#erase(editor);
  };

  #draw(editor: Interface): void {
    if (this.#visible) return;
    if (this.#mode === 'steer') this.#showOutput = this.#events.hush();
    this.#visible = true;
    // The editor starts by moving up over the rows that it believes it has drawn.
    err.write('\n'.repeat(editor.getCursorPos().rows));
    editor.prompt(true);
  }

  #erase(editor: Interface): void {
    if (!this.#visible) return;
    this.#visible = false;
    moveCursor(process.stderr, 0, -editor.getCursorPos().rows);
    cursorTo(process.stderr, 0);
    clearScreenDown(process.stderr);
    this.#showOutput?.();
    this.#showOutput = undefined;
  }

  #takeLine(line: string): void {
    this.#lines.push(line);
    clearTimeout(this.#pasteTimer);
    this.#pasteTimer = setTimeout(() => this.#send(), PASTE_MS);
  }

  #send(): void {
    // A paste that ends in the middle of a line is not sent until Enter is pressed.
    if (this.isTyping) return;
    const text = this.#lines.splice(0).join('\n');
    this.#afterKey();
    if (!isBlank(text)) this.#events.onMessage(text.trim());
    else if (this.#mode === 'prompt') this.#editor?.prompt();
  }

  #startAgain(editor: Interface): void {
    const wasEmpty = editor.line === '' && this.#lines.length === 0;
    this.hide();
    [this.#draft, this.#lines] = ['', []];
    if (wasEmpty) err.line(err.paint('dim', 'Ctrl-D leaves.'));
    this.prompt();
  }
}
