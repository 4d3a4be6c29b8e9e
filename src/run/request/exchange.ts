// The one way to ask the model, for a turn, a summary or a refresh. A request is admitted, made durable, sent, and
// charged however it ends. loop/limits/admission.ts and loop/decide/failures.ts make the choices.
import { idleTimeoutOf } from '../../claude/client.js';
import { type ApiUsage, type Spend, spendOf } from '../../claude/cost.js';
import { classify, type Fault } from '../../claude/errors.js';
import { mayHaveArrived } from '../../claude/network.js';
import type { Permit } from '../../claude/rate-queue.js';
import { sendRefresh } from '../../claude/refresh.js';
import type { Reply } from '../../claude/reply.js';
import { countTokens, send } from '../../claude/send.js';
import { type Weight, weighText } from '../../context/size.js';
import type { Way } from '../../loop/batch/ways.js';
import {
  afterFailedCount,
  afterFailedRefresh,
  backoffOf,
  isRejection,
  mayBeStaleToken,
} from '../../loop/decide/failures.js';
import type { Ticket } from '../../loop/entries.js';
import { notice, type Reached } from '../../loop/entries.js';
import {
  guessedUsage,
  isInBackground,
  nextStepFor,
  type Order,
  requestFact,
  type Send,
  type Step,
} from '../../loop/limits/admission.js';
import { countRequest } from '../../loop/request/body.js';
import { defined, stringify } from '../../util/json.js';
import { Interrupt, inBackground, Scope } from '../../util/scope.js';
import { redact } from '../../util/secrets.js';
import { describe } from '../../util/text.js';
import { unknownPrice } from '../agent/graph.js';
import type { Session } from '../session.js';
import { BudgetReservation } from './budget-reservation.js';
import { enterQueue } from './queue.js';

export interface Asking<O extends Order> {
  /** Makes the request for the state as it now stands. It gives nothing if there is none to make. */
  compose(): O | undefined;
  reply: Reply;
  /** A refresh has a scope of its own, and takes no place in the queue for the rate limit. */
  background?: Scope;
  batch?: Way['batch'];
}

/** The request is in the journal, and so is its failure. The caller records an answer. */
export type Exchanged<O extends Order> =
  | { type: 'answered'; order: O; spend: Spend }
  | { type: 'failed'; order: O; fault: Fault }
  | { type: 'limit'; reached: Reached }
  | { type: 'batched' }
  | { type: 'skip' };

interface Attempt<O extends Order = Order> extends Pick<Asking<O>, 'reply' | 'batch'> {
  order: O;
  reservation: BudgetReservation;
  permit: Permit | undefined;
  scope: Scope;
}

/** A refresh that takes longer than this has probably come too late for its entry. */
const REFRESH_TIMEOUT_MS = 30_000;
const LONG_WAIT_MS = 60_000;

/** Throws if the run is stopped or a store fails, and never for a failure of the API. */
export async function exchange<O extends Order>(session: Session, asking: Asking<O>): Promise<Exchanged<O>> {
  const { compose, reply, background, batch } = asking;
  const scope = background ?? session.scope;
  const reservation = new BudgetReservation(session);
  // The request is made after the wait, so that it reserves no budget meanwhile.
  const permit = background || batch ? undefined : await enterQueue(session);
  try {
    for (let order = compose(); order; order = compose()) {
      const step = nextStepFor(session.thread, session.plan, order, reservation);
      switch (step.type) {
        case 'send':
          return await attempt(session, { order, reply, batch, reservation, permit, scope }, step);
        case 'reserve':
          await (background ? reservation.reserve(step, scope) : reserveAloud(session, reservation, step));
          break;
        case 'wait':
          await scope.race(session.changes.changed());
          break;
        case 'count':
          await count(session);
          break;
        case 'record':
          session.log.record(step.fact);
          break;
        case 'unpriced':
          throw unknownPrice(order.body.model);
        case 'limit':
          return step;
        case 'skip':
          return { type: 'skip' };
      }
    }
    return { type: 'skip' };
  } finally {
    reservation.release();
    permit?.close();
  }
}

