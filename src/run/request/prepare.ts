// Asks the application about the next turn: which tools are on, which model and parameters, and what to remind of.
import { checkParams, targetOf } from '../../claude/target.js';
import { invalidOption } from '../../errors.js';
import { usualParams } from '../../loop/request/body.js';
import { reminderFact } from '../../loop/request/reminders.js';
import type { Params } from '../../util/api.js';
import { copy, defined, isObject } from '../../util/json.js';
import { aName } from '../../util/rules.js';
import { isBlank } from '../../util/text.js';
import type { Session } from '../session.js';

type Needs = Pick<Session, 'agent' | 'thread' | 'plan' | 'user' | 'log' | 'scratch'>;

export async function prepare(session: Needs): Promise<void> {
  const { agent, thread, user, log } = session;
  const turn = thread.task.turn.replies + 1;
  const { switchable } = agent.toolbox;
  const on = await Promise.all(
    switchable.map(({ name, enabled }) =>
      user.call(() => enabled(user.turnContext({ turn })), `The enabled function of ${name}`),
    ),
  );
  const off = switchable.flatMap(({ name }, i) => (on[i] ? [] : name));
  const model = await askBeforeRequest(session, turn, off);
  log.record({ type: 'prepare', ...defined({ model }), ...(off.length > 0 && { off }) });
}

/** Resolves to the model that the hook chose, if that is not the agent's own. */
async function askBeforeRequest(
  { agent, thread, plan, user, scratch }: Needs,
  turn: number,
  off: string[],
): Promise<string | undefined> {
  const { beforeRequest } = agent.hooks;
  if (!beforeRequest) return undefined;
  const index = Math.min(thread.task.route.target, agent.targets.length - 1);
  const target = agent.targets[index] ?? agent.targets[0];
  const context = user.turnContext({ turn, params: copy(usualParams(thread, { ...plan, target }, off)) });
  const changes = await user.call<unknown>(() => beforeRequest(context), 'hooks.beforeRequest');
  if (changes && !isObject(changes)) throw invalidOption('hooks.beforeRequest must return params, or nothing.');
  const { model = target.model, ...params } = copy({ ...context.params, ...(changes as Params & { model?: string }) });
  if (!aName[1](model)) throw invalidOption('hooks.beforeRequest must give model as the id of a model.');
  checkParams(params, 'hooks.beforeRequest');
  // After a failover the hook would only choose again the model that has just failed.
  const chosen = model === target.model || index > 0 ? undefined : model;
  const fitted =
    chosen && targetOf({ ...agent.targetFor(chosen), params: undefined }, { system: undefined, tools: [] }, params);
  scratch.params = { agent, value: fitted ? fitted.params : params };
  return chosen;
}

/** The parameters of the latest try, which are also those that the cache was written under. */
export function paramsOf({
  agent,
  thread,
  plan,
  scratch,
}: Pick<Session, 'agent' | 'thread' | 'plan' | 'scratch'>): Params {
  return scratch.params?.agent === agent ? scratch.params.value : usualParams(thread, plan, plan.disabled);
}

export async function remind({ agent, thread, plan, user, log }: Omit<Needs, 'scratch'>): Promise<void> {
  const turn = thread.task.turn.replies + 1;
  const text = await user.call<unknown>(() => agent.hooks.remind?.(user.turnContext({ turn })), 'hooks.remind');
  if (text && typeof text !== 'string') throw invalidOption('hooks.remind must return text, or nothing.');
  log.record(reminderFact(thread, plan, typeof text === 'string' && !isBlank(text) ? text.toWellFormed() : undefined));
}
