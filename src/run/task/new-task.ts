// Gives a run an input: screens it, and begins its task, or finds the task that it began when it came before.
import { StopwiseError } from '../../errors.js';
import { Journal } from '../../journal/journal.js';
import { stateAfter } from '../../journal/look.js';
import { onCommand } from '../../loop/command.js';
import { type Fact, notice } from '../../loop/entries.js';
import { ceilingsOf } from '../../loop/limits/limits.js';
import { cannotBeRead } from '../../loop/request/attachments.js';
import type { Outcome } from '../../outcome.js';
import { now } from '../../util/clock.js';
import { defined } from '../../util/json.js';
import { Scope } from '../../util/scope.js';
import type { Config } from '../agent/config.js';
import { failureOf } from '../driver.js';
import { budgetToStore } from '../request/budgets.js';
import { limitBeforeStart } from '../request/foresee.js';
import { keepsWarm } from '../request/keep-warm.js';
import { Session } from '../session.js';
import { earlierVerdict } from './dispatch.js';
import { checkPricesFor, driveTask, type Invocation, identityToStore, withoutTurns } from './invocation.js';
import type { NewTask } from './opening.js';
import { outcomeOf, outcomeWithoutTask } from './outcome.js';
import { resumeTask } from './resume.js';
import { checkRepeat, isAsStored, screensTask, screenTask } from './screen-task.js';

const NO_STORE = 'cache.keepWarmMs needs a store, so refreshes end with the task.';

export async function beginTask(invocation: Invocation, given: NewTask): Promise<Outcome<unknown>> {
  const { session, options, dispatch } = invocation;
  const { state, agent, firstAgent, log, shared } = session;
  checkPricesFor(session, given.fact.limits);
  const task = dispatch || screensTask(receiversOf(session, given), given) ? await screen(invocation, given) : given;
  if ('status' in task) return task;
  const known = { agent: identityToStore(session), budget: budgetToStore(firstAgent, options.budget) };
  const input: Fact<'input'> = Object.assign(task.fact, defined(known));
  if (options.deps !== undefined) input.deps = true;
  if (shared.seat) input.item = true;
  const refusal = input.replaces === undefined ? undefined : await refusalOfEdit(session, input);
  if (refusal) return refusal;
  const { facts = [] } = onCommand(state, { type: 'input', input, waiting: options.waiting, at: Date.now() });
  if (!shared.journal.stored && keepsWarm(agent)) task.notices.push(notice('unsupported', NO_STORE));
  return driveTask(invocation, () => log.record(...facts, ...task.notices));
}

/** An edit that could get no answer would only take the old one away, so nothing of it is stored. */
async function refusalOfEdit(session: Session, input: Fact<'input'>): Promise<Outcome<unknown> | undefined> {
  if (input.unreadable) {
    const error = new StopwiseError('unreadable_input', cannotBeRead(input.unreadable));
    return { ...outcomeWithoutTask(session), status: 'failed', error };
  }
  const reached = await limitBeforeStart(session, input);
  return reached && { ...outcomeWithoutTask(session), status: 'limit', limit: reached.limit };
}

/** An edit also undoes the hand-offs that came after the input that it replaces. */
function receiversOf(session: Session, { fact }: NewTask): Config[] {
  const handoffs = session.state.bookmarks.get(fact.replaces ?? '')?.conversation.handoffs;
  return handoffs ? session.reach(handoffs).guards : session.agents;
}

/** The task as the guards leave it, or the outcome of an input that begins none. */
async function screen({ session, dispatch }: Invocation, given: NewTask): Promise<NewTask | Outcome<unknown>> {
  const { state, thread, agent, firstAgent, user, scope, log } = session;
  const { history, limits = {}, inputId } = given.fact;
  const earlier = earlierVerdict(dispatch, inputId, thread, given.given);
  const { whole, replaced } = dispatch?.screenings.get(inputId ?? '') ?? {};
  if (replaced) given.fact.screened = true;
  const agents = receiversOf(session, given);
  if (earlier ? whole && earlier.rejected === undefined : !screensTask(agents, given)) return given;
  const { timeMs } = ceilingsOf(firstAgent.limits, limits);
  const since = now();
  scope.expireIn(timeMs);
  const task = await screenTask({ agents, user }, agent, given, earlier).catch((error) => {
    if (scope.reason) return undefined;
    const failure = state.header && failureOf(session, error);
    if (failure) log.record(notice('hook_failed', `An input was turned away. ${failure.message}`));
    throw error;
  });
  scope.expireIn(Infinity);
  if (!task) return outcomeWithoutTask(session, undefined, history);
  if (!('rejected' in task))
    return timeMs < Infinity ? { ...task, fact: { ...task.fact, screeningMs: now() - since } } : task;
  const rejection = { reason: task.rejected, ...defined({ inputId }) };
  return withoutTurns(session, async () => {
    // A rejected first input leaves no run behind.
    if (state.header) log.record({ type: 'reject', ...rejection });
    else log.emit({ type: 'input_rejected', ...rejection });
    return outcomeWithoutTask(session, rejection.reason, history);
  });
}

/** An input whose `inputId` has come before gets that one's task. */
export async function repeatTask(
  invocation: Invocation,
  given: NewTask,
  repeat: 'current' | 'overtaken',
): Promise<Outcome<unknown>> {
  const { state, firstAgent, log, shared } = invocation.session;
  const { id, journal, secrets } = shared;
  const { history: _, data: __, ...fact } = given.fact;
  const past = repeat === 'current' ? undefined : stateAfter(id, await journal.entries(), fact.inputId as string);
  const { brief, end } = (past ?? state).root.task;
  const task = isAsStored(brief, fact, secrets) ? given : await screen(invocation, { ...given, fact });
  if ('status' in task) return task;
  const message = checkRepeat(brief, task.fact, secrets);
  if (message) log.emit({ type: 'notice', code: 'input_differs', message });
  const then =
    past && new Session({ ...shared, journal: new Journal(id, { state: past }) }, firstAgent, past.root, new Scope());
  // This input was delivered again after a newer one. Return its old outcome, but as aborted if it was waiting.
  const outcome = await (then
    ? outcomeOf(then, end?.status === 'waiting' ? 'aborted' : undefined)
    : resumeTask(invocation));
  if (message) outcome.notices.push({ code: 'input_differs', message });
  return outcome;
}