/** A task that waits long for other runs to give back what they have reserved says so, once. */
async function reserveAloud(
  { thread, scope, log }: Session,
  reservation: BudgetReservation,
  step: Extract<Step, { type: 'reserve' }>,
) {
  const message = 'The task waits for other requests to give back what they have reserved of a shared budget.';
  const tell = () => thread.noticed.has('budget_wait') || log.record(notice('budget_wait', message));
  const timer = inBackground(tell, LONG_WAIT_MS);
  await reservation.reserve(step, scope).finally(() => clearTimeout(timer));
}

async function attempt<O extends Order>(session: Session, planned: Attempt<O>, admitted: Send): Promise<Exchanged<O>> {
  const { order, reply, batch, reservation, scope } = planned;
  const { thread, plan, log } = session;
  const { body, purpose } = order;
  if (purpose !== 'refresh') body.max_tokens = admitted.maxTokens;
  const ticket: Ticket | undefined = batch && {
    id: reservation.id,
    ...defined({ workspace: body.workspace_id }),
    ...batch,
  };
  const fact = requestFact(thread, plan, order, admitted);
  if (fact.type === 'request' && purpose === 'turn' && session.judges.length > 0) fact.screened = true;
  if (fact.type === 'request' && ticket) fact.batch = ticket;
  log.record(fact);

  let isSent = false;
  let usage: ApiUsage | undefined;
  try {
    await (scope === session.scope ? log.flush() : scope.race(log.flush()));
    if (ticket) {
      reservation.leave();
      session.shared.seat?.gather(ticket, body);
      return { type: 'batched' };
    }
    isSent = true;
    usage = await (purpose === 'refresh' ? refresh(session, planned) : stream(session, planned));
  } catch (error) {
    // The API bills a request that it took, even if none of its answer gets back.
    const isBilled = Boolean(reply.usage) || (isSent && (mayHaveArrived(error) || isGivenUp(planned, error)));
    return { type: 'failed', order, fault: recordFailure(session, planned, error, isBilled) };
  }
  const isCounted = purpose === 'refresh' || usage?.output_tokens !== undefined;
  const counted = usage && isCounted ? spendOf(usage, reply.model, order.tariff, reply.refusals) : undefined;
  reservation.settle(counted ?? estimate(planned, 'most'));
  return { type: 'answered', order, spend: counted ?? estimate(planned, 'likely') };
}

const idleMsOf = ({ agent, plan }: Session): number => agent.retry.idleTimeoutMs ?? idleTimeoutOf(plan.target.client);

async function stream(session: Session, { order, reply, permit, scope }: Attempt): Promise<ApiUsage | undefined> {
  const { client } = session.plan.target;
  const body = Object.assign(order.body, { stream: true as const });
  const headers = order.purpose === 'turn' ? undefined : { 'x-stopwise-request': 'summary' };
  const traceAs = session.trace?.recording && !isInBackground(order) ? session.user.runId : undefined;
  await send(
    {
      client,
      body,
      scope,
      idleMs: idleMsOf(session),
      headers,
      traceAs,
      permit,
    },
    reply,
  );
  return reply.usage;
}

async function refresh({ plan }: Session, { order, scope: parent }: Attempt): Promise<ApiUsage | undefined> {
  const scope = new Scope(parent).expireIn(REFRESH_TIMEOUT_MS);
  return sendRefresh(plan.target.client, order.body, scope).finally(() => scope.close());
}

const isGivenUp = ({ order, scope }: Attempt, error: unknown): boolean =>
  isInBackground(order) && (scope.reason !== undefined || error instanceof Interrupt);

