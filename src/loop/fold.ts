// From entries to state. `apply` is the only way in, and it does no I/O, reads no clock and draws no random number.
//
// 1. State is a function of the entries alone, so a resumed run is the run that crashed.
// 2. A reply joins the history whole or not at all, and its calls are all answered before anything else is added.
// 3. History only grows, but for an edit that an entry records.
// 4. Every request is charged once: by its reply, by its failure, or as lost when the run is next opened.
// 5. The words that the model reads come in entries, so a release that rewords them replays old runs unchanged.

import { blocksOf, isCall, isServerCall, textBlock, textOf } from '../util/api.js';
import { isObject, type Json } from '../util/json.js';
import {
  beginRefresh,
  endRefresh,
  forgetCache,
  noteReply,
  noteRequest,
  reopenCache,
  reportIdleSpend,
} from './cache/fold.js';
import { newCaching } from './cache/state.js';
import { afterReopen, afterStop } from './call.js';
import { isClockRunning } from './clock.js';
import type { Entry } from './entries.js';
import { charge, measureResults, reserve } from './limits.js';
import { beginGuess, followTrial, rejectGuess, takingEffect } from './rejections/trial.js';
import { noteWarning } from './repeats.js';
import { noteStoppedWords } from './request/knowledge.js';
import { applyLateResult, applyToCall, handOver, move, openRound, supersede, tellApprover } from './round.js';
import { applyReminder, applySetup } from './setup-fold.js';
import { findOpen, lineOf, newThread, openCalls, type Round, type State, type Thread, treeOf } from './state.js';
import { isUnusable, KEPT } from './stops.js';
import { swap } from './swap.js';
import { addUsed, newRoute, newTask, noneUsed, noRepeats, noStrikes, unhandledVerdict } from './task.js';
import {
  addReply,
  deliver,
  deliverInbox,
  distill,
  keepEarlier,
  post,
  replace,
  replaceAnswer,
  restate,
  rewind,
  rewrite,
  withhold,
} from './transcript.js';

/** Changes `state` in place, which keeps a long run's replay linear. */
export function apply(state: State, entry: Entry): void {
  const thread = threadOf(state, entry.in);
  // To keep the cache warm does not make a run that waits any less overdue.
  if (!state.root.task.end || !REFRESH_ENTRIES.has(entry.type)) state.updatedAt = entry.at;
  if (entry.type === 'input' || entry.type === 'open') reopen(thread, entry);
  if (!OUTSIDE_TASKS.has(entry.type)) passTime(thread, entry);
  if (entry.type === 'notice' || thread.trial) listNotices(thread, takingEffect(entry, thread));
  if (PROGRESS.has(entry.type)) state.root.task.course.deaths = 0;
  change(state, thread, entry);
  const { blocks } = thread.inbox;
  if (blocks.length === 0 || !deliverInbox(thread)) return;
  // A steer arrived after the final answer, so the task is not over: ask the model again.
  const { task } = thread;
  const verdict = unhandledVerdict(task);
  if (verdict === 'finish' || verdict === 'cut' || verdict === 'resend') task.turn.unhandled = undefined;
  // Only a steer, which is pinned, overrules a final tool. A late result can wait for the next task.
  if (task.course.final && !task.end && blocks.some((block) => task.brief.pinned.includes(block)))
    task.course.final = undefined;
}

const PROGRESS = new Set<Entry['type']>(['reply', 'result', 'distilled']);
const REFRESH_ENTRIES = new Set<Entry['type']>(['refresh_request', 'refresh']);

/** These can be added to a crashed run that nobody has taken up, and the time since the crash must not count. */
const OUTSIDE_TASKS = new Set<Entry['type']>([
  'upgrade',
  'notice',
  'reject',
  'uncut',
  'late',
  'stop',
  'refer',
  'offer',
  'batch',
  'fork',
]);

/** The thread that an entry belongs to. A sub-agent's is made, or taken from its session, by its first entry. */
export function threadOf(state: State, callId: string | undefined): Thread {
  if (callId === undefined) return state.root;
  const known = state.children.get(callId);
  if (known) return known;
  const found = findOpen(state, callId);
  if (!found) throw new Error(`no call ${callId} is open`);
  const { call, thread: parent } = found;
  const child = (call.session !== undefined && parent.sessions.get(call.session)) || newThread(parent);
  Object.assign(child, { callId, toolName: call.use.name, address: [...call.owner, call.use.name] });
  if (call.session !== undefined) parent.sessions.set(call.session, child);
  call.child = child;
  state.children.set(callId, child);
  return child;
}

