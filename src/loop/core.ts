// The loop, as two pure functions. `apply` folds an entry into the state, and `decide` says what to do next.
// Neither does I/O, reads a clock or draws a random number: those arrive as entries.
//
// 1. State is a function of the entries alone, so a resumed run is the run that crashed.
// 2. A reply joins the history whole or not at all, and its calls are all answered before anything else is added.
// 3. History only grows, but for a recorded rewrite or distillation, or what a refusal or a new input must remove.
// 4. A call that has a result is never run again. A write that has a start is never started again.
// 5. Every request is charged once: by its reply, by its failure, or as lost when the run is next opened.
// 6. Every path that does not end in the model's answer is counted, and every count has a bound.
import { blocksOf, isCall, textBlock, textOf } from '../util/api.js';
import { type Entry, type Fact, notice, type Reached } from './entries.js';
import { charge, measureResults, reserve, spent } from './limits.js';
import { type Action, type Plan, record, usesGrammar } from './plan.js';
import { afterFailure, fail, failOver, shrink } from './remedies.js';
import { applyToCall, callOf, openRound, supersede } from './round.js';
import { lineOf, newTask, newThread, noStrikes, openCalls, type State, type Thread, treeOf } from './state.js';
import { KEPT, type Verdict } from './stops.js';
import { addReply, distil, hold, release, replace, rewrite, withdraw } from './transcript.js';
import { makeRoom, setUp } from './upkeep.js';
import { answerIn, CONTINUE, NUDGES, REPEATS, WRAP_UP } from './words.js';

/** The thread that an entry belongs to. A sub-agent's is made by its first entry. */
export function threadOf(state: State, callId: string | undefined): Thread {
  if (callId === undefined) return state.root;
  const known = state.children.get(callId);
  if (known) return known;
  const parent = treeOf(state.root).find(({ round }) => round?.some(({ use }) => use.id === callId));
  if (!parent) throw new Error(`no call ${callId} is open`);
  const child = newThread(parent, callId);
  callOf(parent, callId).child = child;
  state.children.set(callId, child);
  return child;
}

/** Changes `state` in place, which keeps a long run's replay linear. */
export function apply(state: State, entry: Entry): void {
  const thread = threadOf(state, entry.in);
  if (entry.type === 'input' || entry.type === 'open') reopen(thread, entry);
  // An ending stops the sub-agents too, which have been running until now.
  for (const each of entry.type === 'end' ? [...lineOf(thread.parent), ...treeOf(thread)] : lineOf(thread)) {
    if (each.task.running) each.task.used.ms += Math.max(0, entry.at - each.now);
    each.now = entry.at;
  }
  change(state, thread, entry);
  // Words that reach a model which has just answered call for another answer.
  if (release(thread) && ['finish', 'cut', 'resend'].includes(verdictOf(thread) ?? '')) thread.task.last = undefined;
}

const verdictOf = ({ task: { last } }: Thread): Verdict | undefined =>
  last?.type === 'reply' ? last.verdict : undefined;

function change(state: State, thread: Thread, entry: Entry): void {
  const { task } = thread;
  switch (entry.type) {
    case 'run':
      break;
    case 'input':
      if (entry.history) replace(thread, [...entry.history]);
      for (const { id } of (entry.history ?? []).flatMap(blocksOf).filter(isCall)) state.callIds.add(id);
      supersede(thread);
      if (verdictOf(thread) === 'refused') withdraw(thread);
      thread.task = { ...newTask(entry.content), limits: entry.limits ?? {}, running: true };
      hold(thread, entry.content, true);
      break;
    case 'open':
      // A crash is no reason for more tries. A person who resumes an ended task is.
      if (task.end) task.strikes = noStrikes();
      // Under new limits, a last turn may no longer be the last.
      if (task.wrapUp && entry.limits) Object.assign(task, { wrapUp: undefined, last: undefined, reprieved: true });
      Object.assign(task, {
        limits: { ...task.limits, ...entry.limits },
        end: undefined,
        running: true,
        uncountable: false,
      });
      break;
    case 'clock':
      task.running = entry.running;
      break;
    case 'setup':
      if (thread.setup) replace(thread, thread.messages);
      thread.setup = entry;
      break;
    case 'steer':
    case 'say':
      say(state, thread, entry);
      break;
    case 'count':
      thread.counted = true;
      task.uncountable = entry.lasting ?? false;
      if (!entry.tokens) break;
      measureResults(thread, entry.tokens);
      // The API calls its own count an estimate.
      Object.assign(thread, { measured: entry.tokens, fresh: { likely: 0, most: Math.ceil(entry.tokens / 100) } });
      break;
    case 'request':
      task.request = entry;
      reserve(thread, 1);
      break;
    case 'reply':
      takeReply(state, thread, entry);
      break;
    case 'summary':
    case 'failure':
      if (entry.type === 'failure' && entry.code !== 'abandoned' && !task.request?.summary) task.last = entry;
      if (task.last === entry && entry.cure === 'wait') task.strikes.attempts++;
      if (entry.spend) charge(thread, entry.spend, false);
      reserve(thread, -1);
      break;
    case 'retry':
      task.last = undefined;
      if (entry.counts) task.strikes[entry.counts]++;
      break;
    case 'failover':
      Object.assign(task, { target: entry.to, learned: { off: [] }, last: undefined });
      Object.assign(task.strikes, { attempts: 0, repair: 0 });
      // A container and its open calls belong to the account that made them.
      rewrite(thread, { type: 'rewrite', edit: 'container' });
      break;
    case 'adjust':
      if (entry.off) task.learned.off.push(entry.off);
      task.learned.window = entry.window ?? task.learned.window;
      task.learned.maxOutput = entry.maxOutput ?? task.learned.maxOutput;
      break;
    case 'distilled':
      distil(thread, entry);
      task.taskTokensAtDistill = task.used.taskTokens;
      break;
    case 'rewrite':
      rewrite(thread, entry);
      break;
    case 'notice':
      thread.told.add(entry.code);
      break;
    case 'end':
      end(thread, entry);
      break;
    case 'start':
    case 'unstart':
    case 'ask':
    case 'approve':
    case 'result':
      applyToCall(state, thread, entry);
      break;
    default:
      throw new Error(`its type, ${(entry satisfies never as Entry).type}, is unknown`);
  }
}

