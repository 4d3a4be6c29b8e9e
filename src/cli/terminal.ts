// The two output streams.
import { brief } from '../view/escape.js';

const COLOURS = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, cyan: 36 } as const;
export type Colour = keyof typeof COLOURS;

export interface Screen {
  readonly isTerminal: boolean;
  write(text: string): void;
  line(text?: string): void;
  paint(colour: Colour, text: string): string;
}

function screen(stream: NodeJS.WriteStream): Screen {
  const coloured = stream.isTTY && !process.env.NO_COLOR && process.env.TERM !== 'dumb';
  return {
    isTerminal: Boolean(stream.isTTY),
    write: (text) => void stream.write(text),
    line: (text = '') => void stream.write(`${text}\n`),
    paint: (colour, text) => (coloured ? `\x1b[${COLOURS[colour]}m${text}\x1b[0m` : text),
  };
}

/** Results. */
export const out = screen(process.stdout);
/** Progress, prompts and errors. */
export const err = screen(process.stderr);

/** How to run this program again. A project's own copy is on the PATH only while npm or npx runs it. */
export const PROGRAM =
  process.env.npm_execpath || /node_modules/.test(process.argv[1] ?? '') ? 'npx stopwise' : 'stopwise';

export const warn = (message: string): void => err.line(`${err.paint('yellow', '!')} ${brief(message)}`);
