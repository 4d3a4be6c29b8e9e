// The part of the fold that follows a reply's calls until all are answered.
import { weigh } from '../context/size.js';
import { flatten } from '../history/blocks.js';
import { isCall, type ResultContent, type ToolResult } from '../util/api.js';
import { same } from '../util/json.js';
import { clip } from '../util/text.js';
import type { Entry, Fact } from './entries.js';
import { type Call, isInterrupted, lineOf, openCalls, type State, type Thread, treeOf } from './state.js';
import { addUser } from './transcript.js';

const WRITES_LISTED = 40;

export function openRound(state: State, thread: Thread, { content, flaws = {} }: Entry<'reply'>): void {
  thread.round = content.filter(isCall).map((use) => {
    state.callIds.add(use.id);
    const flaw = Object.hasOwn(flaws, use.id) ? flaws[use.id] : undefined;
    const untouched = {
      start: undefined,
      starts: 0,
      key: undefined,
      asked: undefined,
      parked: false,
      child: undefined,
    };
    return {
      use,
      flaw,
      input: use.input,
      edited: false,
      approved: false,
      declined: false,
      ...untouched,
      result: undefined,
    };
  });
}

export function callOf(thread: Thread, id: string): Call {
  const call = thread.round?.find(({ use }) => use.id === id);
  if (!call || call.result) throw new Error(`no call ${id} is open`);
  return call;
}

export function applyToCall(
  state: State,
  thread: Thread,
  entry: Entry<'start' | 'unstart' | 'ask' | 'approve' | 'result'>,
): void {
  const call = callOf(thread, entry.call);
  call.parked = entry.type === 'ask';
  if ('key' in entry) call.key = entry.key;
  switch (entry.type) {
    case 'start':
      Object.assign(call, { start: entry, starts: call.starts + 1 });
      if (entry.key !== undefined) state.keys.set(entry.key, call);
      break;
    case 'unstart':
      if (--call.starts > 0) break;
      freeKey(state, call);
      call.start = undefined;
      break;
    case 'ask':
      if (entry.reason !== 'other') call.asked = entry.reason;
      break;
    case 'approve':
      call.approved = true;
      if (entry.input !== undefined) Object.assign(call, { input: entry.input, edited: true });
      break;
    case 'result':
      settle(state, thread, call, entry);
  }
}

function freeKey({ keys }: State, call: Call): void {
  if (call.key !== undefined && keys.get(call.key) === call) keys.delete(call.key);
}

function settle(state: State, thread: Thread, call: Call, result: Fact<'result'>): void {
  for (const child of treeOf(call.child)) {
    state.children.delete(child.callId as string);
    for (const abandoned of openCalls(child)) freeKey(state, abandoned);
    noteWrites(thread, child.writes.latest, child.writes.earlier);
  }
  const happened = result.kind === 'ok' || result.kind === 'unknown';
  if (happened && (isInterrupted(call) || result.by === 'result')) noteWrites(thread, [describeWrite(call, result)], 0);
  if (!happened) freeKey(state, call);
  else if (result.key !== undefined && !state.keys.has(result.key)) state.keys.set(result.key, call);
  if (result.kind === 'unknown') state.unsure.push(call);
  call.child = undefined;
  call.result = result;
  if (thread.round?.every((other) => other.result)) closeRound(thread, thread.round);
}

function describeWrite({ use, input }: Call, { kind, content }: Fact<'result'>): string {
  // A slice would keep the whole of a long text alive.
  const brief = (text: string): string => structuredClone(clip(text, 140).replace(/\s+/g, ' '));
  return `${use.name} ${brief(JSON.stringify(input))} -> ${kind === 'unknown' ? 'outcome unknown' : brief(flatten(content))}`;
}

function noteWrites({ writes }: Thread, lines: readonly string[], earlier: number): void {
  writes.earlier += earlier + writes.latest.splice(0, writes.latest.push(...lines) - WRITES_LISTED).length;
}

export function resultBlock({ use }: Call, content: ResultContent, isError: boolean): ToolResult {
  const toolset = use.toolset_name ? { toolset_name: use.toolset_name } : {};
  return { type: 'tool_result', tool_use_id: use.id, content, ...(isError && { is_error: true }), ...toolset };
}

function closeRound(thread: Thread, round: Call[]): void {
  const { task } = thread;
  const blocks = round.map((call) => resultBlock(call, call.result?.content ?? '', call.result?.kind !== 'ok'));
  thread.round = undefined;
  addUser(thread, blocks);
  const { likely } = weigh(blocks);
  task.guessed += likely;
  for (const { task } of lineOf(thread)) task.used.taskTokens += likely;

  const repeated =
    round.length === task.lastRound.length && round.every((call, i) => isRepeat(call, task.lastRound[i]));
  if (!repeated) task.strikes.warned = 0;
  task.strikes.repeats = repeated ? task.strikes.repeats + 1 : 1;
  task.lastRound = round.every(({ result }) => result?.polls) ? [] : round;
}

function isRepeat(call: Call, other: Call | undefined): boolean {
  return (
    call.use.name === other?.use.name &&
    same(call.use.input, other.use.input) &&
    same(call.result?.content, other.result?.content)
  );
}

/** A new input ends the sub-agents, and declines every call, at any depth, that can have had no effect. */
export function supersede(root: Thread): void {
  for (const thread of treeOf(root)) {
    thread.task.superseded = true;
    for (const call of openCalls(thread)) call.declined = !isInterrupted(call) && !call.child;
  }
}
