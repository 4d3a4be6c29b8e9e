// The shapes that a history is saved in, read and written back.
import { randomUUID } from 'node:crypto';
import type { Message } from '../util/api.js';
import { isObject } from '../util/json.js';
import { UsageError } from './exit.js';
import { placeOf } from './input.js';
import { scanJson } from './json-scan.js';
import { safeJson } from './terminal.js';

export interface HistoryFile {
  /** One, unless the file is a log with a whole history on each line. */
  histories: Message[][];
  /** The file again, in its own shape, with these in place of its histories. */
  write(histories: Message[][]): string;
}

const SHAPES =
  'Give a JSON array of messages, a request body with "messages", or JSON Lines with a message on each line.';

const messagesOf = (value: unknown): unknown => (isObject(value) ? value.messages : value);
const isHistory = (value: unknown): boolean => Array.isArray(messagesOf(value));

export function parseHistoryFile(text: string, name: string): HistoryFile {
  const scan = scanJson(text, name);
  // A long number is held as a marked string, so that a 64-bit id is written back with all its digits.
  const mark = randomUUID();
  const values = scan.map(({ span: [start, end], longNumbers }): unknown => {
    const cuts = [start, ...longNumbers.flat(), end];
    const pieces = cuts.slice(1).map((to, i) => text.slice(cuts[i], to));
    return JSON.parse(pieces.map((piece, i) => (i % 2 ? `"${mark}${piece}"` : piece)).join(''));
  });
  const whole = isHistory(values[0]);
  const odd = values.findIndex((value) => isHistory(value) !== whole);
  if (odd >= 0 || !(whole || values.some((value) => isObject(value) && 'role' in value))) {
    const cause =
      odd < 0 ? 'This is not a history.' : `This is not ${whole ? 'a history' : 'a message'}, as the first is.`;
    throw new UsageError(`${placeOf(name, text, scan[Math.max(odd, 0)]?.span[0] ?? 0)}: ${cause} ${SHAPES}`);
  }

  const indent = /^.\r?\n([ \t]+)/.exec(text.slice(...(scan[0]?.span ?? [])))?.[1];
  return {
    histories: (whole ? values.map(messagesOf) : [values]) as Message[][],
    write(histories) {
      const put = (value: unknown, i: number): unknown =>
        isObject(value) ? { ...value, messages: histories[i] } : histories[i];
      const written = whole ? values.map(put) : histories.flat();
      const json = written.map((value) => `${JSON.stringify(value, null, indent)}\n`).join('');
      // A repair may have quoted the number inside text, which escapes its quotation marks.
      const marked = new RegExp(String.raw`(?<!\\)(\\*)"${mark}([-+.\deE]+)\1"`, 'g');
      return safeJson(json.includes(mark) ? json.replace(marked, '$2') : json);
    },
  };
}
