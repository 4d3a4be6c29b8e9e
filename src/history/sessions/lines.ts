// What the readers of other programs' session files share.
import { isObject } from '../../util/json.js';

/** One line of a session file. */
export type Line = Record<string, unknown>;

/** A message, not yet checked, and the line that it came from. */
export interface Said {
  role: unknown;
  content: unknown[];
  line: Line;
}

export const fieldsOf = (value: unknown): Line => (isObject(value) ? value : {});

export function blocksIn(content: unknown): unknown[] {
  if (Array.isArray(content)) return content;
  if (content === undefined || content === null) return [];
  return [typeof content === 'string' ? { type: 'text', text: content } : content];
}

/**
 * The lines that lead to `leaf`, oldest first. A session is a tree: going back to edit a message starts a branch, and
 * the old branch stays in the file. A line whose parent is not in the file follows the line before it.
 */
export function branchTo(leaf: Line | undefined, lines: readonly Line[], idKey: string, parentKey: string): Line[] {
  // A writer that links none of its lines means them in the order of the file.
  if (!lines.some((line) => line[parentKey])) return [...lines];
  const byId = new Map(lines.map((line) => [line[idKey], line]));
  const previous = new Map(lines.map((line, i) => [line, lines[i - 1]]));
  const branch = new Set<Line>();
  for (let line = leaf; line && !branch.has(line); ) {
    branch.add(line);
    const parent = line[parentKey];
    line = parent === null ? undefined : (parent !== undefined && byId.get(parent)) || previous.get(line);
  }
  return [...branch].reverse();
}
