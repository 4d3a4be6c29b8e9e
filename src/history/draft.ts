// A history under repair. Every block remembers where it stood, so that problems name places in the original.
import type { Block, Message } from '../util/api.js';
import type { Rule } from './problems.js';

export interface Piece {
  block: Block;
  message: number;
  index: number | undefined;
}

export interface Draft {
  role: Message['role'];
  pieces: Piece[];
  /** Its index in the original, or that of the message it was added for. */
  message: number;
  /** A system message's other fields. */
  rest?: object;
}

export type ReportAt = (rule: Rule, message: string, at: { message: number; index?: number | undefined }) => void;

/** The API reads neighbouring messages of one role as a single turn. */
export function turnsOf(drafts: readonly Draft[]): [Draft, ...Draft[]][] {
  const turns: [Draft, ...Draft[]][] = [];
  for (const draft of drafts) {
    const turn = turns.at(-1);
    if (turn?.[0].role === draft.role) turn.push(draft);
    else turns.push([draft]);
  }
  return turns;
}

/** Such a system message is the only kind that may have no blocks. */
export const setsEffort = ({ rest }: Pick<Draft, 'rest'>): boolean => rest !== undefined && 'output_config' in rest;

export const hasContent = (draft: Draft): boolean => draft.pieces.length > 0 || setsEffort(draft);
