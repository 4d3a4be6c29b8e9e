// The list of calls with effects. The model is shown it whenever it loses sight of the calls themselves.
import { flatten } from '../../history/blocks.js';
import { clip } from '../../util/text.js';
import type { Fact } from '../entries.js';
import type { Call, Thread, Write } from '../state.js';

const MOST_LISTED = 40;

export interface Writes {
  latest: Write[];
  /** How many came before those, and are only counted. */
  earlier: number;
}

export function writeOf({ id, use, input }: Call, { kind, content }: Fact<'result' | 'late'>): Write {
  // A slice would keep the whole of a long text alive.
  const brief = (text: string): string => structuredClone(clip(text, 140).replace(/\s+/g, ' '));
  const result = kind === 'unknown' || kind === 'later' ? kind : { text: brief(flatten(content)) };
  return { call: id, name: use.name, input: brief(JSON.stringify(input)), result };
}

/** A sub-agent's writes were made `through` the call to it, which is all that its parent's history shows of them. */
export function noteWrites({ writes }: Thread, { latest, earlier }: Writes, through?: string): void {
  writes.total += earlier + latest.length;
  const added = through === undefined ? latest : latest.map((write) => ({ ...write, through }));
  writes.latest = [...writes.latest, ...added].slice(-MOST_LISTED);
}

/** The writes that a thread has made since it had made `count`. */
export function writesSince({ writes }: Thread, count: number): Writes {
  const made = writes.total - count;
  const latest = made > 0 ? writes.latest.slice(-made) : [];
  return { latest, earlier: made - latest.length };
}
