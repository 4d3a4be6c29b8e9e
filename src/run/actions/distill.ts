// Replaces older rounds with a summary: the user's, else the model's, else one that needs no model.
import type { Fault } from '../../claude/errors.js';
import { Reply } from '../../claude/reply.js';
import { liveEntriesOf } from '../../loop/cache/schedule.js';
import { digestOf, distillationFacts, messagesBefore } from '../../loop/distillation.js';
import { type Fact, notice } from '../../loop/entries.js';
import { waitForSummary } from '../../loop/failures.js';
import { admit } from '../../loop/limits.js';
import type { Action } from '../../loop/plan.js';
import { plainerCopy } from '../../loop/rejections/summary-copy.js';
import { asGuessIfRejected } from '../../loop/rejections/trial.js';
import { SUMMARY_OUTPUT, type SummaryOf, summaryIn, summaryRequest, tidySummary } from '../../loop/summary.js';
import type { Message } from '../../util/api.js';
import { copy } from '../../util/json.js';
import { describe } from '../../util/text.js';
import type { Session } from '../session.js';
import { type Attempt, attempt, quoteOf, type Sending } from './attempt.js';
import { paramsOf } from './prepare.js';
import { backOff, inQueue } from './queue.js';

type Needs = Sending & Pick<Session, 'changes'>;

export async function distill(
  session: Needs,
  { cut, next, early }: Extract<Action, { type: 'distill' }>,
): Promise<void> {
  const { thread, plan, agent, user, scope, log } = session;
  const { summarize } = agent.context;
  const notices: Fact[] = [];
  let by: Fact<'distilled'>['by'] = summarize ? 'summarize' : 'model';
  let summary: string | undefined;
  try {
    const text = summarize
      ? await user.call(() => summarize(copy(messagesBefore(thread, cut.from)), { signal: scope.signal }))
      : await askForSummary(session, cut.from);
    summary = tidySummary(thread, plan, text);
    if (summary === undefined) throw new Error('it came back empty');
  } catch (error) {
    scope.check();
    if (early) return log.record(notice('summary_failed', `A summary is put off until it is due: ${describe(error)}`));
    [by, summary] = ['digest', digestOf(thread, plan, cut.from)];
    notices.push(notice('summary_failed', `A list of the steps stands in for a summary: ${describe(error)}`));
  }
  log.record(
    ...asGuessIfRejected(thread, [...notices, ...distillationFacts(thread, plan, cut, { summary, by }), ...next]),
  );
}

/** Throws, saying why, unless the model gives a whole summary. */
async function askForSummary(session: Needs, from: number): Promise<string> {
  let repaired: Message[] | undefined;
  let rejections = 0;
  let readsCache = true;
  for (;;) {
    const entry = readsCache ? liveEntriesOf(session.thread, Date.now()).at(-1) : undefined;
    const funding = session.newFunding();
    const asking = inQueue(session, (permit) => ask(session, { funding, permit }, { from, entry, repaired }));
    const answer = await asking.finally(() => funding.release());
    if (typeof answer === 'string') return answer;
    // The parameters that kept the cache may be what kept the model from writing a summary.
    if (!answer) {
      readsCache = false;
      continue;
    }
    const waitMs = waitForSummary(session.thread, session.plan, answer.fault);
    if (waitMs !== undefined) await backOff(session, waitMs);
    else {
      repaired = plainerCopy(answer.sent, answer.fault, ++rejections);
      if (!repaired) throw new Error(answer.fault.message);
    }
  }
}

/** One try. It gives nothing if the model, bound to JSON or to a call, wrote no summary. */
async function ask(
  session: Needs,
  { funding, permit }: Pick<Attempt, 'funding' | 'permit'>,
  of: SummaryOf,
): Promise<string | { fault: Fault; sent: Message[] } | undefined> {
  const { thread, plan, scope, changes, log } = session;
  for (;;) {
    const request = summaryRequest(thread, plan, paramsOf(session), of);
    if (!request) throw new Error('the older messages do not fit in one request');
    const { size, sent, constrained } = request;
    const quote = quoteOf(session, request, size.most, false, SUMMARY_OUTPUT.least);
    const own = admit(plan.budgets, quote);
    if (own.type === 'send' && funding.isNeeded(quote, own.maxTokens)) {
      // A summary that is cut is of no use, so it is never cut short for the sake of other runs.
      await funding.reserve(quote, own.maxTokens, false, scope);
      continue;
    }
    const admission = funding.admit(own);
    if (admission.type === 'limit') throw new Error(`limits.${admission.reached.limit} leaves no room for one`);
    if (admission.type === 'wait') {
      await scope.race(changes.changed());
      continue;
    }
    const reply = new Reply({ claim: (id) => id, whole: () => undefined });
    const spend = await attempt(session, { request, admission, funding, size, permit, summary: true }, reply);
    if ('code' in spend) return { fault: spend, sent };
    log.record({ type: 'summary', spend });
    const summary = summaryIn(reply.finish().content, reply.stop, constrained);
    if (summary === undefined && !constrained) throw new Error(`the model stopped with ${reply.stop}`);
    return summary;
  }
}
