import { createHash } from 'node:crypto';
import { toLine } from './line.js';

/** 32 hex digits that stand for any string. They are safe as a file name, whatever the string's characters or length. */
export function digestOf(text: string): string {
  return createHash('sha256').update(toLine(text)).digest('hex').slice(0, 32);
}
