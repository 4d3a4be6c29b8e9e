// The part of the fold that follows a reply's calls until all are answered.
import { weigh } from '../context/size.js';
import { splitAtReferences } from '../tools/mixed-results.js';
import { type Block, isCall, type ResultContent, type ToolResult } from '../util/api.js';
import { advance, hasEffects, hasStarted, isInDoubt, keepsKey } from './call.js';
import type { CallFact, Entry, Fact } from './entries.js';
import { freeKey, takeKey } from './keys.js';
import { chargeResults } from './limits.js';
import { noteRound, repeatsCycle } from './repeats.js';
import { noteLateResult } from './request/knowledge.js';
import {
  type Call,
  callOf,
  newCall,
  openCalls,
  type Round,
  resultOf,
  type State,
  type Thread,
  treeOf,
} from './state.js';
import { type Course, newRoute } from './task.js';
import { addUser, post } from './transcript.js';
import { noteWrites, writeOf, writesSince } from './writes.js';

export function openRound(state: State, thread: Thread, { content, flaws }: Entry<'reply'>): void {
  const calls = content.filter(isCall).map((use) => {
    state.callIds.add(use.id);
    return newCall(use, flaws && Object.hasOwn(flaws, use.id) ? flaws[use.id] : undefined);
  });
  thread.round = { calls, superseded: false, repeatsCycle: repeatsCycle(thread.task.repeats, calls) };
}

export function applyToCall(state: State, thread: Thread, fact: CallFact): void {
  const call = callOf(thread, fact.call);
  const next = advance(call.state, fact);
  if (fact.type === 'claim') takeKey(state, call, fact.key, fact.tool);
  // A call that waits for one key must hold no other, or two calls could wait for each other.
  if (fact.type === 'queue') freeKey(state, call);
  if (fact.type === 'start') call.session ??= fact.session;
  if (fact.type === 'approve' && fact.input !== undefined) {
    call.input = fact.input;
    // The key came from the input that was edited away.
    freeKey(state, call);
  }
  if (fact.type === 'result') takeResult(state, thread, call, fact);
  call.state = next;
  const { round } = thread;
  if (fact.type === 'result' && round?.calls.every(resultOf)) closeRound(thread, round);
}

function takeResult(state: State, thread: Thread, call: Call, result: Fact<'result'>): void {
  if (call.child) dismissSubAgent(state, thread, call);
  const before = call.state;
  const happened = keepsKey(before, result);
  const wrote = isInDoubt(before) || (before.is === 'deferred' && hasEffects(before.effect)) || result.by === 'result';
  if (happened && wrote) noteWrites(thread, { latest: [writeOf(call, result)], earlier: 0 });
  // A sub-agent's key only keeps two calls from using one session at once.
  if (!happened || (call.session !== undefined && hasStarted(before))) freeKey(state, call);
  if (result.kind === 'unknown') state.unsure.push(call);
  if (result.kind === 'later') state.overdue.set(call.id, { call, thread });
  pin(thread, result);
}

function dismissSubAgent(state: State, thread: Thread, call: Call): void {
  for (const child of treeOf(call.child)) {
    state.children.delete(child.callId as string);
    noteWrites(thread, writesSince(child, child.writes.beforeTask), call.id);
    for (const abandoned of openCalls(child)) {
      freeKey(state, abandoned);
      abandoned.child = undefined;
    }
  }
  call.child = undefined;
}

export function pin({ pins }: Pick<Thread, 'pins'>, { pin: name, call, content }: Fact<'result' | 'late'>): void {
  if (name === undefined) return;
  // Deleting first moves the name to the end, where the latest are.
  pins.delete(name);
  pins.set(name, { callId: call, content });
}

export function resultBlock({ use }: Call, whole: ResultContent, isError: boolean): ToolResult {
  const content = splitAtReferences(whole)?.references ?? whole;
  const block: ToolResult = { type: 'tool_result', tool_use_id: use.id, content };
  if (isError) block.is_error = true;
  if (use.toolset_name) block.toolset_name = use.toolset_name;
  return block;
}

function closeRound(thread: Thread, round: Round): void {
  const { task } = thread;
  const blocks: Block[] = [];
  const displaced: Block[] = [];
  let handoff: Fact<'result'>['handoff'];
  for (const call of round.calls) {
    const result = resultOf(call) as Fact<'result'>;
    blocks.push(resultBlock(call, result.content, result.kind !== 'ok'));
    const split = splitAtReferences(result.content);
    if (split) for (const block of split.rest) displaced.push(block as Block);
    // The calls of a superseded round belong to the task before, and say nothing about this one.
    if (!round.superseded) noteCall(task.course, call, result);
    handoff ??= result.handoff;
  }
  thread.round = undefined;
  addUser(thread, blocks);
  // They go ahead of any steer that is waiting, so that the user's words come last.
  if (displaced.length > 0) thread.inbox.blocks.unshift(...displaced);
  const { likely } = weigh(blocks.concat(displaced));
  task.meter.estimated += likely;
  chargeResults(thread, likely);

  if (round.repeatsCycle && task.repeats.warned) task.repeats.warned.ignored = true;
  else noteRound(task.repeats, round.calls);
  if (handoff) handOver(thread, handoff.path);
}

function noteCall(course: Course, { id, use: { name }, input }: Call, { invalid, final }: Fact<'result'>): void {
  if (!invalid) course.called.add(name);
  if (final) course.final ??= { callId: id, name, input, value: final.value };
}

/** The task and its limits stay. What was chosen or learned for the last agent's model and tools does not. */
function handOver(thread: Thread, path: string[]): void {
  const { task } = thread;
  Object.assign(thread, { handoffs: path, disabled: [] });
  task.route = newRoute();
  task.course.called.clear();
  task.brief.schemaGiven = false;
}

/** A new input ends the sub-agents, and marks every open round so that what has not started is declined. */
export function supersede(root: Thread): void {
  for (const thread of treeOf(root)) {
    thread.task.course.superseded = true;
    if (thread.round) thread.round.superseded = true;
  }
}

/** The sub-agent that made the call may be long gone, so a late result always goes to the run's own agent. */
export function applyLateResult(state: State, late: Fact<'late'>): void {
  const { call } = state.overdue.get(late.call) ?? {};
  if (!call) throw new Error(`no call ${late.call} waits for a result`);
  state.overdue.delete(call.id);
  // A later call with the same key gets this result.
  const { message, ...answer } = late;
  call.state = { is: 'answered', result: { ...answer, type: 'result' } };
  if (late.kind === 'ok') noteWrites(state.root, { latest: [writeOf(call, late)], earlier: 0 });
  else freeKey(state, call);
  pin(state.root, late);
  noteLateResult(state.root, late);
  post(state.root, message, false);
}
