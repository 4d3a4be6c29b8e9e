// What users see of a state.
import { closeServerCalls } from '../history/server-calls.js';
import type { Pending, Usage } from '../outcome.js';
import type { Message, ToolResult } from '../util/api.js';
import { copy } from '../util/json.js';
import { resultBlock } from './round.js';
import { type Call, openCalls, type Task, type Thread, treeOf } from './state.js';
import { appendUser } from './transcript.js';
import { NOT_STARTED, READ_STOPPED, UNDECIDED, UNKNOWN } from './words.js';

export function usageOf({ used }: Task): Usage {
  return {
    turns: used.turns,
    inputTokens: used.input,
    outputTokens: used.output,
    cacheReadTokens: used.read,
    cacheWriteTokens: used.write,
    ...(!used.unpriced && { usd: used.usd }),
  };
}

export function pendingOf(root: Thread): Pending[] {
  return treeOf(root)
    .flatMap(openCalls)
    .flatMap(({ use, input, asked, approved }) => {
      const reason = asked === 'unknown_outcome' || (asked === 'approval' && !approved) ? asked : undefined;
      return reason ? [{ callId: use.id, name: use.name, input: copy(input), reason }] : [];
    });
}

/** The history with nothing left open, so that any loop can go on from it. The state itself stays resumable. */
export function transcriptOf({ messages, round, held, serverCalls }: Thread): Message[] {
  const closed = [...messages];
  const answer = (call: Call): ToolResult =>
    resultBlock(call, call.result?.content ?? standIn(call), call.result?.kind !== 'ok');
  const blocks = [...(round ?? []).map(answer), ...held.blocks];
  if (blocks.length > 0) appendUser(closed, blocks);
  return serverCalls.size > 0 ? closeServerCalls(closed) : closed;
}

function standIn({ start, asked, approved }: Call): string {
  if (start) return start.effect === 'read' ? READ_STOPPED : UNKNOWN;
  return asked === 'approval' && !approved ? UNDECIDED : NOT_STARTED;
}