/** Whatever process had the thread before is gone, with its clock and its requests in flight. */
function reopen(thread: Thread, entry: Entry<'input' | 'open'>): void {
  for (const each of treeOf(thread)) {
    if (each.task.request) charge(each, each.task.request.lost, false);
    reserve(each, -1);
    each.task.running = false;
    each.counted = false;
    each.now = entry.at;
    for (const call of openCalls(each)) call.parked = false;
  }
}

function say(state: State, thread: Thread, entry: Entry<'steer' | 'say'>): void {
  const { task } = thread;
  const block = textBlock(entry.text);
  const why = entry.type === 'say' ? entry.why : 'steer';
  hold(thread, [block], why !== 'steer' && why !== 'repeats');
  if (why === 'steer' || why === 'schema' || why === 'hook') task.pinned.push(block);
  if (entry.type === 'steer') {
    if (entry.id !== undefined) state.steerIds.add(entry.id);
    return;
  }
  task.last = undefined;
  task.wrapUp = entry.limit ?? task.wrapUp;
  task.reprieved &&= why !== 'continue';
  task.schemaSaid ||= why === 'schema';
  if (why === 'nudge' || why === 'output') task.strikes[why]++;
  if (why === 'repeats') task.strikes.warned = task.strikes.repeats;
}

function takeReply(state: State, thread: Thread, reply: Entry<'reply'>): void {
  const { task } = thread;
  const { strikes } = task;
  const { verdict } = reply;
  measureResults(thread, reply.prompt);
  charge(thread, reply.spend, true);
  // A paused answer goes on in the next reply. An overflowing one is dropped, but is still the best there is.
  const text = KEPT[verdict] || verdict === 'overflow' ? textOf(reply.content) : '';
  task.text = (thread.paused ? task.text : '') + text;
  Object.assign(task, { reply, last: reply, lowered: task.request?.lowered, turns: task.turns + 1 });
  reserve(thread, -1);
  addReply(thread, reply);
  if (verdict === 'calls' || verdict === 'cut_calls') openRound(state, thread, reply);

  Object.assign(strikes, { attempts: 0, repair: 0, cut: verdict === 'cut_calls' ? strikes.cut + 1 : 0 });
  if (KEPT[verdict] && verdict !== 'no_call') Object.assign(strikes, { nudge: 0, overflow: 0, unenforced: 0 });
}

function end(thread: Thread, entry: Entry<'end'>): void {
  const { task } = thread;
  const verdict = verdictOf(thread);
  if (entry.status === 'refused') withdraw(thread);
  // A resumed task goes back to an answer that was never judged, or to open calls, and otherwise asks again.
  const revisits = thread.round !== undefined || verdict === 'finish' || (verdict !== undefined && verdict in NUDGES);
  if (!revisits || task.wrapUp) task.last = undefined;
  // A last turn that was asked for but never taken is still the last.
  if (task.wrapUp && entry.status === 'limit') Object.assign(task, { wrapUp: undefined, reprieved: true });
  Object.assign(task, { end: entry, running: false });
  for (const child of treeOf(thread)) child.task.running = false;
}

