// The part of the fold that begins, resumes and ends a task, and adds to what it was told.
import { blocksOf, isCall, textBlock } from '../../util/api.js';
import { isObject, type Json } from '../../util/json.js';
import { forgetCache, reopenCache } from '../cache/fold.js';
import { newCaching } from '../cache/state.js';
import { afterReopen, afterStop } from '../call.js';
import { noteWarning } from '../decide/repeats.js';
import { isUnusable } from '../decide/stops.js';
import type { Entry } from '../entries.js';
import { charge, reserve } from '../limits/limits.js';
import { openCalls, type Round, type State, type Thread, treeOf } from '../state.js';
import { addUsed, lostRequestOf, newTask, noRepeats, noStrikes, unhandledVerdict } from '../task.js';
import { move, supersede, tellApprover } from './round.js';
import { deliver, keepEarlier, post, replace, replaceAnswer } from './transcript.js';

/** Whatever process had the thread before is gone, with its clock, its requests in flight and its running calls. */
export function reopen(thread: Thread, { type, at }: Entry<'input' | 'open'>): void {
  for (const each of treeOf(thread)) {
    const { turn, meter } = each.task;
    const lost = lostRequestOf(each.task, type);
    if (lost) {
      charge(each, lost.lost, false);
      reserve(each, -1);
    }
    reopenCache(each);
    meter.running = false;
    turn.prepared = false;
    each.counted = false;
    each.now = at;
    if (each.round) each.round.reopened = true;
    for (const call of openCalls(each)) move(each.round as Round, call, afterReopen(call.state), at);
  }
}

/** A rehearsal keeps the conversation, but none of its spending or its cache, and gives the model its own prompt. */
export function fork(thread: Thread): void {
  for (const each of treeOf(thread)) {
    reserve(each, -1);
    each.task.meter = newTask([]).meter;
    each.caching = newCaching();
    each.setup &&= { ...each.setup, prompt: undefined };
    forgetCache(each);
    for (const session of each.sessions.values()) fork(session);
  }
}

export function beginTask(state: State, thread: Thread, entry: Entry<'input'>): void {
  if (entry.history) replace(thread, [...entry.history]);
  for (const { id } of (entry.history ?? []).flatMap(blocksOf).filter(isCall)) state.callIds.add(id);
  if (!thread.parent) noteRunInput(state, entry);
  if (entry.inputId !== undefined) state.inputIds.add(entry.inputId);
  supersede(thread, entry.keep);
  keepEarlier(thread);
  if (entry.replaces !== undefined) {
    thread.rewindTo = state.bookmarks.get(entry.replaces);
    if (!thread.rewindTo) throw new Error(`the input ${entry.replaces}, which it replaces, was not found`);
    const { conversation } = thread.rewindTo;
    if (state.isRehearsal) conversation.setup &&= { ...conversation.setup, prompt: undefined };
    thread.inbox = { blocks: [], urgent: false };
  }
  thread.writes.beforeTask = thread.writes.total;
  thread.task = newTask(entry.content, entry);
  thread.task.meter.running = true;
  thread.task.meter.used.ms = entry.screeningMs ?? 0;
  post(thread, entry.content, true);
}

function noteRunInput(state: State, { inputId, agent, deps, metadata, content }: Entry<'input'>): void {
  const { header, root, usedBefore, overdue } = state;
  Object.assign(state, { inputId, tasks: state.tasks + 1, agent: agent ?? state.agent });
  state.hadDeps ||= deps === true;
  state.usedBefore = addUsed(usedBefore, root.task.meter.used);
  if (header && metadata !== undefined) header.metadata = merged(header.metadata, metadata);
  for (const call of overdue.values()) tellApprover(call, content);
}

/** At every depth, since a run is found, and erased, by a field at any depth. */
function merged(earlier: Json | undefined, later: Json): Json {
  if (!isObject(earlier) || !isObject(later)) return later;
  const fields = Object.entries(later).map(([key, field]) => [key, merged(earlier[key], field)]);
  return { ...earlier, ...Object.fromEntries(fields) };
}

export function resumeTask({ task }: Thread, { limits, budget, forKept }: Entry<'open'>): void {
  const { brief, course } = task;
  if (forKept) course.finished = task.end;
  course.deaths = task.end ? 0 : course.deaths + 1;
  // Keep the count of retries across a crash. Reset it when someone resumes a task that had ended.
  if (task.end && !task.turn.request) Object.assign(task, { strikes: noStrikes(), repeats: noRepeats() });
  // Under new limits, a last turn may no longer be the last.
  if (course.wrapUp && limits) {
    Object.assign(course, { wrapUp: undefined, limitsRaised: true });
    task.turn.unhandled = undefined;
  }
  brief.limits = { ...brief.limits, ...limits };
  brief.budget = budget ?? brief.budget;
  task.end = undefined;
  course.stopped = false;
  task.meter.running = true;
  task.route.cannotCount = false;
}

export function say(state: State, thread: Thread, entry: Entry<'steer' | 'say'>): void {
  const { brief, course, turn, strikes, repeats } = thread.task;
  const block = textBlock(entry.text);
  const why = entry.type === 'say' ? entry.why : 'steer';
  // The inbox is held during a trial, and the loop's own words are part of the guess.
  if (thread.trial && why !== 'steer') deliver(thread, [block]);
  else post(thread, [block], why !== 'steer' && why !== 'repeats');
  if (why === 'steer' || why === 'schema' || why === 'hook') brief.pinned.push(block);
  if (entry.type === 'steer') {
    if (entry.id !== undefined) state.steerIds.add(entry.id);
    brief.said.push([block]);
    for (const call of state.overdue.values()) tellApprover(call, [block]);
    return;
  }
  turn.unhandled = undefined;
  course.wrapUp = entry.limit ?? course.wrapUp;
  course.limitsRaised &&= why !== 'continue';
  brief.schemaGiven ||= why === 'schema';
  if (why === 'nudge' || why === 'output') strikes[why]++;
  if (why === 'repeats') noteWarning(repeats);
}

export function endTask(thread: Thread, entry: Entry<'end'>): void {
  const { task } = thread;
  const { turn, course } = task;
  const verdict = unhandledVerdict(task);
  // Words beside a final tool's call, or in a reply that was dropped, are not the end of the history.
  if (entry.answer !== undefined && thread.messages.at(-1)?.role === 'assistant') replaceAnswer(thread, entry.answer);
  turn.text = entry.answer ?? turn.text;
  // A resumed task goes back to an answer that was never judged, or to open calls, and otherwise asks again.
  const revisits = thread.round !== undefined || verdict === 'finish' || isUnusable(verdict);
  if (!revisits || course.wrapUp) turn.unhandled = undefined;
  // The limit ended the task, so a resume can only get further once it is raised, and the model must then be told.
  if (course.wrapUp && entry.status === 'limit') Object.assign(course, { wrapUp: undefined, limitsRaised: true });
  task.end = (entry.again && course.finished) || entry;
  if (entry.again) course.finished = undefined;
  for (const each of treeOf(thread)) {
    each.task.meter.running = false;
    for (const call of openCalls(each)) move(each.round as Round, call, afterStop(call.state), entry.at);
  }
}