const MOST_NOTICES = 100;

function listNotices(thread: Thread, entries: readonly Entry[]): void {
  for (const entry of entries) {
    if (entry.type !== 'notice') continue;
    const { code, message } = entry;
    for (const { task } of lineOf(thread))
      if (!task.end && task.course.notices.length < MOST_NOTICES) task.course.notices.push({ code, message });
  }
}

function passTime(thread: Thread, { type, at }: Entry): void {
  for (let above = thread.parent; above; above = above.parent) runClock(above, at);
  // An ending stops the sub-agents too, which have been running until now.
  if (type === 'end') for (const each of treeOf(thread)) runClock(each, at);
  else runClock(thread, at);
}

function runClock(thread: Thread, until: number): void {
  if (until > thread.now && isClockRunning(thread)) thread.task.meter.used.ms += until - thread.now;
  thread.now = until;
}

function change(state: State, thread: Thread, entry: Entry): void {
  followTrial(thread, entry);
  const { task } = thread;
  const { turn, meter, route, strikes } = task;
  switch (entry.type) {
    case 'run':
      state.header = { createdAt: entry.at, metadata: entry.metadata };
      state.format = entry.format;
      break;
    case 'upgrade':
      state.format = entry.format;
      break;
    case 'input':
      beginTask(state, thread, entry);
      reportIdleSpend(thread, true);
      break;
    case 'reject':
    case 'refer':
    case 'offer':
      break;
    case 'uncut':
      thread.recallable = true;
      break;
    case 'fork':
      fork(thread);
      Object.assign(state, { usedBefore: noneUsed(), isRehearsal: true });
      break;
    case 'rewind':
      rewind(thread, entry);
      break;
    case 'open':
      state.agent = entry.agent ?? state.agent;
      resumeTask(thread, entry);
      reportIdleSpend(thread, false);
      break;
    case 'hand_back':
      handOver(thread, entry.path);
      // Nobody is left to judge that answer.
      if (turn.screened && unhandledVerdict(task) === 'finish') turn.unhandled = undefined;
      break;
    case 'swap':
      swap(thread, entry);
      break;
    case 'stop':
      task.course.stopped = true;
      break;
    case 'clock':
      meter.running = entry.running;
      break;
    case 'steer':
    case 'say':
      say(state, thread, entry);
      break;
    case 'notice':
      thread.noticed.add(entry.code);
      if (entry.miss) task.course.misses.push(entry.miss.cause);
      break;
    case 'end':
      endTask(thread, entry);
      break;

    case 'prepare':
      if (entry.model !== route.model) task.route = newRoute(route.target, entry.model);
      thread.disabled = entry.off ?? [];
      turn.prepared = true;
      break;
    case 'setup':
      applySetup(state, thread, entry);
      break;
    case 'remind':
      applyReminder(thread, entry);
      break;
    case 'count':
      takeCount(thread, entry);
      break;
    case 'request':
      turn.request = entry;
      turn.batchId = undefined;
      thread.unsent = undefined;
      reserve(thread, 1);
      noteRequest(thread, entry);
      break;
    case 'batch':
      turn.batchId = entry.id;
      break;
    case 'reply':
      takeReply(state, thread, entry);
      break;
    case 'summary':
    case 'failure':
      if (entry.type === 'failure') noteStoppedWords(thread, entry);
      if (entry.type === 'failure' && entry.code !== 'abandoned') noteFailure(thread, entry);
      if (entry.spend) charge(thread, entry.spend, false);
      reserve(thread, -1);
      break;
    case 'retry':
      turn.unhandled = undefined;
      if (entry.counts) strikes[entry.counts]++;
      break;
    case 'failover':
      task.route = newRoute(entry.to);
      turn.unhandled = undefined;
      Object.assign(strikes, { attempts: 0, repair: 0 });
      // A container and its open calls belong to the account that made them.
      rewrite(thread, { type: 'rewrite', edit: 'container' });
      break;
    case 'adjust':
      if (entry.off) route.learned.off.push(entry.off);
      route.learned.window = entry.window ?? route.learned.window;
      route.learned.maxOutput = entry.maxOutput ?? route.learned.maxOutput;
      break;

    case 'guess':
      for (const part of beginGuess(thread, entry)) change(state, thread, part);
      break;
    case 'guess_rejected':
      rejectGuess(thread, entry);
      break;
    case 'repaired':
      thread.trial = undefined;
      // `count_tokens` may have failed for the same cause.
      route.cannotCount = false;
      thread.caching.noDiagnostics ||= route.learned.off.includes('diagnostics');
      break;
    case 'refresh_request':
      beginRefresh(thread, entry);
      break;
    case 'refresh':
      endRefresh(thread, entry);
      break;

    case 'distilled':
      distill(thread, entry);
      strikes.summary = 0;
      meter.taskTokensAtDistill = meter.used.taskTokens;
      turn.reminder = undefined;
      break;
    case 'rewrite':
      rewrite(thread, entry);
      break;
    case 'restate':
      restate(thread, entry);
      break;
    case 'withhold':
      withhold(thread, entry);
      break;

    case 'claim':
    case 'queue':
    case 'consult':
    case 'ask':
    case 'approve':
    case 'start':
    case 'unstart':
    case 'interrupt':
    case 'suspend':
    case 'defer':
    case 'result':
      applyToCall(state, thread, entry);
      break;
    case 'late':
      applyLateResult(state, entry);
      break;
    default:
      throw new Error(`its type, ${(entry satisfies never as Entry).type}, is unknown`);
  }
}

