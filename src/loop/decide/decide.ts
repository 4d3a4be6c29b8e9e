// What a task does next, as a pure function of its state. Every path that does not end in the model's answer is
// counted, and every count has a bound.

import { isBlank } from '../../util/text.js';
import { fitContext } from '../context/fit-context.js';
import { type Fact, notice, type Reached } from '../entries.js';
import { spent } from '../limits/limits.js';
import { unreadable } from '../request/attachments.js';
import { restatement } from '../request/briefing.js';
import { type Action, type Plan, record, usesGrammar } from '../request/plan.js';
import { nextReminder } from '../request/reminders.js';
import { setUp } from '../request/setup.js';
import { writesSince } from '../request/writes.js';
import { type Bookmark, openCalls, type State, type Thread } from '../state.js';
import { unhandledVerdict } from '../task.js';
import { answerIn, CONTINUE, REPEATS, WRAP_UP, writesBeforeEdit } from '../words.js';
import { afterFailure } from './failures.js';
import { cycleOf } from './repeats.js';
import { afterReply, stopAt } from './replies.js';
import { sharedLimitOf } from './schedule.js';

/** To make a call twice is ordinary, whatever the limit. */
const LEAST_REPEATS = 3;

/** What only the process knows. */
export interface Here {
  /** No open call can be moved any further. */
  callsAreStuck: boolean;
  /** How many of the thread's hand-offs still lead to an agent. */
  handoffs: number;
  /** Some agent's `beforeFinish` applies. */
  judges: boolean;
}

/** `judge` puts the task's text to `beforeFinish`, and then records `ending`. */
export type Move = Action | { type: 'judge'; ending: Fact<'end'> };

/** The next step of a task that has not ended. */
export function decide(state: State, thread: Thread, plan: Plan, here: Here): Move {
  const action = settleEarlier(thread, plan, here) ?? carryOn(state, thread, plan, here.callsAreStuck);
  const ending = here.judges && action.type === 'record' ? action.facts[0] : undefined;
  return ending?.type === 'end' && givesAnswer(thread, ending) ? { type: 'judge', ending } : action;
}

/** What has changed while the task was away comes first: a kept call was approved, or its agent was removed. */
function settleEarlier(thread: Thread, plan: Plan, here: Here): Action | undefined {
  const { task, round, handoffs } = thread;
  const { finished } = task.course;
  if (round?.hasLate) return here.callsAreStuck ? stopForCalls(thread, plan) : { type: 'calls' };
  if (finished) return record({ type: 'end', status: finished.status, again: true });
  if (round || here.handoffs === handoffs.length) return undefined;
  const message = `The hand-off ${handoffs[here.handoffs]} is gone, so the agent that had it is in charge again.`;
  return record({ type: 'hand_back', path: handoffs.slice(0, here.handoffs) }, notice('agent_gone', message));
}

function carryOn(state: State, thread: Thread, plan: Plan, callsAreStuck: boolean): Action {
  const { task, rewindTo } = thread;
  const { unhandled, prepared } = task.turn;
  const { wrapUp, final, superseded } = task.course;
  const { limits, depth } = plan.budgets[0];
  const late = plan.budgets.findLast((budget) => budget.task.meter.used.ms >= budget.limits.timeMs);

  // Only a request that went into a batch outlives the action that sent it.
  if (task.turn.request) return { type: 'collect' };
  const asksAgain = unhandledVerdict(task) === 'unwanted_calls' && !spent(plan.budgets);
  if (wrapUp && unhandled?.type === 'reply' && !asksAgain) return stopAt(plan, wrapUp);
  if (final) return record({ type: 'end', status: 'completed' });
  if (late) return stopAt(plan, { limit: 'timeMs', depth: late.depth });
  if (thread.round) return callsAreStuck ? stopForCalls(thread, plan) : { type: 'calls' };
  if (superseded) return record({ type: 'end', status: 'aborted' });
  if (rewindTo) return rewind(thread, rewindTo);
  if (task.brief.unreadable) return unreadable(task.brief.unreadable);
  const next =
    unhandled?.type === 'failure'
      ? afterFailure(thread, plan, unhandled)
      : unhandled && afterReply(thread, plan, unhandled);
  if (next) return next;

  const reached = spent(plan.budgets);
  if (reached) return stopAt(plan, reached);
  if (task.repeats.warned?.ignored && !wrapUp) {
    const limit: Reached = { limit: 'repeats', depth };
    return limits.wrapUp ? record({ type: 'say', why: 'wrap_up', text: WRAP_UP, limit }) : stopAt(plan, limit);
  }
  // The model comes first, since all that follows is fitted to it.
  if (plan.prepares && !prepared) return { type: 'prepare' };
  const words = wordsDue(thread, plan);
  if (words.length > 0) return record(...words);
  return (
    setUp(state, thread, plan) ??
    restatement(thread, plan) ??
    fitContext(thread, plan) ??
    nextReminder(thread, plan) ?? { type: 'request' }
  );
}

/** Any other ending leaves only words that led up to a call, or an answer that was sent back, and those are not given out. */
function givesAnswer({ task, round }: Thread, { status, again }: Fact<'end'>): boolean {
  if (round || again || isBlank(task.turn.text)) return false;
  if (status === 'completed') return true;
  const verdict = unhandledVerdict(task);
  return (status === 'truncated' || status === 'limit') && verdict !== undefined && verdict !== 'calls';
}

function stopForCalls(thread: Thread, plan: Plan): Action {
  const reached = openCalls(thread).map((call) => sharedLimitOf(thread, plan, call));
  const limit = reached.find(Boolean);
  return limit ? stopAt(plan, limit) : record({ type: 'end', status: 'waiting' });
}

/** The model forgets the calls that it made since, but their effects stand, so it is given a list of them. */
function rewind(thread: Thread, bookmark: Bookmark): Action {
  const writes = writesSince(thread, bookmark.writes);
  return record({
    type: 'rewind',
    sessions: true,
    ...(writes.latest.length > 0 && { note: writesBeforeEdit(writes) }),
  });
}

function wordsDue(thread: Thread, plan: Plan): Fact[] {
  const { brief, course, repeats } = thread.task;
  // Current models reject a request that ends in their own turn, unless they paused it.
  if (course.limitsRaised || (thread.messages.at(-1)?.role === 'assistant' && !thread.paused))
    return [{ type: 'say', why: 'continue', text: CONTINUE }];
  if (plan.output && !brief.schemaGiven && !usesGrammar(thread, plan)) {
    const told = notice(
      'unsupported',
      'The API cannot enforce this output schema here, so it is asked for in words. It is still validated.',
    );
    return [{ type: 'say', why: 'schema', text: answerIn(plan.output.schema) }, told];
  }
  const { times } = cycleOf(repeats);
  if (repeats.warned || times < Math.max(LEAST_REPEATS, plan.budgets[0].limits.repeats)) return [];
  const told = notice(
    'repeating',
    `The same calls gave the same results ${times} times in a row. The model is warned.`,
  );
  return [{ type: 'say', why: 'repeats', text: REPEATS }, told];
}
