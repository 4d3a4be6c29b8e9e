import { classify } from '../../claude/errors.js';
import { countTokens } from '../../claude/send.js';
import { countRequest } from '../../loop/body.js';
import { notice } from '../../loop/entries.js';
import type { Session } from '../session.js';
import { idleMsOf } from './attempt.js';

/** Asks the API for the size of the next prompt. A failure leaves the estimate standing. */
export async function count(
  session: Pick<Session, 'agent' | 'thread' | 'plan' | 'scope' | 'log'>,
  mayRetry = true,
): Promise<void> {
  const { thread, plan, scope, agent, log } = session;
  const before = thread.fresh;
  try {
    const { body, uncounted } = countRequest(thread, plan);
    const counted = await countTokens(plan.target.client, body, scope, idleMsOf(session));
    // Steering may have arrived meanwhile.
    log.record({ type: 'count', tokens: counted + uncounted + Math.max(0, thread.fresh.most - before.most) });
  } catch (error) {
    scope.check();
    const { code, message } = classify(error);
    const passing = code === 'overloaded' || code === 'rate_limited';
    if (passing && mayRetry) return scope.sleep(agent.retry.backoffMs).then(() => count(session, false));
    const told = notice('count_failed', `Sizes are estimated, since counting failed: ${message}`);
    log.record({ type: 'count', lasting: !passing }, ...(thread.noticed.has('count_failed') ? [] : [told]));
  }
}
