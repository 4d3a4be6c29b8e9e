// What follows each kind of reply. stops.ts says which kind a reply is.
import { textBlock } from '../../util/api.js';
import { isBlank } from '../../util/text.js';
import { type Entry, type Fact, notice, type Reached } from '../entries.js';
import { endingAt } from '../limits/limits.js';
import { cutAfterOverflow } from '../rejections/forced-cuts.js';
import { placesOfResults, withholding } from '../request/briefing.js';
import { type Action, type Plan, record } from '../request/plan.js';
import { STOPPED } from '../request/words.js';
import type { Thread } from '../state.js';
import { unhandledVerdict } from '../task.js';
import { CONTINUE, invalidOutput, NUDGES, REFUSED } from '../words.js';
import { fail, failOver } from './failures.js';

const MAX_CUT_TURNS = 3;
const MAX_OVERFLOWS = 3;
const MAX_CORRECTIONS = 2;
const MAX_REFUSALS = 3;

export const stopAt = ({ budgets }: Plan, reached: Reached): Action => record(endingAt(budgets, reached));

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

function cutShort({ task: { turn } }: Thread, plan: Plan): Action {
  // Only its share of the budget cut the answer. The next request waits for all the room there is.
  if (turn.loweredBy === 'share') return record({ type: 'say', why: 'continue', text: CONTINUE });
  return turn.loweredBy ? stopAt(plan, turn.loweredBy) : record({ type: 'end', status: 'truncated' });
}

/** `undefined` means that the conversation simply goes on. */
export function afterReply(thread: Thread, plan: Plan, { verdict, stop }: Entry<'reply'>): Action | undefined {
  if (verdict === 'calls' || verdict === 'resend') return undefined;
  return verdict === 'finish' ? { type: 'finish' } : afterFaultyReply(thread, plan, verdict, stop);
}

function afterFaultyReply(
  thread: Thread,
  plan: Plan,
  verdict: Exclude<Entry<'reply'>['verdict'], 'calls' | 'resend' | 'finish'>,
  stop: Entry<'reply'>['stop'],
): Action | undefined {
  const { strikes } = thread.task;
  switch (verdict) {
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
