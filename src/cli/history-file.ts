// The shapes that a history is saved in, read and written back.
import { randomInt } from 'node:crypto';
import { looksLikeMessage } from '../history/repair.js';
import { readSession, type Session } from '../history/sessions/read.js';
import type { Message } from '../util/api.js';
import { isObject } from '../util/json.js';
import { toJson } from '../view/escape.js';
import { UsageError } from './exit.js';
import { placeOf } from './input.js';
import { jsonValues } from './json-values.js';

export interface HistoryFile {
  /** One, unless the file is a log with a whole history on each line. */
  histories: Message[][];
  /** For another program's session. `placeOf` says where a message starts, if the file has a line for each. */
  session?: Pick<Session, 'program' | 'leftOut'> & { placeOf(message: number): string | undefined };
  /** Why a repair would ruin this file, if it would. */
  unfixable?: string;
  /** The file again, in its own shape, with these in place of its histories. */
  write(histories: Message[][]): string;
  /** A text that quotes from `histories`, with each number as the file has it. */
  restore(text: string): string;
}

const SHAPES =
  'Give a JSON array of messages, a request body with "messages", JSON Lines with a message on each line, a saved useChat conversation, or a session of Claude Code or pi.';

const messagesOf = (value: unknown): unknown => (isObject(value) ? value.messages : value);
const isHistory = (value: unknown): boolean => Array.isArray(messagesOf(value));

export function parseHistoryFile(text: string, name: string): HistoryFile {
  const { standIn, restore } = standIns();
  const found = jsonValues(text, name, standIn);
  const values = found.map(({ value }) => value);
  const place = (index: number): string => placeOf(name, text, found[index]?.offset ?? 0);

  const ofLines = readSession(values);
  const whole = !ofLines && isHistory(values[0]);
  const odd = ofLines ? -1 : values.findIndex((value) => isHistory(value) !== whole);
  if (odd >= 0)
    throw new UsageError(`${place(odd)}: This is not ${whole ? 'a history' : 'a message'}, as the first is. ${SHAPES}`);
  const lists = (whole ? values.map(messagesOf) : [values]) as unknown[][];
  const sessions = whole ? lists.map(readSession) : [ofLines];
  const histories = lists.map((list, i) => sessions[i]?.messages ?? list) as Message[][];
  const items = histories.flat();
  if (items.length > 0 && !items.some(looksLikeMessage))
    throw new UsageError(`${place(0)}: This is not a history. ${SHAPES}`);

  const session = sessions.find(Boolean);
  const indent = /^\s*[[{]\s*[\r\n]([ \t]+)\S/.exec(text)?.[1];
  return {
    histories,
    session: session && { ...session, placeOf: (message) => ofLines && place(ofLines.starts[message] ?? 0) },
    unfixable: histories.map(whyUnfixable).find(Boolean),
    restore,
    write(histories) {
      const put = (value: unknown, i: number): unknown =>
        isObject(value) ? { ...value, messages: histories[i] } : histories[i];
      const written = whole ? values.map(put) : histories.flat();
      return restore(written.map((value) => `${toJson(value, indent)}\n`).join(''));
    },
  };
}

/** Other libraries' names for the assistant, whose words a repair would give to the user. */
const MODEL_NAMES = /^(model|ai|bot|chatbot|gpt|gemini|agent|AIMessage)$/i;
/** Where other libraries keep a message's words, which a repair would drop as an unknown field. */
const WORD_FIELDS = ['parts', 'text', 'message', 'value', 'body', 'contents', 'blocks', 'toolCalls', 'function_call'];
/** The lines of OpenAI's Responses API that a repair keeps, as text. */
const KEPT_AS_TEXT = /^(text|reasoning|function_call(_output)?)$/;

/** A repair mends a history for this API. It cannot translate a file in another format, and must not seem to. */
function whyUnfixable(history: readonly unknown[]): string | undefined {
  for (const [i, item] of history.entries()) {
    if (!isObject(item)) continue;
    const { role, type, content } = item;
    const speaker = role ?? item.sender ?? item.author ?? item.speaker ?? item.from ?? type;
    const isEmpty = !content || (Array.isArray(content) && content.length === 0);
    const field = isEmpty && looksLikeMessage(item) && WORD_FIELDS.find((name) => item[name]);
    if (field && !KEPT_AS_TEXT.test(String(type))) return `messages.${i} has its words in "${field}", not "content"`;
    if (typeof speaker !== 'string') continue;
    if (role ? MODEL_NAMES.test(speaker) : !KEPT_AS_TEXT.test(speaker))
      return `messages.${i} is marked ${toJson(speaker)}, where this API takes the role "user" or "assistant"`;
  }
  return undefined;
}

/**
 * `JSON.parse` rounds a number such as a 64-bit id, and `--fix` must print it unchanged. So each such number is read
 * as a stand-in, which `restore` replaces in the output. A stand-in is a number too, so that the rules judge it as one.
 * It has 15 digits and ends in no zero, so JavaScript prints it exactly as it was read.
 */
function standIns(): { standIn(number: string): string; restore(text: string): string } {
  const numbers: string[] = [];
  const mark = randomInt(10_000, 100_000);
  const pattern = new RegExp(String.raw`7\.${mark}(\d{8})7e\+277`, 'g');
  return {
    standIn: (number) => `7.${mark}${String(numbers.push(number) - 1).padStart(8, '0')}7e+277`,
    restore: (text) => (numbers.length > 0 ? text.replace(pattern, (found, i) => numbers[Number(i)] ?? found) : text),
  };
}
