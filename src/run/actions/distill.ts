// Replaces older rounds with a summary: the user's, else the model's, else one that needs no model.
import type { Fault } from '../../claude/errors.js';
import { Reply } from '../../claude/reply.js';
import type { Cut } from '../../context/cut.js';
import { sum, weighMessages, weighText } from '../../context/size.js';
import { shorten } from '../../context/summary.js';
import { closeServerCalls } from '../../history/server-calls.js';
import { summaryRequest, thinkingBudgetOf } from '../../loop/body.js';
import { digestOf, distillationFacts, messagesBefore, summaryCharsOf } from '../../loop/distillation.js';
import { type Fact, notice } from '../../loop/entries.js';
import { waitForSummary } from '../../loop/failures.js';
import { admit } from '../../loop/limits.js';
import { sizeOf } from '../../loop/plan.js';
import { plainerCopy } from '../../loop/rejections/summary-copy.js';
import { asGuessIfRejected } from '../../loop/rejections/trial.js';
import { appendUser } from '../../loop/transcript.js';
import { SUMMARIZE } from '../../loop/words.js';
import { isCall, type Message, textBlock, textOf } from '../../util/api.js';
import { copy } from '../../util/json.js';
import { describe, isBlank } from '../../util/text.js';
import type { Session } from '../session.js';
import { type Attempt, attempt, quoteOf, type Sending } from './attempt.js';
import { paramsOf } from './prepare.js';
import { backOff, inQueue } from './queue.js';

/** In tokens, thinking included. */
const SUMMARY_OUTPUT = { least: 256, most: 16_000 };

type Needs = Sending & Pick<Session, 'changes'>;

export async function distill(session: Needs, { cut, next }: { cut: Cut; next: Fact[] }): Promise<void> {
  const { thread, plan, agent, user, scope, log } = session;
  const { summarize } = agent.context;
  const notices: Fact[] = [];
  let by: Fact<'distilled'>['by'] = summarize ? 'summarize' : 'model';
  let summary: string;
  try {
    const text = summarize
      ? await user.call(() => summarize(copy(messagesBefore(thread, cut.from)), { signal: scope.signal }))
      : await askForSummary(session, cut);
    if (typeof text !== 'string' || isBlank(text)) throw new Error('it came back empty');
    summary = shorten(text.trim().toWellFormed(), summaryCharsOf(thread, plan));
  } catch (error) {
    scope.check();
    [by, summary] = ['digest', digestOf(thread, plan, cut.from)];
    notices.push(notice('summary_failed', `A list of the steps stands in for a summary: ${describe(error)}`));
  }
  log.record(
    ...asGuessIfRejected(thread, [...notices, ...distillationFacts(thread, plan, cut, { summary, by }), ...next]),
  );
}

/** Throws, saying why, unless the model gives a whole summary. */
async function askForSummary(session: Needs, cut: Cut): Promise<string> {
  let repaired: Message[] | undefined;
  let rejections = 0;
  for (;;) {
    const funding = session.newFunding();
    const asking = inQueue(session, (permit) => ask(session, { funding, permit }, cut, repaired));
    const answer = await asking.finally(() => funding.release());
    if (typeof answer === 'string') return answer;
    const waitMs = waitForSummary(session.thread, session.plan, answer.fault);
    if (waitMs !== undefined) await backOff(session, waitMs);
    else {
      repaired = plainerCopy(answer.sent, answer.fault, ++rejections);
      if (!repaired) throw new Error(answer.fault.message);
    }
  }
}

/** One try. `repaired` takes the place of the messages that an earlier one sent. */
async function ask(
  session: Needs,
  { funding, permit }: Pick<Attempt, 'funding' | 'permit'>,
  cut: Cut,
  repaired: Message[] | undefined,
): Promise<string | { fault: Fault; sent: Message[] }> {
  const { thread, plan, scope, changes, log } = session;
  const room = Math.min(plan.context.window ?? plan.target.window, thread.task.route.learned.window ?? Infinity);
  for (;;) {
    const all = sum(sizeOf(thread, plan), weighText(SUMMARIZE));
    // No text may follow an open server call, and what the API has just refused will not fit now.
    const whole =
      !repaired &&
      all.likely + SUMMARY_OUTPUT.least < room &&
      thread.serverCalls.size === 0 &&
      thread.task.turn.unhandled?.type !== 'failure';
    const sent = repaired ?? (whole ? [...thread.messages] : closeServerCalls(thread.messages.slice(0, cut.from)));
    const messages = [...sent];
    appendUser(messages, [textBlock(SUMMARIZE)]);
    const size = whole ? all : sum(plan.prefix, weighMessages(messages));
    // An estimate is cautious, and a part of the history is no larger than the whole was measured to be.
    if (Math.min(size.likely, all.likely) + SUMMARY_OUTPUT.least >= room)
      throw new Error('the older messages do not fit in one request');

    const request = summaryRequest(thread, plan, paramsOf(session), messages, whole);
    request.body.max_tokens = Math.min(
      plan.target.maxOutput,
      thread.task.route.learned.maxOutput ?? Infinity,
      thinkingBudgetOf(request.body) + SUMMARY_OUTPUT.most,
    );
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
    const { content } = reply.finish();
    if (reply.stop !== 'end_turn' || content.some(isCall)) throw new Error(`the model stopped with ${reply.stop}`);
    return textOf(content);
  }
}
