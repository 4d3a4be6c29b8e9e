// Asks the application about a call: `approve` whether it may run, and `recover` whether it happened.
import { notice } from '../../loop/entries.js';
import type { Call } from '../../loop/state.js';
import { pendingFor } from '../../loop/views.js';
import type { Decision } from '../../outcome.js';
import type { ToolSpec } from '../../tools/tool.js';
import { adopt, stringify } from '../../util/json.js';
import { Scope } from '../../util/scope.js';
import { withoutPasswords } from '../../util/secrets.js';
import { clip, describe } from '../../util/text.js';
import { gateFor, screenValue } from '../guards.js';
import type { Session } from '../session.js';
import { checkDecision } from './decisions.js';
import { inspect } from './inspect.js';
import { contextOf } from './invoke.js';
import { progressOf } from './progress.js';

/** It stops waiting for an answer when the call expires. */
export async function askApprover(session: Session, call: Call): Promise<Decision | 'expired' | undefined> {
  const { approver, user } = session;
  const wait = new Scope(session.scope).expireIn((call.wait?.expiresAt ?? Infinity) - Date.now());
  const context = { ...user.context(pendingFor(call, 'approval')), signal: wait.signal };
  try {
    const answer = await wait.race(user.call<unknown>(() => approver?.(context), 'approve'));
    if (typeof answer === 'boolean') return { type: answer ? 'approve' : 'deny' };
    if (answer === undefined || answer === null) return undefined;
    checkDecision(answer, 'What approve returns');
    return answer.type === 'approve' ? adopt(answer) : answer;
  } catch (error) {
    if (error === wait.reason && !session.scope.reason) return 'expired';
    throw error;
  } finally {
    wait.close();
  }
}

export async function askRecover(session: Session, call: Call): Promise<Decision | undefined> {
  const { use } = call;
  const spec = session.specOf(call) as ToolSpec;
  const scope = new Scope(session.scope).expireIn(spec.timeoutMs);
  const progress = progressOf(session, call);
  const ask = async (): Promise<Decision | undefined> => {
    const { input, refusal, differs } = await inspect(session, call, 'key');
    if (refusal || differs) throw new Error('the tool, or what its schema makes of the input, has changed');
    const found = await spec.recover?.(input, contextOf(session, call, scope, progress));
    return found && (found.type === 'result' || found.type === 'not_run') ? found : undefined;
  };
  try {
    return await scope.race(ask());
  } catch (error) {
    session.scope.check();
    const [why = 'The error is withheld.'] = await screenValue(
      gateFor(session, call),
      call,
      withoutPasswords(describe(error)),
      'error',
    );
    const reason = clip(typeof why === 'string' ? why : stringify(why), 2000);
    session.log.record(notice('recover_failed', `recover failed for ${use.name} (${use.id}): ${reason}`));
    return undefined;
  } finally {
    scope.close();
    await progress.end();
  }
}
