// Asks the application about a call: `approve` whether it may run, and `recover` whether it happened.
import { notice } from '../../loop/entries.js';
import type { Call } from '../../loop/state.js';
import { pendingFor } from '../../loop/views.js';
import type { Decision } from '../../outcome.js';
import type { ToolSpec } from '../../tools/tool.js';
import { specFor } from '../../tools/toolbox.js';
import { Scope } from '../../util/scope.js';
import { describe } from '../../util/text.js';
import { checkDecision } from '../decisions.js';
import type { Session } from '../session.js';
import { contextOf } from './invoke.js';

export async function askApprover(
  { approver, user }: Pick<Session, 'approver' | 'user'>,
  call: Call,
  parsedInput: unknown,
): Promise<Decision | undefined> {
  const answer = await user.call<unknown>(() => approver?.(user.context(pendingFor(call, 'approval', parsedInput))));
  if (typeof answer === 'boolean') return { type: answer ? 'approve' : 'deny' };
  if (answer === undefined || answer === null) return undefined;
  checkDecision(answer, 'What approve returns');
  return answer;
}

export async function askRecover(
  session: Pick<Session, 'agent' | 'user' | 'scope' | 'log'>,
  { use, input }: Call,
): Promise<Decision | undefined> {
  const spec = specFor(session.agent.toolbox, use) as ToolSpec;
  const scope = new Scope(session.scope).expireIn(spec.timeoutMs);
  const ask = async (): Promise<Decision | undefined> => {
    const checked = await spec.check(input);
    if (checked.problems !== undefined) throw new Error('the input no longer passes its schema');
    const context = contextOf(session, use, scope, () => scope.reason !== undefined);
    const found = await spec.recover?.(checked.value, context);
    return found && (found.type === 'result' || found.type === 'not_run') ? found : undefined;
  };
  try {
    return await scope.race(ask());
  } catch (error) {
    session.scope.check();
    session.log.record(notice('recover_failed', `recover failed for ${use.name} (${use.id}): ${describe(error)}`));
    return undefined;
  } finally {
    scope.close();
  }
}
