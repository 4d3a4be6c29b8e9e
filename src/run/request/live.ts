// The events of a reply while it streams. None is stored: the journal gets the reply once it is whole.
import { PartialOutput } from '../../claude/partial-output.js';
import type { Watcher } from '../../claude/reply.js';
import { type Block, blocksOf, isCall, isServerCall, isServerResult } from '../../util/api.js';
import { copy } from '../../util/json.js';
import type { Session } from '../session.js';

export interface LiveEvents extends Pick<Watcher, 'delta' | 'server'> {
  /** The reply is whole. */
  end(): void;
}

export function liveEvents({ thread, plan, log }: Pick<Session, 'thread' | 'plan' | 'log'>): LiveEvents {
  const follow = (): PartialOutput | undefined =>
    plan.output && new PartialOutput((value) => log.emit({ type: 'partial_output', value }));
  let answer = follow();
  const serverCalls: Block[] = [];

  /** A paused turn, or one that also called a client tool, gives the result in a later reply than the call. */
  function nameOfCall(id: string): string {
    const isIt = (block: Block): boolean => isServerCall(block) && block.id === id;
    const call = serverCalls.find(isIt) ?? thread.messages.flatMap(blocksOf).findLast(isIt);
    return call && 'name' in call ? call.name : '';
  }

  return {
    delta(type, text, block) {
      if (!log.watched) return;
      if (type !== 'tool_input') log.emit({ type, text });
      else if (isCall(block)) log.emit({ type, callId: block.id, name: block.name, json: text });
      if (type === 'text') answer?.add(text);
    },
    server(block) {
      serverCalls.push(block);
      // Any words before a server tool ran were not the answer.
      answer = follow();
      if (!log.watched) return;
      if (isServerResult(block)) {
        const callId = block.tool_use_id;
        const content = 'content' in block ? copy(block.content) : undefined;
        log.emit({ type: 'server_tool_result', callId, name: nameOfCall(callId), content });
      } else if (isServerCall(block) && 'input' in block) {
        log.emit({ type: 'server_tool_call', callId: block.id, name: block.name, input: copy(block.input) });
      }
    },
    end: () => answer?.flush(),
  };
}
