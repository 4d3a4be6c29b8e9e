// A turn: ask the model, and record its reply.
import { callsOf, promptOf, type Spend } from '../../claude/cost.js';
import { Reply, type Watcher } from '../../claude/reply.js';
import { weigh, weighReferences } from '../../context/size.js';
import { freshId } from '../../history/pairing.js';
import { cleanTurn, trimEnd } from '../../history/turn.js';
import { endingForBatch } from '../../loop/batch/ticket.js';
import type { Way } from '../../loop/batch/ways.js';
import { cacheMissNotice } from '../../loop/cache/miss.js';
import { KEPT, verdictOf } from '../../loop/decide/stops.js';
import type { Fact } from '../../loop/entries.js';
import { type Order, orderOf } from '../../loop/limits/admission.js';
import { endingAt } from '../../loop/limits/limits.js';
import { confirmGuesses } from '../../loop/rejections/trial.js';
import { type Request, turnRequest } from '../../loop/request/body.js';
import { sizeOf } from '../../loop/request/plan.js';
import { type Block, isCall, isServerResult, type StopReason } from '../../util/api.js';
import type { EarlyReads } from '../call/early-reads.js';
import type { Session } from '../session.js';
import { exchange } from './exchange.js';
import { liveEvents } from './live.js';
import { paramsOf } from './prepare.js';
import type { Seat } from './seat.js';

export function takeTurn(session: Session, reads: EarlyReads): Promise<void> {
  const { seat } = session.shared;
  return seat ? askInJob(seat, session, reads) : ask(session, reads, {});
}

/** A bulk job chooses each turn's way, and may put the turn off. */
async function askInJob(seat: Seat, session: Session, reads: EarlyReads): Promise<void> {
  try {
    const way = await seat.wayFor(session, paramsOf(session));
    return way ? await ask(session, reads, way) : seat.postpone();
  } finally {
    seat.turnEnded(session);
  }
}

async function ask(session: Session, reads: EarlyReads, { marks, batch }: Way): Promise<void> {
  const { thread, plan, log } = session;
  const params = paramsOf(session);
  function compose(): Order {
    const request = turnRequest(thread, plan, params, marks);
    if (batch) request.tariff.batch = true;
    return orderOf(thread, plan, request, 'turn', sizeOf(thread, plan));
  }
  const claimed: string[] = [];
  const whole: Watcher['whole'] = (use, index) => reads.offer(use, index, () => reply.stop === undefined);
  const { delta, server, end } = liveEvents(session);
  const reply: Reply = new Reply({ delta, server, claim: (given) => claimId(session, given, claimed), whole });
  log.forgetAnnounced();
  try {
    const ending = await exchange(session, { compose, reply, batch });
    switch (ending.type) {
      case 'answered':
        end();
        return recordReply(session, reply, ending.spend, ending.order);
      case 'limit':
        // Another job's batches may have all the room that batches are given.
        if (batch && ending.reached.shared) return await ask(session, reads, {});
        return log.record(endingAt(plan.budgets, ending.reached));
      case 'batched':
        return log.record(endingForBatch(thread.task));
      case 'skip':
        return session.shared.seat?.postpone();
      case 'failed':
    }
  } finally {
    for (const id of claimed) session.streamingIds.delete(id);
    reads.keepOnly(thread.round?.calls);
  }
}

/** Gives each call an id that no other has, in the run or in a reply that is still streaming. */
export function claimId({ state, streamingIds }: Session, given: string, claimed: string[]): string {
  const id = freshId(given, (other) => state.callIds.has(other) || streamingIds.has(other));
  streamingIds.add(id);
  claimed.push(id);
  return id;
}

export function recordReply(session: Session, reply: Reply, spend: Spend, request: Request): void {
  const { specs } = session.plan.toolbox;
  const stop = reply.stop as StopReason;
  const { content: raw, flaws } = reply.finish();
  const paused = stop === 'pause_turn' || stop === 'compaction';
  const cleaned = cleanTurn(raw, paused || raw.some(isCall));
  const wasAskedNotToCall = Boolean(session.thread.task.course.wrapUp) && request.body.tool_choice?.type !== 'none';
  const verdict = verdictOf(stop, cleaned, (name) => specs.has(name), wasAskedNotToCall);
  const content = verdict === 'refused' ? [] : verdict === 'resend' ? trimEnd(cleaned) : cleaned;

  const { prompt, size } = sizesOf(reply, raw, content, session);
  const fact: Fact<'reply'> = { type: 'reply', stop, verdict, content, prompt, size, spend };
  if (request.body.diagnostics && reply.id !== undefined) fact.id = reply.id;
  if (reply.stopSequence !== undefined) fact.stopSequence = reply.stopSequence;
  if (reply.stopDetails) fact.stopDetails = reply.stopDetails;
  if (reply.container) fact.container = containerOf(reply.container);
  if (flaws) fact.flaws = flaws;
  const { thread, log } = session;
  const { tariff } = request;
  // A batch misses the cache as a matter of course.
  const miss = tariff.batch ? [] : cacheMissNotice(thread, { tariff, prompt, spend, reason: reply.cacheMissReason });
  session.scratch.cause = undefined;
  session.shared.seat?.observe(session, fact);
  const events = log.add(confirmGuesses(thread).concat(miss, fact));
  if (KEPT[verdict]) for (const use of content.filter(isCall)) log.announce(use, use.input);
  log.publish(events);
}

/** In tokens: the prompt, and the context once `content` has joined it. */
function sizesOf(
  { usage = {}, firstUsage = {} }: Reply,
  raw: readonly Block[],
  content: Block[],
  { thread, plan: { deferred } }: Session,
): { prompt: number; size: number } {
  const calls = callsOf(usage);
  const last = calls.at(-1) ?? {};
  const size = promptOf(last) + (last.output_tokens ?? 0);
  if (last !== usage || !raw.some(isServerResult)) return { prompt: promptOf(calls[0] ?? {}), size };
  // Without `iterations`, usage adds up every call that the server's tools led to, and so overstates the context.
  const reported = promptOf(firstUsage) || promptOf(usage);
  // The usage that a message starts with can be that sum too. The estimate is cautious, so twice as much is no prompt.
  const estimated = thread.task.turn.request?.size ?? reported;
  const prompt = reported > 2 * estimated ? estimated : reported;
  const loaded = weighReferences([{ role: 'assistant', content }], deferred);
  return { prompt, size: Math.min(size, prompt + weigh(content).likely + loaded.likely) };
}

function containerOf(container: NonNullable<Reply['container']>): NonNullable<Fact<'reply'>['container']> {
  // A time already past says more about the two clocks than about the container.
  const until = Date.parse(container.expires_at ?? '');
  return { id: container.id, ...(until > Date.now() && { until }) };
}
