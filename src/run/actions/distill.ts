// Replaces older rounds with a summary: the user's, else the model's, else one that needs no model.
import { Reply } from '../../claude/reply.js';
import type { Cut } from '../../context/cut.js';
import { sum, weighMessages, weighText } from '../../context/size.js';
import { digest, INSTRUCTION, shorten } from '../../context/summary.js';
import { closeServerCalls } from '../../history/server-calls.js';
import { summaryRequest, thinkingBudgetOf } from '../../loop/body.js';
import { type Fact, notice } from '../../loop/entries.js';
import { admit } from '../../loop/limits.js';
import { sizeOf, windowOf } from '../../loop/plan.js';
import { appendUser, distilled } from '../../loop/transcript.js';
import { isCall, type Params, textBlock, textOf } from '../../util/api.js';
import { copy } from '../../util/json.js';
import { describe, isBlank, redact } from '../../util/text.js';
import type { Session } from '../session.js';
import { attempt, paramsOf, quoteOf } from './attempt.js';

/** In tokens, thinking included. */
const SUMMARY_OUTPUT = { least: 256, most: 16_000 };
const MAX_SUMMARY_CHARS = 40_000;

export async function distill(session: Session, { cut, next }: { cut: Cut; next: Fact[] }): Promise<void> {
  const { thread, plan, config, scope } = session;
  const { summarize } = config.context;
  // At most a fifth of the threshold, as for the rounds kept.
  const maxChars = Math.min(MAX_SUMMARY_CHARS, Math.floor(windowOf(thread, plan).threshold / 2));
  // The last turn's, since those are what the cache was written under.
  const { target, value } = session.params ?? {};
  const params = summarize ? {} : (target === plan.target && value) || (await paramsOf(session));
  const older = thread.messages.slice(0, cut.from);
  const facts: Fact[] = [];
  let by: Fact<'distilled'>['by'] = summarize ? 'summarize' : 'model';
  let summary: string;
  try {
    const text = summarize
      ? await session.call(() => summarize(copy(older), { signal: scope.signal }))
      : await ask(session, cut, params);
    if (typeof text !== 'string' || isBlank(text)) throw new Error('it came back empty');
    summary = shorten(redact(text.trim(), session.shared.secrets).toWellFormed(), maxChars);
  } catch (error) {
    scope.check();
    const skip = thread.summary ? [...thread.task.pinned, thread.summary.block] : thread.task.pinned;
    [by, summary] = ['digest', digest(older, skip, thread.summary?.text ?? '', maxChars / 2)];
    facts.push(
      notice(
        'summary_failed',
        `A list of the steps stands in for a summary: ${redact(describe(error), session.shared.secrets)}`,
      ),
    );
  }
  const before = sizeOf(thread, plan).likely;
  const [was, is] = [thread.messages, distilled(thread, summary, cut.from).messages].map(
    (messages) => sum(plan.prefix, weighMessages(messages)).likely,
  );
  const after = Math.round((before * (is as number)) / (was as number));
  session.record(
    ...facts,
    { type: 'distilled', summary, by, from: cut.from, before, after, unbind: plan.target.binds },
    ...next,
  );
}

/** Throws, saying why, unless the model gives a whole summary. It is tried once: the digest is always there. */
async function ask(session: Session, cut: Cut, params: Params): Promise<string> {
  const { thread, plan, scope, shared } = session;
  const room = Math.min(plan.context.window ?? plan.target.window, thread.task.learned.window ?? Infinity);
  for (;;) {
    const all = sum(sizeOf(thread, plan), weighText(INSTRUCTION));
    // No text may follow an open server call, and what the API has just refused will not fit now.
    const whole =
      all.likely + SUMMARY_OUTPUT.least < room && thread.serverCalls.size === 0 && thread.task.last?.type !== 'failure';
    const messages = whole ? [...thread.messages] : closeServerCalls(thread.messages.slice(0, cut.from));
    appendUser(messages, [textBlock(INSTRUCTION)]);
    const size = whole ? all : sum(plan.prefix, weighMessages(messages));
    if (size.likely + SUMMARY_OUTPUT.least >= room) throw new Error('the older messages do not fit in one request');

    const request = summaryRequest(thread, plan, params, messages, whole);
    request.body.max_tokens = Math.min(
      plan.target.maxOutput,
      thread.task.learned.maxOutput ?? Infinity,
      thinkingBudgetOf(request.body) + SUMMARY_OUTPUT.most,
    );
    const admission = admit(plan.budgets, quoteOf(session, request, size.most, false, SUMMARY_OUTPUT.least));
    if (admission.type === 'limit') throw new Error(`limits.${admission.reached.limit} leaves no room for one`);
    if (admission.type === 'wait') {
      await scope.race(shared.journal.changed());
      continue;
    }
    const reply = new Reply({ claim: (id) => id, whole: () => undefined });
    const spend = await attempt(session, { request, admission, size, summary: true }, reply);
    if ('code' in spend) throw new Error(spend.message);
    session.record({ type: 'summary', spend });
    const { content } = reply.finish();
    if (reply.stop !== 'end_turn' || content.some(isCall)) throw new Error(`the model stopped with ${reply.stop}`);
    return textOf(content);
  }
}
