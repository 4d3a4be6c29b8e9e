// The rules between blocks: every call has one result, at the start of the very next turn.
import {
  type Block,
  isCall,
  isMedia,
  isServerCall,
  isServerResult,
  isThinking,
  type ToolResult,
  type ToolUse,
  textBlock,
} from '../util/api.js';
import { isBlank } from '../util/text.js';
import { flatten } from './blocks.js';
import { type Draft, type Piece, type ReportAt, turnsOf } from './draft.js';

const NO_RESULT = 'No result was recorded for this call. It may or may not have run: check before repeating it.';

/** An id that the API takes and that is not taken. It is `id` itself wherever that will do. */
export function freshId(id: unknown, taken: (id: string) => boolean, from = 2): string {
  const legal = String(id ?? '').replace(/[^a-zA-Z0-9_-]/g, '_') || 'call';
  let fresh = legal;
  for (let n = from; taken(fresh); n++) fresh = `${legal}_${n}`;
  return fresh;
}

interface Pair {
  call: Piece & { block: ToolUse };
  turn: number;
  result?: Piece;
  /** The result already stands where it should. */
  placed?: boolean;
}

export function pairCalls(drafts: readonly Draft[], report: ReportAt): Draft[] {
  const turns = turnsOf(drafts);
  const pairs = match(turns, report);
  return turns.flatMap((turn, t) => {
    const due = (pairs[t] ?? [])
      .filter((pair) => !pair.placed)
      .map((pair) => pair.result ?? missingResult(pair, report));
    const next = turns[t + 1]?.[0];
    if (due.length === 0) return turn;
    if (next?.role !== 'user') return [...turn, { role: 'user' as const, pieces: due, message: turn[0].message }];
    const answered = next.pieces.findLastIndex(({ block }) => block.type === 'tool_result') + 1;
    next.pieces = [...next.pieces.slice(0, answered), ...due, ...next.pieces.slice(answered)];
    return turn;
  });
}

/** Finds each call's result, and lifts out of the drafts every result that cannot stay where it is. */
function match(turns: readonly Draft[][], report: ReportAt): Pair[][] {
  const pairs: Pair[][] = turns.map(() => []);
  const byId = new Map<unknown, { all: Pair[]; next: number }>();
  const rekey = rekeyer(turns, report);
  turns.forEach((turn, t) => {
    let leading = turn[0]?.role === 'user';
    const visit = (piece: Piece): Piece[] => {
      const { block } = piece;
      if (isCall(block)) {
        const pair = { call: { ...piece, block: rekey(block, piece) }, turn: t };
        const calls = byId.get(block.id);
        // Where ids repeat, a result answers the latest turn to use its id, in the order of that turn's calls.
        if (calls?.all[0]?.turn === t) calls.all.push(pair);
        else byId.set(block.id, { all: [pair], next: 0 });
        pairs[t]?.push(pair);
        return [pair.call];
      }
      if (block.type !== 'tool_result') {
        leading = false;
        return [piece];
      }
      const calls = byId.get(block.tool_use_id);
      const pair = calls?.all[calls.next++];
      if (!pair) {
        if (calls) report('duplicate_result', `Call ${block.tool_use_id} already has a result.`, piece);
        else report('orphan_result', `No earlier call has the id ${block.tool_use_id}.`, piece);
        leading = false;
        return resultAsText(block, turn[0]?.role === 'user').map((plain) => ({ ...piece, block: plain }));
      }
      pair.result = { ...piece, block: { ...block, tool_use_id: pair.call.block.id } };
      pair.placed = leading && pair.turn === t - 1;
      if (pair.placed) return [pair.result];
      report('misplaced_result', `The result of ${block.tool_use_id} does not come straight after its call.`, piece);
      return [];
    };
    for (const draft of turn) draft.pieces = draft.pieces.flatMap(visit);
  });
  return pairs;
}

function rekeyer(turns: readonly Draft[][], report: ReportAt): (call: ToolUse, at: Piece) => ToolUse {
  const pieces = turns.flat().flatMap((draft) => draft.pieces);
  const given = new Set(pieces.flatMap(({ block }) => (isCall(block) ? [block.id] : [])));
  const used = new Set<string>();
  return (call, at) => {
    const id = freshId(call.id, (fresh) => used.has(fresh) || (fresh !== call.id && given.has(fresh)), used.size + 1);
    if (used.has(call.id)) report('duplicate_call_id', `An earlier call also has the id ${call.id}.`, at);
    else if (id !== call.id) report('bad_call_id', `The id ${call.id} has characters that the API rejects.`, at);
    used.add(id);
    return id === call.id ? call : { ...call, id };
  };
}

/** The API takes only ids of its own form for the tools that it runs. Another provider's gateway gives others. */
export function rekeyServerCalls(drafts: readonly Draft[], report: ReportAt): void {
  const pieces = drafts.flatMap((draft) => draft.pieces);
  const taken = new Set(pieces.flatMap(({ block }) => (isServerCall(block) ? block.id : [])));
  const renamed = new Map<string, string>();
  for (const piece of pieces) {
    const { block } = piece;
    if (block.type === 'server_tool_use' && !/^srvtoolu_\w+$/.test(block.id)) {
      report(
        'bad_call_id',
        `The id of a server call must be srvtoolu_ and letters, digits or _, unlike ${block.id}.`,
        piece,
      );
      const id = freshId(`srvtoolu_${String(block.id).replace(/^srvtoolu_|\W/g, '') || 'call'}`, (each) =>
        taken.has(each),
      );
      taken.add(id);
      renamed.set(block.id, id);
      piece.block = { ...block, id };
    } else if (isServerResult(block) && renamed.has(block.tool_use_id)) {
      piece.block = { ...block, tool_use_id: renamed.get(block.tool_use_id) } as Block;
    }
    const { caller } = piece.block as { caller?: { tool_id?: string } | null };
    const tool_id = renamed.get(caller?.tool_id ?? '');
    if (tool_id) piece.block = { ...piece.block, caller: { ...caller, tool_id } } as Block;
  }
}

function missingResult({ call }: Pair, report: ReportAt): Piece {
  const { id, name, toolset_name } = call.block;
  report('missing_result', `The call to ${name} (${id}) has no result in the next message.`, call);
  const toolset = toolset_name ? { toolset_name } : {};
  return { ...call, block: { type: 'tool_result', tool_use_id: id, content: NO_RESULT, is_error: true, ...toolset } };
}

/** For a result that has no call to answer. Media can stay beside the text only in a user message. */
export function resultAsText({ tool_use_id, content = '' }: ToolResult, keepMedia: boolean): Block[] {
  const media = keepMedia && Array.isArray(content) ? content.filter(isMedia) : [];
  const text = flatten(Array.isArray(content) && keepMedia ? content.filter((block) => !isMedia(block)) : content);
  return [textBlock(`[Result of tool call ${tool_use_id}]${isBlank(text) ? '' : `\n${text}`}`), ...media];
}

/** The API rejects a turn that ends in text after a call, as if the call had no result. */
export function textBeforeCalls<T>(items: readonly T[], blockOf: (item: T) => Block): readonly T[] {
  const firstCall = items.findIndex((item) => isCall(blockOf(item)));
  const end = items.findLastIndex((item) => blockOf(item).type !== 'text' && !isThinking(blockOf(item))) + 1;
  if (firstCall < 0 || end === items.length) return items;
  return [...items.slice(0, firstCall), ...items.slice(end), ...items.slice(firstCall, end)];
}
