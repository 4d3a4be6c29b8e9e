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
import { reserve } from '../limits/limits.js';
import { beginGuess, followTrial, rejectGuess, takingEffect } from '../rejections/trial.js';
import { noteStoppedWords } from '../request/knowledge.js';
import { findOpen, lineOf, newThread, type State, type Thread, treeOf } from '../state.js';
import { newRoute, noneUsed, unhandledVerdict } from '../task.js';
import { isClockRunning } from './clock.js';
import { applyLateResult, applyToCall, handOver } from './round.js';
import { applyReminder, applySetup } from './setup.js';
import { beginTask, endTask, fork, reopen, resumeTask, say } from './task.js';
import { deliverInbox, distill, restate, rewind, rewrite, withhold } from './transcript.js';
import { endRequest, noteFailure, takeCount, takeReply } from './turn.js';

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
  if (!Object.hasOwn(RULES, entry.type)) throw new Error(`its type, ${entry.type}, is unknown`);
  (RULES[entry.type] as Rule<Entry['type']>)(state, thread, entry);
}

type Rule<Type extends Entry['type']> = (state: State, thread: Thread, entry: Entry<Type>) => void;

const changesNothing = (): void => {};

/** How each type of entry changes the state. */
const RULES: { [Type in Entry['type']]: Rule<Type> } = {
  run(state, _, { at, metadata, format }) {
    state.header = { createdAt: at, metadata };
    state.format = format;
  },
  upgrade(state, _, { format }) {
    state.format = format;
  },
  input(state, thread, entry) {
    beginTask(state, thread, entry);
    reportIdleSpend(thread, true);
  },
  reject: changesNothing,
  refer: changesNothing,
  offer: changesNothing,
  uncut(_, thread) {
    thread.recallable = true;
  },
  fork(state, thread) {
    fork(thread);
    Object.assign(state, { usedBefore: noneUsed(), isRehearsal: true });
  },
  rewind: (_, thread, entry) => rewind(thread, entry),
  open(state, thread, entry) {
    state.agent = entry.agent ?? state.agent;
    resumeTask(thread, entry);
    reportIdleSpend(thread, false);
  },
  hand_back(_, thread, { path }) {
    const { task } = thread;
    handOver(thread, path);
    // Nobody is left to judge that answer.
    if (task.turn.screened && unhandledVerdict(task) === 'finish') task.turn.unhandled = undefined;
  },
  swap: (_, thread, entry) => swap(thread, entry),
  stop(_, { task }) {
    task.course.stopped = true;
  },
  clock(_, { task }, { running }) {
    task.meter.running = running;
  },
  steer: say,
  say,
  notice(_, { noticed, task }, { code, miss }) {
    noticed.add(code);
    if (miss) task.course.misses.push(miss.cause);
  },
  end: (_, thread, entry) => endTask(thread, entry),

  prepare(_, thread, { model, off }) {
    const { task } = thread;
    if (model !== task.route.model) task.route = newRoute(task.route.target, model);
    thread.disabled = off ?? [];
    task.turn.prepared = true;
  },
  setup: applySetup,
  remind: (_, thread, entry) => applyReminder(thread, entry),
  count: (_, thread, entry) => takeCount(thread, entry),
  request(_, thread, entry) {
    const { turn } = thread.task;
    turn.request = entry;
    turn.batchId = undefined;
    thread.unsent = undefined;
    reserve(thread, 1);
    noteRequest(thread, entry);
  },
  batch(_, { task }, { id }) {
    task.turn.batchId = id;
  },
  reply: takeReply,
  summary: (_, thread, { spend }) => endRequest(thread, spend),
  failure(_, thread, entry) {
    noteStoppedWords(thread, entry);
    if (entry.code !== 'abandoned') noteFailure(thread, entry);
    endRequest(thread, entry.spend);
  },
  retry(_, { task }, { counts }) {
    task.turn.unhandled = undefined;
    if (counts) task.strikes[counts]++;
  },
  failover(_, thread, { to }) {
    const { task } = thread;
    task.route = newRoute(to);
    task.turn.unhandled = undefined;
    Object.assign(task.strikes, { attempts: 0, repair: 0 });
    // A container and its open calls belong to the account that made them.
    rewrite(thread, { type: 'rewrite', edit: 'container' });
  },
  adjust(_, { task }, { off, window, maxOutput }) {
    const { learned } = task.route;
    if (off) learned.off.push(off);
    learned.window = window ?? learned.window;
    learned.maxOutput = maxOutput ?? learned.maxOutput;
  },

  guess(state, thread, entry) {
    for (const part of beginGuess(thread, entry)) change(state, thread, part);
  },
  guess_rejected: (_, thread, entry) => rejectGuess(thread, entry),
  repaired(_, thread) {
    const { route } = thread.task;
    thread.trial = undefined;
    // `count_tokens` may have failed for the same cause.
    route.cannotCount = false;
    thread.caching.noDiagnostics ||= route.learned.off.includes('diagnostics');
  },
  refresh_request: (_, thread, entry) => beginRefresh(thread, entry),
  refresh: (_, thread, entry) => endRefresh(thread, entry),

  distilled(_, thread, entry) {
    const { strikes, meter, turn } = thread.task;
    distill(thread, entry);
    strikes.summary = 0;
    meter.taskTokensAtDistill = meter.used.taskTokens;
    turn.reminder = undefined;
  },
  rewrite: (_, thread, entry) => rewrite(thread, entry),
  restate: (_, thread, entry) => restate(thread, entry),
  withhold: (_, thread, entry) => withhold(thread, entry),

  claim: applyToCall,
  queue: applyToCall,
  consult: applyToCall,
  ask: applyToCall,
  approve: applyToCall,
  start: applyToCall,
  unstart: applyToCall,
  interrupt: applyToCall,
  suspend: applyToCall,
  defer: applyToCall,
  result: applyToCall,
  late: (state, _, entry) => applyLateResult(state, entry),
};
