// Judges a final answer: against the output schema, and then by `beforeFinish`.
import { invalidOption } from '../../errors.js';
import { afterInvalidOutput } from '../../loop/decide.js';
import { defined, isObject } from '../../util/json.js';
import { isBlank } from '../../util/text.js';
import { outputOf } from '../outcome.js';
import type { Session } from '../session.js';

type Needs = Pick<Session, 'agent' | 'firstAgent' | 'thread' | 'user' | 'scope' | 'log' | 'scratch'>;

export async function finish(session: Needs): Promise<void> {
  const { agent, thread, user, scope, log, scratch } = session;
  const { turn } = thread.task;
  const { unhandled, text } = turn;
  // A steer that arrives meanwhile calls for another answer.
  const stillFinal = (): boolean => turn.unhandled === unhandled;
  const checked = await scope.race(outputOf(session));
  if (!stillFinal()) return;
  if (checked.problems !== undefined) return log.record(...afterInvalidOutput(thread, checked.problems));

  const { beforeFinish } = agent.hooks;
  const verdict =
    beforeFinish && (await user.call<unknown>(() => beforeFinish(user.turnContext({ text, output: checked.value }))));
  const answer = replacementIn(verdict);
  const output = answer === undefined ? checked : await scope.race(outputOf(session, answer));
  if (output.problems !== undefined)
    throw invalidOption(
      `hooks.beforeFinish replaced the answer with one that fails the output schema:\n${output.problems}`,
    );
  if (!stillFinal()) return;
  if (typeof verdict === 'string' && !isBlank(verdict))
    return log.record({ type: 'say', why: 'hook', text: verdict.toWellFormed() });
  scratch.output = output;
  log.record({ type: 'end', status: 'completed', ...defined({ answer }) });
}

function replacementIn(verdict: unknown): string | undefined {
  if (!isObject(verdict) || !('replace' in verdict)) return undefined;
  if (typeof verdict.replace === 'string') return verdict.replace.toWellFormed();
  throw invalidOption('hooks.beforeFinish must give replace as text.');
}
