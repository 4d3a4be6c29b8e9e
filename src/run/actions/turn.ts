// A turn: fit the request to the limits, send it, and record the reply.

import { callsOf, promptOf, type Spend } from '../../claude/cost.js';
import type { Permit } from '../../claude/rate-queue.js';
import { Reply, type Watcher } from '../../claude/reply.js';
import { mostFromToolSearch, weigh, weighReferences } from '../../context/size.js';
import { freshId } from '../../history/pairing.js';
import { cleanTurn, trimEnd } from '../../history/turn.js';
import { type Request, turnRequest } from '../../loop/body.js';
import { cacheMissNotice } from '../../loop/cache/miss.js';
import type { Fact } from '../../loop/entries.js';
import { admit, endingAt, lastTurnOf, type Quote, roomIn } from '../../loop/limits.js';
import { sizeOf } from '../../loop/plan.js';
import { confirmGuesses } from '../../loop/rejections/trial.js';
import { KEPT, verdictOf } from '../../loop/stops.js';
import { WRAP_UP } from '../../loop/words.js';
import { isCall, isServerResult, type StopReason } from '../../util/api.js';
import { defined } from '../../util/json.js';
import type { Funding } from '../funding.js';
import type { Session } from '../session.js';
import { type Attempt, attempt, quoteOf, type Sending } from './attempt.js';
import { count } from './count.js';
import type { EarlyReads } from './early-reads.js';
import { liveEvents } from './live.js';
import { paramsOf } from './prepare.js';

type Needs = Sending & Pick<Session, 'state' | 'changes' | 'streamingIds'>;

/** In tokens. A reply with less room than this could only be cut. */
const LEAST_REPLY = 16;

export async function takeTurn(session: Needs, reads: EarlyReads, permit: Permit): Promise<void> {
  const funding = session.newFunding();
  await fitAndAsk(session, funding, permit, reads).finally(() => funding.release());
}

async function fitAndAsk(session: Needs, funding: Funding, permit: Permit, reads: EarlyReads): Promise<void> {
  const { thread, plan, scope, changes, log } = session;
  const params = paramsOf(session);
  for (;;) {
    const request = turnRequest(thread, plan, params);
    const size = sizeOf(thread, plan);
    const quote = quoteOf(session, request, size.most + mostFromToolSearch(plan.target.tools), true, LEAST_REPLY);
    const own = admit(plan.budgets, quote);
    if (own.type === 'send' && funding.isNeeded(quote, own.maxTokens)) {
      await funding.reserve(quote, own.maxTokens, !thread.task.meter.outgrewShare, scope);
      continue;
    }
    const admission = funding.admit(own);
    const limit = lastTurnOf(plan.budgets[0], { ...quote, prompt: size.likely });
    if (admission.type === 'wait') await scope.race(changes.changed());
    else if (worthCounting(session, funding, quote, own.type === 'send' ? own.maxTokens : 0)) await count(session);
    else if (admission.type === 'limit') return log.record(endingAt(plan.budgets, admission.reached));
    else if (limit) log.record({ type: 'say', why: 'wrap_up', text: WRAP_UP, limit });
    else return ask(session, { request, admission, funding, size, permit, summary: false }, reads);
  }
}

async function ask(session: Needs, planned: Attempt, reads: EarlyReads): Promise<void> {
  const claimed: string[] = [];
  const whole: Watcher['whole'] = (use, index) => reads.offer(use, index, () => reply.stop === undefined);
  const live = liveEvents(session);
  const reply: Reply = new Reply({ ...live, claim: (given) => claimId(session, given, claimed), whole });
  session.log.forgetAnnounced();
  try {
    const spend = await attempt(session, planned, reply);
    if ('code' in spend) return;
    session.scratch.cause = undefined;
    live.end();
    recordReply(session, reply, spend, planned.request);
  } finally {
    for (const id of claimed) session.streamingIds.delete(id);
    reads.keepOnly(session.thread.round?.calls);
  }
}

/** A budget is held to a bound on the prompt, which is several times its likely size. A count may give much of that back. */
function worthCounting({ thread, plan }: Needs, funding: Funding, quote: Quote, ownRoom: number): boolean {
  const room = Math.min(ownRoom, funding.roomFor(quote));
  if (room >= quote.output || thread.counted || plan.context.count === 'never' || thread.task.route.cannotCount)
    return false;
  const hoped = { ...quote, prompt: (thread.measured ?? plan.prefix.likely / 2) + thread.fresh.likely / 2 };
  return Math.min(roomIn(plan.budgets, hoped).tokens, funding.roomFor(hoped)) >= Math.max(quote.least, 2 * room);
}

/** Gives each call an id that no other has, in the run or in a reply that is still streaming. */
function claimId({ state, streamingIds }: Needs, given: string, claimed: string[]): string {
  const id = freshId(given, (other) => state.callIds.has(other) || streamingIds.has(other));
  streamingIds.add(id);
  claimed.push(id);
  return id;
}

function recordReply(session: Needs, reply: Reply, spend: Spend, request: Request): void {
  const { specs } = session.plan.toolbox;
  const stop = reply.stop as StopReason;
  const { content: raw, flaws } = reply.finish();
  const paused = stop === 'pause_turn' || stop === 'compaction';
  const cleaned = cleanTurn(raw, paused || raw.some(isCall));
  const wasAskedNotToCall = Boolean(session.thread.task.course.wrapUp) && request.body.tool_choice?.type !== 'none';
  const verdict = verdictOf(stop, cleaned, (name) => specs.has(name), wasAskedNotToCall);
  const content = verdict === 'refused' ? [] : verdict === 'resend' ? trimEnd(cleaned) : cleaned;

  const calls = callsOf(reply.usage ?? {});
  const last = calls.at(-1) ?? {};
  let [prompt, size] = [promptOf(calls[0] ?? {}), promptOf(last) + (last.output_tokens ?? 0)];
  // Without `iterations`, usage adds up every call that the server's tools led to, and so overstates the context.
  if (last === reply.usage && raw.some(isServerResult)) {
    prompt = promptOf(reply.firstUsage ?? {}) || prompt;
    const loaded = weighReferences([{ role: 'assistant', content }], session.plan.deferred);
    size = Math.min(size, prompt + weigh(content).likely + loaded.likely);
  }
  const { stopSequence, stopDetails } = reply;
  const extras = defined({
    id: request.body.diagnostics ? reply.id : undefined,
    stopSequence,
    stopDetails,
    container: containerOf(reply),
    flaws: Object.keys(flaws).length > 0 ? flaws : undefined,
  });
  const events = session.log.add([
    ...confirmGuesses(session.thread),
    ...cacheMissNotice(session.thread, { tariff: request.tariff, prompt, spend, reason: reply.cacheMissReason }),
    { type: 'reply', stop, verdict, content, ...extras, prompt, size, spend },
  ]);
  for (const use of KEPT[verdict] ? content.filter(isCall) : []) session.log.announce(use, use.input);
  session.log.publish(events);
}

function containerOf({ container }: Reply): Fact<'reply'>['container'] {
  if (!container) return undefined;
  // A time already past says more about the two clocks than about the container.
  const until = Date.parse(container.expires_at ?? '');
  return { id: container.id, ...(until > Date.now() && { until }) };
}
