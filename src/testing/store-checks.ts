// What the cases of the store suite are written with.
import type { OpenOptions, RunWriter, Store } from '../stores/store.js';

export interface Subject {
  readonly store: Store;
  /** Unique to the case, and the start of any other id that it uses. */
  readonly id: string;
  /** Opens a run, appends any entries, and sees to closing and deleting it. */
  open(entries?: string[], id?: string, options?: OpenOptions): Promise<RunWriter>;
  /** The case's own ids in `list()`, sorted. */
  listed(): Promise<string[]>;
}

export type Check = (subject: Subject) => Promise<void>;

export function same(actual: unknown, expected: unknown, what: string): void {
  if (Array.isArray(actual) && Array.isArray(expected) && actual.length === expected.length) {
    for (const [index, item] of expected.entries()) same(actual[index], item, `${what}, item ${index}`);
  } else if (actual !== expected) {
    throw new Error(`${what}: expected ${show(expected)}, got ${show(actual)}.`);
  }
}

export function show(value: unknown): string {
  const text = JSON.stringify(value) ?? 'undefined';
  return text.length > 200 ? `${text.slice(0, 200)}…` : text;
}
