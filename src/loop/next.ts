// What a task does next. The steps that come before any request, and the judging of an ending, are added to `decide`'s.

import { isBlank } from '../util/text.js';
import { decide } from './decide.js';
import { type Fact, notice } from './entries.js';
import { endingAt } from './limits.js';
import { type Action, type Plan, record } from './plan.js';
import { sharedLimitOf } from './schedule.js';
import { openCalls, type State, type Thread } from './state.js';
import { unhandledVerdict } from './task.js';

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
export type Next = Action | { type: 'judge'; ending: Fact<'end'> };

export function next(state: State, thread: Thread, plan: Plan, here: Here): Next {
  const { task, round, handoffs } = thread;
  const { finished } = task.course;
  if (round?.hasLate) {
    if (!here.callsAreStuck) return { type: 'calls' };
    const limit = openCalls(thread).flatMap((call) => sharedLimitOf(thread, plan, call) ?? [])[0];
    return record(limit ? endingAt(plan.budgets, limit) : { type: 'end', status: 'waiting' });
  }
  if (finished) return record({ type: 'end', status: finished.status, again: true });
  if (!round && here.handoffs < handoffs.length) {
    const message = `The hand-off ${handoffs[here.handoffs]} is gone, so the agent that had it is in charge again.`;
    return record({ type: 'hand_back', path: handoffs.slice(0, here.handoffs) }, notice('agent_gone', message));
  }
  const action = decide(state, thread, plan, here.callsAreStuck);
  const [ending] = action.type === 'record' ? action.facts : [];
  return here.judges && ending?.type === 'end' && givesAnswer(thread, ending) ? { type: 'judge', ending } : action;
}

/** Any other ending leaves only words that led up to a call, or an answer that was sent back, and those are not given out. */
function givesAnswer({ task, round }: Thread, { status }: Fact<'end'>): boolean {
  if (round || isBlank(task.turn.text)) return false;
  if (status === 'completed') return true;
  const verdict = unhandledVerdict(task);
  return (status === 'truncated' || status === 'limit') && verdict !== undefined && verdict !== 'calls';
}
