// Other programs keep a conversation as a session file, whose lines wrap the messages. This finds the messages.
import { isObject } from '../../util/json.js';
import { isClaudeCodeMessage, readClaudeCode } from './claude-code.js';
import type { Said } from './lines.js';
import { isPiMessage, readPi } from './pi.js';
import { isUseChatMessage, readUseChat } from './use-chat.js';

export interface Session {
  /** The program that wrote it. */
  program: string;
  /** In the API's shape, but not yet checked against its rules. */
  messages: unknown[];
  /** For each message, the index of the line where it starts. */
  starts: number[];
  /** How many lines hold a message that is no part of the conversation, such as one on an abandoned branch. */
  leftOut: number;
}

const USE_CHAT = { program: 'useChat', isMessage: isUseChatMessage, read: readUseChat };
const READERS = [
  { program: 'Claude Code', isMessage: isClaudeCodeMessage, read: readClaudeCode },
  { program: 'pi', isMessage: isPiMessage, read: readPi },
  USE_CHAT,
];

/** `undefined` unless these are the lines of a session. */
export function readSession(given: readonly unknown[]): Session | undefined {
  const lines = given.filter(isObject);
  // Reading a history as a wrapped session would lose the messages that have no wrapper.
  const isBare = lines.some((line) => 'role' in line && 'content' in line);
  const reader = (isBare ? [USE_CHAT] : READERS).find(({ isMessage }) => lines.some(isMessage));
  if (!reader) return undefined;
  const said = reader.read(lines);
  const turns = joinNeighbours(said);
  const used = new Set(said.map(({ line }) => line));
  const indexes = new Map(given.map((line, index) => [line, index]));
  return {
    program: reader.program,
    messages: turns.map(({ role, content }) => ({ role, content })),
    starts: turns.map(({ line }) => indexes.get(line) ?? 0),
    leftOut: lines.filter((line) => reader.isMessage(line) && !used.has(line)).length,
  };
}

function joinNeighbours(said: readonly Said[]): Said[] {
  const turns: Said[] = [];
  for (const each of said.filter(({ content }) => content.length > 0)) {
    const last = turns.at(-1);
    if (last && last.role === each.role) for (const block of each.content) last.content.push(block);
    else turns.push({ ...each, content: [...each.content] });
  }
  return turns;
}
