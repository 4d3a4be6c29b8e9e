// The part of the fold that follows a reply's calls until all are answered.
import { weigh } from '../../context/size.js';
import { splitAtReferences } from '../../tools/mixed-results.js';
import { lengthOf } from '../../tools/results.js';
import { type Block, isCall, type ResultContent, type ToolResult, textOf } from '../../util/api.js';
import { clip } from '../../util/text.js';
import { advance, type CallState, canLapse, hasEffects, isInDoubt, keepsKey } from '../call.js';
import { noteRound, repeatsCycle } from '../decide/repeats.js';
import type { CallFact, Entry, Fact } from '../entries.js';
import { freeKey, holdingOf, holdsLock, settleKey, takeKey } from '../keys.js';
import { chargeResults } from '../limits/limits.js';
import { noteLateResult } from '../request/knowledge.js';
import { noteWrites, writeOf, writesSince } from '../request/writes.js';
import {
  addressOf,
  type Call,
  callOf,
  lineOf,
  newCall,
  newRound,
  openCalls,
  type Round,
  resultOf,
  type State,
  type Thread,
  treeOf,
} from '../state.js';
import { type Course, newRoute } from '../task.js';
import { addUser, post } from './transcript.js';

export function openRound(state: State, thread: Thread, { content, flaws }: Entry<'reply'>): void {
  const owner = addressOf(thread);
  const calls = content.filter(isCall).map((use) => {
    state.callIds.add(use.id);
    const flaw = flaws && Object.hasOwn(flaws, use.id) ? flaws[use.id] : undefined;
    return newCall(use, owner, thread.task.turn.replies, flaw);
  });
  thread.round = newRound(calls, repeatsCycle(thread.task.repeats, calls));
}

export function applyToCall(state: State, thread: Thread, entry: CallFact & { at: number }): void {
  if (entry.type === 'approve' && state.overdue.has(entry.call)) takeUp(state, entry.call);
  const call = callOf(thread, entry.call);
  const round = thread.round as Round;
  const before = call.state;
  move(round, call, advance(before, entry), entry.at);
  switch (entry.type) {
    case 'claim':
      takeKey(state, call, entry.key, entry.tool);
      break;
    case 'queue':
      // A call that waits for one key must hold no other, or two calls could wait for each other.
      freeKey(state, call);
      break;
    case 'consult':
    case 'ask':
    case 'defer':
      noteWait(call, entry, before);
      break;
    case 'approve':
      approve(state, call, entry);
      break;
    case 'start':
      call.session ??= entry.session;
      break;
    case 'result':
      takeResult(state, thread, call, before, entry);
      if (round.open.size === 0) closeRound(thread, round);
  }
}

/** The one place where an open call gets another state, so that its round's indexes stay right. */
export function move(round: Round, call: Call, next: CallState, at: number): void {
  call.state = next;
  if (next.is === 'started' || (next.is === 'awaiting_approval' && next.asked === 'now')) round.active.add(call);
  else round.active.delete(call);
  if ('result' in next) round.open.delete(call.id);
  if (next.is === 'awaiting_approval' || next.is === 'awaiting_outcome' || next.is === 'deferred')
    call.wait ??= { since: at, expiresAt: undefined, told: false };
  else if (next.is === 'ready' || next.is === 'started') call.wait = undefined;
}

function noteWait(call: Call, fact: Fact<'consult' | 'ask' | 'defer'>, before: CallState): void {
  const { wait, input, shown } = call;
  if (wait && fact.expiresMs !== undefined) wait.expiresAt = wait.since + fact.expiresMs;
  if (wait && fact.type === 'ask') wait.told = true;
  if (fact.type === 'defer' || call.state.is !== 'awaiting_approval') return;
  const again = before.is === 'ready' || (shown?.again ?? false);
  call.shown = { input, value: fact.parsedInput ?? input, tool: fact.tool, again };
}

/** A copy of the call as that entry will leave it, for its event. */
export function afterWaitBegins(call: Call, entry: Entry<'ask' | 'defer'>): Call {
  const next = { ...call, wait: call.wait && { ...call.wait } };
  move(newRound([]), next, advance(call.state, entry), entry.at);
  noteWait(next, entry, call.state);
  return next;
}

function approve(state: State, call: Call, { input }: Fact<'approve'>): void {
  // A call can be approved before it is asked about, by someone who saw only what the model wrote.
  call.shown ??= { input: call.input, value: call.input, tool: undefined, again: false };
  call.superseded = undefined;
  if (input === undefined) return;
  call.input = input;
  // The key came from the input that was edited away.
  freeKey(state, call);
}

/** A kept call that is approved runs in the root's round, which is opened for it if need be. */
function takeUp(state: State, id: string): void {
  // Its own round may still be open, and needs the call as it was.
  const call: Call = { ...(state.overdue.get(id) as Call), late: true };
  const holding = holdingOf(state, call);
  if (holding) holding.call = call;
  state.overdue.delete(id);
  const round = state.root.round ?? newRound([]);
  state.root.round = Object.assign(round, { hasLate: true });
  round.calls.push(call);
  round.open.set(id, call);
}

