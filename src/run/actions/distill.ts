// Replaces older rounds with a summary: the user's, else the model's, else one that needs no model.
import { Reply } from '../../claude/reply.js';
import type { Cut } from '../../context/cut.js';
import { sum, weighMessages, weighText } from '../../context/size.js';
import { digest, shorten } from '../../context/summary.js';
import { closeServerCalls } from '../../history/server-calls.js';
import { summaryRequest, thinkingBudgetOf } from '../../loop/body.js';
import { distillationFacts, keptBlocks } from '../../loop/distillation.js';
import { type Fact, notice } from '../../loop/entries.js';
import { admit } from '../../loop/limits.js';
import { sizeOf, windowOf } from '../../loop/plan.js';
import { transientIn } from '../../loop/reminders.js';
import { appendUser, without } from '../../loop/transcript.js';
import { SUMMARIZE } from '../../loop/words.js';
import { isCall, type Params, textBlock, textOf } from '../../util/api.js';
import { copy } from '../../util/json.js';
import { describe, isBlank } from '../../util/text.js';
import type { Funding } from '../funding.js';
import type { Session } from '../session.js';
import { attempt, quoteOf, type Sending } from './attempt.js';
import { paramsOf } from './prepare.js';

/** In tokens, thinking included. */
const SUMMARY_OUTPUT = { least: 256, most: 16_000 };
const MAX_SUMMARY_CHARS = 40_000;

type Needs = Sending & Pick<Session, 'changes'>;

export async function distill(session: Needs, { cut, next }: { cut: Cut; next: Fact[] }): Promise<void> {
  const { thread, plan, agent, user, scope, log } = session;
  const { summarize } = agent.context;
  // At most a fifth of the threshold, as for the rounds kept.
  const maxChars = Math.min(MAX_SUMMARY_CHARS, Math.floor(windowOf(thread, plan).threshold / 2));
  // A reminder was for its own turn, so no summary is to repeat it.
  const older = without(thread.messages.slice(0, cut.from), transientIn(thread.messages, 0));
  const notices: Fact[] = [];
  let by: Fact<'distilled'>['by'] = summarize ? 'summarize' : 'model';
  let summary: string;
  const funding = session.newFunding();
  try {
    const text = summarize
      ? await user.call(() => summarize(copy(older), { signal: scope.signal }))
      : await ask(session, funding, cut, paramsOf(session)).finally(() => funding.release());
    if (typeof text !== 'string' || isBlank(text)) throw new Error('it came back empty');
    summary = shorten(text.trim().toWellFormed(), maxChars);
  } catch (error) {
    scope.check();
    [by, summary] = ['digest', digest(older, keptBlocks(thread), thread.summary?.text ?? '', maxChars / 2)];
    notices.push(notice('summary_failed', `A list of the steps stands in for a summary: ${describe(error)}`));
  }
  log.record(...notices, ...distillationFacts(thread, plan, cut, { summary, by }), ...next);
}

/** Throws, saying why, unless the model gives a whole summary. It is tried once: the digest is always there. */
async function ask(session: Needs, funding: Funding, cut: Cut, params: Params): Promise<string> {
  const { thread, plan, scope, changes, log } = session;
  const room = Math.min(plan.context.window ?? plan.target.window, thread.task.route.learned.window ?? Infinity);
  for (;;) {
    const all = sum(sizeOf(thread, plan), weighText(SUMMARIZE));
    // No text may follow an open server call, and what the API has just refused will not fit now.
    const whole =
      all.likely + SUMMARY_OUTPUT.least < room &&
      thread.serverCalls.size === 0 &&
      thread.task.turn.unhandled?.type !== 'failure';
    const messages = whole ? [...thread.messages] : closeServerCalls(thread.messages.slice(0, cut.from));
    appendUser(messages, [textBlock(SUMMARIZE)]);
    const size = whole ? all : sum(plan.prefix, weighMessages(messages));
    if (size.likely + SUMMARY_OUTPUT.least >= room) throw new Error('the older messages do not fit in one request');

    const request = summaryRequest(thread, plan, params, messages, whole);
    request.body.max_tokens = Math.min(
      plan.target.maxOutput,
      thread.task.route.learned.maxOutput ?? Infinity,
      thinkingBudgetOf(request.body) + SUMMARY_OUTPUT.most,
    );
    const quote = quoteOf(session, request, size.most, false, SUMMARY_OUTPUT.least);
    const own = admit(plan.budgets, quote);
    if (own.type === 'send' && funding.isNeeded(quote, own.maxTokens)) {
      // A summary is tried once, so it is never cut short for the sake of other runs.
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
    const spend = await attempt(session, { request, admission, funding, size, summary: true }, reply);
    if ('code' in spend) throw new Error(spend.message);
    log.record({ type: 'summary', spend });
    const { content } = reply.finish();
    if (reply.stop !== 'end_turn' || content.some(isCall)) throw new Error(`the model stopped with ${reply.stop}`);
    return textOf(content);
  }
}
