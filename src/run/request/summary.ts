// Replaces older rounds with a summary: the user's, else the model's, else one that needs no model.
import { Reply } from '../../claude/reply.js';
import { liveEntriesOf } from '../../loop/cache/schedule.js';
import { digestOf, distillationFacts, messagesBefore } from '../../loop/context/distillation.js';
import { summaryIn, summaryRequest, tidySummary } from '../../loop/context/summary.js';
import { waitForSummary } from '../../loop/decide/failures.js';
import { type Fact, notice } from '../../loop/entries.js';
import { orderOf } from '../../loop/limits/admission.js';
import { plainerCopy } from '../../loop/rejections/summary-copy.js';
import { asGuessIfRejected } from '../../loop/rejections/trial.js';
import type { Action } from '../../loop/request/plan.js';
import type { Message } from '../../util/api.js';
import { copy } from '../../util/json.js';
import { describe } from '../../util/text.js';
import type { Session } from '../session.js';
import { exchange } from './exchange.js';
import { paramsOf } from './prepare.js';
import { backOff } from './queue.js';

/** A summary as it was given, or why there is none. */
type Written = { text?: unknown; problem?: string };

export async function distill(session: Session, action: Extract<Action, { type: 'distill' }>): Promise<void> {
  const { thread, plan, agent, log } = session;
  const { cut, next, early } = action;
  const { summarize } = agent.context;
  const { text, problem = 'it came back empty' } = await (summarize ? askUser : askModel)(session, cut.from);
  const summary = tidySummary(thread, plan, text);
  if (summary === undefined && early)
    return log.record(notice('summary_failed', `A summary is put off until it is due: ${problem}`));
  const facts: Fact[] =
    summary === undefined
      ? [
          notice('summary_failed', `A list of the steps stands in for a summary: ${problem}`),
          ...distillationFacts(thread, plan, cut, { summary: digestOf(thread, plan, cut.from), by: 'digest' }),
        ]
      : distillationFacts(thread, plan, cut, { summary, by: summarize ? 'summarize' : 'model' });
  log.record(...asGuessIfRejected(thread, [...facts, ...next]));
}

async function askUser({ agent, thread, user, scope }: Session, from: number): Promise<Written> {
  const { summarize } = agent.context;
  try {
    return { text: await user.call(() => summarize?.(copy(messagesBefore(thread, from)), { signal: scope.signal })) };
  } catch (error) {
    scope.check();
    return { problem: describe(error) };
  }
}

/** A store that fails is no reason to give up the model's summary, so its error is thrown. */
async function askModel(session: Session, from: number): Promise<Written> {
  const { thread, plan, log } = session;
  let repaired: Message[] | undefined;
  let rejections = 0;
  let readsCache = true;
  for (;;) {
    const entry = readsCache ? liveEntriesOf(thread, Date.now()).at(-1) : undefined;
    const reply = unwatchedReply();
    const ending = await exchange(session, {
      reply,
      compose() {
        const request = summaryRequest(thread, plan, paramsOf(session), { from, entry, repaired });
        return request && orderOf(thread, plan, request, 'summary', request.size);
      },
    });
    if (ending.type === 'answered') {
      log.record({ type: 'summary', spend: ending.spend });
      const { constrained } = ending.order;
      const text = summaryIn(reply.finish().content, reply.stop, constrained);
      if (text !== undefined) return { text };
      if (!constrained) return { problem: `the model stopped with ${reply.stop}` };
      // The parameters that kept the cache may be what kept the model from writing a summary.
      readsCache = false;
    } else if (ending.type === 'failed') {
      const waitMs = waitForSummary(thread, plan, ending.fault);
      if (waitMs !== undefined) await backOff(session, waitMs);
      else {
        repaired = plainerCopy(ending.order.sent, ending.fault, ++rejections);
        if (!repaired) return { problem: ending.fault.message };
      }
    } else if (ending.type === 'limit') return { problem: `limits.${ending.reached.limit} leaves no room for one` };
    else return { problem: 'the older messages do not fit in one request' };
  }
}

/** For a reply that is shown to nobody, and whose calls never run. */
export const unwatchedReply = (): Reply => new Reply({ claim: (id) => id, whole: () => undefined });
