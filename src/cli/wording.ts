// The parts of a story in words, for the transcript and the report alike.
import type { Block } from '../util/api.js';
import { dollars, duration, needOf, tokens } from './format.js';
import { type Call, type EventOf, type Note, type Turn, total } from './story.js';

export const SPEAKERS: Record<EventOf<'input'>['from'], string> = { task: 'Task', steer: 'Steering', loop: 'stopwise' };

export function noteText(note: Exclude<Note, { type: 'input' }>): string {
  switch (note.type) {
    case 'resume':
      return 'Resumed.';
    case 'failure':
      if (note.code === 'abandoned') return 'The request was abandoned.';
      return `The request failed (${note.status ?? note.code}): ${note.message}`;
    case 'retry':
      return note.waitMs > 0 ? `Asked again after ${duration(note.waitMs)}.` : 'Asked again.';
    case 'notice':
      return note.message;
    case 'distilled':
      return `The context was distilled from ${tokens(note.before)} to ${tokens(note.after)} tokens.`;
    case 'summary': {
      const cost = note.usage.usd === undefined ? '' : ` and cost ${dollars(note.usage.usd)}`;
      return `A request for a summary took ${duration(note.at - note.since)}${cost}.`;
    }
    case 'end':
      return `Stopped: ${note.status}${note.limit || note.error ? ` (${note.limit ?? note.error?.code})` : ''}.`;
  }
}

/** A reply's blocks. The API splits text at every citation, even inside a sentence, so neighbours are joined. */
export function contentOf({ reply }: Turn): Block[] {
  const blocks: Block[] = [];
  for (const block of reply?.content ?? []) {
    const last = blocks.at(-1);
    if (block.type === 'text' && last?.type === 'text') blocks.splice(-1, 1, { ...last, text: last.text + block.text });
    else blocks.push(block);
  }
  return blocks;
}

/** The size of the context as the API measured it, or else as it was estimated. */
export const sizeOf = ({ reply, request }: Turn): number => (reply ?? request).contextTokens;

export function turnFigures(turn: Turn): string {
  const { reply, calls, notes, opening, spend } = turn;
  const since = opening.at;
  const last = Math.max(reply?.at ?? notes.at(-1)?.at ?? since, ...calls.map(({ result }) => result?.at ?? 0));
  const cost = total(spend.usd) > 0 ? [dollars(total(spend.usd))] : [];
  return [`${tokens(sizeOf(turn))} context`, ...cost, duration(last - since)].join(' · ');
}

/** Why a turn deserves a second look, if it does. */
export function oddityOf({ reply }: Turn): string | undefined {
  if (!reply) return 'no reply';
  if (!reply.kept) return `${reply.stopReason}, dropped`;
  return ['end_turn', 'tool_use'].includes(reply.stopReason) ? undefined : reply.stopReason;
}

const DECIDED = { approve: 'approved', deny: 'denied', result: 'result given by hand', not_run: 'marked as not run' };

export function callState({ id, turn, startedAt, waits, decisions, result }: Call): string {
  const wait = waits.at(-1);
  const decided = decisions.map(({ decision }) => DECIDED[decision]);
  if (!result && wait && (wait.reason !== 'approval' || decided.length === 0)) return needOf(wait);
  if (!result) return startedAt === undefined ? 'not started' : 'started, with no result';
  const cut = turn.reply?.cutCallId === id ? ['cut short'] : [];
  const timed = startedAt !== undefined && wait?.reason !== 'unknown_outcome';
  const ending = timed ? [duration(result.at - startedAt)] : decided.length > 0 ? [] : ['not run'];
  return [...cut, ...decided, ...ending].join(' · ');
}
