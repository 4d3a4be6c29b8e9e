// Every call has its result, in the right place.

import {
  asObject,
  asString,
  blocksOf,
  isServerCall,
  isServerResult,
  type Located,
  reject,
  type Turn,
} from '../wire.js';
import type { Subject } from './subject.js';

const callsIn = (turn: Turn | undefined): Located[] =>
  turn?.blocks.filter(({ block }) => block.type === 'tool_use') ?? [];

export function checkPairing(subject: Subject): void {
  const turns = renumber(subject.turns);
  const ids = new Set<unknown>();
  // Calls to asynchronous tools, which may be answered again in a later turn.
  const running = new Set<unknown>();
  turns.forEach((turn, index) => {
    for (const { block, path } of callsIn(turn)) {
      if (ids.has(block.id)) reject(`${path}: \`tool_use\` ids must be unique`);
      ids.add(block.id);
    }
    if (turn.role === 'assistant') checkAnswered(turn, turns[index + 1]);
    else checkResults(turn, callsIn(turns[index - 1]), running);
  });
  checkServerCalls(turns);
  checkProgrammatic(subject);
}

/** The API's pairing errors number the messages after merging those of one role, and as if a user spoke first. */
function renumber(turns: Turn[]): Turn[] {
  const first = turns[0]?.role === 'assistant' ? 1 : 0;
  return turns.map(({ role, blocks }, index) => {
    const message = first + index;
    return {
      role,
      message,
      blocks: blocks.map(({ block }, at) => ({ block, role, message, path: `messages.${message}.content.${at}` })),
    };
  });
}

function checkAnswered(turn: Turn, next: Turn | undefined): void {
  const answered = new Set<unknown>();
  for (const { block } of next?.blocks ?? []) {
    if (block.type !== 'tool_result') break;
    answered.add(block.tool_use_id);
  }
  // Text after the last call comes between the calls and their results.
  const parted = turn.blocks.at(-1)?.block.type === 'text';
  const open = callsIn(turn).filter(({ block }) => parted || !answered.has(block.id));
  if (!open[0]) return;
  reject(
    `messages.${open[0].message}: \`tool_use\` ids were found without \`tool_result\` blocks immediately after: ${open.map(({ block }) => block.id).join(', ')}. Each \`tool_use\` block must have a corresponding \`tool_result\` block in the next message.`,
  );
}

function checkResults(turn: Turn, calls: Located[], running: Set<unknown>): void {
  const byId = new Map(calls.map(({ block }) => [block.id, block]));
  const seen = new Set<unknown>();
  for (const { block, path } of turn.blocks) {
    if (block.type !== 'tool_result') continue;
    const id = block.tool_use_id;
    const call = byId.get(id);
    const followsUp = running.delete(id);
    if (!call && !followsUp) {
      reject(
        `${path}: unexpected \`tool_use_id\` found in \`tool_result\` blocks: ${id}. Each \`tool_result\` block must have a corresponding \`tool_use\` block in the previous message.`,
      );
    }
    if (seen.has(id) && !followsUp) {
      reject(`${path}: each tool_use must have a single result. Found multiple \`tool_result\` blocks with id: ${id}`);
    }
    if (call && (call.toolset_name ?? null) !== (block.toolset_name ?? null)) {
      reject(
        `${path}.tool_result.toolset_name: must match the \`toolset_name\` of the \`tool_use\` block that it answers`,
      );
    }
    seen.add(id);
    if (block.status === 'running') running.add(id);
  }
}

/** A server call stays open across client results, but across nothing else. */
function checkServerCalls(turns: Turn[]): void {
  const open = new Map<unknown, Located>();
  for (const { role, blocks } of turns) {
    for (const located of blocks) {
      const { block, path } = located;
      if (isServerCall(block)) {
        open.set(block.id, located);
      } else if (isServerResult(block) && !open.delete(block.tool_use_id)) {
        reject(
          `${path}: unexpected \`tool_use_id\` found in \`${block.type}\` blocks: ${block.tool_use_id}. Each \`${block.type}\` block must have a corresponding \`server_tool_use\` block before it.`,
        );
      } else if (role === 'user' && block.type !== 'tool_result') {
        for (const call of open.values()) rejectOpen(call);
      }
    }
  }
}

function rejectOpen({ block, message }: Located): never {
  const tool = block.type === 'mcp_tool_use' ? 'mcp' : asString(block.name).replace(/^(tool_search)_.*/, '$1');
  reject(
    `messages.${message}: \`${block.name}\` tool use with id \`${block.id}\` was found without a corresponding \`${tool}_tool_result\` block`,
  );
}

/** Code that called a client tool is still running in its container, waiting for text. */
function checkProgrammatic({ body, turns, counting }: Subject): void {
  const index = turns.findLastIndex(({ role }) => role === 'assistant');
  const pending = callsIn(turns[index]).filter(({ block }) =>
    asString(asObject(block.caller).type).startsWith('code_execution'),
  );
  if (!pending.length) return;
  if (!body.container && !counting) {
    reject('container_id is required when there are pending tool uses generated by code execution with tools.');
  }
  const ids = new Set(pending.map(({ block }) => block.id));
  for (const { block, path } of turns[index + 1]?.blocks ?? []) {
    if (block.type !== 'tool_result') {
      reject(`${path}: only \`tool_result\` blocks are allowed when responding to programmatic tool calls`);
    }
    if (ids.has(block.tool_use_id) && blocksOf(block.content).some(({ type }) => type !== 'text')) {
      reject(`${path}.tool_result.content: results of programmatic tool calls must contain only text`);
    }
  }
}
