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
import { type Plan, sizeOf } from '../../loop/plan.js';
import { confirmGuesses } from '../../loop/rejections/trial.js';
import { KEPT, verdictOf } from '../../loop/stops.js';
import { WRAP_UP } from '../../loop/words.js';
import { type Block, isCall, isServerResult, type StopReason } from '../../util/api.js';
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
  try {
    await fitAndAsk(session, funding, permit, reads);
  } finally {
    funding.release();
  }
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
    const limit = lastTurnOf(plan.budgets[0], quote, size.likely);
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
  const { delta, server, end } = liveEvents(session);
  const reply: Reply = new Reply({ delta, server, claim: (given) => claimId(session, given, claimed), whole });
  session.log.forgetAnnounced();
  try {
    const spend = await attempt(session, planned, reply);
    if ('code' in spend) return;
    session.scratch.cause = undefined;
    end();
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

  const { prompt, size } = sizesOf(reply, raw, content, session.plan);
  const fact: Fact<'reply'> = { type: 'reply', stop, verdict, content, prompt, size, spend };
  if (request.body.diagnostics && reply.id !== undefined) fact.id = reply.id;
  if (reply.stopSequence !== undefined) fact.stopSequence = reply.stopSequence;
  if (reply.stopDetails) fact.stopDetails = reply.stopDetails;
  if (reply.container) fact.container = containerOf(reply.container);
  if (flaws) fact.flaws = flaws;
  const { thread, log } = session;
  const miss = cacheMissNotice(thread, { tariff: request.tariff, prompt, spend, reason: reply.cacheMissReason });
  const events = log.add(confirmGuesses(thread).concat(miss, fact));
  if (KEPT[verdict]) for (const use of content.filter(isCall)) log.announce(use, use.input);
  log.publish(events);
}

/** In tokens: the prompt, and the context once `content` has joined it. */
function sizesOf(
  { usage = {}, firstUsage = {} }: Reply,
  raw: readonly Block[],
  content: Block[],
  { deferred }: Plan,
): { prompt: number; size: number } {
  const calls = callsOf(usage);
  const last = calls.at(-1) ?? {};
  const size = promptOf(last) + (last.output_tokens ?? 0);
  if (last !== usage || !raw.some(isServerResult)) return { prompt: promptOf(calls[0] ?? {}), size };
  // Without `iterations`, usage adds up every call that the server's tools led to, and so overstates the context.
  const prompt = promptOf(firstUsage) || promptOf(usage);
  const loaded = weighReferences([{ role: 'assistant', content }], deferred);
  return { prompt, size: Math.min(size, prompt + weigh(content).likely + loaded.likely) };
}

function containerOf(container: NonNullable<Reply['container']>): NonNullable<Fact<'reply'>['container']> {
  // A time already past says more about the two clocks than about the container.
  const until = Date.parse(container.expires_at ?? '');
  return { id: container.id, ...(until > Date.now() && { until }) };
}
