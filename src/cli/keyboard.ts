// Reads the answer to a question. Only keys that are pressed after the question has appeared can answer it.
import { createInterface } from 'node:readline';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { err } from './terminal.js';

/** Long enough for the terminal to hand over the keys that it already holds. */
const DRAIN_MS = 40;
/** Someone who is in the middle of a sentence has not seen the question, so it waits for a pause this long. */
const PAUSE_MS = 500;

const [CTRL_C, CTRL_D] = [3, 4];

export interface Asking {
  /** Withdraws the question. */
  signal: AbortSignal;
  /** Keeps the terminal in raw mode, so that Ctrl-C reaches this process alone and not its MCP servers. */
  raw?: boolean;
  /** Keys were being pressed a moment ago. */
  typing?: boolean;
}

export const canAsk = (): boolean => Boolean(process.stdin.isTTY) && err.isTerminal;

/** The line that was typed, or `undefined` after Ctrl-D or once the signal aborts. */
export async function ask(prompt: string, asking: Asking): Promise<string | undefined> {
  const { signal, raw = false } = asking;
  if (process.stdin.readableEnded || (await discardTypeAhead(asking)) === 'left' || signal.aborted) return undefined;
  const lines = createInterface({ input: process.stdin, output: process.stderr, terminal: raw, prompt, signal });
  lines.on('SIGINT', () => process.emit('SIGINT'));
  lines.prompt();
  const answer = await new Promise<string | undefined>((resolve) => lines.on('line', resolve).on('close', resolve));
  lines.close();
  if (answer === undefined) err.line();
  return answer?.trim();
}

/** The terminal keeps a line to itself until Enter is pressed. Only in raw mode does it give up a lone `y`. */
async function discardTypeAhead({ signal, raw = false, typing = false }: Asking): Promise<'left' | undefined> {
  const { stdin } = process;
  let [pressed, discarded, left] = [typing, false, false];
  const discard = (keys: Buffer): void => {
    [pressed, discarded] = [true, true];
    left ||= keys.includes(CTRL_D);
    if (keys.includes(CTRL_C)) process.emit('SIGINT');
  };
  stdin.setRawMode(true).on('data', discard).resume();
  do {
    const wait = pressed ? PAUSE_MS : DRAIN_MS;
    pressed = false;
    await setTimeout(wait);
    // On a busy machine a timer can fire before input that came earlier has been read.
    await setImmediate();
  } while (pressed && !left && !signal.aborted);
  stdin.off('data', discard).pause().setRawMode(raw);
  if (left) return 'left';
  if (discarded && !signal.aborted) err.line(err.paint('dim', '  What you typed before the question was ignored.'));
  return undefined;
}
