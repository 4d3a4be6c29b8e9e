import { createHash } from 'node:crypto';
import { toLine } from './line.js';

/** 32 hex digits that stand for any string. They have no separator, case or length for a file system to interpret. */
export function digestOf(text: string): string {
  return createHash('sha256').update(toLine(text)).digest('hex').slice(0, 32);
}