/** What a request cost, when the API did not say. */
function estimate({ order, reply: { usage, output, model } }: Attempt, weight: keyof Weight): Spend {
  if (!usage) return order.lost;
  const output_tokens = Math.min(order.body.max_tokens, Math.max(weighText(output)[weight], usage.output_tokens ?? 0));
  const guess = usage.input_tokens === undefined && guessedUsage(order);
  return spendOf({ ...guess, ...usage, output_tokens }, model, order.tariff);
}

/** Throws if the cause is that the run was stopped, unless the request is a refresh. */
function recordFailure(session: Session, planned: Attempt, error: unknown, isBilled: boolean): Fault {
  const { order, reply, reservation, scope } = planned;
  const spend = isBilled ? estimate(planned, 'likely') : undefined;
  // A reply that was cut off has no count of its output, and a shared budget must not fall behind the bill.
  if (isBilled) reservation.settle(estimate(planned, 'most'));
  if (isInBackground(order)) {
    const fault = isGivenUp(planned, error) ? GIVEN_UP : faultIn(error);
    session.log.record(...afterFailedRefresh(fault, spend, order.purpose === 'early_summary'));
    return fault;
  }
  const { prose } = reply;
  const details = defined({ spend, partial: order.purpose === 'turn' && prose.length > 0 ? prose : undefined });
  if (scope.reason) {
    session.log.record({
      type: 'failure',
      code: 'abandoned',
      message: 'The run stopped during this request.',
      ...details,
    });
    throw scope.reason;
  }
  const fault = faultOf(session, error, order.purpose === 'summary', planned.permit);
  session.log.record({ type: 'failure', ...fault, ...details });
  return fault;
}

const GIVEN_UP: Fault = { code: 'connection', message: 'It was given up before its answer came.' };

function faultIn(error: unknown): Fault {
  const fault = classify(error);
  return { ...fault, message: fault.message.toWellFormed() };
}

/** The fault of a turn or a summary, with the wait before its next try. */
export function faultOf(
  session: Session,
  error: unknown,
  isSummary: boolean,
  permit?: Permit,
): Fault & { queued?: true } {
  const { thread, plan, agent, scratch } = session;
  const attempts = thread.task.strikes[isSummary ? 'summary' : 'attempts'];
  const fault = faultIn(error);
  // A gateway may quote the key that it refuses.
  const shown = `${describe(error)} ${stringify((error as { error?: unknown } | undefined)?.error)}`;
  const cause = redact(shown, plan.secrets) === shown ? error : new Error(redact(fault.message, plan.secrets));
  // A task fails with its first rejection, and never with a summary's.
  if (!isSummary && !(thread.trial && isRejection(fault))) scratch.cause = cause;
  if (mayBeStaleToken(fault, plan, attempts)) return { ...fault, cure: 'wait' };
  // With no permit the request was in a batch, and the next one is a long way off as it is.
  if (fault.cure !== 'wait' || !permit) return fault;
  const backoff = backoffOf(agent.retry.backoffMs, attempts, Math.random());
  const queued = fault.code === 'rate_limited' && !permit.limited(fault.waitMs, backoff, error);
  return { ...fault, waitMs: fault.waitMs ?? backoff, ...(queued && { queued }) };
}

/** Asks the API for the size of the next prompt. A failure leaves the estimate standing. */
export async function count(session: Session, tries = 1): Promise<void> {
  const { thread, plan, scope, agent, log } = session;
  const before = thread.fresh;
  try {
    const { body, uncounted } = countRequest(thread, plan);
    const counted = await countTokens(plan.target.client, body, scope, idleMsOf(session));
    // Steering may have arrived meanwhile.
    log.record({ type: 'count', tokens: counted + uncounted + Math.max(0, thread.fresh.most - before.most) });
  } catch (error) {
    scope.check();
    const facts = afterFailedCount(thread, classify(error), tries);
    if (facts) return log.record(...facts);
    await scope.sleep(agent.retry.backoffMs);
    await count(session, tries + 1);
  }
}
