// Refreshes the cache, or writes a summary from it, while the conversation stands still. It runs beside the driver,
// which never waits for it, and nothing that goes wrong here reaches the task.
import { type Spend, spendOf } from '../../claude/cost.js';
import { classify } from '../../claude/errors.js';
import { mayHaveArrived } from '../../claude/network.js';
import { queueFor } from '../../claude/rate-queue.js';
import { sendRefresh } from '../../claude/refresh.js';
import { Reply } from '../../claude/reply.js';
import { send } from '../../claude/send.js';
import { dueAt, RETRY_MS, type Refresh, refreshIntervalOf } from '../../loop/cache/policy.js';
import {
  admitRefresh,
  nextRefresh,
  type RefreshRequest,
  refreshRequest,
  withNextTurn,
} from '../../loop/cache/refresh.js';
import { entriesToKeep } from '../../loop/cache/schedule.js';
import { type Fact, notice } from '../../loop/entries.js';
import { summaryIn, tidySummary } from '../../loop/summary.js';
import { defined } from '../../util/json.js';
import { inBackground, Scope } from '../../util/scope.js';
import type { Session } from '../session.js';
import { idleMsOf, type Sending } from './attempt.js';
import { paramsOf } from './prepare.js';

type Needs = Sending & Pick<Session, 'state' | 'changes'>;
type Ending = Omit<Fact<'refresh'>, 'type'>;

/** A refresh that takes longer than this has probably come too late for its entry. */
const REFRESH_TIMEOUT_MS = 30_000;

export const nextRefreshOf = (session: Needs): Refresh | undefined =>
  nextRefresh(session.thread, session.plan, paramsOf(session), Date.now());

/** Does each refresh as it falls due, until the function returned is called. That resolves once all is recorded. */
export function refreshWhileRunning(session: Needs): () => Promise<void> | undefined {
  const { thread, changes } = session;
  let timer: ReturnType<typeof setTimeout> | undefined;
  let working: { scope: Scope; done: Promise<void> } | undefined;
  let stopped = false;

  /** No turn from now on can need a refresh sooner than one interval, so turns need not touch the timer. */
  const sleep = (ms: number): void => {
    timer = inBackground(wake, Math.min(ms, refreshIntervalOf('5m')));
  };
  function wake(): void {
    timer = undefined;
    const refresh = stopped || thread.task.end ? undefined : nextRefreshOf(session);
    if (!refresh) return;
    if (refresh.at > Date.now()) sleep(refresh.at - Date.now());
    else begin(refresh);
  }
  function begin(refresh: Refresh): void {
    const scope = new Scope(session.scope);
    const done = performRefresh(session, refresh, scope).then((wasSent) => {
      scope.close();
      working = undefined;
      if (wasSent) wake();
      else if (!stopped) sleep(RETRY_MS);
    });
    working = { scope, done };
  }
  // Most tasks never stand still for long, so the policy is not asked until a refresh could be due.
  const look = (): void => {
    if (timer || working || entriesToKeep(thread).length === 0) return;
    sleep(Math.min(...entriesToKeep(thread).map(dueAt)) - Date.now());
  };
  const unwatch = changes.watch(look);
  look();
  return () => {
    stopped = true;
    unwatch();
    clearTimeout(timer);
    working?.scope.stop();
    return working?.done;
  };
}

/** Resolves to whether a request was sent, and never rejects. */
export async function performRefresh(session: Needs, refresh: Refresh, scope: Scope): Promise<boolean> {
  const { state, thread, plan, log } = session;
  // Turns are waiting for the rate limit, and they come first.
  if (queueFor(plan.target.client, plan.target.model).pausedMs > 0) return false;
  const funding = session.newFunding();
  try {
    const request = refreshRequest(thread, plan, paramsOf(session), refresh);
    const allowed = request && admitRefresh(plan, request.quote);
    if (!request || !allowed) return false;
    if (funding.isNeeded(request.quote, allowed.maxTokens)) {
      await funding.reserve(request.quote, allowed.maxTokens, false, scope);
      // The conversation may have moved on during that wait, or the entry may have expired.
      const isStillDue = nextRefreshOf(session)?.entry === refresh.entry;
      if (!isStillDue || funding.roomFor(withNextTurn(request.quote)) < request.quote.least) return false;
    }
    const admission = funding.admit(admitRefresh(plan, request.quote) ?? { type: 'wait' });
    if (admission.type !== 'send') return false;

    const isSummary = refresh.type === 'summary';
    if (isSummary) request.body.max_tokens = admission.maxTokens;
    log.record({
      type: 'refresh_request',
      messages: refresh.entry.messages,
      lost: request.expected,
      ...defined({ hold: admission.hold }),
      ...(isSummary && { summary: true }),
      ...(state.root.task.end && { idle: true }),
    });
    const ending = await exchange(session, request, isSummary, scope);
    if (ending.spend) funding.settle(ending.spend);
    log.record({ type: 'refresh', ...ending }, ...noticesOf(ending));
    return true;
  } catch {
    // A store that fails is reported by the task's own next write, and a budget's by its next request.
    return false;
  } finally {
    funding.release();
  }
}

async function exchange(session: Needs, request: RefreshRequest, isSummary: boolean, parent: Scope): Promise<Ending> {
  const { thread, plan, log } = session;
  const { body, tariff, expected, constrained = false } = request;
  const scope = new Scope(parent).expireIn(isSummary ? Infinity : REFRESH_TIMEOUT_MS);
  const reply = new Reply({ claim: (id) => id, whole: () => undefined });
  const spendSoFar = (): Spend | undefined => reply.usage && spendOf(reply.usage, reply.model, tariff, reply.refusals);
  let wasSent = false;
  try {
    await scope.race(log.flush());
    wasSent = true;
    if (!isSummary) {
      const usage = await sendRefresh(plan.target.client, body, scope);
      return { spend: usage ? spendOf(usage, undefined, tariff) : expected };
    }
    const headers = { 'x-stopwise-request': 'summary' };
    const streamed = { ...body, stream: true as const };
    await send({ client: plan.target.client, body: streamed, scope, idleMs: idleMsOf(session), headers }, reply);
    const summary = tidySummary(thread, plan, summaryIn(reply.finish().content, reply.stop, constrained));
    return { spend: spendSoFar() ?? expected, ...defined({ summary }) };
  } catch (error) {
    // The API charges for a request that it has received, whether or not anyone waits for the answer.
    const spend = spendSoFar() ?? (wasSent && (scope.reason || mayHaveArrived(error)) ? expected : undefined);
    if (scope.reason) return { ...defined({ spend }), failure: { message: 'It was given up before its answer came.' } };
    const { message, status, cure, waitMs } = classify(error);
    const lasting = !isSummary && cure !== 'wait' && status !== undefined && status !== 401 ? true : undefined;
    return { ...defined({ spend }), failure: { message: message.toWellFormed(), ...defined({ lasting, waitMs }) } };
  } finally {
    scope.close();
  }
}

function noticesOf({ failure }: Ending): Fact[] {
  if (!failure?.lasting) return [];
  const message = `The API rejected a refresh of the cache, so this run sends no more, and only chooses the cache's lifetime: ${failure.message}`;
  return [notice('unsupported', message)];
}
