import { isError, stringify } from './json.js';

export const isBlank = (text: string): boolean => !/\S/.test(text);

/** The first `length` code units, or one fewer if that would split a character. */
export function head(text: string, length: number): string {
  return text.slice(0, Math.max(0, length)).replace(/[\ud800-\udbff]$/, '');
}

export function tail(text: string, length: number): string {
  return text.slice(Math.max(0, text.length - length)).replace(/^[\udc00-\udfff]/, '');
}

export function clip(text: string, length: number): string {
  return text.length <= length ? text : `${head(text, length - 1)}…`;
}

const encoder = new TextEncoder();

export function utf8Length(text: string): number {
  return /[\u0080-\uffff]/.test(text) ? encoder.encode(text).length : text.length;
}

/** 64 bits of FNV-1a in two lanes: enough to notice a change, and no defence against forgery. */
export function fingerprint(text: string): string {
  let [low, high] = [0x811c9dc5, 0x9e3779b9];
  for (let i = 0; i < text.length; i++) {
    low = Math.imul(low ^ text.charCodeAt(i), 0x01000193);
    high = Math.imul(high ^ text.charCodeAt(i), 0x5bd1e995) ^ (high >>> 15);
  }
  return [low, high].map((lane) => (lane >>> 0).toString(16).padStart(8, '0')).join('');
}

/** The message of whatever was thrown, which need not be an `Error`. */
export function describe(thrown: unknown): string {
  if (isError(thrown)) return String(thrown.message || thrown.name);
  return typeof thrown === 'string' ? thrown : stringify(thrown);
}

export const figure = (count: number): string => String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ',');
