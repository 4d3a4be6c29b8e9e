// Claude Code's session files, and the stream that it and the Agent SDK print. A line wraps a message as
// `{ type, message, uuid, parentUuid }`, among lines that are the program's own bookkeeping.
import { isObject, same } from '../../util/json.js';
import { blocksIn, branchTo, fieldsOf, type Line, type Said } from './lines.js';

/** A line of an unknown type that wraps a whole message is a message too, since dropping it would lose its words. */
export const isClaudeCodeMessage = ({ type, role, content, message, uuid }: Line): boolean =>
  content === undefined &&
  isObject(message) &&
  'content' in message &&
  (['user', 'assistant'].includes((type ?? role) as string) || (uuid !== undefined && 'role' in message));

const roleOf = (line: Line): unknown => fieldsOf(line.message).role ?? line.type ?? line.role;
const contentOf = (line: Line): unknown[] => blocksIn(fieldsOf(line.message).content);
const idsIn = (line: Line, type: string, key: string): unknown[] =>
  contentOf(line).flatMap((block) => (isObject(block) && block.type === type ? [block[key]] : []));
const resultsIn = (line: Line): unknown[] => idsIn(line, 'tool_result', 'tool_use_id');
const isBoundary = (line: Line): boolean => line.subtype === 'compact_boundary';

/** The conversation as the model would see it next. */
export function readClaudeCode(all: readonly Line[]): Said[] {
  // A sub-agent's lines are a conversation of their own, which is the one to read only in the sub-agent's own file.
  const main = all.filter((line) => !line.isSidechain && !line.parent_tool_use_id);
  const own = main.some(isClaudeCodeMessage) ? main : all;
  // Resuming a session writes some of its lines again.
  const lines = [...new Map(own.map((line) => [line.uuid ?? line, line])).values()].filter(
    (line) => 'uuid' in line || isClaudeCodeMessage(line),
  );
  const branch = sinceCompaction(branchTo(lines.findLast(isClaudeCodeMessage), lines, 'uuid', 'parentUuid'), lines);
  return withWholeRounds(branch, lines).flatMap(saidIn);
}

/** A summary replaces all that came before its boundary, but for the stretch that the boundary says was kept. */
function sinceCompaction(branch: Line[], lines: readonly Line[]): Line[] {
  const at = branch.findLastIndex(isBoundary);
  if (at < 0) return branch;
  const since = branch.slice(at);
  const { headUuid, tailUuid, anchorUuid } = fieldsOf(fieldsOf(since[0]?.compactMetadata).preservedSegment);
  const [head, tail] = [headUuid, tailUuid].map((id) => lines.findIndex(({ uuid }) => id && uuid === id));
  if (head === undefined || tail === undefined || head < 0 || tail < head) return since;
  const before = lines.slice(head, Math.min(tail + 1, lines.indexOf(since[0] as Line)));
  const kept = branchTo(before.at(-1), before, 'uuid', 'parentUuid');
  const after = Math.max(
    since.findIndex(({ uuid }) => uuid === anchorUuid),
    0,
  );
  return [...new Set([...since.slice(0, after + 1), ...kept, ...since.slice(after + 1)])];
}

/**
 * Each block of a reply has a line of its own, and each result hangs from the line of its call. So when calls run in
 * parallel, parts of the round lie off the branch, and results can come between the parts of the reply.
 */
function withWholeRounds(branch: Line[], lines: readonly Line[]): Line[] {
  const replies = repliesIn(lines);
  // The branch comes last, so that its result is the one kept for a call that has two.
  const results = new Map([...lines, ...branch].flatMap((line) => resultsIn(line).map((id) => [id, line] as const)));
  const ordered = new Set<Line>();
  for (const line of branch) {
    if (ordered.has(line)) continue;
    const reply = replies.get(line) ?? [line];
    const calls = reply.flatMap((part) => idsIn(part, 'tool_use', 'id'));
    const answers = calls.flatMap((id): Line[] => (results.has(id) ? [results.get(id) as Line] : []));
    for (const each of [...reply, ...answers]) ordered.add(each);
  }
  return [...ordered];
}

/** For each line of a reply, all the lines of that reply. */
function repliesIn(lines: readonly Line[]): Map<Line, Line[]> {
  const replies = new Map<Line, Line[]>();
  const open = new Map<string, Line[]>();
  for (const line of lines.filter(isClaudeCodeMessage)) {
    const { id } = fieldsOf(line.message);
    // Some gateways give every reply the same id, so a reply never reaches past a new prompt.
    if (roleOf(line) === 'user' && !line.isMeta && resultsIn(line).length === 0) open.clear();
    if (roleOf(line) !== 'assistant' || typeof id !== 'string') continue;
    const key = `${id} ${typeof line.requestId === 'string' ? line.requestId : ''}`;
    const parts = open.get(key) ?? [];
    if (!parts.some((part) => same(contentOf(part), contentOf(line)))) parts.push(line);
    open.set(key, parts);
    replies.set(line, parts);
  }
  return replies;
}

function saidIn(line: Line): Said[] {
  const attachment = fieldsOf(line.attachment);
  // This is what the user typed while the model was working.
  if (attachment.type === 'queued_command') return [{ role: 'user', content: blocksIn(attachment.prompt), line }];
  // An API error is shown to the user as if the assistant had said it.
  if (!isClaudeCodeMessage(line) || line.isApiErrorMessage) return [];
  return [{ role: roleOf(line), content: contentOf(line), line }];
}
