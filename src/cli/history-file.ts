// The shapes that a history is saved in, read and written back.
import { randomInt } from 'node:crypto';
import { looksLikeMessage } from '../history/repair.js';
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
  /** A text that quotes from `histories`, with each long number as the file has it. */
  restore(text: string): string;
}

const SHAPES =
  'Give a JSON array of messages, a request body with "messages", or JSON Lines with a message on each line.';

const messagesOf = (value: unknown): unknown => (isObject(value) ? value.messages : value);
const isHistory = (value: unknown): boolean => Array.isArray(messagesOf(value));

export function parseHistoryFile(text: string, name: string): HistoryFile {
  const scan = scanJson(text, name);
  const { hold, restore } = standIns();
  const values = scan.map(({ span: [start, end], longNumbers }): unknown => {
    const cuts = [start, ...longNumbers.flat(), end];
    const pieces = cuts.slice(1).map((to, i) => text.slice(cuts[i], to));
    return JSON.parse(pieces.map((piece, i) => (i % 2 ? hold(piece) : piece)).join(''));
  });
  const whole = isHistory(values[0]);
  const odd = values.findIndex((value) => isHistory(value) !== whole);
  const histories = (whole ? values.map(messagesOf) : [values]) as Message[][];
  const items = histories.flat();
  if (odd >= 0 || (items.length > 0 && !items.some(looksLikeMessage))) {
    const cause =
      odd < 0 ? 'This is not a history.' : `This is not ${whole ? 'a history' : 'a message'}, as the first is.`;
    throw new UsageError(`${placeOf(name, text, scan[Math.max(odd, 0)]?.span[0] ?? 0)}: ${cause} ${SHAPES}`);
  }

  const indent = /^.\r?\n([ \t]+)/.exec(text.slice(...(scan[0]?.span ?? [])))?.[1];
  return {
    histories,
    restore,
    write(histories) {
      const put = (value: unknown, i: number): unknown =>
        isObject(value) ? { ...value, messages: histories[i] } : histories[i];
      const written = whole ? values.map(put) : histories.flat();
      const json = written.map((value) => `${JSON.stringify(value, null, indent)}\n`).join('');
      return safeJson(restore(json));
    },
  };
}

/**
 * A double would round a 64-bit id, so another number stands in for each long one, and the rules still see a number.
 * A stand-in has 15 digits and ends in no zero, so it is printed as it was read, in JSON or in a repair's text.
 */
function standIns(): { hold(number: string): string; restore(text: string): string } {
  const held: string[] = [];
  const mark = randomInt(10_000, 100_000);
  const pattern = new RegExp(String.raw`7\.${mark}(\d{8})7e\+277`, 'g');
  return {
    hold: (number) => `7.${mark}${String(held.push(number) - 1).padStart(8, '0')}7e+277`,
    restore: (text) => (held.length > 0 ? text.replace(pattern, (found, i) => held[Number(i)] ?? found) : text),
  };
}
