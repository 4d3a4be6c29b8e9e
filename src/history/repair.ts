// Checks and repairs a history. A check is a repair that returns only its list of problems, so the two always agree.
import type { MessageParam } from '@anthropic-ai/sdk/resources/messages/messages';
import { invalidOption } from '../errors.js';
import { type Block, blocksOf, isThinking, type Message, roleOf, textBlock } from '../util/api.js';
import { isObject, omit, same, stringify } from '../util/json.js';
import { isBlank } from '../util/text.js';
import { asText, cleanBlock } from './blocks.js';
import { type Draft, hasContent, type Piece, type ReportAt, setsEffort, turnsOf } from './draft.js';
import { excessMedia, type MediaLimits, mediaIn, WIDEST, withoutMedia } from './media.js';
import { pairCalls, rekeyServerCalls, textBeforeCalls } from './pairing.js';
import { type HistoryProblem, problem } from './problems.js';
import { pairServerCalls } from './server-calls.js';
import { readSession } from './sessions/read.js';
import { placeSystem } from './system.js';

/** API messages, in the SDK's beta types or its general ones. */
export type History = readonly (Message | MessageParam)[];

export interface Repaired {
  messages: Message[];
  repairs: HistoryProblem[];
}

/** Why the API would reject this history, in order. It knows no model, and cannot verify a thinking signature. */
export function checkHistory(messages: History): HistoryProblem[] {
  return repairHistory(messages).repairs;
}

/** A history that the API accepts, with every word that can be kept. Sound messages are returned as they came. */
export function repairHistory(messages: History): Repaired {
  return repairWithin(messages, WIDEST);
}

export function repairWithin(history: readonly unknown[], limits: MediaLimits): Repaired {
  if (!Array.isArray(history)) throw invalidOption('A history must be an array of messages.');
  const repairs: HistoryProblem[] = [];
  const report: ReportAt = (rule, message, at) => repairs.push(problem(rule, message, at.message, at.index));
  const session = readSession(history);
  const given = session?.messages ?? history;
  if (session) {
    const why = `This is a session of ${session.program}, so its messages were put in the API's form.`;
    report('bad_message', why, { message: 0 });
  }

  let drafts = given.flatMap((message, index) => draftOf(message, index, limits, report)).filter(hasContent);
  // One repair can call for another: removing a server call may leave its turn ending in thinking.
  for (let before = -1; before < repairs.length; ) {
    before = repairs.length;
    drafts = pairCalls(drafts, report).filter(hasContent);
    pairServerCalls(drafts, report);
    rekeyServerCalls(drafts, report);
    for (const turn of turnsOf(drafts)) orderTurn(turn, report);
    for (const draft of drafts) dropBlank(draft, report);
    drafts = drafts.filter(hasContent);
    placeSystem(drafts, report);
  }
  limitMarkers(drafts, report);

  const messages = limitMedia(drafts, limits, report).map((message, i) => {
    const original = given[drafts[i]?.message ?? -1];
    return isUnchanged(original, message) ? (original as Message) : message;
  });
  repairs.sort((a, b) => a.messageIndex - b.messageIndex || (a.blockIndex ?? -1) - (b.blockIndex ?? -1));
  return { messages, repairs };
}

function isUnchanged(original: unknown, message: Message): boolean {
  return isObject(original) && same({ ...original, content: blocksOf(original as unknown as Message) }, message);
}

const ROLES = ['user', 'assistant', 'system'] as const;

export const looksLikeMessage = (given: unknown): given is Record<string, unknown> =>
  isObject(given) && ('role' in given || 'content' in given);

/** A block that has lost its message is kept. Any other object is some program's wrapper, and only its words are. */
function asContent(given: unknown): unknown {
  const isWrapper = isObject(given) && roleOf({ type: String(given.type) }) === 'other';
  return isWrapper ? stringify(given) : given;
}