/** Whatever process had the thread before is gone, with its clock, its requests in flight and its running calls. */
function reopen(thread: Thread, { type, at }: Entry<'input' | 'open'>): void {
  for (const each of treeOf(thread)) {
    const { turn, meter } = each.task;
    // A batch outlives the process that sent it.
    if (turn.request && !(type === 'open' && turn.request.batch)) {
      charge(each, turn.request.lost, false);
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
function fork(thread: Thread): void {
  for (const each of treeOf(thread)) {
    reserve(each, -1);
    each.task.meter = newTask([]).meter;
    each.caching = newCaching();
    each.setup &&= { ...each.setup, prompt: undefined };
    forgetCache(each);
    for (const session of each.sessions.values()) fork(session);
  }
}

function beginTask(state: State, thread: Thread, entry: Entry<'input'>): void {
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

function resumeTask({ task }: Thread, { limits, budget, forKept }: Entry<'open'>): void {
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

function say(state: State, thread: Thread, entry: Entry<'steer' | 'say'>): void {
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

function noteFailure({ task: { turn, strikes } }: Thread, failure: Entry<'failure'>): void {
  const isSummary = turn.request?.summary;
  if (failure.cure === 'wait' && !failure.queued) strikes[isSummary ? 'summary' : 'attempts']++;
  if (!isSummary) Object.assign(turn, { unhandled: failure, prepared: false });
}

function takeCount(thread: Thread, { tokens, lasting = false }: Entry<'count'>): void {
  thread.counted = true;
  thread.task.route.cannotCount = lasting;
  if (!tokens) return;
  measureResults(thread, tokens);
  // The API calls its own count an estimate.
  Object.assign(thread, { measured: tokens, fresh: { likely: 0, most: Math.ceil(tokens / 100) } });
}

function takeReply(state: State, thread: Thread, reply: Entry<'reply'>): void {
  const { turn, strikes, meter, course } = thread.task;
  const { verdict, content } = reply;
  measureResults(thread, reply.prompt);
  charge(thread, reply.spend, true);
  noteReply(thread, reply);
  // A paused answer goes on in the next reply. One that overflows, or calls a tool in a last turn, is dropped, but
  // is still the best there is.
  const text = KEPT[verdict] || verdict === 'overflow' || verdict === 'unwanted_calls' ? textOf(content) : '';
  turn.text = (thread.paused ? turn.text : '') + text;
  turn.screened = turn.request?.screened === true;
  turn.loweredBy = turn.request?.rationed ? 'share' : turn.request?.lowered;
  meter.outgrewShare ||= turn.loweredBy === 'share' && (verdict === 'cut' || verdict === 'cut_calls');
  turn.reply = turn.unhandled = reply;
  turn.replies++;
  turn.prepared = false;
  turn.reminder = undefined;
  reserve(thread, -1);
  addReply(thread, reply);
  for (const block of content) if (isServerCall(block) && 'name' in block) course.called.add(String(block.name));
  if (verdict === 'calls' || verdict === 'cut_calls') openRound(state, thread, reply);

  strikes.attempts = strikes.repair = 0;
  strikes.cut = verdict === 'cut_calls' ? strikes.cut + 1 : 0;
  if (KEPT[verdict] && verdict !== 'no_call') strikes.nudge = strikes.overflow = strikes.unenforced = 0;
}

function endTask(thread: Thread, entry: Entry<'end'>): void {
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
