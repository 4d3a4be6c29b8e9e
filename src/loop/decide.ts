// What a task does next, as a pure function of its state. Every path that does not end in the model's answer is
// counted, and every count has a bound.

import { textBlock } from '../util/api.js';
import { isBlank } from '../util/text.js';
import { type Entry, type Fact, notice, type Reached } from './entries.js';
import { afterFailure, fail, failOver } from './failures.js';
import { endingAt, spent } from './limits.js';
import { type Action, type Plan, record, usesGrammar } from './plan.js';
import { cutAfterOverflow } from './rejections/forced-cuts.js';
import { nextReminder } from './reminders.js';
import { cycleOf } from './repeats.js';
import { unreadable } from './request/attachments.js';
import { placesOfResults, restatement, withholding } from './request/briefing.js';
import { STOPPED } from './request/words.js';
import { makeRoom } from './room.js';
import { sharedLimitOf } from './schedule.js';
import { setUp } from './setup.js';
import { type Bookmark, openCalls, type State, type Thread } from './state.js';
import { unhandledVerdict } from './task.js';
import { answerIn, CONTINUE, invalidOutput, NUDGES, REFUSED, REPEATS, WRAP_UP, writesBeforeEdit } from './words.js';
import { writesSince } from './writes.js';

const MAX_CUT_TURNS = 3;
const MAX_OVERFLOWS = 3;
const MAX_CORRECTIONS = 2;
const MAX_REFUSALS = 3;
/** To make a call twice is ordinary, whatever the limit. */
const LEAST_REPEATS = 3;

const stopAt = ({ budgets }: Plan, reached: Reached): Action => record(endingAt(budgets, reached));

/** Takes out what drew a refusal. A pin or a late result comes back, until the refusals suggest that it is their cause. */
function afterRefusal(thread: Thread): Fact[] {
  const last = thread.messages.findLastIndex(({ role }) => role === 'user');
  const inLast = [...placesOfResults(thread)].filter(([, places]) => places.some(({ path }) => path[0] === last));
  const suspects = [...inLast.map(([call]) => call), ...thread.writes.latest.map(({ call }) => call)];
  const isRepeated = thread.knowledge.refusals + 1 >= MAX_REFUSALS;
  const withheld = isRepeated ? withholding(thread, suspects, 'the model keeps refusing') : [];
  return [...withheld, { type: 'rewrite', edit: 'withdraw', note: REFUSED }];
}

/** What the last task has left undone in the history. */
export function beforeNewInput(thread: Thread): Fact[] {
  // A crash came between a refusal and the end that would have removed its cause.
  if (unhandledVerdict(thread.task) === 'refused') return afterRefusal(thread);
  const said = thread.knowledge.stoppedAt;
  return isBlank(said) ? [] : [{ type: 'restate', said, content: [textBlock(STOPPED)] }];
}

/** The next step of a task that has not ended. `callsAreStuck` says that this process can move no open call further. */
export function decide(state: State, thread: Thread, plan: Plan, callsAreStuck: boolean): Action {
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
    makeRoom(thread, plan) ??
    nextReminder(thread, plan) ?? { type: 'request' }
  );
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

function cutShort({ task: { turn } }: Thread, plan: Plan): Action {
  // Only its share of the budget cut the answer. The next request waits for all the room there is.
  if (turn.loweredBy === 'share') return record({ type: 'say', why: 'continue', text: CONTINUE });
  return turn.loweredBy ? stopAt(plan, turn.loweredBy) : record({ type: 'end', status: 'truncated' });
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
      return strikes.cut >= MAX_CUT_TURNS ? cutShort(thread, plan) : undefined;
    case 'cut':
      return cutShort(thread, plan);
    case 'refused':
      return plan.hasFailover
        ? failOver(thread, plan, 'The model refused.')
        : record(...afterRefusal(thread), { type: 'end', status: 'refused' });
    case 'overflow': {
      const smaller = strikes.overflow < MAX_OVERFLOWS && cutAfterOverflow(thread, plan, stop);
      return smaller || record({ type: 'end', status: 'truncated' });
    }
    case 'unwanted_calls':
      return record({ type: 'retry', reason: 'The model called a tool in its last turn.', waitMs: 0 });
    case 'unenforced':
      if (strikes.unenforced === 0) return record({ type: 'retry', reason: stop, waitMs: 0, counts: 'unenforced' });
      return fail(
        'unusable_reply',
        'The API twice failed to enforce a schema. Simplify the output schema and strict tools.',
      );
    case 'empty':
    case 'no_call':
    case 'written_call': {
      const { say: text, fault } = NUDGES[verdict];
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

export function afterInvalidOutput({ task }: Thread, problems: string): Fact[] {
  if (task.strikes.output < MAX_CORRECTIONS) {
    const told = notice('nudged', `The answer is not valid output, and is asked for again:\n${problems}`);
    return [{ type: 'say', why: 'output', text: invalidOutput(problems) }, told];
  }
  const message = `The answer was not valid output after ${MAX_CORRECTIONS} corrections. Loosen or describe the schema:\n${problems}`;
  return [{ type: 'end', status: 'failed', error: { code: 'invalid_output', message } }];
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
