import { classify } from '../../claude/errors.js';
import { countTokens } from '../../claude/send.js';
import { countRequest } from '../../loop/body.js';
import { notice } from '../../loop/entries.js';
import { redact } from '../../util/text.js';
import type { Session } from '../session.js';
import { idleMsOf } from './attempt.js';

/** Asks the API for the size of the next prompt. A failure leaves the estimate standing. */
export async function count(session: Session): Promise<void> {
  const { thread, plan, scope } = session;
  const before = thread.fresh;
  try {
    const { body, uncounted } = countRequest(thread, plan);
    const counted = await countTokens(plan.target.client, body, scope, idleMsOf(session));
    // Steering may have arrived meanwhile.
    session.record({ type: 'count', tokens: counted + uncounted + Math.max(0, thread.fresh.most - before.most) });
  } catch (error) {
    scope.check();
    const why = redact(classify(error).message, session.shared.secrets);
    const told = thread.told.has('count_failed')
      ? []
      : [notice('count_failed', `Sizes are estimated, since counting failed: ${why}`)];
    session.record({ type: 'count' }, ...told);
  }
}