const MAX_CUT_TURNS = 3;
const MAX_OVERFLOWS = 3;

const stopAt = ({ limit, depth }: Reached): Action => record({ type: 'end', status: 'limit', limit, depth });
const cutShort = ({ task }: Thread): Action =>
  task.lowered ? stopAt(task.lowered) : record({ type: 'end', status: 'truncated' });

/** The next step of a task that has not ended. */
export function decide(thread: Thread, plan: Plan): Action {
  const { task } = thread;
  const { last, strikes } = task;
  const { limits, depth } = plan.budgets[0];
  const late = plan.budgets.findLast((budget) => budget.task.used.ms >= budget.limits.timeMs);

  if (task.wrapUp && last?.type === 'reply') return stopAt(task.wrapUp);
  if (late) return stopAt({ limit: 'timeMs', depth: late.depth });
  if (thread.round)
    return openCalls(thread)[0]?.parked ? record({ type: 'end', status: 'waiting' }) : { type: 'calls' };
  if (task.superseded) return record({ type: 'end', status: 'aborted' });
  const next = last?.type === 'failure' ? afterFailure(thread, plan, last) : last && afterReply(thread, plan, last);
  if (next) return next;

  const reached = spent(plan.budgets);
  if (reached) return stopAt(reached);
  if (strikes.warned > 0 && strikes.repeats > strikes.warned && strikes.repeats >= limits.repeats && !task.wrapUp) {
    const limit: Reached = { limit: 'repeats', depth };
    return limits.wrapUp ? record({ type: 'say', why: 'wrap_up', text: WRAP_UP, limit }) : stopAt(limit);
  }
  const words = wordsDue(thread, plan);
  if (words.length > 0) return record(...words);
  return setUp(thread, plan) ?? makeRoom(thread, plan) ?? { type: 'request' };
}

/** `undefined` means that the conversation simply goes on. */
function afterReply(thread: Thread, plan: Plan, { verdict, stop }: Entry<'reply'>): Action | undefined {
  const { strikes } = thread.task;
  switch (verdict) {
    case 'calls':
    case 'resend':
      return undefined;
    case 'finish':
      return { type: 'finish' };
    case 'cut_calls':
      return strikes.cut >= MAX_CUT_TURNS ? cutShort(thread) : undefined;
    case 'cut':
      return cutShort(thread);
    case 'refused':
      return plan.hasFailover
        ? failOver(thread, plan, 'The model refused.')
        : record({ type: 'end', status: 'refused' });
    case 'overflow': {
      const again: Fact = { type: 'retry', reason: stop, waitMs: 0, counts: 'overflow' };
      const smaller = strikes.overflow < MAX_OVERFLOWS && shrink(thread, plan, stop, strikes.overflow, again);
      return smaller || record({ type: 'end', status: 'truncated' });
    }
    case 'unenforced':
      if (strikes.unenforced === 0) return record({ type: 'retry', reason: stop, waitMs: 0, counts: 'unenforced' });
      return fail(
        'unusable_reply',
        'The API twice failed to enforce a schema. Simplify the output schema and strict tools.',
      );
    case 'empty':
    case 'no_call':
    case 'written_call': {
      const { say: text, fault } = NUDGES[verdict] as { say: string; fault: string };
      if (strikes.nudge > 0)
        return fail('unusable_reply', `The model ${fault}, even after a nudge. Resume, or reword the task.`);
      return record({ type: 'say', why: 'nudge', text }, notice('nudged', `The model ${fault}, and is asked again.`));
    }
    case 'unknown':
      return fail(
        'unknown_stop_reason',
        `The API stopped for an unknown reason, ${JSON.stringify(stop)}. Upgrade stopwise.`,
      );
  }
}

function wordsDue(thread: Thread, plan: Plan): Fact[] {
  const { strikes, schemaSaid, reprieved } = thread.task;
  // Current models reject a request that ends in their own turn, unless they paused it.
  if (reprieved || (thread.messages.at(-1)?.role === 'assistant' && !thread.paused))
    return [{ type: 'say', why: 'continue', text: CONTINUE }];
  if (plan.output && !schemaSaid && !usesGrammar(thread, plan)) {
    const told = notice(
      'unsupported',
      'The API cannot enforce this output schema here, so it is asked for in words. It is still validated.',
    );
    return [{ type: 'say', why: 'schema', text: answerIn(plan.output.schema) }, told];
  }
  if (strikes.warned > 0 || strikes.repeats < Math.max(2, plan.budgets[0].limits.repeats - 1)) return [];
  const told = notice(
    'repeating',
    `The same calls gave the same results ${strikes.repeats} times in a row. The model is warned.`,
  );
  return [{ type: 'say', why: 'repeats', text: REPEATS }, told];
}
