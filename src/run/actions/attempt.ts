// One request, for a turn or a summary: durable before it is sent, and charged however it ends.

import { idleTimeoutOf, renewsCredentials } from '../../claude/client.js';
import { type ApiUsage, type Spend, spendOf, worstPrices } from '../../claude/cost.js';
import { classify, type Fault } from '../../claude/errors.js';
import { mayHaveArrived } from '../../claude/network.js';
import type { Permit } from '../../claude/rate-queue.js';
import type { Reply } from '../../claude/reply.js';
import { send } from '../../claude/send.js';
import { type Weight, weighText } from '../../context/size.js';
import { type Request, thinkingBudgetOf } from '../../loop/body.js';
import type { Fact } from '../../loop/entries.js';
import { isRejection } from '../../loop/failures.js';
import { type Admission, type Quote, sharersOf } from '../../loop/limits.js';
import { windowOf } from '../../loop/plan.js';
import { stringify } from '../../util/json.js';
import { redact } from '../../util/secrets.js';
import { describe } from '../../util/text.js';
import { unknownPrice } from '../family.js';
import type { Funding } from '../funding.js';
import type { Session } from '../session.js';

export const idleMsOf = ({ agent, plan }: Pick<Session, 'agent' | 'plan'>): number =>
  agent.retry.idleTimeoutMs ?? idleTimeoutOf(plan.target.client);

/** What sending a request needs. */
export type Sending = Pick<
  Session,
  'agent' | 'thread' | 'plan' | 'scope' | 'log' | 'user' | 'trace' | 'scratch' | 'newFunding'
>;

/** `useful` is the least output, above any thinking budget, that is worth paying for the prompt. */
export function quoteOf(
  { plan, thread }: Pick<Session, 'plan' | 'thread'>,
  { body, tariff }: Request,
  prompt: number,
  isTurn: boolean,
  useful: number,
): Quote {
  const prices = worstPrices(tariff, prompt);
  if (!prices && plan.budgets.some(({ limits }) => limits.usd < Infinity)) throw unknownPrice(body.model);
  return {
    isTurn,
    prompt,
    prices,
    output: body.max_tokens,
    least: thinkingBudgetOf(body) + useful,
    sharers: sharersOf(thread),
  };
}

export interface Attempt {
  request: Request;
  admission: Extract<Admission, { type: 'send' }>;
  funding: Funding;
  size: Weight;
  permit: Permit;
  summary: boolean;
}

/** Resolves to what the reply cost, or records the failure and resolves to that. */
export async function attempt(session: Sending, planned: Attempt, reply: Reply): Promise<Spend | Fault> {
  const { request, admission, funding, size, permit, summary } = planned;
  const { scope, plan, thread, log } = session;
  const { tariff, cache } = request;
  const body = Object.assign(request.body, { max_tokens: admission.maxTokens, stream: true as const });
  const { window, threshold } = windowOf(thread, plan);
  const lost = spendOf(guessedUsage(planned), undefined, tariff);
  const fact: Fact<'request'> = { type: 'request', size: size.likely, window, threshold, lost };
  if (admission.lowered) fact.lowered = admission.lowered;
  if (admission.rationed) fact.rationed = true;
  if (admission.hold) fact.hold = admission.hold;
  if (cache) fact.cache = cache;
  if (summary) fact.summary = true;
  else if (session.agent.hooks.beforeFinish) fact.screened = true;
  log.record(fact);

  let sent = false;
  try {
    await log.flush();
    sent = true;
    const headers = summary ? { 'x-stopwise-request': 'summary' } : undefined;
    const traceAs = session.trace?.recording ? session.user.runId : undefined;
    const { client } = plan.target;
    await send(
      { client, body, scope, idleMs: idleMsOf(session), headers, traceAs, onAccepted: permit.accepted },
      reply,
    );
  } catch (error) {
    // The API bills a request that it took, even if none of its answer gets back.
    return recordFailure(session, planned, reply, error, Boolean(reply.usage) || (sent && mayHaveArrived(error)));
  }
  const { usage } = reply;
  const counted = usage?.output_tokens === undefined ? undefined : spendOf(usage, reply.model, tariff, reply.refusals);
  funding.settle(counted ?? estimate(planned, reply, 'most'));
  return counted ?? estimate(planned, reply, 'likely');
}

/** With no word from the API, the prompt is taken to have been written to the cache, which is the dearest case. */
const guessedUsage = ({ request, size }: Attempt): ApiUsage =>
  request.tariff.ttl ? { cache_creation_input_tokens: size.likely } : { input_tokens: size.likely };

/** What a reply cost, when the API did not say. */
function estimate(planned: Attempt, { usage, output, model }: Reply, weight: keyof Weight): Spend {
  const { body, tariff } = planned.request;
  const output_tokens = Math.min(body.max_tokens, Math.max(weighText(output)[weight], usage?.output_tokens ?? 0));
  const guess = usage?.input_tokens === undefined && guessedUsage(planned);
  return spendOf({ ...guess, ...usage, output_tokens }, model, tariff);
}

/** Throws if the cause is that the run was stopped. */
function recordFailure(session: Sending, planned: Attempt, reply: Reply, error: unknown, isBilled: boolean): Fault {
  const { scope, log } = session;
  const { funding, permit, summary } = planned;
  const spend = isBilled && { spend: estimate(planned, reply, 'likely') };
  // A reply that was cut off has no count of its output, and a shared budget must not fall behind the bill.
  if (isBilled) funding.settle(estimate(planned, reply, 'most'));
  const { prose } = reply;
  const partial = !summary && prose.length > 0 && { partial: prose };
  if (scope.reason) {
    const message = 'The run stopped during this request.';
    log.record({ type: 'failure', code: 'abandoned', message, ...spend, ...partial });
    throw scope.reason;
  }
  const fault = faultOf(session, error, permit, summary);
  log.record({ type: 'failure', ...fault, ...spend, ...partial });
  return fault;
}

function faultOf(session: Sending, error: unknown, permit: Permit, isSummary: boolean): Fault & { queued?: true } {
  const { secrets } = session.plan;
  const { trial, task } = session.thread;
  const attempts = task.strikes[isSummary ? 'summary' : 'attempts'];
  const fault = classify(error);
  fault.message = fault.message.toWellFormed();
  // A gateway may quote the key that it refuses.
  const shown = `${describe(error)} ${stringify((error as { error?: unknown } | undefined)?.error)}`;
  const cause = redact(shown, secrets) === shown ? error : new Error(redact(fault.message, secrets));
  // A task fails with its first rejection, and never with a summary's.
  if (!isSummary && !(trial && isRejection(fault))) session.scratch.cause = cause;
  if (fault.status === 401 && attempts === 0 && renewsCredentials(session.plan.target.client))
    return { ...fault, cure: 'wait' };
  if (fault.cure !== 'wait') return fault;
  const backoff = Math.round(session.agent.retry.backoffMs * 2 ** Math.min(attempts, 4) * (1 - Math.random() / 4));
  const queued = fault.code === 'rate_limited' && !permit.limited(fault.waitMs, backoff);
  return { ...fault, waitMs: fault.waitMs ?? backoff, ...(queued && { queued }) };
}