function draftOf(given: unknown, message: number, limits: MediaLimits, report: ReportAt): Draft[] {
  const fields = looksLikeMessage(given) ? given : { content: asContent(given) };
  const role = ROLES.find((known) => known === stringify(fields.role).slice(1, -1).trim().toLowerCase()) ?? 'user';
  if (role !== fields.role)
    report('bad_message', `The role is ${fields.role ? stringify(fields.role) : 'missing'}.`, { message });

  const others = omit(fields, 'role', 'content');
  const extras = role === 'system' ? omit(others, 'clear_at', 'output_config') : others;
  const names = Object.keys(extras);
  if (names.length > 0) report('extra_field', `A message cannot have ${names.join(' or ')}.`, { message });
  const rest = Object.keys(others).length > names.length ? { rest: omit(others, ...names) } : {};

  const { content } = fields;
  if (isObject(content) || typeof content === 'number' || typeof content === 'boolean') {
    report('bad_message', 'The content must be text or a list of blocks.', { message });
  }
  const blocks = Array.isArray(content) ? content : [typeof content === 'string' ? textBlock(content) : content];
  const pieces = (content ? blocks : []).flatMap((raw, i): Piece[] => {
    const at = { message, index: Array.isArray(content) ? i : undefined };
    const block = cleanBlock(raw, role, limits, (rule, text) => report(rule, text, at));
    return block ? [{ block, ...at }] : [];
  });
  // Other providers' parts and calls have no place in this API, but what they say is worth keeping.
  const foreign = [...(Array.isArray(extras.parts) && !content ? extras.parts : []), extras.tool_calls];
  for (const block of foreign.flatMap((part) => asText(part) ?? [])) pieces.push({ block, message, index: undefined });

  if (pieces.length === 0 && (!content || blocks.length === 0) && !setsEffort(rest)) {
    report('empty_content', 'The message is empty.', { message });
  }
  const draft = { role, pieces, message, ...rest };
  dropBlank(draft, report);
  return [draft];
}

function dropBlank(draft: Draft, report: ReportAt): void {
  const { pieces, message } = draft;
  if (pieces.length === 0 || !pieces.every(({ block }) => block.type === 'text' && isBlank(block.text))) return;
  report('empty_content', 'The message holds nothing but whitespace.', { message });
  draft.pieces = [];
}

function orderTurn(turn: [Draft, ...Draft[]], report: ReportAt): void {
  if (turn[0].role !== 'assistant') return;
  const pieces = turn.flatMap((draft) => draft.pieces);
  const last = pieces.at(-1);
  const ordered = last && isThinking(last.block) ? pieces.slice(0, -1) : textBeforeCalls(pieces, ({ block }) => block);
  if (!last || ordered === pieces) return;
  if (isThinking(last.block)) report('bad_thinking', 'An assistant turn cannot end in thinking.', last);
  else report('text_after_call', 'Text after the last call separates it from its result.', last);
  for (const draft of turn) draft.pieces = [];
  turn[0].pieces = ordered.slice(0, ordered.findLastIndex(({ block }) => !isThinking(block)) + 1);
}

function limitMarkers(drafts: readonly Draft[], report: ReportAt): void {
  const markerOf = ({ block }: Piece): { ttl?: string } | undefined =>
    ('cache_control' in block && block.cache_control) || undefined;
  const marked = drafts.flatMap((draft) => draft.pieces.filter(markerOf));
  let short = false;
  marked.forEach((piece, i) => {
    const long = markerOf(piece)?.ttl === '1h';
    const surplus = i < marked.length - 4;
    short ||= !surplus && !long;
    if (!surplus && !(long && short)) return;
    const why = surplus ? 'A request takes four cache markers at most.' : 'A 1h marker cannot follow a 5m one.';
    report('bad_cache_marker', why, piece);
    piece.block = omit(piece.block, 'cache_control') as Block;
  });
}

function limitMedia(drafts: readonly Draft[], limits: MediaLimits, report: ReportAt): Message[] {
  const messages = drafts.map(({ role, pieces, rest }) => {
    return { role, content: pieces.map(({ block }) => block), ...rest } as Message;
  });
  const paths = excessMedia(mediaIn(messages), limits).map(({ path }) => path);
  for (const [m, b] of paths) {
    const piece = drafts[m]?.pieces[b] as Piece;
    report('too_much_media', 'With this, the history has more images, pages or bytes than a request takes.', piece);
  }
  return withoutMedia(messages, paths, 'the conversation holds too many');
}
