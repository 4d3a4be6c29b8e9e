// Whatever a model, tool or file wrote passes through one of these on its way to a terminal or a page.
import { isObject, stringify } from '../util/json.js';
import { clip } from '../util/text.js';

const spell = (character: string): string =>
  character
    .split('')
    .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
    .join('');

/** Prose. Control characters are spelt out, one by one, so a sequence split over two deltas is as harmless. */
export const plain = (text: string): string => text.replaceAll('\r', '').replace(/[^\P{Cc}\n\t]/gu, spell);

/** What a person must judge. Characters that are invisible, or reorder their neighbours, are spelt out too. */
export const exact = (text: string): string =>
  text.replace(/[^\P{Cc}\n\t]|[\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu, spell);

/** Text as part of one line. */
export function brief(text: string, length = Infinity): string {
  const flat = text.slice(0, length * 8).replace(/\s+/g, ' ');
  return clip(plain(flat.trim()).replace(/[\u202a-\u202e\u2066-\u2069]/g, spell), length);
}

/** JSON for any value, including what the user's own code returns, such as a bigint or a Map. */
export function toJson(value: unknown, indent?: number | string): string {
  const compact = stringify([value]).slice(1, -1);
  const json = indent ? JSON.stringify(JSON.parse(compact), null, indent) : compact;
  // JSON leaves these controls as they are, and terminals obey them. Escaped, they parse to the same value.
  return json.replace(/[\u007f-\u009f\u2028\u2029]/g, spell);
}

export const indent = (text: string, margin: string): string => margin + text.replaceAll('\n', `\n${margin}`);

/** All of an input, never shortened. Every line is in the margin, so that none can pass for the program's own. */
export function wholeInput(input: unknown): string {
  const field = ([name, value]: [string, unknown]): string => {
    const label = /^[\w.-]+$/.test(name) ? name : toJson(name);
    const text = typeof value === 'string' && value !== '' ? value : toJson(value, 2);
    return text.includes('\n') ? `${label}:\n${indent(text, '    ')}` : `${label}: ${text}`;
  };
  const fields = isObject(input) ? Object.entries(input) : [];
  return indent(exact(fields.map(field).join('\n') || toJson(input, 2)), '  │ ');
}

/** One argument of a command that is printed for the user to paste. */
export function shellWord(word: string): string {
  if (/^[\w@%+:,./-][\w@%+=:,./-]*$/.test(word)) return word;
  // A character that cannot be shown, such as the joiner in an emoji, must still reach the command.
  const quoted = [...word].map((character) => {
    if (character === "'") return "'\\''";
    if (exact(character) === character) return character;
    const bytes = [...new TextEncoder().encode(character)].map((byte) => `\\${byte.toString(8).padStart(3, '0')}`);
    return `'"$(printf '${bytes.join('')}')"'`;
  });
  return `'${quoted.join('')}'`;
}