function takeResult(state: State, thread: Thread, call: Call, before: CallState, result: Fact<'result'>): void {
  const round = thread.round as Round;
  if (call.child) dismissSubAgent(state, thread, call);
  const happened = keepsKey(before, result);
  const wrote = isInDoubt(before) || (before.is === 'deferred' && hasEffects(before.effect)) || result.by === 'result';
  if (happened && wrote) noteWrites(thread, { latest: [writeOf(call, result)], earlier: 0 });
  if (!happened || holdsLock(call)) freeKey(state, call);
  if (result.kind === 'later') leaveBehind(state, call, before);
  else settleKey(state, call);
  if (result.kind === 'unknown') state.unsure.push(call);
  pin(thread, result);
  if (result.message) passOn(state, { call: call.id, message: result.message });
  round.chars += lengthOf(result.content);
  round.hasUnrun ||= result.unrun === true;
  if (result.kind === 'error' && !round.superseded) for (const { task } of lineOf(thread)) task.course.failedCalls++;
}

function leaveBehind(state: State, call: Call, before: CallState): void {
  state.overdue.set(call.id, call);
  if (call.wait && !canLapse(before)) call.wait.expiresAt = undefined;
  if (call.wait && call.state.is === 'kept') call.wait.laterMessages ??= [];
  tellApprover(call, state.root.task.brief.input);
}

const MOST_LATER_MESSAGES = 20;

/** The user may since have changed their mind, so whoever decides on a kept call is shown what they said. */
export function tellApprover({ wait }: Call, said: readonly Block[]): void {
  if (!wait?.laterMessages) return;
  wait.laterMessages = [...wait.laterMessages, clip(textOf(said, '\n'), 2000)].slice(-MOST_LATER_MESSAGES);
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
    handoff ??= result.handoff;
    if (call.late) continue;
    blocks.push(resultBlock(call, result.content, result.kind !== 'ok'));
    const split = splitAtReferences(result.content);
    if (split) for (const block of split.rest) displaced.push(block as Block);
    // The calls of a superseded round belong to the task before, and say nothing about this one.
    if (!round.superseded) noteCall(task.course, call, result, round);
  }
  thread.round = undefined;
  if (blocks.length > 0) {
    addUser(thread, blocks);
    // They go ahead of any steer that is waiting, so that the user's words come last.
    if (displaced.length > 0) thread.inbox.blocks.unshift(...displaced);
    const { likely } = weigh(blocks.concat(displaced));
    task.meter.estimated += likely;
    chargeResults(thread, likely);
    if (round.repeatsCycle && task.repeats.warned) task.repeats.warned.ignored = true;
    else noteRound(task.repeats, round.calls);
  }
  if (handoff) handOver(thread, handoff.path);
}

function noteCall(
  course: Course,
  { id, use: { name }, input }: Call,
  { invalid, final }: Fact<'result'>,
  { hasUnrun }: Round,
): void {
  if (!invalid) course.called.add(name);
  if (final && !hasUnrun) course.final ??= { callId: id, name, input, value: final.value };
}

/** The task and its limits stay. What was chosen or learned for the last agent's model and tools does not. */
export function handOver(thread: Thread, path: string[]): void {
  const { task } = thread;
  Object.assign(thread, { handoffs: path, disabled: [] });
  task.route = newRoute();
  task.course.called.clear();
  task.brief.schemaGiven = false;
}

/** A new input ends the sub-agents, and marks every open round so that what has not started is declined. */
export function supersede(root: Thread, keep: readonly string[] = []): void {
  const kept = new Set(keep);
  for (const thread of treeOf(root)) {
    thread.task.course.superseded = true;
    if (thread.round) thread.round.superseded = true;
    for (const call of openCalls(thread)) call.superseded = kept.has(call.id) ? 'keep' : 'decline';
  }
}

/** The sub-agent that made the call may be long gone, so a late result always goes to the run's own agent. */
export function applyLateResult(state: State, late: Fact<'late'>): void {
  const call = state.overdue.get(late.call);
  if (!call) throw new Error(`no call ${late.call} waits for a result`);
  state.overdue.delete(call.id);
  // A later call with the same key gets this result.
  const { message: _, ...answer } = late;
  const isRead = call.state.is === 'overdue' && !hasEffects(call.state.effect);
  call.state = advance(call.state, { ...answer, type: 'result' });
  if (late.kind !== 'ok') freeKey(state, call);
  else if (!isRead) noteWrites(state.root, { latest: [writeOf(call, late)], earlier: 0 });
  settleKey(state, call);
  pin(state.root, late);
  passOn(state, late);
}

function passOn({ root }: State, late: Pick<Fact<'late'>, 'call' | 'message'>): void {
  if (late.message.length === 0) return;
  noteLateResult(root, late);
  post(root, late.message, false);
}
