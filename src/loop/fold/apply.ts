// From entries to state. `apply` is the only way in, and it does no I/O, reads no clock and draws no random number.
//
// 1. State is a function of the entries alone, so a resumed run is the run that crashed.
// 2. A reply joins the history whole or not at all, and its calls are all answered before anything else is added.
// 3. History only grows, but for an edit that an entry records.
// 4. Every request is charged once: by its reply, by its failure, or as lost when the run is next opened.
// 5. The words that the model reads come in entries, so a release that rewords them replays old runs unchanged.

import { beginRefresh, endRefresh, noteRequest, reportIdleSpend } from '../cache/fold.js';
import { swap } from '../decide/swap.js';
import type { Entry } from '../entries.js';
import { charge, reserve } from '../limits/limits.js';
import { beginGuess, followTrial, rejectGuess, takingEffect } from '../rejections/trial.js';
import { noteStoppedWords } from '../request/knowledge.js';
import { findOpen, lineOf, newThread, type State, type Thread, treeOf } from '../state.js';
import { newRoute, noneUsed, unhandledVerdict } from '../task.js';
import { isClockRunning } from './clock.js';
import { applyLateResult, applyToCall, handOver } from './round.js';
import { applyReminder, applySetup } from './setup.js';
import { beginTask, endTask, fork, reopen, resumeTask, say } from './task.js';
import { deliverInbox, distill, restate, rewind, rewrite, withhold } from './transcript.js';
import { noteFailure, takeCount, takeReply } from './turn.js';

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
