// Takes up a task whose turn went into a batch, and records what has become of that.
import { spendOf } from '../../claude/cost.js';
import { Reply } from '../../claude/reply.js';
import { endingForBatch } from '../../loop/batch/ticket.js';
import { type Entry, notice, type Ticket } from '../../loop/entries.js';
import { turnRequest } from '../../loop/request/body.js';
import type { Session } from '../session.js';
import { advance, batchesBetween, CREATED_WITHIN_MS, type News, type Search } from './batches.js';
import { FREE, settleLeft } from './budget-reservation.js';
import { faultOf } from './exchange.js';
import { liveEvents } from './live.js';
import { paramsOf } from './prepare.js';
import { claimId, recordReply } from './turn.js';

type Batched = Entry<'request'> & { batch: Ticket };

export async function collect(session: Session): Promise<void> {
  const { thread, scope, log, shared } = session;
  const { turn } = thread.task;
  const request = turn.request as Batched;
  const news = shared.seat?.takeNews(request.batch) ?? (await lookOnce(session, request));
  // The budget is settled first, since that is safe to repeat after a crash, and the result can be fetched again.
  const settle = (spend: typeof FREE) => scope.race(settleLeft(session, request.batch.id, spend));
  switch (news.type) {
    case 'pending':
      if (news.batchId !== undefined && news.batchId !== turn.batchId) log.record({ type: 'batch', id: news.batchId });
      return log.record(endingForBatch(thread.task));
    case 'answered':
      await takeReply(session, request, news, settle);
      break;
    case 'failed':
      await settle(FREE);
      log.record({ type: 'failure', ...faultOf(session, news.error, false) });
      break;
    case 'unsent':
      await settle(FREE);
      log.record({ type: 'failure', code: 'abandoned', message: 'The request never reached a batch.' });
      break;
    case 'lost':
      await settle({});
      log.record({ type: 'failure', code: 'abandoned', message: "The request's batch was lost.", spend: request.lost });
  }
  shared.seat?.turnEnded(session);
}

async function takeReply(
  session: Session,
  { cache }: Batched,
  { message, exact }: Extract<News, { type: 'answered' }>,
  settle: (spend: typeof FREE) => Promise<unknown>,
): Promise<void> {
  const request = turnRequest(session.thread, session.plan, paramsOf(session), cache ? { ttl: cache.ttl } : false);
  request.tariff.batch = true;
  const claimed: string[] = [];
  const { delta, server, end } = liveEvents(session);
  const reply = new Reply({ delta, server, claim: (given) => claimId(session, given, claimed), whole() {} });
  try {
    reply.setRequest(request.body);
    reply.takeWhole(message, exact);
    const spend = spendOf(reply.usage ?? {}, reply.model, request.tariff, reply.refusals);
    await settle(spend);
    end();
    recordReply(session, reply, spend, request);
  } finally {
    for (const id of claimed) session.streamingIds.delete(id);
  }
}

/** For a task that is resumed outside its job. */
async function lookOnce(session: Session, { at, batch: ticket }: Batched): Promise<News> {
  const { thread, plan, scope } = session;
  const { batchId } = thread.task.turn;
  const account = { client: plan.target.client, workspace: ticket.workspace };
  const pending: News = { type: 'pending', batchId };
  try {
    const ids = batchId === undefined ? await batchesBetween(account, at, at, scope) : [batchId];
    const tickets = new Set([ticket.id]);
    const search: Search = { account, tickets, ids: new Set(ids), found: new Map(), isIncomplete: !ids };
    await advance(search, scope);
    // With no id, the job may be about to create the batch.
    const mayCome = search.ids.size > 0 || (batchId === undefined && Date.now() < at + CREATED_WITHIN_MS);
    const isLost = search.isIncomplete || batchId !== undefined;
    return search.found.get(ticket.id) ?? (mayCome ? pending : { type: isLost ? 'lost' : 'unsent' });
  } catch (error) {
    scope.check();
    const { message } = faultOf(session, error, false);
    session.log.record(
      notice('batch_unreachable', `The task still waits, since its batch could not be read: ${message}`),
    );
    return pending;
  }
}
